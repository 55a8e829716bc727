"""Exports to TFDS, read back by us. `tests/tensorflow/test_tfds.py` has TFDS load them."""

import json

import pytest

import tfrecord_lite as tfr
from tests.helpers import plain, tree
from tests.tfds_values import SAMPLES, sample


def classes_of(node):
    if not isinstance(node, dict):
        return None
    inner = {key: found for key, each in node.items() if (found := classes_of(each))}
    return inner | ({"": node["pythonClassName"]} if "pythonClassName" in node else {})


@pytest.mark.parametrize("name", SAMPLES)
def test_a_copy_of_a_selection_keeps_its_features(tmp_path, name):
    original = tfr.Dataset(sample(name), split="train")[1:]
    tfr.export({"a": tfr.write(tmp_path / "copy", original)}, tmp_path / "out", format="tfds")
    exported = tfr.Dataset(tmp_path / "out", split="a")
    assert (plain(exported), exported.schema) == (plain(original), original.schema)
    assert exported.class_names == original.class_names
    trees = (
        json.loads((f / "features.json").read_text()) for f in (sample(name), tmp_path / "out")
    )
    assert classes_of(next(trees)) == classes_of(next(trees))
    assert tfr.verify(tmp_path / "out").ok


def test_the_command_takes_a_folder_or_named_paths(run, tmp_path):
    run(["export", str(sample("toy_images")), "--format", "tfds", "-o", "a", "--select", "label"])
    assert tfr.describe("a")["splits"] == {"train": 12, "test": 3, "validation": 4}
    tfr.write("ids", {"id": [1, 2]})
    before = tree("a")
    run("export dev=ids --format tfds -o a", 1)
    assert tree("a") == before
    run("export dev=ids --format tfds -o a --overwrite")
    assert plain(tfr.Dataset("a", split="all")) == [{"id": 1}, {"id": 2}]
    assert len(tree("a")) == 4


@pytest.mark.parametrize(
    ("splits", "cause"),
    [
        ({"a": [{"steps/x": [1, 2], "steps/y": [1]}, {"steps/x": [], "steps/y": []}]}, "1 steps"),
        ({"a": [{"x": 1}], "b": [{"x": "text"}]}, "the splits disagree"),
        ({"all": [{"x": 1}]}, "not 'all'"),
        ({"../a": [{"x": 1}]}, "not '../a'"),
    ],
)
def test_what_tfds_cannot_hold_is_refused(tmp_path, splits, cause):
    data = {n: tfr.write(tmp_path / str(i), rows) for i, (n, rows) in enumerate(splits.items())}
    with pytest.raises(ValueError, match=cause):
        tfr.export(data, tmp_path / "out", format="tfds")
    assert not tree(tmp_path / "out")


@pytest.mark.parametrize("suffix", ["h5", "npz", "parquet"])
def test_other_exports_keep_class_names(tmp_path, suffix):
    pytest.importorskip("pyarrow")
    labels = tfr.Dataset(sample("toy_images"), split="train", columns=["label", "objects/label"])
    tfr.export(labels, tmp_path / f"a.{suffix}")
    assert tfr.convert(tmp_path / f"a.{suffix}", tmp_path / "out").class_names == labels.class_names


def test_labels_must_be_among_their_classes(tmp_path):
    named = {"class_names": ["a", "b"]}
    with pytest.raises(tfr.SchemaError, match=r"record 1, feature 'label'.*label 5"):
        tfr.export(
            tfr.write(tmp_path / "a", {"label": [0, 5]}, metadata=named),
            tmp_path / "out",
            format="tfds",
        )
    grids = tfr.write(tmp_path / "b", {"label": [[[0, 1], [1, 0]]]}, metadata=named)
    with pytest.warns(UserWarning, match="no room for the class names of 'label'"):
        tfr.export(grids, tmp_path / "out", format="tfds")


def test_an_export_opens_with_its_dtypes_without_a_split(tmp_path):
    exact = tfr.write(tmp_path / "a", {"x": [0.1]}, schema={"x": tfr.Feature("float64")})
    tfr.export(exact, tmp_path / "out", format="tfds")
    assert plain(tfr.Dataset(tmp_path / "out")) == [{"x": 0.1}]
