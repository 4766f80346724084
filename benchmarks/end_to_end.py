"""Airs clips of real footage in real time over UDP, and reads the alerts back from Kafka.

Exits with 0 if each airing gave one `copy.started` and one `copy.ended`, and /metrics agrees.
"""

import argparse
import random
import socket
import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from cbcdmon.daemon.demo import Airing, pair_up
from cbcdmon.daemon.ports import free_port
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.errors import InputError
from cbcdmon.evaluation.clips import Recording, cut_clips
from cbcdmon.evaluation.programme import Encoding, Piece, write_programme
from cbcdmon.events import to_unix
from cbcdmon.library.store import Library
from cbcdmon.media.files import MediaFile
from cbcdmon.media.sending import send_udp
from tests.support.broker import new_name, shared_broker
from tests.support.daemon import Daemon, stream_table

ENCODING = Encoding(size=(640, 360))
CLIP_S, FILLER_S = 10, 4


def draw_clips(footage: Path, folder: Path, seed: int) -> Iterator[Recording]:
    """The opening of each file that is long enough and shows something throughout."""
    paths = sorted(path for path in footage.rglob("*") if path.is_file())
    random.Random(seed).shuffle(paths)
    for path in paths:
        try:
            with MediaFile(path) as file:
                if not file.has_picture or (file.seconds or 0) < CLIP_S:
                    continue
            (clip,) = cut_clips(path, CLIP_S, ENCODING.size, folder / path.stem)
        except InputError:
            continue
        if clip.visible.all():
            yield clip.recording


def make_channel(footage: Path, folder: Path, count: int, seed: int) -> tuple[Path, list[Airing]]:
    """Each reference once between other footage, and then the first one twice in a row."""
    clips, references = draw_clips(footage, folder, seed), []
    with Library.open(folder / "library", create=True) as library:
        while len(references) < count:
            clip = next(clips)
            try:
                library.add(clip.path.stem, fingerprint_file(clip.path, library.recipe))
                references.append(clip)
            except InputError as error:
                print(f"refused: {error}")
    pieces, aired = [], []
    for run in [*([clip] for clip in references), references[:1] * 2]:
        pieces.append(Piece(next(clips), FILLER_S))
        for clip in run:
            aired.append(Airing(clip.path.stem, sum(piece.seconds for piece in pieces), CLIP_S))
            pieces.append(Piece(clip, CLIP_S))
    pieces.append(Piece(next(clips), CLIP_S))
    return write_programme(folder / "channel.ts", pieces, ENCODING), aired


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("footage", type=Path, help="a folder with twice as many videos, and 2 more")
    parser.add_argument("--references", type=int, default=8)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    broker, topic, port = shared_broker(), new_name(), free_port(socket.SOCK_DGRAM)
    starts: list[datetime] = []
    with tempfile.TemporaryDirectory() as name:
        try:
            channel, aired = make_channel(
                options.footage, Path(name), options.references, options.seed
            )
        except StopIteration:
            parser.error(f"{options.footage} has too few videos of {CLIP_S} s or more")
        broker.start()
        toml = f'[kafka]\nbootstrap_servers = "{broker.address}"\ntopic = "{topic}"\n'
        with Daemon(Path(name), toml + stream_table("one", f"udp://127.0.0.1:{port}")) as daemon:
            daemon.wait_for_udp(port)
            send_udp(channel, port, on_start=starts.append)
            daemon.wait_for("stream.down")
            counted = daemon.metric("cbcdmon_detections_total", stream="one")
            daemon.stop()
    received = broker.events(topic)
    alerts = [event for event in received if event["type"] == "copy.started"]
    ends = [event for event in received if event["type"] == "copy.ended"]
    alerted_at = {alert["detection"]: to_unix(alert["emitted_at"]) for alert in alerts}
    pairs = pair_up(aired, ends, starts[0])
    for airing, end in pairs:
        if airing and end:
            start = starts[0].timestamp() + airing.start_s
            print(
                f"{airing.reference:<44} UTC off by {to_unix(end['started_at']) - start:+.2f} s,"
                f" alert after {alerted_at[end['detection']] - start:.1f} s"
            )
        elif airing:
            print(f"{airing.reference:<44} MISSED at {airing.start_s} s")
        elif end:
            print(f"{end['reference']:<44} UNEXPECTED at {end['stream_start']}-{end['stream_end']}")
    print(f"aired {len(aired)}, started {len(alerts)}, ended {len(ends)}, in /metrics {counted:g}")
    matched = all(airing and end for airing, end in pairs)
    return 0 if matched and len(aired) == len(alerts) == counted else 1


if __name__ == "__main__":
    sys.exit(main())
