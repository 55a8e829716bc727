"""A program that was written against a release keeps working, and its seeds choose the same."""

import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, ids, load, plain
from tests.promises import surface
from tfrecord_lite import Feature, Ragged, Schema

RELEASED = DATA / "released"


# Defaults that have changed without changing a result. A test below holds each old value.
OLD_DEFAULTS = {"tensorflow.to_dataset(*, workers=None)"}


def check_surface(part):
    current, promised = (
        {re.sub(r"\(\d+: \*\*", "(**", line) for line in lines}  # No caller can give its position.
        for lines in (surface.current(part), surface.recorded(part) - OLD_DEFAULTS)
    )
    assert sorted(promised - current) == [], "these were promised"
    assert sorted(current - promised) == [], "these are new: see tests/promises/surface.py"


@pytest.mark.parametrize("part", ["command", "tfr", "compat", "sources", "testing"])
def test_the_names_parameters_and_flags_are_those_of_the_snapshot(part):
    check_surface(part)


@pytest.mark.framework
@pytest.mark.parametrize("part", ["dask", "torch"])
def test_the_names_for_a_framework(part):
    pytest.importorskip(part)
    check_surface(part)


def test_the_names_for_tensorflow(tf):
    check_surface("tensorflow")


@pytest.mark.parametrize("engine", ["decoded", "native"])
def test_the_bridge_takes_its_old_default_for_workers(tf, tmp_path, engine):
    from tfrecord_lite.tensorflow import to_dataset

    ds = tfr.write(tmp_path / "out", {"id": list(range(10))})
    for options in ({}, {"workers": None}):
        batches = to_dataset(ds, 4, engine=engine, **options).as_numpy_iterator()
        assert [each["id"].tolist() for each in batches] == [[0, 1, 2, 3], [4, 5, 6, 7], [8, 9]]


def test_no_part_of_the_snapshot_goes_unchecked():
    assert len(surface.recorded()) > 500
    assert set().union(*map(surface.recorded, surface.PARTS)) == surface.recorded()


def seeded_choices(name):
    """The records that seeds choose from a stored dataset, whose gzip members are 1,500 bytes."""
    dataset = tfr.Dataset(RELEASED / name)
    tfr.limits.window_bytes = 8000

    def split(view, fractions, **options):
        return [ids(part.batches(99)) for part in view.split(fractions, **options)]

    def shuffle(view, **options):
        return ids(view.batches(16, shuffle=True, **options))

    return {
        "split": split(dataset, [0.7, 0.15, 0.15]),
        "split with a large seed": split(dataset, [1 / 3, 2 / 3], seed=2**70 + 1),
        "split by": split(dataset, [0.8, 0.2], seed=7, by="group"),
        "split of a view": split(dataset[20:90:3], [0.5, 0.5], seed=1),
        "shuffle": shuffle(dataset, seed=0),
        "shuffle of a later epoch": shuffle(dataset, seed=2**40, epoch=2**33, start=2),
        "shuffle of a view": shuffle(dataset.split([0.5, 0.5])[1].shard(1, 2), seed=3, epoch=1),
    }


@pytest.mark.parametrize("name", ["plain", "gzip", "zlib"])
def test_seeds_choose_the_same_records(name):
    assert seeded_choices(name) == load("released/seeds.json")[name]


def converted_choices(run):
    np.save("id.npy", np.arange(40))
    run("convert id.npy -o parts --split a=0.6,b=0.4 --shuffle --seed 11")
    run("convert id.npy -o mixed --shuffle")
    return {name: ids(tfr.Dataset(name).batches(9)) for name in ("parts/a", "parts/b", "mixed")}


def test_seeds_choose_the_same_records_on_the_command_line(run):
    assert converted_choices(run) == load("released/seeds.json")["convert"]


def pickled_values():
    features = {
        "image": Feature("uint8", ("n", None, 3)),
        "n": Feature("int32"),
        "blob": Feature("bytes", default=b"\xff"),
        "when": Feature("datetime64[ms]", optional=True),
        "steps": Feature("str", (None, None), encoding="steps"),
    }
    optional = Schema({"x": Feature("int16", (None,), optional=True)})
    return {
        "feature": features["image"],
        "schema": Schema(features),
        "inferred": Schema.infer({"x": [0.5], "never": [None]}),
        "ragged": Ragged(np.int16([1, 2, 3]), [0, 0, 3]),
        "ragged with a missing row": optional.decode_batch(
            optional.encode_batch({"x": [[1], None]})
        )["x"],
        "report": tfr.Report(3, [tfr.Damage("a", 1, 30, 7, "why")]),
        "error": tfr.SchemaError("why", path="a", record=1, feature="x"),
    }


def test_pickles_keep_loading(tmp_path):
    old, new = pickle.loads(Path(RELEASED, "values.pickle").read_bytes()), pickled_values()
    for name in ("feature", "schema", "inferred", "report"):
        assert (old[name], repr(old[name])) == (new[name], repr(new[name]))
    assert (type(old["error"]), str(old["error"])) == (tfr.SchemaError, str(new["error"]))
    assert (old["ragged"].tolist(), old["ragged"].values.dtype) == ([[], [1, 2, 3]], np.int16)
    written = tfr.write(tmp_path, {"x": old["ragged with a missing row"]})
    assert plain(written) == [{"x": [1]}, {"x": None}]
    row = {"image": np.ones((1, 2, 3), "u1"), "steps": [["a"], []]}
    assert old["schema"].encode(row) == new["schema"].encode(row)
