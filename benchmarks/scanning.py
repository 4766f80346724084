"""CPU time of `scan` and `add` over that of decoding, by format, beside two public tools.

RECORDING is 1080p H.264 with copies of the library's references in its first minute. The other
formats are that minute, encoded anew and played twice. vPDQ runs if `--vpdq-python` can import it.
"""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import CBCDMON, FFMPEG, decode, header, row, run, scan
from cbcdmon.media.files import MediaFile

H264 = "-c:a copy -c:v libx264 -preset superfast -sc_threshold 0 -b:v 6M -maxrate 6M -bufsize 6M"
FORMATS = {
    "1080p without B-frames": f"{H264} -g 50 -bf 0",
    "1080p, 0.5 s GOPs": f"{H264} -g 12 -bf 3",
    "1080p, 10 s GOPs": f"{H264} -g 250 -bf 3",
    "1080i MPEG-2": "-c:a mp2 -c:v mpeg2video -b:v 15M -g 12 -bf 2 -flags +ilme+ildct",
    "1080p50 HEVC": "-c:a copy -vf framerate=50 -c:v libx265 -preset ultrafast -b:v 6M "
    "-x265-params keyint=100:min-keyint=100:log-level=none",
    "576p H.264": f"{H264.replace('6M', '2M')} -s 720x576 -g 50 -bf 3",
    "Radio": "-vn -c:a copy",
}
VPDQ = "import sys, vpdq; vpdq.computeHash(sys.argv[1], seconds_per_hash=1, thread_count=1)"


def looped(source: Path, times: int, target: Path) -> Path:
    run(*FFMPEG, "-stream_loop", times - 1, "-i", source, "-c", "copy", target)
    return target


def measure(name: str, library: Path, path: Path) -> tuple[float, list[dict]]:
    with MediaFile(path) as media:
        seconds = media.seconds
    baseline, ours = decode(path), scan(library, path)
    ended = [e for e in map(json.loads, ours.output.splitlines()) if e["type"] == "copy.ended"]
    costs_ms = (1000 * cpu_s / seconds for cpu_s in (baseline.cpu_s, ours.cpu_s))
    row(name, round(seconds), len(ended), *costs_ms, ours.cpu_s / baseline.cpu_s)
    return baseline.cpu_s, ended


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recording", type=Path)
    parser.add_argument("--library", type=Path, required=True)
    parser.add_argument("--vpdq-python", default=sys.executable)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the encodings")
    options = parser.parse_args()
    library, recording = options.library, options.recording
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        kept = options.keep or folder
        kept.mkdir(exist_ok=True)
        header("Stream", "Seconds", "Copies", "Decoding, ms/s", "`scan`, ms/s", "Ratio")
        decoding_s, copies = measure("1080p25 H.264, 2 s GOPs", library, recording)

        from_s, until_s = copies[0]["stream_end"] + 2, copies[1]["stream_start"] - 2
        clean = folder / "clean.ts"
        run(*FFMPEG, "-i", recording, "-ss", from_s, "-to", until_s, "-c", "copy", clean)
        ten_minutes = looped(clean, round(600 / (until_s - from_s)), folder / "long.ts")
        measure("The same with no copy", library, ten_minutes)

        shutil.copytree(library, folder / "library")
        adding = run(*CBCDMON, "add", "--library", folder / "library", recording)
        measure("The same, all one copy", folder / "library", recording)

        for number, (name, arguments) in enumerate(FORMATS.items()):
            if not (minute := kept / f"{number}.ts").exists():
                run(*FFMPEG, "-i", recording, "-t", 60, *arguments.split(), minute)
            times = 10 if name == "Radio" else 2
            measure(name, library, looped(minute, times, folder / "format.ts"))
        sound = run(*CBCDMON, "add", "--library", folder / "radio", folder / "format.ts")

        header("On the first stream", "CPU over decoding")
        row("`cbcdmon add`", adding.cpu_s / decoding_s)
        row("FFmpeg's `signature`", decode(recording, "-vf", "signature").cpu_s / decoding_s)
        try:
            row("vPDQ", run(options.vpdq_python, "-c", VPDQ, recording).cpu_s / decoding_s)
        except SystemExit:
            row("vPDQ", "did not run")
        print(f"\n`add` of sound alone: {600 / sound.cpu_s:.0f} times real time")


if __name__ == "__main__":
    main()
