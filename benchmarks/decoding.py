"""CPU time to read, buffer and scout a stream and decode its sound, beside decoding all of it.

With no files, 10 s of generated 1080-line footage is encoded in each of several ways.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2

from cbcdmon.evaluation.synthetic import Encoding, Footage, Piece, write_programme
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.files import MediaFile
from cbcdmon.media.pictures import PictureReader
from cbcdmon.media.sound import SoundDecoder

HD = (1920, 1080)
CAPPED = {"crf": "18", "maxrate": "6M", "bufsize": "6M"}
MPEG2 = {"b": "15M", "bf": "2", "flags": "+ilme+ildct"}
ENCODINGS = {
    "H.264 1080p25, 2 s GOP": Encoding(HD, gop=50, options=CAPPED),
    "H.264 1080p25, 0.5 s GOP": Encoding(HD, gop=12, options=CAPPED),
    "H.264 1080p25, 10 s GOP": Encoding(HD, gop=250, options=CAPPED),
    "HEVC 1080p50, 2 s GOP": Encoding(HD, 50, 100, "libx265", options=CAPPED),
    "MPEG-2 1080i25, 0.5 s GOP": Encoding(HD, 25, 12, "mpeg2video", "mp2", MPEG2),
}


def scout(path: Path) -> None:
    buffer, sound = PacketBuffer(), SoundDecoder()
    pictures = PictureReader(buffer)
    with MediaFile(path) as media:
        for packet in media.packets():
            buffer.append(packet)
            if packet.track == "picture":
                pictures.scout(packet)
            else:
                sound.feed(packet)


def decode_everything(path: Path) -> None:
    with av.open(path) as container:
        for stream in container.streams:
            stream.codec_context.thread_count = 1
        for _ in container.decode():
            pass


def cpu_s(work: Callable[[Path], None], path: Path) -> float:
    began_s = time.process_time()
    work(path)
    return time.process_time() - began_s


def generated() -> Iterator[tuple[str, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        for name, encoding in ENCODINGS.items():
            yield name, write_programme(Path(folder) / "a.ts", [Piece(Footage(1), 10)], encoding)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="*")
    files = parser.parse_args().files
    cv2.setNumThreads(1)
    print("| Stream | Mb/s | Scouting, ms per s | Decoding everything, ms per s | Share |")
    print("| --- | --- | --- | --- | --- |")
    for name, path in [(path.name, path) for path in files] or generated():
        with MediaFile(path) as media:
            seconds = media.seconds or 1.0
        rate = path.stat().st_size * 8 / seconds / 1e6
        ours, whole = (cpu_s(work, path) / seconds * 1000 for work in (scout, decode_everything))
        print(
            f"| {name} | {rate:.1f} | {ours:.1f} | {whole:.0f} | {ours / whole:.2f} |", flush=True
        )


if __name__ == "__main__":
    main()
