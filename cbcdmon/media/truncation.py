"""Tells a file that was cut short by the size that its own header states.

FFmpeg reads most such files to their end without complaint.
"""

import os
from pathlib import Path
from typing import BinaryIO

_HEAD_BYTES = 4096
# Writers that cannot seek back leave a size from here up in the header.
_PLACEHOLDER = 0x7FFF0000
# Careless writers miscount padding and tags.
_SLACK_BYTES = 4096
_MAX_BOXES = 100_000
_MATROSKA, _SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def truncation(path: Path) -> str | None:
    """What is missing, or None if nothing is known to be."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        size, stated = os.fstat(file.fileno()).st_size, _stated_size(file)
    if size + min(_SLACK_BYTES, size) < stated:
        return f"truncated: it has {size:,} of the {stated:,} bytes that it states"
    return None


def _stated_size(file: BinaryIO) -> int:
    head = file.read(_HEAD_BYTES)
    if head.startswith((b"RIFF", b"FORM")):
        stated = int.from_bytes(head[4:8], "little" if head.startswith(b"RIFF") else "big")
        return stated + 8 if stated < _PLACEHOLDER else 0
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
        return _end_of_boxes(file)
    if head.startswith(_MATROSKA):
        return _end_of_segment(head)
    if head.startswith((b"ID3", b"\xff")):
        return _end_of_mp3(file, head)
    return 0


def _end_of_boxes(file: BinaryIO) -> int:
    position = needed = 0
    for _ in range(_MAX_BOXES):
        file.seek(position)
        header = file.read(16)
        length = int.from_bytes(header[:4])
        if length == 1:
            length = int.from_bytes(header[8:])
        if not 8 <= length < 2**40:
            break
        position += length
        if header[4:8] in (b"moov", b"moof", b"mdat"):  # Anything else may be trailing junk.
            needed = position
    return needed


def _end_of_segment(head: bytes) -> int:
    before, _, rest = head.partition(_SEGMENT)
    if not rest or not rest[0]:
        return 0
    width = 9 - rest[0].bit_length()
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(rest[:width]) & unknown
    return 0 if length == unknown else len(before) + len(_SEGMENT) + width + length


def _end_of_mp3(file: BinaryIO, head: bytes) -> int:
    start = 0
    if head.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(head[9:5:-1]))
    file.seek(start)
    _, _, fields = file.read(64).replace(b"Info", b"Xing").partition(b"Xing")
    counts_frames_and_bytes = int.from_bytes(fields[:4]) & 3 == 3
    return start + int.from_bytes(fields[8:12]) if counts_frames_and_bytes else 0
