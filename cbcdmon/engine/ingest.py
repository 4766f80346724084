"""Fingerprints a file, or says why it cannot serve as a reference."""

import hashlib
from collections.abc import Callable
from pathlib import Path

from cbcdmon.engine.profiles import make_recorder
from cbcdmon.engine.recorder import Recorder
from cbcdmon.errors import InputError
from cbcdmon.library.record import Recipe, Record
from cbcdmon.media.files import MediaFile

SHORTEST_S = 1.8
LONGEST_S = 24 * 3600
LEAST_USABLE_S = 1.0
# A steady tone or hum gives the same few hashes again and again.
FEWEST_DISTINCT_PAIRS = 40


def file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def fingerprint_file(
    path: Path, recipe: Recipe, progress: Callable[[float], None] | None = None
) -> Record:
    """`progress` is told the share that is done."""
    recorder = make_recorder(recipe)
    with MediaFile(path) as file:
        for count, packet in enumerate(file.packets()):
            if packet.stream_s > LONGEST_S:
                raise InputError(f"{path}: a reference may last {LONGEST_S // 3600} h at most")
            recorder.feed(packet)
            if progress and file.seconds and count % 200 == 0:
                progress(min(max(packet.stream_s / file.seconds, 0), 1))
        if file.damage:
            raise InputError(f"{path}: {file.damage}")
    recorder.finish()
    record = recorder.take(file_digest(path))
    if reason := _why_unusable(recorder, record):
        raise InputError(f"{path}: cannot be fingerprinted: {reason}")
    return record


def _why_unusable(recorder: Recorder, record: Record) -> str | None:
    if recorder.seconds < SHORTEST_S:
        return f"it lasts {recorder.seconds:.1f} s, and a reference needs about 2 s"
    pairs = record.tables.get("pairs")
    steady = pairs is not None and len(set(pairs.keys[:100_000].tolist())) < FEWEST_DISTINCT_PAIRS
    audible = recorder.audible_s >= LEAST_USABLE_S
    if recorder.moving_s >= LEAST_USABLE_S or (audible and not steady):
        return None
    picture = "its picture stands still" if recorder.visible_s else "it shows nothing"
    return f"{picture}, and {'its sound is a steady tone' if audible else 'it is silent'}"
