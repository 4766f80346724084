"""The library: one LMDB environment, in which every change is one transaction."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

import lmdb
import numpy as np

from cbcdmon.arrays import Array
from cbcdmon.errors import InputError, UsageError
from cbcdmon.fingerprint import proxy
from cbcdmon.fingerprint.words import packaged_vocabulary
from cbcdmon.library import chunks
from cbcdmon.library.catalogue import Policy, Reference, check_id, check_metadata
from cbcdmon.library.index import Hits, Mapped, Query, Table, take_number
from cbcdmon.library.record import CHUNK_S, Content, Recipe, Record

FORMAT = 1
# Address space, not disk. Every process uses the same size, so none has to follow another's growth.
MAP_BYTES = 1 << 41
MAX_READERS = 2048
# An addition stops merging once it has rewritten this many rows for each of its own.
MERGED_PER_ROW = 20


def default_recipe() -> Recipe:
    return Recipe("default", {"orb": packaged_vocabulary()})


class Library:
    """Open it once per process, and never across a fork. Its methods are thread-safe."""

    def __init__(self, path: Path, environment: lmdb.Environment) -> None:
        self.path = path
        self._environment = environment
        self._mapped: Mapped = {}
        with self._reading() as txn:
            head = json.loads(bytes(txn.get(b"head") or b"{}"))
        if "format" not in head:
            raise UsageError(f"{path} is not a cbcdmon library")
        if head["format"] > FORMAT:
            raise UsageError(
                f"the library {path} has format {head['format']}, "
                f"and this version of cbcdmon reads up to {FORMAT}: upgrade it"
            )
        self.profile: str = head["profile"]
        self.recipe_digest: str = head["recipe"]

    @classmethod
    def open(
        cls, path: str | os.PathLike[str], create: bool = False, recipe: Recipe | None = None
    ) -> Self:
        """`recipe` is for a library that this call creates."""
        path = Path(path)
        try:
            if create:
                path.mkdir(parents=True, exist_ok=True)
            elif not (path / "data.mdb").is_file():
                raise UsageError(f"there is no library at {path}: `cbcdmon add` creates one")
            environment = lmdb.open(str(path), map_size=MAP_BYTES, max_readers=MAX_READERS)
        except (OSError, lmdb.Error) as error:
            raise UsageError(f"cannot open the library {path}: {error}") from None
        with contextlib.ExitStack() as on_error:
            on_error.callback(environment.close)
            if create and not environment.stat()["entries"]:
                _initialise(environment, recipe or default_recipe())
            library = cls(path, environment)
            on_error.pop_all()
        return library

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._mapped.clear()
        self._environment.close()

    @property
    def recipe(self) -> Recipe:
        with self._reading() as txn:
            vocabularies = {name: bytes(data) for name, data in chunks.under(txn, "vocabulary/")}
        return Recipe(self.profile, vocabularies, self.settings)

    @property
    def settings(self) -> bytes:
        with self._reading() as txn:
            return bytes(txn.get(b"settings") or b"")

    def version(self) -> int:
        """Rises with every change, by any process."""
        return self._environment.info()["last_txnid"]

    def set_settings(self, settings: bytes) -> None:
        with self._writing() as txn:
            txn.put(b"settings", settings)

    def references(self) -> list[Reference]:
        with self._reading() as txn:
            found = [
                Reference.from_json(bytes(text)) for _, text in chunks.under(txn, "reference/")
            ]
        return sorted(found, key=lambda reference: reference.id)

    def hours(self) -> float:
        return sum(reference.seconds for reference in self.references()) / 3600

    def count(self) -> int:
        with self._reading() as txn:
            return sum(1 for _ in chunks.under(txn, "id/"))

    def get(self, reference_id: str) -> Reference | None:
        with self._reading() as txn:
            return _by_id(txn, reference_id)

    def by_number(self, number: int) -> Reference | None:
        """None for a removed reference, whose postings may outlast it."""
        with self._reading() as txn:
            return _by_number(txn, number)

    def lookup(self, table: str, query: Query) -> Hits:
        with self._reading() as txn:
            return Table(txn, table, self._mapped).lookup(query)

    def rows(self, table: str) -> int:
        with self._reading() as txn:
            return Table(txn, table).rows

    def chunk(self, number: int, kind: str, position: int) -> bytes | None:
        with self._reading() as txn:
            return chunks.read(txn, number, kind, position)

    def still(self, reference_id: str, reference_s: float) -> Array | None:
        """The reference's picture at this time, as BGR. Of a feed, its latest connection's."""
        if not (reference := self.get(reference_id)):
            return None
        frame = max(int(min(reference_s + 0.02, reference.seconds - 0.04) * proxy.FPS), 0)
        position, within = divmod(frame, proxy.CHUNK_FRAMES)
        data = self.chunk(reference.number, "picture", position)
        return proxy.still(data, within, reference.aspect) if data else None

    def add(
        self,
        reference_id: str,
        record: Record,
        metadata: Mapping[str, str] | None = None,
        policy: Policy | None = None,
        replace: bool = False,
        epoch: float | None = None,
    ) -> bool:
        """False if this content is already there under this id. `epoch` marks a live feed."""
        check_id(reference_id)
        check_metadata(metadata or {})
        with self._writing() as txn:
            old = _by_id(txn, reference_id)
            if old and old.digest == record.content.digest:
                return False
            if old and not replace:
                raise InputError(f"the id {reference_id!r} holds other content: use --replace")
            if old and epoch is None:  # a feed's earlier connections stay until they are discarded
                _remove(txn, old)
            reference = Reference(
                id=reference_id,
                number=take_number(txn, b"counter/references"),
                added_at=datetime.now(UTC),
                metadata=(old.metadata if old else {}) if metadata is None else metadata,
                policy=policy or (old.policy if old else Policy()),
                epoch=epoch,
                **vars(record.content),
            )
            txn.put(f"id/{reference_id}".encode(), b"%d" % reference.number)
            self._write(txn, reference, record)
        self._tidy(record)
        return True

    def extend(self, reference_id: str, part: Record, keep_s: float) -> None:
        """Grow a live feed by its next part, and forget what is over `keep_s` old."""
        with self._writing() as txn:
            old = _require(txn, reference_id)
            from_s = max(part.content.seconds - keep_s, old.from_s)
            chunks.forget(txn, old.number, range(int(old.from_s / CHUNK_S), int(from_s / CHUNK_S)))
            self._write(txn, dataclasses.replace(old, from_s=from_s, **vars(part.content)), part)
        self._tidy(part)

    def edit(
        self,
        reference_id: str,
        metadata: Mapping[str, str] | None = None,
        policy: Policy | None = None,
    ) -> Reference:
        check_metadata(metadata or {})
        with self._writing() as txn:
            old = _require(txn, reference_id)
            metadata = old.metadata if metadata is None else metadata
            reference = dataclasses.replace(old, metadata=metadata, policy=policy or old.policy)
            _put(txn, reference)
        return reference

    def remove(self, reference_id: str) -> bool:
        with self._writing() as txn:
            if reference := _by_id(txn, reference_id):
                _remove(txn, reference)
        return reference is not None

    def discard(self, number: int) -> None:
        """Remove one connection of a live feed."""
        with self._writing() as txn:
            if reference := _by_number(txn, number):
                _remove(txn, reference)

    def export(self, reference_id: str) -> Record:
        with self._reading() as txn:
            reference = _require(txn, reference_id)
            tables = {n: Table(txn, n).postings_of(reference.number) for n in _table_names(txn)}
            stored = chunks.read_all(txn, reference.number)
        content = Content(**{f.name: getattr(reference, f.name) for f in fields(Content)})
        return Record(content, self.recipe_digest, {n: t for n, t in tables.items() if t}, stored)

    def backup(self, folder: str | os.PathLike[str]) -> None:
        """A consistent copy, without the free space, while others read and write."""
        Path(folder).mkdir(parents=True, exist_ok=True)
        try:
            self._environment.copy(str(folder), compact=True)
        except lmdb.Error as error:
            raise InputError(f"cannot copy the library to {folder}: {error}") from None

    def release_stale_readers(self) -> None:
        """A killed process keeps its reader slot, and with it old pages, until this is called."""
        self._environment.reader_check()

    def _write(self, txn: lmdb.Transaction, reference: Reference, record: Record) -> None:
        if record.recipe_digest != self.recipe_digest:
            raise InputError(f"{reference.id!r} was made with another profile or vocabulary")
        _put(txn, reference)
        for kind, parts in record.chunks.items():
            chunks.write(txn, reference.number, kind, parts)
        for name, postings in record.tables.items():
            Table(txn, name).append(reference.number, postings)

    def _tidy(self, record: Record) -> None:
        """Apart from the addition, so that a long merge does not keep a reference waiting."""
        with contextlib.suppress(InputError):  # a later one catches up
            allowances = {name: MERGED_PER_ROW * len(t.keys) for name, t in record.tables.items()}
            while allowances:
                with self._writing() as txn:
                    for name in list(allowances):
                        rows = Table(txn, name).tidy(functools.partial(_horizon_ms, txn))
                        allowances[name] -= rows
                        if not rows or allowances[name] <= 0:
                            del allowances[name]

    def _reading(self) -> lmdb.Transaction:
        return self._environment.begin(buffers=True)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[lmdb.Transaction]:
        self.release_stale_readers()
        try:
            with self._environment.begin(write=True, buffers=True) as txn:
                yield txn
        except lmdb.Error as error:
            raise InputError(f"cannot write to the library {self.path}: {error}") from None


def _initialise(environment: lmdb.Environment, recipe: Recipe) -> None:
    head = {"format": FORMAT, "profile": recipe.profile, "recipe": recipe.digest}
    with environment.begin(write=True) as txn:
        if txn.put(b"head", json.dumps(head).encode(), overwrite=False):
            txn.put(b"settings", recipe.settings)
            for name, data in recipe.vocabularies.items():
                txn.put(f"vocabulary/{name}".encode(), data)


def _table_names(txn: lmdb.Transaction) -> list[str]:
    return [name for name, _ in chunks.under(txn, "table/")]


def _put(txn: lmdb.Transaction, reference: Reference) -> None:
    txn.put(b"reference/%d" % reference.number, reference.to_json().encode())


def _by_number(txn: lmdb.Transaction, number: int) -> Reference | None:
    text = txn.get(b"reference/%d" % number)
    return Reference.from_json(bytes(text)) if text else None


def _by_id(txn: lmdb.Transaction, reference_id: str) -> Reference | None:
    number = txn.get(f"id/{reference_id}".encode(errors="replace")[:511])
    return _by_number(txn, int(bytes(number))) if number else None


def _require(txn: lmdb.Transaction, reference_id: str) -> Reference:
    if not (reference := _by_id(txn, reference_id)):
        raise InputError(f"there is no reference {reference_id!r}")
    return reference


def _horizon_ms(txn: lmdb.Transaction, numbers: Array) -> Array:
    found = (_by_number(txn, number) for number in numbers.tolist())
    return np.array([reference.from_s * 1000 if reference else np.inf for reference in found])


def _remove(txn: lmdb.Transaction, reference: Reference) -> None:
    if _by_id(txn, reference.id) == reference:
        txn.delete(f"id/{reference.id}".encode())
    txn.delete(b"reference/%d" % reference.number)
    chunks.delete(txn, reference.number)
    for name in _table_names(txn):
        Table(txn, name).purge(functools.partial(_horizon_ms, txn))
