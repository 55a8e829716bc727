"""What `head`, `stats`, `preview`, `inspect` and a notebook show."""

import json
import sys
from itertools import chain

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, foreign_file, load
from tests.tfds_values import sample

pytest.importorskip("PIL")


def test_head_is_short_only_on_a_terminal(run, monkeypatch):
    tfr.write("a", {"id": range(3), "x": np.ones((3, 5000), "f4"), "text": ["é" * 9000] * 3})
    whole = json.loads(run("head a --skip 2").out)
    assert (whole["id"], len(whole["x"]), len(whole["text"])) == (2, 5000, 9000)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    short = run("head a --skip 2").out
    assert len(short) < 1000 and "float32[5000]" in short and "9,000 characters" in short


def test_stats_count_classes_and_lengths():
    found = tfr.stats(tfr.Dataset(sample("toy_images"), split="all"))
    assert found["label"]["classes"] == {"cat": 5, "dog": 6, "eel": 5, -1: 3}
    rows = chain(*load("tfds/toy_images.expected.json").values())
    boxes = sum(row["objects"]["bbox"]["shape"][0] for row in rows)
    assert found["objects/bbox"]["lengths"] == {"min": 0, "max": 2, "mean": boxes / 19}


@pytest.mark.parametrize(
    ("dataset", "corner"),
    [
        (lambda: tfr.Dataset(DATA / "foreign/detection/val.record"), (96, 72)),
        (lambda: tfr.Dataset(sample("toy_images"), split="train")[1:], (144, 80)),
    ],
)
def test_preview_draws_boxes(dataset, corner):
    tile = np.asarray(tfr.preview(dataset(), n=1))[10:202, 10:202]
    down, across = np.nonzero((tile == (255, 230, 0)).all(axis=2))
    assert (across.max(), down.max()) == pytest.approx(corner, abs=2)


def test_preview_gives_an_episode_a_line():
    episodes = tfr.Dataset(sample("toy_rlds"), split="train")
    frames = max(len(row["steps/action"]) for row in episodes)
    sheet = tfr.preview(episodes)
    assert (sheet.width // 202, sheet.height // 234) == (frames, len(episodes))


def test_a_notebook_shows_thumbnails_and_escapes_the_rest(tmp_path):
    page = tfr.Dataset(sample("toy_images"), split="train")._repr_html_()
    assert "12 records" in page and "1 (dog)" in page and page.count("<img") == 3
    attack = "<script>'\"$x$"
    columns = {attack: [attack], "label": [0]}
    page = tfr.write(tmp_path, columns, metadata={"class_names": [attack]})._repr_html_()
    assert page.count("&lt;script&gt;") == 3 and "<script" not in page and "$x$" not in page


def test_inspect_lists_the_fields_of_another_message(run, tmp_path):
    foreign_file(tmp_path / "a", [b"\x0a\x04name\x10\x07\x1a\x05\x0d\0\0\0\0\x10\x08"] * 3)
    fields = {"1": "text", "2": "repeated varint", "3": "message", "3.1": "fixed32"}
    assert tfr.describe("a")["fields"] == fields
    assert "repeated varint" in run("inspect a").out
