"""The real TFDS agrees with us, and loads what we export."""

import os
import socket
from pathlib import Path
from random import Random

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.columns.test_images import png
from tests.docs.test_examples import run_example
from tests.helpers import ids, plain, recorded_warnings
from tests.tfds_values import SAMPLES, dtype_of, sample
from tfrecord_lite import Feature
from tfrecord_lite._export.tfds import write_tfds
from tfrecord_lite._write.output import Output, OutputOptions

CORPUS = os.environ.get("TFRECORD_LITE_CORPUS")


@pytest.fixture
def tfds(tf, monkeypatch):
    """TFDS, with its look-ups in the cloud turned off. Any connection fails the test."""
    connections = []
    monkeypatch.setenv("NO_GCE_CHECK", "true")
    monkeypatch.setattr(socket, "getaddrinfo", lambda *place, **_: connections.append(place))
    monkeypatch.setattr(socket.socket, "connect", lambda _, place: connections.append(place))
    tfds = pytest.importorskip("tensorflow_datasets")
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    yield tfds
    assert not connections


@pytest.fixture
def by_tfds(tf, tfds):
    def leaves(node, name=""):
        if isinstance(node, dict):
            children = (leaves(child, f"{name}/{key}".lstrip("/")) for key, child in node.items())
            return {key: leaf for child in children for key, leaf in child.items()}
        if isinstance(node, tf.data.Dataset):
            steps = [leaves(step, name) for step in node]
            return {n: (d, [step[n][1] for step in steps]) for n, (d, _) in steps[0].items()}
        value = node.to_list() if isinstance(node, tf.RaggedTensor) else node.numpy()
        return {name: (node.dtype.name, plain(value))}

    def by_tfds(folder, split):
        in_order = tfds.ReadConfig(interleave_cycle_length=1)
        builder = tfds.builder_from_directory(str(folder))
        return [leaves(row) for row in builder.as_dataset(split=split, read_config=in_order)]

    return by_tfds


def as_bytes(value):
    if isinstance(value, list):
        return list(map(as_bytes, value))
    return value.encode() if isinstance(value, str) else value


def by_us(dataset):
    def described(value):
        dtype = dtype_of(value)
        return dtype, as_bytes(plain(value)) if dtype == "string" else plain(value)

    return [{name: described(value) for name, value in row.items()} for row in dataset]


@pytest.mark.skipif(CORPUS is None, reason="TFRECORD_LITE_CORPUS is not set")
@pytest.mark.parametrize(
    ("name", "split"), [("bridge_dataset/1.0.0", "val"), ("c4/en/3.0.1", "train")]
)
def test_real_folders(tf, by_tfds, name, split):
    folder = Path(CORPUS, "tfds", name)
    dataset = tfr.Dataset(folder, split=split)
    images = [name for name in dataset.schema if "/image_" in name]
    ours = by_us(dataset.decode_images() if images else dataset)
    for stored, our, their in zip(dataset, ours, by_tfds(folder, split), strict=True):
        for image in images:  # TFDS takes TensorFlow's fast, less exact way to decode a JPEG.
            pixels = our.pop(image)[1]
            assert np.abs(np.subtract(pixels, their.pop(image)[1])).mean() < 3
            exact = (tf.io.decode_jpeg(j, 3, dct_method="INTEGER_ACCURATE") for j in stored[image])
            assert pixels == [frame.numpy().tolist() for frame in exact]
        assert our == their


@pytest.mark.parametrize("name", SAMPLES)
def test_an_exported_selection_reads_as_the_original(by_tfds, tmp_path, name):
    tfr.export({"a": tfr.Dataset(sample(name), split="train")[1:]}, tmp_path, format="tfds")
    assert by_tfds(tmp_path, "a") == by_tfds(sample(name), "train")[1:]


def test_our_own_features_load(by_tfds, tfds, tmp_path):
    dtypes = ["bool", "int8", "uint8", "uint16", "int32", "uint32", "uint64", "float16", "float64"]
    schema = {
        **{f"scalar/{dtype}": Feature(dtype) for dtype in dtypes},
        **{f"grid/{dtype}": Feature(dtype, (2, 2)) for dtype in dtypes},
        **{f"rows/{dtype}": Feature(dtype, (None, 2)) for dtype in dtypes},
        "free": Feature("float32", (None, None)),
        "nested": Feature("int64", (None, None), encoding="steps"),
        "frames": Feature("uint8", (None, 2), encoding="raw_steps"),
        "words": Feature("str", (None,)),
        "lines": Feature("str", (None, None), encoding="steps"),
        "nothing": Feature("float32", (0, 3)),
        "sizes": Feature("bytes", (None,)),
        "label": Feature("int64"),
    }

    def row(n):
        values = {"nested": [[1] * n, [], [2]], "words": ["é"] * n, "label": n % 2}
        values["lines"] = [["a", "b"], ["c"] * n]
        values["sizes"] = [png(np.zeros((1 + side, 2, 3), np.uint8)) for side in range(n)]
        for name in schema.keys() - values.keys():
            shape = [n if size is None else size for size in schema[name].shape]
            values[name] = np.full(shape, n + 0.1).astype(schema[name].dtype)
        return values

    named = {"class_names": ["even", "odd"]}
    dataset = tfr.write(tmp_path / "in", map(row, range(3)), schema=schema, metadata=named)
    tfr.export({"train": dataset}, tmp_path / "mine/2.1.0", format="tfds")
    assert by_tfds(tmp_path / "mine/2.1.0", "train") == by_us(dataset)
    assert plain(tfr.Dataset(tmp_path / "mine", split="train")) == plain(dataset)
    info = tfds.builder_from_directory(str(tmp_path / "mine/2.1.0")).info
    assert (info.full_name, info.features["label"].names) == ("mine/2.1.0", ["even", "odd"])


def test_missing_values_and_times_are_named(by_tfds, tmp_path):
    time = np.datetime64(5, "s")
    rows = [{"label": 0, "list": [1, 2], "n": 1, "t": time}, {"t": time}, {"list": [], "t": time}]
    dataset = tfr.write(tmp_path / "in", rows, metadata={"class_names": ["a"]})
    with recorded_warnings() as warned:
        tfr.export(dataset, tmp_path / "out", format="tfds")
    assert "['label', 'list', 'n']" in str(warned[0].message) and "'t'" in str(warned[1].message)
    assert {each.category for each in warned} == {UserWarning}
    found = {name: value for name, (_, value) in by_tfds(tmp_path / "out", "train")[1].items()}
    assert found == {"label": -1, "list": [], "n": -(2**63), "t": 5}
    assert tfr.Dataset(tmp_path / "out", split="train")[1]["n"] is None


def test_episodes_from_hdf5_load_as_rlds(by_tfds, tfds, tmp_path):
    run_example("robot_episodes", tmp_path)
    folder = tmp_path / "stacking/1.0.0"
    steps = tfds.builder_from_directory(str(folder)).info.features["steps"]
    assert isinstance(steps, tfds.features.Dataset)
    assert steps["observation"]["image"].shape == (24, 32, 3)
    assert by_tfds(folder, "val") == by_us(tfr.Dataset(folder, split="val").decode_images())


@pytest.mark.parametrize("engine", ["decoded", "native"])
def test_a_tfds_folder_feeds_tf_data(to_dataset, engine):
    dataset = tfr.Dataset(sample("toy_images"), split="train")
    batch = next(iter(to_dataset(dataset, 12, engine=engine)))
    assert batch["objects/bbox"].to_list() == plain(dataset.to_numpy()["objects/bbox"])


def random_term(random):
    name, unit = random.choice(["train", "test"]), random.choice(["", "%", "%", "shard"])
    most = {"": 140, "%": 100, "shard": 6}[unit]
    numbers = [
        random.randint(-most, most) / (random.choice([1, 1, 2, 8]) if unit == "%" else 1)
        for _ in "ab"
    ]
    start, stop = (
        random.choice(["", f"{number:g}{unit}", f"{number:g}{unit}"]) for number in numbers
    )
    return random.choice([name, "all", f"{name}[{start}]", *[f"{name}[{start}:{stop}]"] * 9])


def test_split_expressions_choose_what_tfds_chooses(tfds, tmp_path):
    splits = {"train": range(250), "test": range(1000, 1130)}
    parts = {name: tfr.write(tmp_path / name, {"id": each}) for name, each in splits.items()}
    write_tfds(parts, Output(tmp_path / "toy/1.0.0", OutputOptions(shard_records=47)))
    builder, random, compared = tfds.builder_from_directory(tmp_path / "toy/1.0.0"), Random(0), 0
    files = {
        Path(file).name: ids(tfr.Dataset(file).batches(99))
        for file in tfr.Dataset(tmp_path / "toy", split="all").files
    }
    for number in range(800):
        expression = "+".join(random_term(random) for _ in range(random.randint(1, 3)))
        try:
            terms = tfds.core.splits.AbstractSplit.from_spec(expression)
            bounds = [(t.from_ or 0, t.to) for t in terms.to_absolute(builder.info.splits)]
            if any(stop is not None and start > stop for start, stop in bounds):
                continue  # Ours is empty. TFDS may raise, or read on to the end of a shard.
            instructions = builder.info.splits[expression].file_instructions
        except (ValueError, TypeError):
            with pytest.raises(ValueError):
                tfr.Dataset(tmp_path / "toy", split=expression)
            continue
        theirs = [
            n for each in instructions for n in files[each.basename()][each.skip :][: each.take]
        ]
        if theirs and number % 50 == 0:  # Reading takes far longer, and goes by the same plan.
            assert sorted(int(row["id"]) for row in builder.as_dataset(expression)) == sorted(
                theirs
            )
        assert ids(tfr.Dataset(tmp_path / "toy", split=expression).batches(999)) == theirs, (
            expression
        )
        compared += 1
    assert compared > 300
