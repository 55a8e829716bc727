"""`shards=`, and what a rewrite in place says of its layout."""

import warnings
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def counts(dataset):
    return [len(tfr.Dataset(file)) for file in dataset.files]


@pytest.mark.parametrize(("rows", "shards"), [(10, 4), (9, 6), (8, 8), (2, 5), (0, 2), (7, 1)])
@pytest.mark.filterwarnings("ignore:.*holds no lines")
def test_shards_differ_by_at_most_one(rows, shards):
    Path("a.csv").write_text("id\n" + "".join(f"{n}\n" for n in range(rows)))
    Path("a.jsonl").write_text("".join(f'{{"id": {n}}}\n' for n in range(rows)))
    columns = {"id": np.arange(rows)}
    for data in (
        columns,
        [{"id": n} for n in range(rows)] or columns,
        tfr.write("a", columns, compression="zlib"),
        tfr.sources.csv("a.csv"),
        tfr.sources.jsonl("a.jsonl"),
    ):
        dataset = tfr.write("out", data, shards=shards, overwrite=True)
        assert counts(dataset) == list(map(len, np.array_split(range(rows), shards)))
        assert ids(dataset.batches(3)) == list(range(rows))


@pytest.mark.process
def test_workers_write_the_same_shards():
    assert counts(tfr.write("a", {"id": range(11)}, shards=4, workers=2)) == [3, 3, 3, 2]


def test_each_part_and_each_append_has_that_many():
    parts = tfr.convert({"id": range(10)}, "a", split={"p": 0.7, "q": 0.3}, shards=2, shuffle=True)
    assert list(map(counts, parts.values())) == [[4, 3], [2, 1]]
    assert counts(tfr.write("a/q", {"id": range(4)}, shards=2, append=True)) == [2, 1, 2, 2]


@pytest.mark.parametrize(
    ("path", "data", "options", "words"),
    [
        ("a", iter([{"id": 1}]), {}, "known length"),
        ("a", {"id": [1]}, {"shard_records": 1}, "cannot go with"),
        ("a", {"id": [1]}, {"shards": 0}, "at least 1"),
        ("a", {"id": [1]}, {"shards": 10**9}, "at most"),
        ("a.tfrecord", {"id": [1]}, {}, "one file"),
        ("a", {"id": range(4)}, {"transform": lambda b: {"id": b["id"][1:]}}, "1 rows of 2"),
    ],
)
def test_what_shards_refuses(path, data, options, words):
    with pytest.raises(ValueError, match=words):
        tfr.write(path, data, **{"shards": 2} | options)
    assert not Path(path).exists()


def test_a_rewrite_in_place_says_what_its_defaults_lose(run):
    def fresh():
        return tfr.write("a", {"id": range(9)}, shards=3, compression="gzip", overwrite=True)

    warnings.simplefilter("error", UserWarning)
    with pytest.warns(UserWarning, match="no longer compressed.* 3 shards become 1"):
        tfr.write("a", fresh()[::-1], overwrite=True)
    tfr.write("a", fresh(), overwrite=True, compression="none", shard_bytes="1GB")
    fresh(), tfr.write("a", {"id": [1]}, overwrite=True)
    fresh()
    assert "--compression gzip keeps" in run("convert a -o a --overwrite --cast id=int8").err
