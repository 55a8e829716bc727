"""Names and expressions for `split=`. `tests/tensorflow/test_tfds.py` compares them with TFDS."""

import os
import threading
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import foreign_file, ids, skip_unless_open_files_can_be_replaced
from tfrecord_lite import Feature

SPLITS = {"train": range(10), "test": range(100, 105)}
CHOSEN = {
    "train[:25%]+test": [0, 1, *SPLITS["test"]],
    "test[-2:] + train[75%:]": [103, 104, 8, 9],
    "train[2:4]+train[3:5]": [2, 3, 3, 4],
    "test+train": [*SPLITS["test"], *SPLITS["train"]],
    "train[5:3]": [],
}


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def make_folder(layout):
    os.mkdir("d")
    parts = {name: tfr.write(name, {"id": each}, shards=2) for name, each in SPLITS.items()}
    if layout == "tfds":
        tfr.export(parts, "d/1.0.0", format="tfds")
    for name, part in parts.items():
        if layout == "subfolders":
            tfr.write(f"d/{name}", part, compression="gzip")
        elif layout == "families":
            foreign_file(Path(f"d/{name}-00000-of-00001"), [{"id": n} for n in SPLITS[name]])
        elif layout == "parquet":
            pytest.importorskip("pyarrow")
            tfr.export(part, f"d/{name}-00000-of-00001.parquet")
        elif layout == "images":
            os.makedirs(f"d/{name}")
            for number in SPLITS[name]:
                pytest.importorskip("PIL.Image").new("L", (1, 1)).save(f"d/{name}/{number}.png")


@pytest.mark.parametrize("layout", ["tfds", "subfolders", "families", "parquet", "images"])
def test_expressions_work_in_any_folder_with_splits(layout):
    make_folder(layout)
    for expression, expected in CHOSEN.items():
        copy = tfr.convert("d", "out", from_split=expression, overwrite=True, shard_records=3)
        assert [int(row.get("id", row.get("name"))) for row in copy] == expected
        if layout not in ("parquet", "images"):
            dataset = tfr.Dataset("d", split=expression)
            assert sorted(ids(dataset.batches(3, shuffle="blocks"))) == sorted(expected)


def test_the_commands_and_what_is_refused(run):
    make_folder("subfolders")
    assert run("count d --split train[:80%]+test").out == "13\n"
    assert "15 sound" in run("verify d --split train+test").out
    run("export d --split test[:2] --format tfds -o tfds/1.0.0")
    assert tfr.describe("tfds")["splits"] == {"test": 2}
    assert "whole files" in run("verify d --split train[:2]", 2).err
    for expression, words in {
        "train[:11]": "has 10 records",
        "train[:101%]": "is neither",
        "train[3]": "is neither",
        "train[1:2:3]": "is neither",
        "train[:]": "is neither",
        "train+": "is neither",
        "all[:5]": "cannot be sliced",
        "train+val": "no split 'val'",
    }.items():
        assert words in run(f"count d --split {expression}", 2).err


@pytest.mark.parametrize("name", ["incomplete", "_holdout", ".x", "a+b", "x[1]", "a.lock", "1.0.0"])
def test_a_split_that_we_wrote_opens_whatever_its_name(name):
    tfr.convert({"id": range(10)}, "d", split={"train": 0.7, name: 0.3})
    assert [len(tfr.Dataset("d", split=each)) for each in (name, "all")] == [3, 10]
    assert tfr.verify("d").records == 10


def test_a_split_named_all():
    tfr.convert({"id": range(10)}, "d", split={"train": 0.7, "all": 0.3})
    with pytest.warns(UserWarning, match="only that one is read"):
        assert len(tfr.Dataset("d", split="all")) == 3
    assert tfr.verify("d").records == tfr.describe("d")["records"] == 10


def test_very_many_splits(monkeypatch):
    monkeypatch.setattr("tfrecord_lite._dataset.files.splits._MOST_SUBFOLDERS", 3)
    tfr.convert({"id": range(10)}, "d", split={f"c{n}": 0.2 for n in range(5)})
    assert [len(tfr.Dataset("d", split=each)) for each in ("c4", "c0+c3", "all")] == [2, 4, 10]


@pytest.mark.parametrize("pattern", ["d/{}.record", "d/{}/0.tfrecord"])
def test_all_the_splits_have_one_inferred_schema(pattern):
    rows = {
        "train": [{"box": [0.5] * n, "pair": [1, 2], "note": 1, "label": 0} for n in (1, 2)],
        "val": [
            {"box": 0.5, "pair": [1, 2, 3], "note": 1, "label": 0},
            {"box": 0.5, "pair": [1] * 3, "label": 0},
        ],
        "test": [{"box": 0.5, "pair": [1, 2], "note": 1}],
    }
    for name, each in rows.items():
        (path := Path(pattern.format(name))).parent.mkdir(parents=True, exist_ok=True)
        foreign_file(path, each)
    shared = {
        "box": Feature("float32", (None,)),
        "note": Feature("int64", optional=True),
        "pair": Feature("int64", (None,)),
    }
    for name in rows:  # A test set with no labels does not make the others' optional.
        label = {} if name == "test" else {"label": Feature("int64")}
        assert tfr.Dataset("d", split=name).schema == shared | label


def test_the_splits_of_an_image_folder_number_their_classes_alike():
    for path in ("train/cat", "train/dog", "val/dog", "test"):
        os.makedirs(f"d/{path}")
        pytest.importorskip("PIL.Image").new("L", (1, 1)).save(f"d/{path}/1.png")
    val = tfr.convert("d", "val", from_split="val")
    assert (val.class_names, val[0]["label"]) == ({"label": ["cat", "dog"]}, 1)
    assert list(tfr.write("test", tfr.sources.open("d", split="test")).schema) == ["image", "name"]


def test_a_read_that_meets_a_replacement_says_so():
    skip_unless_open_files_can_be_replaced()

    def replace(times):
        for n in range(times):
            options = {"split": {"a": 0.5, "b": 0.5}, "shards": 1 + n % 3, "overwrite": True}
            tfr.convert({"id": np.arange(10)}, "d", **options, metadata={"pad": "x" * (n % 5)})

    replace(1)
    writer = threading.Thread(target=replace, args=(25,))
    writer.start()
    try:
        while writer.is_alive():
            try:
                assert len(ids(tfr.Dataset("d", split="all").batches(10))) == 10
            except tfr.TFRecordError as error:
                assert "replaced" in str(error)
    finally:
        writer.join()
