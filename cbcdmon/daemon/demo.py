"""A library, a live channel and a daemon on loopback, all made on the spot."""

import json
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import cv2

from cbcdmon.arrays import Array
from cbcdmon.daemon.ports import free_port
from cbcdmon.engine.ingest import fingerprint_file
from cbcdmon.errors import CbcdmonError
from cbcdmon.evaluation.programme import Encoding, Piece, write_programme
from cbcdmon.evaluation.synthetic import Footage
from cbcdmon.events import Event, to_unix
from cbcdmon.library.store import Library
from cbcdmon.media.sending import send_udp

ENCODING = Encoding(size=(480, 270))
ADVERT_S = 7.0
# Loose enough for a busy machine, where the sender itself runs late.
TOLERANCE_S = 2.0
_SEEDS = {"cola-advert": 101, "film-trailer": 102, "station-jingle": 103, "never-aired": 104}


@dataclass(frozen=True)
class Airing:
    """`start_s` counts from the start of the channel."""

    reference: str
    start_s: float
    seconds: float
    how: str = ""

    def is_reported_by(self, end: Event, channel_start: datetime) -> bool:
        start = channel_start.timestamp() + self.start_s
        return bool(
            end["reference"] == self.reference
            and abs(to_unix(end["started_at"]) - start) <= TOLERANCE_S
            and abs(end["stream_end"] - end["stream_start"] - self.seconds) <= TOLERANCE_S
        )


def make_library(folder: Path) -> Path:
    with Library.open(folder / "library", create=True) as library:
        for name, seed in _SEEDS.items():
            path = write_programme(
                folder / f"{name}.mp4", [Piece(Footage(seed), ADVERT_S)], ENCODING
            )
            library.add(name, fingerprint_file(path, library.recipe), {"source": "demo"})
        return library.path


def make_channel(folder: Path) -> tuple[Path, list[Airing]]:
    """A talk show with three copies in it, and the list of them."""
    show = Footage(1, sound="speech")
    cola, trailer, jingle = (Footage(_SEEDS[name]) for name in list(_SEEDS)[:3])
    copies = [
        ("cola-advert", "unaltered", Piece(cola, ADVERT_S)),
        (
            "film-trailer",
            "mirrored, with other sound",
            Piece(trailer, ADVERT_S, dub=Footage(2, sound="speech"), alter_picture=_mirror),
        ),
        ("station-jingle", "sound alone", Piece(Footage(3), ADVERT_S, dub=jingle)),
    ]
    pieces, aired = [Piece(show, 5)], []
    for reference, how, copy in copies:
        start_s = sum(piece.seconds for piece in pieces)
        aired.append(Airing(reference, start_s, copy.seconds, how))
        pieces += [copy, Piece(show, 3, start_s=start_s)]
    pieces.append(Piece(show, 4, start_s=60))
    return write_programme(folder / "channel.ts", pieces, ENCODING), aired


def _mirror(picture: Array, _seconds: float) -> Array:
    return cv2.flip(picture, 1)


@contextmanager
def monitored(
    library: Path, channel: Path, http_port: int, starts: list[datetime], *, forever: bool
) -> Iterator[Iterator[Event]]:
    """Plays the channel to `cbcdmon run` and gives its events. `starts` gains each pass's start."""
    udp_port = free_port(socket.SOCK_DGRAM)
    command = [sys.executable, "-m", "cbcdmon", "run", f"--library={library}"]
    command += [f"--listen=127.0.0.1:{http_port}", f"channel-1=udp://127.0.0.1:{udp_port}"]
    log, stop = library.with_name("daemon.log"), threading.Event()
    with (
        log.open("w") as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as daemon,
    ):

        def play() -> None:
            try:
                while not stop.wait(0.1) and '"ready"' not in log.read_text():
                    pass
                stop.wait(0.5)
                send_udp(channel, udp_port, loop=forever, stop=stop, on_start=starts.append)
                stop.wait(1)
            finally:
                daemon.terminate()

        sender = threading.Thread(target=play)
        sender.start()
        try:
            yield (json.loads(line) for line in daemon.stdout or ())
        finally:
            stop.set()
            sender.join()
    if daemon.returncode:
        raise CbcdmonError(f"the daemon failed:\n{log.read_text()}")


def pair_up(
    aired: Sequence[Airing], ends: Sequence[Event], channel_start: datetime
) -> list[tuple[Airing | None, Event | None]]:
    """Each airing with its report, or None if it was missed; then the reports of nothing."""
    spare = list(ends)
    pairs: list[tuple[Airing | None, Event | None]] = []
    for airing in aired:
        end = next((end for end in spare if airing.is_reported_by(end, channel_start)), None)
        if end:
            spare.remove(end)
        pairs.append((airing, end))
    return [*pairs, *((None, end) for end in spare)]
