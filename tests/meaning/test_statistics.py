import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import small_chunks
from tfrecord_lite import Feature

RANDOM = np.random.default_rng(0)
RAW = {name: RANDOM.normal(mean, 3, 40).astype("f4") for name, mean in (("a", 5), ("b", 500))}
PIXELS = RANDOM.normal([1, 50, 900], [1, 5, 20], (40, 2, 3)).astype("f4")


def assert_close(dataset, other):
    for name, values in dataset.to_numpy().items():
        np.testing.assert_allclose(values, other.to_numpy()[name], atol=1e-4)


@pytest.mark.parametrize("second", ["a", "b"])
def test_a_second_standardisation_keeps_the_first(second):
    first = tfr.convert(RAW, "first", standardize="a", scale={"a": 3})
    train = tfr.convert(first[:20], "train", standardize=second)
    scale = {"a": 3} if second == "b" else {}
    raw = {name: values[:20] for name, values in RAW.items()}
    assert_close(tfr.convert(raw, "from raw", stats_from=train, scale=scale), train)
    assert_close(tfr.convert(first[:20], "from first", stats_from=train), train)
    assert_close(tfr.convert(train, "from itself", stats_from=train), train)
    if second == "a":  # The metadata shows the two as one.
        expected = {"mean": raw["a"].mean(), "std": raw["a"].std()}
        assert train.metadata == {"standardize": {"a": pytest.approx(expected, rel=1e-5)}}


def test_a_scale_before_the_standardisation_is_repeated():
    train = tfr.convert(tfr.convert(RAW, "small", scale={"b": 0.01}), "train", standardize="b")
    with pytest.warns(UserWarning, match="scaled by 0.01 before"):
        assert_close(tfr.convert(RAW, "test", stats_from=train), train)


def test_values_with_other_statistics_are_refused():
    train = tfr.convert(RAW, "train", standardize="a")
    other = tfr.convert({"a": RAW["b"]}, "other", standardize="a")
    with pytest.raises(tfr.SchemaError, match="standardised already"):
        tfr.convert(other, "test", stats_from=train)


@pytest.mark.parametrize("form", ["fixed", "ragged", "missing", "any shape", "flat"])
@pytest.mark.parametrize("split", [None, {"train": 1}])
def test_per_channel(monkeypatch, form, split):
    small_chunks(monkeypatch, 7)
    values = PIXELS.copy()
    values[3, 0, 1] = np.nan
    cells = {
        "ragged": [each[: n % 3] for n, each in enumerate(values)],
        "missing": [None if n % 4 == 0 else each for n, each in enumerate(values)],
        "any shape": [
            each[None, : 1 + n % 2].repeat(1 + n % 3, 0) for n, each in enumerate(values)
        ],
        "flat": values.reshape(40, 6),
    }.get(form, values)
    options = {"reshape": {"x": (2, 3)}} if form == "flat" else {}
    tfr.convert({"x": cells}, "out", standardize="x", per_channel="x", split=split, **options)
    dataset = tfr.Dataset("out", split=split and "train")
    raw = np.vstack([np.reshape(each, (-1, 3)) for each in cells if each is not None]).astype("f8")
    mean, std = np.nanmean(raw, 0), np.nanstd(raw, 0)
    saved = dataset.metadata["standardize"]["x"]
    np.testing.assert_allclose([saved["mean"], saved["std"]], [mean, std])
    again = tfr.convert({"x": cells}, "again", stats_from=dataset, **options)
    for each in (dataset, again):
        found = np.vstack([row["x"].reshape(-1, 3) for row in each if row["x"] is not None])
        np.testing.assert_allclose(found, (raw - mean) / std, atol=1e-5)


def test_what_per_channel_refuses(run):
    np.save("x.npy", PIXELS), np.save("wide.npy", np.zeros((2, 4), "f4"))
    run("convert x.npy -o channels --standardize x --per-channel x")
    run("convert x.npy -o whole --standardize x")
    tfr.write("lists", {"x": [[1.0], [2, 3]]}, schema={"x": Feature("float32", (None,))})
    for line, code, words in [
        ("x.npy --per-channel x", 2, "needs --standardize"),
        ("lists --standardize x --per-channel x", 1, "a last axis of one size"),
        ("x.npy --stats-from whole --per-channel x", 1, "not for each channel"),
        ("wide.npy --rename wide=x --stats-from channels", 1, "are for 3 channels"),
    ]:
        assert words in run(f"convert {line} -o out", code).err


def test_values_on_another_scale_get_a_warning():
    train = tfr.convert(RAW, "train", standardize="b")
    with pytest.warns(UserWarning, match=r"scaled by 1, and these are by 0\.5"):
        tfr.convert(tfr.convert(RAW, "half", scale={"b": 0.5}), "test", stats_from=train)
