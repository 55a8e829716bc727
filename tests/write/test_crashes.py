"""Whatever strikes at whichever step, a reader sees all the old data or all the new."""

import functools
import itertools
import os
import subprocess
import sys

import pytest

import tfrecord_lite as tfr
from tests.faults import until_struck
from tests.helpers import ids, tree

OLD, NEW = list(range(6)), list(range(10, 16))
LAYOUTS = {
    "same names": ("data", {"shard_records": 3}, {"shard_records": 3}),
    "other names": ("data", {"shard_records": 2}, {"shard_records": 3, "compression": "gzip"}),
    "one file": ("data.tfrecord", {}, {}),
}


def seen_at(path):
    try:
        return ids(tfr.Dataset(path).batches(4))
    except FileNotFoundError:
        return None


@pytest.mark.process
@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("fault", ["death", "full", "interrupt"])
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("replacing", [False, True])
def test_a_fault_at_each_step(tmp_path, fault, layout, replacing):
    name, old_options, options = LAYOUTS[layout]
    tfr.write(tmp_path / "clean" / name, {"id": NEW}, **options)
    outcomes = []
    for number in itertools.count():
        path = tmp_path / str(number) / name
        if replacing:
            tfr.write(path, {"id": OLD}, **old_options)
        write = functools.partial(tfr.write, path, {"id": NEW}, overwrite=True, **options)
        if not until_struck(write, number, fault):
            break
        outcomes.append(seen_at(path))
        assert outcomes[-1] in (OLD if replacing else None, NEW)
        if layout != "one file":
            assert seen_at(path / "*.tfrecord*") in (
                outcomes[-1],
                outcomes[-1] if replacing else None,
            )
        if fault != "death" and outcomes[-1] is None:
            assert tree(path.parent) == {}
        tfr.write(path, {"id": NEW}, overwrite=True, **options)
        assert tree(path.parent) == tree(tmp_path / "clean")
    assert (outcomes[0] != NEW, outcomes[-1]) == (True, NEW)


KILLED = """
import sys, time, tfrecord_lite as tfr
def rows():
    for number in range(10**9):
        if number == 3000:
            print("under way", flush=True)
            time.sleep(60)
        yield {"id": number, "filler": bytes(5000)}
tfr.write(sys.argv[1], rows(), shard_records=100, overwrite=True)
"""


@pytest.mark.process
def test_a_real_kill_and_a_second_writer(tmp_path):
    tfr.write(tmp_path, {"id": OLD})
    before = tree(tmp_path)
    with subprocess.Popen(
        [sys.executable, "-c", KILLED, tmp_path], stdout=subprocess.PIPE
    ) as child:
        try:
            assert child.stdout.readline().strip() == b"under way"
            with pytest.raises(OSError, match="another writer"):
                tfr.write(tmp_path, {"id": NEW}, overwrite=True)
        finally:
            child.kill()
    assert len(tree(tmp_path)) > len(before)
    assert seen_at(tmp_path) == OLD
    tfr.write(tmp_path, {"id": OLD}, overwrite=True)
    assert tree(tmp_path) == before


def test_an_exception_from_the_source_leaves_the_old_data(tmp_path):
    def rows():
        yield from ({"id": 1, "filler": bytes(10**6)} for _ in range(10))
        raise KeyError("mine")

    tfr.write(tmp_path, {"id": OLD})
    before = tree(tmp_path)
    with pytest.raises(KeyError, match="mine"):
        tfr.write(tmp_path, rows(), shard_records=2, overwrite=True)
    assert (tree(tmp_path), len(os.listdir(tmp_path))) == (before, 2)


def test_a_replacement_is_synced_before_the_old_data_goes(tmp_path, monkeypatch):
    tfr.write(tmp_path, {"id": OLD}, shard_records=3)
    synced, replace, checked = set(), os.replace, []

    def replace_if_synced(source, target):
        checked.append(os.stat(source).st_ino in synced)
        replace(source, target)

    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", replace_if_synced)
    tfr.write(tmp_path, iter({"id": n} for n in NEW), shard_records=3, overwrite=True)
    assert checked == [True] * 4
