"""`export`, `preview`, `describe` and `index` give what their commands do."""

import json
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import plain


@pytest.fixture
def dataset(run):
    columns = {"id": range(5), "field": np.ones((5, 4, 4), "f4"), "note": ["a", None, "", "b", "c"]}
    return tfr.write("ds", columns, shard_records=3, metadata={"k": 1})


def test_describe_is_what_inspect_prints(run, dataset):
    assert tfr.describe("ds") == tfr.describe(dataset) == json.loads(run("inspect ds --json").out)
    assert tfr.describe(dataset[1:3])["records"] == 2


def test_export_takes_a_view_and_a_format(run, dataset):
    run("export ds -o cli.jsonl")
    tfr.export("ds", Path("python.txt"), format="jsonl")
    assert Path("python.txt").read_bytes() == Path("cli.jsonl").read_bytes()
    tfr.export(dataset.select([4, 1]), "view.h5")
    assert plain(tfr.convert("view.h5", "back")) == plain([dataset[4], dataset[1]])
    with pytest.raises(FileExistsError, match="pass overwrite=True"):
        tfr.export(dataset, "view.h5")


@pytest.mark.parametrize(
    ("path", "format", "words"),
    [("x.txt", None, "must end in"), ("x", "xls", "one of"), ("x.csv", "npz", "does not fit")],
)
def test_export_refuses_a_doubtful_format(dataset, path, format, words):
    with pytest.raises(ValueError, match=words):
        tfr.export(dataset, path, format=format)
    assert not Path(path).exists()


def test_preview_is_the_command_s_sheet(run, dataset):
    pillow = pytest.importorskip("PIL.Image")
    run("preview ds -n 3 -o sheet.png")
    assert tfr.preview(dataset, n=3).tobytes() == pillow.open("sheet.png").tobytes()


def test_index_returns_the_paths_that_the_command_prints(run, dataset):
    paths = tfr.index("ds")
    assert paths == run("index ds").out.splitlines()
    assert [len(Path(path).read_text().splitlines()) for path in paths] == [3, 2]
