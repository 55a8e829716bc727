"""Other tools' layouts. Picture `i` is `24 + 4 * (i % 4)` by 32, and 200 in channel `i % 3`."""

import json

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, foreign_file, plain
from tfrecord_lite import Dataset, Feature

FOREIGN = DATA / "foreign"


def test_imagenet():
    pytest.importorskip("PIL")
    rows = list(Dataset(FOREIGN / "imagenet", split="train").decode_images())
    assert [row["image/class/label"] for row in rows] == [1 + i % 3 for i in range(24)]
    for i, image in enumerate(row["image/encoded"] for row in rows):
        assert image.shape == (24 + 4 * (i % 4), 32, 1 if i == 5 else 3)
        assert i == 5 or np.abs(image[-1, -1] - 200 * (np.arange(3) == i % 3)).max() < 5


def test_detection_is_typed_like_its_training_file(run):
    train, val = FOREIGN / "detection/train.record", FOREIGN / "detection/val.record"
    assert (
        plain(Dataset(val, Dataset(train).schema).to_numpy()["image/object/bbox/xmin"])
        == [[0.25]] * 4
    )
    printed = run(["head", str(val), "-n", "1", "--schema", str(train)]).out
    assert json.loads(printed)["image/object/bbox/ymax"] == [0.5]
    assert tfr.describe(FOREIGN / "detection")["splits"] == {"negatives": 2, "train": 12, "val": 4}


def test_youtube_8m(tmp_path):
    schema = {"rgb": Feature("uint8", (None, 1024), encoding="raw_steps")}
    videos = Dataset(FOREIGN / "yt8m", schema)
    expected = [[[10 * i + step] * 1024 for step in range(2 + i)] for i in range(4)]
    assert (
        plain(videos.to_numpy()["rgb"]) == [plain(videos[i]["rgb"]) for i in range(4)] == expected
    )
    assert plain(tfr.write(tmp_path / "copy", videos)) == plain(videos)
    with pytest.raises(tfr.SchemaError, match="record 0, feature 'rgb'"):
        Dataset(FOREIGN / "yt8m", {"rgb": Feature("uint8", (None, 512), encoding="raw_steps")})[0]


def test_earth_engine():
    patches = Dataset(FOREIGN / "earth_engine", {"B3": Feature("float32", (8, 8))})
    expected = np.arange(64).reshape(8, 8) + 100 * np.arange(6)[:, None, None] + 1000
    assert plain(patches.to_numpy()["B3"]) == plain(expected)


def test_a_sample_of_large_records_sees_that_a_length_varies(tmp_path):
    tfr.limits.inference_bytes = 1000
    path = foreign_file(tmp_path / "a", [{"x": [0.5] * (3000 + i // 9)} for i in range(40)])
    assert Dataset(path).schema["x"].shape == (None,)


def test_commands_do_not_fail_on_what_a_sample_missed(run, tmp_path):
    tfr.limits.inference_bytes = 1000
    rows = [{"pad": bytes(500), "x": [0.5] * (1 + (i == 701))} for i in range(2000)]
    assert Dataset(foreign_file(tmp_path / "a.record", rows)).schema["x"].shape == ()
    assert json.loads(run("stats a.record --json").out)["x"]["lengths"]["max"] == 2
    assert json.loads(run("head a.record --skip 701 -n 1").out)["x"] == [0.5, 0.5]
    assert len(run("head a.record -n 900").out.splitlines()) == 900
    run("export a.record -o a.jsonl")
    assert len((tmp_path / "a.jsonl").read_text().splitlines()) == 2000
    assert Dataset("a.record").to_numpy()["x"].lengths.sum() == 2001
