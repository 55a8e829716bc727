import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import foreign_file, plain
from tfrecord_lite import Feature, testing


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@given(testing.schemas(max_features=3), st.data())
def test_it_finds_just_the_records_that_differ(schema, data):
    pairs = data.draw(st.lists(st.tuples(*[testing.rows(schema)] * 2, st.booleans()), max_size=6))
    sides = [[a for a, _, _ in pairs], [b if swap else a for a, b, swap in pairs]]
    first = tfr.write("a", sides[0], schema=schema, overwrite=True, shard_records=2)
    second = tfr.write("b", sides[1], schema=schema, overwrite=True, compression="gzip", shards=2)

    def stored(row):  # As text, -0.0 is not 0.0.
        return repr((plain(row), [getattr(value, "shape", None) for value in row.values()]))

    expected = [
        n for n, (a, b) in enumerate(zip(first, second, strict=True)) if stored(a) != stored(b)
    ]
    result = tfr.compare("a", "b")
    assert (result.same, result.differing) == (not expected, len(expected))
    assert sorted({each.record for each in result.differences}) == expected
    assert str(pickle.loads(pickle.dumps(result))) == str(result)


def test_the_report(run):
    tfr.write("a", {"id": range(30), "x": np.arange(30, dtype="f4"), "old": ["\x1b"] * 30})
    values = np.where(np.arange(31) < 12, np.arange(31), np.nan)
    tfr.write("b", {"id": np.arange(31, dtype="i1"), "x": values.astype("f4"), "new": [True] * 31})
    result = tfr.compare("a", "b")
    assert (result.counts, result.added, result.removed) == ((30, 31), ["new"], ["old"])
    assert (list(result.changed), result.differing_by_feature) == (["id"], {"x": 18})
    assert [each.record for each in result.differences] == [*range(12, 22)]
    assert result.stats == (tfr.stats(tfr.Dataset("a")), tfr.stats(tfr.Dataset("b")))
    said = run("compare a b", 1).out
    assert "record 12, feature 'x': first 12.0, second nan" in said and "cannot read" in said
    found = json.loads(run("compare a b --json", 1).out)
    assert (found["same"], found["differences"][0]["second"]) == (False, "NaN")
    assert found["changed"]["id"]["second"]["dtype"] == "int8"
    assert run("compare a a").out == "The same: 30 records.\n"
    assert tfr.compare("a", tfr.Dataset("b")[:30], columns=["id", "new"]).differing == 0
    assert "no such feature" in run("compare a b --select z", 1).err


def test_a_tolerance(run):
    values = np.array([1e-9, 1000, np.inf, np.nan, -0.0])
    schema = {"x": Feature("float64")}
    tfr.write("a", {"x": values}, schema=schema)
    tfr.write("b", {"x": [2e-9, 1000.0005, np.inf, np.nan, 0.0]}, schema=schema)
    tfr.write("c", {"x": [1e-9, 1000, 1e308, 0, 0]}, schema=schema)
    assert [tfr.compare("a", "b", tolerance=t).differing for t in (0, 1e-8, 1e-6)] == [3, 1, 0]
    assert tfr.compare("a", "c", tolerance=0.5).differing == 2
    run("compare a b --tolerance 1e-6")
    assert "from 0 up" in run("compare a b --tolerance -1", 2).err


@pytest.mark.parametrize(
    ("first", "second", "compatible"),
    [
        (Feature("int64", 2), Feature("int32", 2), True),
        (Feature("int32", 2), Feature("int64", 2), False),
        (Feature("int64", (None,)), Feature("int64", 2), True),
        (Feature("int64", 2), Feature("int64", (None,)), False),
        (Feature("int64", 2, optional=True), Feature("int64", 2), True),
        (Feature("int64", 2), Feature("int64", 2, default=0), False),
        (Feature("int64", 2), Feature("int64", 2, encoding="raw"), False),
        (Feature("int16", 2), Feature("int8", 2), False),
        (Feature("float32", 2), Feature("int64", 2), False),
    ],
)
def test_whether_code_for_the_first_can_read_the_second(first, second, compatible):
    for path, feature in (("a", first), ("b", second)):
        tfr.write(path, {"x": [[1, 2]]}, schema={"x": feature})
    result = tfr.compare("a", "b")
    assert (result.same, result.differing, result.compatible) == (False, 0, compatible)
    assert not compatible or tfr.Dataset("b", {"x": first})[0]["x"].tolist() == [1, 2]


def test_equal_numbers_of_other_classes_are_not_the_same():
    for name in ("cat", "dog"):
        tfr.convert([{"y": name}], name, label="y")
    result = tfr.compare("cat", "dog")
    assert not (result.same or result.compatible) and "classes from ['cat']" in str(result)


def test_a_sampled_schema_and_sampled_statistics(monkeypatch):
    monkeypatch.setattr("tfrecord_lite._tools.compare._SAMPLE_BYTES", 2**15)
    tfr.limits.inference_bytes = 1000
    rows = [{"pad": bytes(500), "x": [n % 2] * (1 + (n == 701))} for n in range(2000)]
    foreign_file(Path("a.record"), rows)
    result = tfr.compare("a.record", tfr.convert("a.record", "b", compression="gzip"))
    assert result.same and result.stats_are_sampled
    assert all(
        0.25 < side["x"]["mean"] < 0.75 and side["x"]["count"] < 200 for side in result.stats
    )


def test_a_record_that_moved_to_another_split():
    for path, train, name in [("a", [2, 3], "train"), ("b", [3], "train"), ("c", [2, 3], "val")]:
        tfr.write(f"{path}/{name}", {"x": train})
        tfr.write(f"{path}/test", {"x": [1, 2][: 3 - len(train)]})
    results = [tfr.compare("a", other) for other in "abc"]
    assert [(each.same, each.compatible) for each in results] == [(1, 1), (0, 1), (0, 0)]
    assert tfr.compare("a", tfr.write("whole", {"x": [1, 2, 3]})).same


@pytest.mark.parametrize(
    ("first", "second", "differing"),
    [
        (np.array([1], "M8[D]"), np.array([86400], "M8[s]"), 0),
        (np.array([1], "M8[D]"), np.array([86401], "M8[s]"), 1),
        (
            np.array([253370764800], "M8[s]"),
            np.array([253370764800 * 10**9 % 2**64], "u8").view("M8[ns]"),
            1,
        ),
        (np.array([1], "m8[M]"), np.array([30], "m8[D]"), 1),
        (np.array([1], "M8[D]"), np.array([30], "M8[ps]"), 1),
    ],
)
def test_times_in_other_units(first, second, differing):
    sides = [tfr.write(name, {"t": each}) for name, each in zip("ab", (first, second), strict=True)]
    assert tfr.compare(*sides).differing == tfr.compare(*sides[::-1]).differing == differing
