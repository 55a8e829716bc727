"""Every release must open these datasets, and read these values from them."""

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, plain
from tfrecord_lite import Feature

SCHEMA = {
    "count": Feature("int16"),
    "time": Feature("datetime64[s]"),
    "name": Feature("str", optional=True),
    "blob": Feature("bytes", default=b"\xff\0"),
    "floats": Feature("float32", (None,)),
    "exact": Feature("float64", default=float("nan")),
    "image": Feature("uint8", ("count", 2)),
    "grid": Feature("int32", (None, None), encoding="tensor"),
    "steps": Feature("int64", (None, 2), encoding="steps"),
    "words": Feature("str", (None, None), encoding="steps", optional=True),
}
ROWS = [
    {
        "count": number,
        "time": np.datetime64(number, "s"),
        "name": "é" * number or None,
        "blob": bytes(number) or b"\xff\0",
        "floats": [0.5] * number,
        "exact": 0.1 * number,
        "image": [[255, number]] * number,
        "grid": [[-number] * (number + 1)] * (number + 2),
        "steps": [[number, -1]] * number,
        "words": [["a"], [], ["b", "c"]][:number] or None,
    }
    for number in range(4)
]


@pytest.mark.parametrize("name", ["plain", "gzip", "zlib", "single.tfrecord", "unsettled"])
def test_format_1_opens(name):
    dataset = tfr.Dataset(DATA / "format_1" / name)
    assert (dataset.schema, dataset.metadata) == (SCHEMA, {"note": "golden"})
    assert plain(dataset) == plain([dataset[n] for n in range(4)]) == plain(ROWS)
    assert tfr.verify(DATA / "format_1" / name).ok
