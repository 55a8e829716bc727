"""No platform's default decides a result. `.ci/windows` runs these on Windows too."""

import contextlib
import dataclasses
import errno
import os
import subprocess
import sys

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids, python, tree
from tfrecord_lite._cores import shared_memory
from tfrecord_lite._dataset.internals import Internals
from tfrecord_lite.compat import io

on_windows = pytest.mark.skipif(os.name != "nt", reason="only Windows has this")


def test_python_integers_are_int64(tmp_path):
    columns = {"a": [1, 2], "b": range(2), "c": [[1], [2, 3]], "d": [[1], [2]], "e": [1, None]}
    schemas = [
        tfr.write(tmp_path / "columns", columns).schema,
        tfr.write(tmp_path / "rows", iter([{"a": 1, "b": [1, 2]}])).schema,
    ]
    assert {str(each.dtype) for schema in schemas for each in schema.values()} == {"int64"}
    assert tfr.Ragged([1], [0, 1]).values.dtype == np.int64


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_record_numbers_do_not_wrap(tmp_path, compression):
    dataset = tfr.write(tmp_path, {"id": range(2000)}, compression=compression)
    for view in (dataset[1024:1124], dataset.select(np.arange(1024, 1124, dtype=np.int16))):
        assert sorted(ids(view.batches(32, shuffle=True, seed=1))) == list(range(1024, 1124))


def test_offsets_past_two_gigabytes(tmp_path):
    files = Internals(tfr.write(tmp_path, {"id": [1]})).files
    (shard,) = files.shards
    shard.entry = dataclasses.replace(shard.entry, records=3000, frame_bytes=2**20)
    assert shard.scan(files.options).offsets.starts[-1] == 2999 * 2**20


@pytest.mark.parametrize("names", [("Train", "train"), ("\u00e9", "e\u0301")])
def test_an_overwrite_whose_names_differ_only_in_spelling(tmp_path, names):
    for start, name in zip((0, 10), names, strict=True):
        options = {"shard_records": 2, "shard_name": name + "-{index}.tfrecord", "overwrite": True}
        dataset = tfr.write(tmp_path, {"id": range(start, start + 4)}, **options)
    assert (ids(dataset.batches(9)), len(os.listdir(tmp_path))) == ([10, 11, 12, 13], 3)


def test_names_that_would_be_one_elsewhere_are_refused_everywhere(tmp_path):
    (tmp_path / "NOTES").write_text("mine")
    with pytest.raises(FileExistsError, match="no part of it"):
        tfr.write(tmp_path, {"id": [1]}, shard_name="notes")
    with pytest.raises(ValueError, match="differ only in case"):
        tfr.convert({"id": [1, 2]}, tmp_path / "out", split={"a": 0.5, "A": 0.5})


def test_a_file_that_is_named_in_another_case_keeps_its_schema(tmp_path):
    written = tfr.write(tmp_path / "Data.tfrecord", {"id": np.uint8([1])})
    if not (tmp_path / "data.tfrecord").exists():
        pytest.skip("this file system tells cases apart")
    assert tfr.Dataset(tmp_path / "data.tfrecord").schema == written.schema
    again = tfr.write(tmp_path / "data.tfrecord", {"id": np.int8([2])}, overwrite=True)
    assert (again.schema["id"].dtype, len(os.listdir(tmp_path))) == ("int8", 2)
    tfr.convert({"id": [1]}, tmp_path / "parts", split={"Train": 1})
    with pytest.raises(ValueError, match="Train is there"):
        tfr.convert({"id": [2]}, tmp_path / "parts", split={"train": 1}, overwrite=True)


def test_globs_have_one_rule(tmp_path):
    for folder in ("Run1", "run2", "run[1]", ".run3"):
        tfr.write(tmp_path / folder, {"id": [1]})
    assert [os.path.basename(each) for each in io.gfile.glob(tmp_path / "*run?")] == ["run2"]
    assert len(tfr.Dataset(tmp_path / "run[1]" / "*.tfrecord")) == 1
    assert len(tfr.Dataset(f"{tmp_path}/**/*.tfrecord")) == 3


def test_an_overwrite_with_a_reader_open_completes_or_leaves_the_old_data(tmp_path):
    columns = {"id": np.arange(1000), "x": np.ones((1000, 2**12), "f4")}
    rows, before = iter(tfr.write(tmp_path, columns)), tree(tmp_path)
    next(rows)
    if os.name == "nt":
        with pytest.raises(PermissionError, match="Close whatever reads it"):
            tfr.write(tmp_path, {"id": [7]}, overwrite=True)
        assert tree(tmp_path) == before
        assert len(list(rows)) == 999
    assert list(tfr.write(tmp_path, {"id": [7]}, overwrite=True)) == [{"id": 7}]


def test_a_reader_that_comes_after_the_commit_only_delays_the_renames(tmp_path, monkeypatch):
    shard, replace = tfr.write(tmp_path, {"id": [1]}).files[0], os.replace

    def unless_open(source, target):
        if target == shard:
            raise PermissionError(errno.EACCES, "Access is denied", target)
        replace(source, target)

    with monkeypatch.context() as patch, pytest.warns(UserWarning, match="new data is committed"):
        patch.setattr(os, "replace", unless_open)
        assert list(tfr.write(tmp_path, {"id": [2]}, overwrite=True)) == [{"id": 2}]
    assert list(tfr.write(tmp_path, {"id": [3]}, overwrite=True)) == [{"id": 3}]
    assert len(os.listdir(tmp_path)) == 2


@on_windows
def test_a_reply_whose_segment_was_made_anew_counts_as_gone():
    lease = shared_memory.Lease(shared_memory.SegmentPool(1))
    packed = shared_memory.Packer(lease.room).pack({"id": np.arange(3)})
    shared_memory.bytes_of(packed.segment)[:] = 0
    with pytest.raises(FileNotFoundError):
        lease.settle(packed)


@on_windows
def test_a_drive_that_is_not_there():
    assert not os.path.exists("Q:\\")
    with pytest.raises(OSError, match="Q:"):
        tfr.write("Q:\\out\\train", {"id": [1]})


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EINVAL, 45, 524])
def test_without_locks_the_later_of_two_writers_commits(tmp_path, monkeypatch, code):
    def refuse(*arguments, **options):
        raise OSError(code, "not supported")

    monkeypatch.setattr(
        "fcntl.flock" if os.name == "posix" else "filelock.FileLock.acquire", refuse
    )
    first = tfr.Writer(tmp_path)
    first.write({"id": 1})
    tfr.write(tmp_path, {"id": [2]})
    with pytest.raises(OSError, match="another writer"):
        first.close()
    assert (list(tfr.Dataset(tmp_path)), len(os.listdir(tmp_path))) == ([{"id": 2}], 2)


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, 524, errno.EIO])
def test_only_a_sync_that_is_not_supported_is_passed_over(tmp_path, monkeypatch, code):
    def refuse(descriptor):
        raise OSError(code, "no sync")

    tfr.write(tmp_path, {"id": [1]})
    monkeypatch.setattr(os, "fsync", refuse)
    with pytest.raises(OSError, match="no sync") if code == errno.EIO else contextlib.nullcontext():
        tfr.write(tmp_path, {"id": [2]}, overwrite=True)
    assert list(tfr.Dataset(tmp_path)) == [{"id": 1 if code == errno.EIO else 2}]


WITHOUT_FORK = """
import multiprocessing, sys, threading, tfrecord_lite as tfr
multiprocessing.set_start_method("spawn")
offset, options = 10, {"workers": 2, "shard_records": 2, "overwrite": True}
shift = lambda batch: {"id": batch["id"] + offset}
written = tfr.write(sys.argv[1], {"id": range(4)}, transform=shift, **options)
mapped = tfr.write(sys.argv[1] + "2", written.map(lambda b: {"id": 2 * b["id"]}), **options)
print(mapped.to_numpy()["id"].tolist())
lock = threading.Lock()
try:
    tfr.write(sys.argv[1], {"id": range(4)}, transform=lambda b: lock and b, **options)
except TypeError as error:
    print(error)
"""


@pytest.mark.process
def test_a_lambda_needs_no_fork(tmp_path):
    result = python("-c", WITHOUT_FORK, tmp_path / "out")
    assert result.stdout.startswith("[20, 22, 24, 26]\ntransform cannot be sent"), result.stderr


@pytest.mark.process
def test_piped_output_is_utf8_and_globs_reach_us(tmp_path):
    dataset = tfr.write(tmp_path / "d", {"größe": ["é", "日本", "c"]}, shard_records=1)

    def run(*arguments):
        command = [sys.executable, "-m", "tfrecord_lite", *arguments]
        environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)

    assert run("head", "d", "-n", "2").stdout.decode() == '{"größe": "é"}\n{"größe": "日本"}\n'
    os.remove(dataset.files[1])
    assert b"missing" in run("verify", "d/*.tfrecord").stdout
