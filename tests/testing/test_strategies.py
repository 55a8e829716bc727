"""The strategies keep their bounds, reach the edges, and find the bugs that they are meant to."""

import re
from collections import Counter
from functools import partial

import numpy as np
import pytest
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tfrecord_lite import Feature, testing

SCHEMA = tfr.Schema(
    {
        "ids": Feature("int32", (None,)),
        "tags": Feature("int64", (None,), optional=True),
        "text": Feature("str"),
        "exact": Feature("float64"),
        "height": Feature("float32"),
        "width": Feature("float32"),
        "pair": Feature("int16", (2,)),
        "age": Feature("int64", optional=True),
    }
)


def cut(name, length, row):
    return row | {name: row[name][:length]}


BUGS = {
    **{f"a list cut at {n}": partial(cut, "ids", n) for n in (8, 128, 512)},
    "text cut at 256": lambda row: row | {"text": row["text"].encode()[:256]},
    "through float32": lambda row: row | {"exact": row["exact"].astype("f4")},
    "a dropped empty list": lambda row: (
        row | {"tags": row["tags"] if np.size(row["tags"]) else None}
    ),
    "swapped": lambda row: row | {"height": row["width"], "width": row["height"]},
    "byte order": lambda row: row | {"pair": row["pair"].byteswap()},
    "missing as 0": lambda row: row | {"age": row["age"] or 0},
}


def search(strategy, check, number=0, phases=(Phase.generate,)):
    options = settings(
        max_examples=100, phases=phases, derandomize=False, report_multiple_bugs=False
    )
    seed(number)(options(given(strategy)(lambda value: check(value))))()


def drawn(strategy, number=0):
    search(strategy, (found := []).append, number)
    return found


def reading(bug):
    def read(path):
        with np.errstate(over="ignore"):
            return [bug(SCHEMA.decode(record)) for record in tfr.read_records(path)]

    def write(path, rows):
        with tfr.RecordWriter(path) as writer:
            for row in rows:
                writer.write(SCHEMA.encode(row))

    return partial(testing.assert_round_trip, SCHEMA, write=write, read=read)


@pytest.mark.parametrize("bug", BUGS)
def test_a_bug_is_found_within_100_examples(bug):
    for number in range(10):
        with pytest.raises(AssertionError, match=r"record \d+, feature"):
            search(testing.columns(SCHEMA), reading(BUGS[bug]), number)


def test_sound_code_passes():
    search(testing.columns(SCHEMA), reading(dict))


def test_a_failing_list_shrinks_to_its_least_length():
    with pytest.raises(AssertionError) as caught:
        search(testing.columns(SCHEMA), reading(BUGS["a list cut at 128"]), phases=list(Phase)[2:5])
    expected = r"record \d, feature 'ids': wrote .*, read .* from item 128 on, .* are 129 and 128"
    assert re.match(expected, str(caught.value))


def test_the_edges_come_often_and_most_values_are_short():
    schema = {name: Feature(name) for name in ("float32", "int64", "str", "bytes")}
    strategy = testing.rows(schema | {"list": Feature("int8", (None,))})
    rows = [row for number in range(10) for row in drawn(strategy, number)]
    floats, integers, texts, blobs, lists = ([row[name] for row in rows] for name in rows[0])
    counts = Counter([*map(str, floats), *map(int, integers)])
    edges = [counts[edge] for edge in ("nan", "-0.0", -(2**63), 2**63 - 1)]
    edges += [sum(not each.isascii() for each in texts), sum(b.endswith(b"\0") for b in blobs)]
    assert min(edges) > len(rows) / 25
    for lengths in (sorted(map(len, each)) for each in (texts, blobs, lists)):
        assert lengths[0] == 0 and lengths[len(lengths) // 2] <= 8 and lengths[-1] > 16384


def test_values_and_sizes_hold(tmp_path):
    pets = tfr.convert([{"y": ["cat", "dog"]}, {"y": ["eel"]}], tmp_path, label="y")
    schema = {
        **pets.schema,
        "ids": Feature("int32", (None,)),
        "name": Feature("str"),
        "long": Feature("bytes"),
        "words": Feature("str", (None,)),
        "lists": Feature("int8", (None, None), encoding="ragged"),
        "grid": Feature("float32", ("h", "w")),
        **dict.fromkeys("hw", Feature("int8")),
    }
    values = {"ids": st.integers(5, 9), "words": st.sampled_from(["a", "b"]), "w": st.just(2)}
    sizes = {"ids": (1, 512), "name": (3, 10), "long": (20000, 2**31), "lists": (1, 2)}
    rows = drawn(testing.rows(schema, values=values, sizes=sizes))

    def among(function):
        return {item for row in rows for item in np.ravel(function(row)).tolist()}

    assert among(lambda row: row["y"]) == {0, 1, 2} and among(lambda row: row["words"]) == {
        "a",
        "b",
    }
    assert among(lambda row: row["ids"]) == {5, 6, 7, 8, 9}
    assert {1, 512} <= among(lambda row: len(row["ids"])) <= set(range(1, 513))
    assert all(3 <= len(row["name"]) <= len(row["name"].encode()) <= 10 for row in rows)
    assert all(20000 <= len(row["long"]) < 10**6 for row in rows)
    assert among(lambda row: [len(row["lists"]), *map(len, row["lists"])]) == {1, 2}
    assert all(row["grid"].shape == (row["h"], 2) for row in rows) and 0 in among(lambda r: r["h"])


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"values": {"absent": st.none()}}, tfr.SchemaError, "no such feature"),
        ({"values": {"ids": [1]}}, TypeError, "must be a strategy"),
        ({"values": {"pair": st.just(2**20)}}, tfr.SchemaError, "'pair'.* outside the range"),
        ({"values": {"pair": st.just([1, 2])}}, tfr.SchemaError, "single items"),
        ({"sizes": {"pair": (1, 2)}}, ValueError, "nothing to bound"),
        ({"sizes": {"ids": (3, 2)}}, ValueError, "at least 3"),
        ({"sizes": {"ids": 3}}, TypeError, "least, most"),
    ],
)
def test_what_is_refused(options, error, words):
    with pytest.raises(error, match=words):
        drawn(testing.rows(SCHEMA, **options))
