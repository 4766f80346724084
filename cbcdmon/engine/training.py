"""Learns a profile's vocabularies from footage."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from cbcdmon.arrays import Array
from cbcdmon.engine.uniform.recipes import load_profile
from cbcdmon.engine.uniform.sampling import sampled_pictures
from cbcdmon.engine.uniform.vocabularies import DESCRIBERS, file_name, train_vocabularies
from cbcdmon.errors import InputError, UsageError
from cbcdmon.fingerprint.borders import is_blank
from cbcdmon.fingerprint.word_training import train_vocabulary
from cbcdmon.fingerprint.words import VOCABULARY_FILE
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.files import MediaFile
from cbcdmon.media.pictures import PictureReader

MOST_PICTURES = 6_000
# A tree of six levels needs millions of descriptors. Each picture takes about 0.15 MB of memory.
MOST_TREE_PICTURES = 20_000
_TREE_FPS = 2

Fail = Callable[[InputError], None]


def train(files: list[Path], profile: str, depth: int, seed: int, fail: Fail) -> dict[str, bytes]:
    """The vocabulary files by name. `depth` is that of the papers' vocabulary trees."""
    if profile == "default":
        return {VOCABULARY_FILE: train_vocabulary(sample_pictures(files, fail), seed).to_bytes()}
    detectors = load_profile(profile)[1].detectors
    if not DESCRIBERS.keys() & detectors:
        raise UsageError(f"{profile} has no detector that uses a vocabulary")
    pictures = _shares(files, lambda p: sampled_pictures(p, _TREE_FPS), MOST_TREE_PICTURES, fail)
    trees = train_vocabularies(pictures, detectors, depth, seed)
    return {file_name(name): tree.to_bytes() for name, tree in trees.items()}


def sample_pictures(files: list[Path], fail: Fail) -> Iterator[Array]:
    """A grey picture every two seconds, for the default profile."""
    return _shares(files, _scouted, MOST_PICTURES, fail)


def _shares(
    files: list[Path], sample: Callable[[Path], Iterator[Array]], most: int, fail: Fail
) -> Iterator[Array]:
    """No more than an equal share from each file."""
    for path in files:
        try:
            yield from itertools.islice(sample(path), most // len(files) + 1)
        except InputError as error:
            fail(error)


def _scouted(path: Path) -> Iterator[Array]:
    buffer = PacketBuffer()
    reader = PictureReader(buffer)
    with MediaFile(path) as file:
        for packet in file.packets():
            if packet.track == "picture":
                buffer.append(packet)
                if (picture := reader.scout(packet)) and not is_blank(picture.gray):
                    yield picture.gray
