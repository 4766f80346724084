"""A reference's fingerprints in portable form, and the recipe that makes them."""

import hashlib
import io
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import InputError

FORMAT = 1
CHUNK_S = 2.0


@dataclass(frozen=True)
class Recipe:
    """What a library's fingerprints are made with. Only `settings` may change afterwards."""

    profile: str = "default"
    vocabularies: Mapping[str, bytes] = field(default_factory=dict)
    settings: bytes = b""

    @property
    def digest(self) -> str:
        digest = hashlib.sha256(self.profile.encode())
        for name in sorted(self.vocabularies):
            digest.update(self.vocabularies[name])
        return digest.hexdigest()


@dataclass(frozen=True)
class Postings:
    """Rows of an index table: uint32 keys and times, and any further columns.

    A uint64 column named `code` lets a lookup filter by Hamming distance.
    """

    keys: Array
    reference_ms: Array
    columns: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, keys: Array, reference_s: Array | float, **columns: Array) -> "Postings":
        """Times and columns broadcast against the keys."""
        milliseconds = np.rint(np.asarray(reference_s) * 1000).astype(np.uint32)
        return cls(
            keys.astype(np.uint32).ravel(),
            np.broadcast_to(milliseconds, keys.shape).ravel(),
            {name: np.broadcast_to(rows, keys.shape).ravel() for name, rows in columns.items()},
        )

    @classmethod
    def join(cls, parts: Sequence["Postings"]) -> "Postings":
        return cls(
            np.concatenate([part.keys for part in parts]),
            np.concatenate([part.reference_ms for part in parts]),
            {name: np.concatenate([p.columns[name] for p in parts]) for name in parts[0].columns},
        )


@dataclass(frozen=True)
class Content:
    """What a record describes. `digest` identifies the source's bytes."""

    seconds: float
    digest: str
    has_picture: bool
    has_sound: bool
    aspect: float = 16 / 9


@dataclass(frozen=True)
class Record:
    """`chunks[kind][n]` covers the reference from `n * CHUNK_S`."""

    content: Content
    recipe_digest: str
    tables: Mapping[str, Postings]
    chunks: Mapping[str, Mapping[int, bytes]]

    def to_bytes(self) -> bytes:
        head = {"format": FORMAT, "content": vars(self.content), "recipe": self.recipe_digest}
        arrays: dict[str, Array] = {"head": np.frombuffer(json.dumps(head).encode(), np.uint8)}
        for name, table in self.tables.items():
            columns = {"keys": table.keys, "reference_ms": table.reference_ms, **table.columns}
            arrays |= {f"table/{name}/{column}": rows for column, rows in columns.items()}
        for kind, chunks in self.chunks.items():
            arrays |= {f"chunk/{kind}/{n}": np.frombuffer(c, np.uint8) for n, c in chunks.items()}
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Record":
        columns: dict[str, dict[str, Array]] = {}
        chunks: dict[str, dict[int, bytes]] = {}
        with np.load(io.BytesIO(data)) as arrays:
            head = json.loads(arrays["head"].tobytes())
            if head["format"] > FORMAT:
                raise InputError(f"the record has format {head['format']}: upgrade cbcdmon")
            for path in set(arrays.files) - {"head"}:
                group, name, part = path.split("/")
                if group == "table":
                    columns.setdefault(name, {})[part] = arrays[path]
                else:
                    chunks.setdefault(name, {})[int(part)] = arrays[path].tobytes()
        tables = {
            name: Postings(found.pop("keys"), found.pop("reference_ms"), found)
            for name, found in columns.items()
        }
        return cls(Content(**head["content"]), head["recipe"], tables, chunks)
