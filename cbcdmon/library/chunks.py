"""A reference's proxy and spectrogram chunks, stored in groups so that little of a page is lost."""

import struct
from collections.abc import Iterator, Mapping

import lmdb

GROUP = 16
_LENGTHS = struct.Struct(f"<{GROUP}I")


def under(txn: lmdb.Transaction, prefix: str) -> Iterator[tuple[str, bytes | memoryview]]:
    """The rest of each key that starts with the prefix, and its value."""
    cursor, start = txn.cursor(), prefix.encode()
    found = cursor.set_range(start)
    while found and (key := bytes(cursor.key())).startswith(start):
        yield key[len(start) :].decode(), cursor.value()
        found = cursor.next()


def _key(number: int, kind: str, group: int) -> bytes:
    return f"chunk/{number}/{kind}/{group:08}".encode()


def _split(value: bytes | memoryview | None) -> list[bytes | memoryview]:
    if value is None:
        return [b""] * GROUP
    parts, at = [], _LENGTHS.size
    for length in _LENGTHS.unpack_from(value):
        parts.append(value[at : at + length])
        at += length
    return parts


def read(txn: lmdb.Transaction, number: int, kind: str, position: int) -> bytes | None:
    group, within = divmod(position, GROUP)
    return bytes(_split(txn.get(_key(number, kind, group)))[within]) or None


def read_all(txn: lmdb.Transaction, number: int) -> dict[str, dict[int, bytes]]:
    chunks: dict[str, dict[int, bytes]] = {}
    for name, value in under(txn, f"chunk/{number}/"):
        kind, group = name.split("/")
        parts = enumerate(_split(value), int(group) * GROUP)
        chunks.setdefault(kind, {}).update((at, bytes(part)) for at, part in parts if len(part))
    return chunks


def write(txn: lmdb.Transaction, number: int, kind: str, chunks: Mapping[int, bytes]) -> None:
    for group in sorted({position // GROUP for position in chunks}):
        key = _key(number, kind, group)
        parts = [chunks.get(n, old) for n, old in enumerate(_split(txn.get(key)), group * GROUP)]
        txn.put(key, b"".join([_LENGTHS.pack(*map(len, parts)), *parts]))


def forget(txn: lmdb.Transaction, number: int, positions: range) -> None:
    """Delete the groups that end within this range."""
    for group in range(positions.start // GROUP, positions.stop // GROUP):
        for kind in ("picture", "sound", "fresh"):
            txn.delete(_key(number, kind, group))


def delete(txn: lmdb.Transaction, number: int) -> None:
    prefix = f"chunk/{number}/"
    for name in [name for name, _ in under(txn, prefix)]:
        txn.delete(f"{prefix}{name}".encode())
