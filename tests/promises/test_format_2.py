"""Every release must open this dataset, and read these values from it."""

import json

import tfrecord_lite as tfr
from tests.helpers import DATA, plain
from tfrecord_lite import Feature

SCHEMA = {
    "label": Feature("int64"),
    "frames": Feature("int16", (None, 2), encoding="raw_steps"),
    "lists": Feature("int32", (None, None, None), encoding="ragged"),
}
ROWS = [
    {"label": n % 2, "frames": [[n, -300]] * n, "lists": [[[n], []], [], [[1, 2]]][:n]}
    for n in range(4)
]


def test_format_2_opens():
    dataset = tfr.Dataset(DATA / "format_2")
    assert (dataset.schema, dataset.class_names) == (SCHEMA, {"label": ["even", "odd"]})
    assert plain(dataset) == plain([dataset[n] for n in range(4)]) == ROWS
    assert tfr.verify(DATA / "format_2").ok


def test_only_what_version_1_cannot_hold_is_version_2(tmp_path):
    for name, version in [("label", 1), ("frames", 2), ("lists", 2)]:
        tfr.write(tmp_path / name, tfr.Dataset(DATA / "format_2", columns=[name]))
        manifest = json.loads((tmp_path / name / "_manifest.json").read_text())
        assert manifest["format_version"] == version
