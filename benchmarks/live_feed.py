"""What a live reference costs, as a ratio to decoding every frame of the same recording."""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import av

from cbcdmon.daemon.messages import FeedTerms, Job
from cbcdmon.daemon.tasks import make_task
from cbcdmon.engine.engine import Effort
from cbcdmon.library.store import Library
from cbcdmon.media.clock import StreamClock
from cbcdmon.media.files import MediaFile
from cbcdmon.media.options import SourceOptions


def decode_s(path: Path, seconds: float) -> float:
    began_s = time.process_time()
    with av.open(str(path)) as container:
        streams = [*container.streams.video[:1], *container.streams.audio[:1]]
        for stream in streams:
            stream.codec_context.thread_count = 1
        end_s = container.start_time / av.time_base + seconds
        for frame in container.decode(*streams):
            if frame.time > end_s:
                break
    return time.process_time() - began_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--window", type=float, default=1800, help="in seconds")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name, MediaFile(options.file) as file:
        folder = Path(name)
        Library.open(folder, create=True).close()
        job = Job(
            stream="feed",
            connection="only",
            url="",
            options=SourceOptions(),
            library=folder,
            live=folder,
            state=folder,
            stall_s=0,
            evidence=None,
            feed=FeedTerms(options.window, {}, ()),
            in_cluster=True,
        )
        task, shared_bytes, seconds = make_task(job, StreamClock()), 0, 0.0
        began_s = time.process_time()
        for packet in itertools.takewhile(lambda p: p.stream_s < options.seconds, file.packets()):
            shared_bytes += sum(len(part.record) for part in task.feed(packet, Effort.FULL))
            seconds = max(seconds, packet.stream_s)
        feed_s = time.process_time() - began_s
    full_s = decode_s(options.file, seconds)
    print(f"{seconds:.0f} s of feed: {feed_s:.1f} s of CPU, against {full_s:.1f} s to decode it")
    print(f"ratio {feed_s / full_s:.2f}; {shared_bytes / seconds / 1000:.0f} kB/s to other nodes")


if __name__ == "__main__":
    main()
