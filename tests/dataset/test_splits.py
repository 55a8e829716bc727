"""Splits and shard numbers, by the names of folders and files."""

import functools
import http.server
import shutil
import threading

import pytest

import tfrecord_lite as tfr
from tests.helpers import foreign_file, ids, plain, recorded_warnings
from tests.tfds_values import sample


def shards(folder, *names):
    folder.mkdir(exist_ok=True)
    for number, name in enumerate(names):
        foreign_file(folder / name, [{"id": number}])
    return folder


@pytest.mark.parametrize(
    "names",
    [
        ["train-00000-of-00002", "train-00001-of-00002", "val-00000-of-00001"],
        ["pets_train.record-0-of-2", "pets_train.record-1-of-2", "pets_val.record-0-of-1"],
        ["train0000.tfrecord", "train0001.tfrecord", "val0000.tfrecord"],
        ["train00-230.tfrec", "train01-230.tfrec", "val00-12.tfrec"],
    ],
)
def test_families_of_shards(tmp_path, names):
    shards(tmp_path, *names)
    assert tfr.describe(tmp_path)["splits"] == {"train": 2, "val": 1}
    chosen = {s: ids(tfr.Dataset(tmp_path, split=s).batches(9)) for s in ("train", "val", "all")}
    assert chosen == {"train": [0, 1], "val": [2], "all": [0, 1, 2]}
    with pytest.warns(UserWarning, match="are read as one"):
        assert len(tfr.Dataset(tmp_path)) == 3


def test_what_convert_split(run, tmp_path):
    tfr.write("in", {"id": range(10), "label": [0, 1] * 5}, metadata={"class_names": ["a", "b"]})
    run("convert in -o out --split train=0.8,test=0.2")
    assert tfr.describe("out")["splits"] == {"test": 2, "train": 8}
    assert plain(tfr.Dataset("out", split="test")) == plain(tfr.Dataset("out/test"))
    assert run("count out --split all").out == "10\n"
    with pytest.raises(FileNotFoundError, match="Choose one with split="):
        tfr.Dataset("out")
    assert "--from-split" in run("convert out -o again", 1).err
    run("convert out --from-split test -o again --rename label=kind")
    again = tfr.Dataset("again")
    assert (len(again), again.class_names) == (2, {"kind": ["a", "b"]})
    assert "has no splits" in run("head in --split train", 2).err


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["a-00000-of-00003", "a-00002-of-00003"], "2 of 3 shards are here. Missing: 1"),
        (["a-00000-of-00001", "a-00000-of-00002", "a-00001-of-00002"], "different runs"),
        (["a-00000-of-00001", "a-00001-of-00001"], "2 shards of 1"),
        (["a-00000-of-00001", "a-00000-of-00001.gz"], "here twice"),
    ],
)
def test_shard_numbers_are_checked(tmp_path, names, cause):
    shards(tmp_path, *names)
    with pytest.warns(UserWarning, match=cause):
        assert len(tfr.Dataset(tmp_path)) == len(names)
    assert cause in tfr.verify(tmp_path).damage[0].cause
    with recorded_warnings() as caught:
        assert len(tfr.Dataset(tmp_path / names[0])) == 1
        assert tfr.verify(tmp_path / names[0]).ok
    assert caught == []


def test_a_count_after_an_at_sign(tmp_path):
    shards(tmp_path, "a-00000-of-00002.gz", "a-00001-of-00002.gz", "a-00000-of-00003.gz")
    assert ids(tfr.Dataset(tmp_path / "a@2.gz").batches(9)) == [0, 1]
    with pytest.raises(tfr.TFRecordError, match="Missing: 1, 2"):
        tfr.Dataset(tmp_path / "a@3.gz")
    with pytest.raises(FileNotFoundError, match="a-00000-of-00004"):
        tfr.Dataset(tmp_path / "a@4")


def test_splits_in_a_store(s3, bucket, options, tmp_path):
    local = tfr.Dataset(sample("toy_images"), split="test")
    tfr.export({"test": local}, f"{bucket}/toy/1.0.0", format="tfds", storage_options=options)
    tfr.convert(local, f"{bucket}/parts", split={"a": 0.5, "b": 0.5}, storage_options=options)
    s3.put(str(shards(tmp_path, "train-0-of-1", "val-0-of-1")), f"{bucket}/named", recursive=True)
    remote = tfr.Dataset(f"{bucket}/toy", split="test", storage_options=options)
    assert (plain(remote), remote.class_names) == (plain(local), local.class_names)
    for name, splits in [("parts", ["a", "b"]), ("named", ["train", "val"])]:
        assert list(tfr.describe(f"{bucket}/{name}", storage_options=options)["splits"]) == splits


@pytest.mark.store
def test_splits_on_a_web_server(tmp_path):
    pytest.importorskip("fsspec")
    pytest.importorskip("aiohttp")
    local = tfr.Dataset(shutil.copytree(sample("toy_images"), tmp_path / "toy"), split="test")
    tfr.write(tmp_path / "parts" / "a", local)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}"
            assert tfr.describe(f"{url}/toy")["splits"] == {"train": 12, "validation": 4, "test": 3}
            assert tfr.verify(f"{url}/toy") == tfr.Report(19, [])
            for name, split in [("toy", "test"), ("parts", "a")]:
                remote = tfr.Dataset(f"{url}/{name}", split=split)
                assert (plain(remote), remote.class_names) == (plain(local), local.class_names)
        finally:
            server.shutdown()
