"""Samples footage for vocabulary training."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

from cbcdmon.arrays import Array
from cbcdmon.errors import InputError
from cbcdmon.fingerprint.borders import is_blank
from cbcdmon.media.buffer import PacketBuffer
from cbcdmon.media.files import MediaFile
from cbcdmon.media.pictures import PictureReader

MOST_PICTURES = 6_000


def sample_pictures(files: list[Path], fail: Callable[[InputError], None]) -> Iterator[Array]:
    """A picture every two seconds, and no more than an equal share from each file."""
    for path in files:
        try:
            yield from itertools.islice(_scouted(path), MOST_PICTURES // len(files) + 1)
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
