"""The examples. Those that only write run in processes that cannot import TensorFlow."""

import os
import re
import runpy
import sys

import h5py
import numpy as np
import pandas as pd
import pytest

import tfrecord_lite as tfr
from tests.helpers import ROOT, python, require
from tfrecord_lite import Feature

pytestmark = pytest.mark.docs

WITHOUT_TENSORFLOW = (
    "import runpy, sys; sys.modules['tensorflow'] = None; sys.argv.pop(0); "
    "runpy.run_path(sys.argv[0], run_name='__main__')"
)


def run_example(name, folder, **variables):
    script = ROOT / "examples" / f"{name}.py"
    result = python("-c", WITHOUT_TENSORFLOW, script, folder, env=os.environ | variables)
    assert result.returncode == 0, result.stderr
    assert "arning" not in result.stderr
    return result


def test_simulation_fields_keep_their_shapes(tmp_path):
    run_example("simulation_fields", tmp_path)
    dataset = tfr.Dataset(tmp_path / "train.tfrecords_7")
    expected = np.random.default_rng(7).random((5, 12, 20), np.float32)
    np.testing.assert_array_equal(dataset.to_numpy()["image_raw"], expected, strict=True)


def test_wave_model(tmp_path):
    assert "records/s" in run_example("wave_model", tmp_path).stderr
    parts = [tfr.Dataset(tmp_path / "waves" / name) for name in ("train", "val", "test")]
    assert [(len(part), len(part.files)) for part in parts] == [(70, 7), (15, 2), (15, 2)]
    assert parts[2].schema["bathy"] == Feature("float32", (16, 16, 1), encoding="tensor")
    frame, row = pd.read_pickle(tmp_path / "waves.npy"), parts[2][0]
    source = frame.iloc[np.abs(frame[r"$\theta$"] / (2 * np.pi) - row["theta"]).argmin()]
    saved = parts[2].metadata["standardize"]["bathy"]
    expected = np.nan_to_num((source["bathy"] - saved["mean"]) / saved["std"], nan=-2)
    np.testing.assert_allclose(row["bathy"].ravel(), expected, 1e-6)
    np.testing.assert_allclose(row["hs"].ravel(), np.nan_to_num(source["hs"], nan=-2), 1e-6)
    assert parts[0].to_numpy()["eta"].std() == pytest.approx(1)


def test_image_patches(tmp_path):
    run_example("image_patches", tmp_path)
    columns = tfr.Dataset(tmp_path / "test.tfrecords").to_numpy()
    np.testing.assert_array_equal(
        columns["image"], np.load(tmp_path / "test_patches.npy"), strict=True
    )
    assert columns["label"].tolist() == np.load(tmp_path / "test_labels.npy").tolist()


def test_super_resolution(tmp_path):
    pytest.importorskip("PIL")
    run_example("super_resolution", tmp_path)
    dataset = tfr.Dataset(tmp_path / "pairs" / "scène.12.tfrecord")
    assert (dataset[0]["name"], dataset[0]["hr_width"], dataset[0]["lr"].shape) == (
        "scène.12",
        32,
        (8, 8, 1),
    )
    assert dataset.metadata["images"]["lr"]["size"] == [8, 8]


def test_small_sequences(tmp_path):
    assert run_example("small_sequences", tmp_path).stdout.count("(4, 2, 2) int32") == 3


def test_robot_episodes(tmp_path):
    pytest.importorskip("PIL")
    run_example("robot_episodes", tmp_path)
    assert tfr.describe(tmp_path / "stacking")["splits"] == {"train": 8, "val": 2}
    for episode in tfr.Dataset(tmp_path / "stacking", split="val").decode_images():
        with h5py.File(tmp_path / episode["episode_metadata/file_path"]) as file:
            for name, stored in [("observation/image", "camera"), ("action", "action")]:
                np.testing.assert_array_equal(
                    episode[f"steps/{name}"], file[stored][:], strict=True
                )


@pytest.mark.framework
def test_jax_learns_on_four_devices(tmp_path):
    require("jax")
    devices = {"XLA_FLAGS": "--xla_force_host_platform_device_count=4", "JAX_PLATFORMS": "cpu"}
    printed = run_example("train_jax", tmp_path, **devices).stdout
    assert printed.endswith("step 200: 4 shards in a batch\ntest loss: 0.0000\n")


@pytest.mark.framework
def test_keras_takes_every_step_without_tensorflow(tmp_path):
    require("jax"), require("keras")
    printed = run_example("train_tokens_keras", tmp_path / "data", KERAS_BACKEND="jax").stdout
    assert printed.endswith("test accuracy: 1.00\n90 steps on jax\n")


@pytest.mark.framework
def test_torch_learns_from_a_tfds_folder(tmp_path, monkeypatch, capsys):
    pytest.importorskip("torch")
    check_learns("train_images_torch.py", tmp_path, monkeypatch, capsys)


def test_keras_learns_from_a_tfds_folder(tf, tmp_path, monkeypatch, capsys):
    try:
        check_learns("train_images_keras.py", tmp_path, monkeypatch, capsys)
    finally:
        tf.random.set_seed(None)


def check_learns(script, tmp_path, monkeypatch, capsys):
    from tests.images import encoded

    random, parts = np.random.default_rng(0), {}
    for split, count in [("train", 96), ("test", 32)]:  # An image's class is its brightest channel.
        labels = random.integers(0, 3, count)
        shapes = [(*random.integers(20, 60, 2), 3) for _ in labels]
        pixels = [
            random.integers(0, 100 + 150 * (np.arange(3) == n), s, "u1")
            for n, s in zip(labels, shapes, strict=True)
        ]
        columns = {"image": [encoded(each, "JPEG") for each in pixels], "label": labels}
        parts[split] = tfr.write(tmp_path / split, columns, metadata={"class_names": list("rgb")})
    tfr.export(parts, tmp_path / "colours/1.0.0", format="tfds")
    for folder in (ROOT / "examples/toy_images", tmp_path / "colours"):
        monkeypatch.setattr(sys, "argv", ["train", str(folder)])
        runpy.run_path(str(ROOT / "examples" / script), run_name="__main__")
        printed = capsys.readouterr().out
        losses = [float(loss) for loss in re.findall(r" loss: (\S+)", printed)]
        assert losses[-1] < losses[0]
    assert losses[-1] < losses[0] / 4
    assert "test accuracy: 1.00" in printed
