"""Makes more footage from a little: short pieces, each cropped, graded, retimed and dubbed anew."""

import random
from pathlib import Path

from benchmarks.timing import FFMPEG, run
from cbcdmon.cli.common import media_files
from cbcdmon.media.files import MediaFile

PIECE_S = 12
ENCODER = "-c:v libx264 -preset superfast -g 50 -sc_threshold 0 -c:a mp2 -ac 1 -ar 32000 -b:a 96k"


def remix(footage: list[Path], folder: Path, hours: float, backwards: bool) -> list[Path]:
    """`backwards` turns the picture over and reverses the sound, so that it copies nothing."""
    pictures, sounds = [], []
    for path in (file for given in footage for file in media_files(given)):
        with MediaFile(path) as media:
            (pictures if media.has_picture else sounds).append((path, media.seconds))
    folder.mkdir(parents=True, exist_ok=True)
    pieces = [folder / f"{number:05}.ts" for number in range(round(hours * 3600 / PIECE_S))]
    for number, piece in enumerate(pieces):
        if piece.exists():
            continue
        rng, inputs = random.Random(number), []
        for choices in (pictures, sounds):
            ((path, seconds),) = rng.choices(choices, [min(s, 40) for _, s in choices])
            start_s = rng.uniform(0, max(seconds - PIECE_S, 0))
            inputs += ["-stream_loop", -1, "-ss", start_s, "-t", 1.3 * PIECE_S, "-i", path]
        keep, speed = rng.uniform(0.6, 1), rng.uniform(0.8, 1.25)
        picture = [
            f"setpts=PTS/{speed},fps=25",
            f"crop=iw*{keep}:ih*{keep}:(iw-ow)*{rng.random()}:(ih-oh)*{rng.random()}",
            f"scale=320:180,setsar=1,eq=gamma={rng.uniform(0.7, 1.4)},format=yuv420p",
            *["hflip"] * rng.randrange(2),
            *["vflip"] * backwards,
        ]
        sound = [f"aresample=32000,asetrate={round(32000 * speed)}", *["areverse"] * backwards]
        filters = ["-map", "0:v", "-map", "1:a", "-vf", ",".join(picture), "-af", ",".join(sound)]
        run(*FFMPEG, *inputs, *filters, "-t", PIECE_S, *ENCODER.split(), piece)
    return pieces
