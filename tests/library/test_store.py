import json
import tempfile
from unittest import mock

import lmdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cbcdmon.errors import InputError, UsageError
from cbcdmon.library import index
from cbcdmon.library.catalogue import Policy
from cbcdmon.library.index import Query
from cbcdmon.library.record import Content, Postings, Recipe, Record
from cbcdmon.library.store import Library

RECIPE = Recipe("test")


def record(seed, rows=50, key_space=40):
    rng = np.random.default_rng(seed)
    code = rng.integers(0, 256, rows).astype(np.uint64)
    table = Postings.of(rng.integers(0, key_space, rows), np.arange(rows) / 1000, code=code)
    chunks = {"sound": {position: rng.bytes(9) for position in range(20)}}
    return Record(Content(40, str(seed), False, True), RECIPE.digest, {"t": table}, chunks)


def rows_of(table):
    return sorted(zip(table.keys, table.reference_ms, table.columns["code"], strict=True))


@pytest.fixture
def library(tmp_path):
    with Library.open(tmp_path / "library", create=True, recipe=RECIPE) as opened:
        yield opened


@settings(max_examples=25)
@given(st.lists(st.tuples(st.sampled_from("abcde"), st.sampled_from([0, 1, 7, 60, 20_000]))))
def test_lookups_agree_with_a_plain_search_after_any_adds_and_removals(steps):
    keys, codes = np.array([3, 900, 3, 17, 5000]), np.array([0, 1, 255, 7, 0], np.uint64)
    with tempfile.TemporaryDirectory() as folder, Library.open(folder, True, RECIPE) as library:
        tables = {}
        for seed, (name, rows) in enumerate(steps[:12]):
            if rows:
                added = record(seed, rows, 1000 if rows > 100 else 40)
                library.add(name, added, replace=True)
                tables[name] = added.tables["t"]
            else:
                assert library.remove(name) == (tables.pop(name, None) is not None)
            hits = library.lookup("t", Query(keys, codes=codes, max_distance=3))
            names = {reference.number: reference.id for reference in library.references()}
            found = zip(hits.query, hits.reference, hits.reference_ms, strict=True)
            assert sorted((q, names[n], ms) for q, n, ms in found if n in names) == sorted(
                (q, name, table.reference_ms[row])
                for name, table in tables.items()
                for q in range(len(keys))
                for row in np.flatnonzero(table.keys == keys[q])
                if int(table.columns["code"][row] ^ codes[q]).bit_count() <= 3
            )


@settings(max_examples=25)
@given(
    st.sampled_from([1, 40, 1000, 2**32]), st.lists(st.integers(1, 150), min_size=1, max_size=24)
)
def test_a_table_that_is_split_by_key_loses_nothing(key_space, sizes):
    records = [record(seed, rows, key_space) for seed, rows in enumerate(sizes)]
    records[0].tables["t"].keys[0] = key_space - 1
    every = Postings.join([added.tables["t"] for added in records])
    with (
        mock.patch.object(index, "MAX_SEGMENT_ROWS", 60),
        tempfile.TemporaryDirectory() as folder,
        Library.open(folder, True, RECIPE) as library,
    ):
        for number, added in enumerate(records):
            library.add(str(number), added)
        keys = np.unique(every.keys)[::-1]
        hits = library.lookup("t", Query(keys))
        assert rows_of(Postings(keys[hits.query], hits.reference_ms, hits.columns)) == rows_of(
            every
        )
        for number, added in enumerate(records):
            assert rows_of(library.export(str(number)).tables["t"]) == rows_of(added.tables["t"])
            library.remove(str(number))
        assert not len(library.lookup("t", Query(keys)))


@pytest.mark.parametrize("rows", [200, 2000])
def test_a_key_lies_in_few_segments_however_large_the_table(library, monkeypatch, rows):
    monkeypatch.setattr(index, "MAX_SEGMENT_ROWS", 500)
    for seed in range(40_000 // rows):
        library.add(str(seed), record(seed, rows, 1024))
    library.close()
    with lmdb.open(str(library.path)) as environment, environment.begin() as txn:
        segments = json.loads(txn.get(b"table/t"))
    assert len(segments) >= 80
    assert max(sum(s["low"] <= key < s["high"] for s in segments) for key in range(1024)) <= 10


def test_a_budget_gives_up_the_commonest_keys(library):
    table = Postings.of(np.repeat([1, 2, 3], [100, 5, 20]), 0.0)
    library.add("a", Record(Content(9, "a", True, True), RECIPE.digest, {"t": table}, {}))
    hits = library.lookup("t", Query(np.array([1, 2, 3]), budget=30))
    assert np.bincount(hits.query).tolist() == [0, 5, 20]


def test_a_record_comes_back_whole_from_the_index_and_from_bytes(library):
    for seed in range(4):
        library.add(str(seed), record(seed))
    back = Record.from_bytes(library.export("2").to_bytes())
    assert (back.content, back.chunks) == (record(2).content, record(2).chunks)
    assert rows_of(back.tables["t"]) == rows_of(record(2).tables["t"])


def test_the_same_content_is_a_no_op_and_other_content_must_replace(library):
    policy = Policy(2, ((1, 3),), None, ("one",))
    assert library.add("a", record(1), {"brand": "é"}, policy)
    assert not library.add("a", record(1))
    with pytest.raises(InputError, match="holds other content"):
        library.add("a", record(2))
    assert library.add("a", record(2), replace=True)
    kept = library.get("a")
    assert (kept.digest, kept.metadata, kept.policy) == ("2", {"brand": "é"}, policy)


def test_removed_references_give_their_space_back(library):
    for seed in range(30):
        library.add("a", record(seed, 50_000), replace=True)
    assert (library.path / "data.mdb").stat().st_size < 6 * 50_000 * 16


def test_a_record_from_another_vocabulary_is_refused(tmp_path):
    with Library.open(tmp_path, create=True) as library, pytest.raises(InputError, match="vocab"):
        library.add("a", record(1))


def test_a_newer_format_and_a_missing_library_are_refused(tmp_path):
    with pytest.raises(UsageError, match="there is no library"):
        Library.open(tmp_path)
    with lmdb.open(str(tmp_path)) as environment, environment.begin(write=True) as txn:
        txn.put(b"head", json.dumps({"format": 99}).encode())
    with pytest.raises(UsageError, match="has format 99"):
        Library.open(tmp_path, create=True)
