"""A program may end in the middle of an epoch, and nothing is printed or cut short."""

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import python, require

pytestmark = pytest.mark.process

COUNT = 600


@pytest.fixture
def folder(tmp_path):
    for name, compression in [("plain", None), ("gzip", "gzip")]:
        columns = {"id": np.arange(COUNT)}
        tfr.write(tmp_path / name, columns, shard_records=170, compression=compression)
    return tmp_path


# Hooks run last to first, so this one runs after ours and before that of `concurrent.futures`.
THREADS_AT_EXIT = """
import concurrent.futures.process, multiprocessing, threading
threading._register_atexit(lambda: print(*(each.name for each in threading.enumerate())))
import tfrecord_lite as tfr
batches = tfr.Dataset("plain").map(lambda batch: batch).batches(5, workers=2)
next(batches)
print(len(multiprocessing.active_children()))
"""


def test_no_thread_of_a_pool_is_left_to_race_with_pythons_exit(folder):
    result = python("-c", THREADS_AT_EXIT, cwd=folder)
    assert (result.stdout.split(), result.stderr) == (["2", "MainThread"], "")


HALF_READ = """
from pathlib import Path
import torch
import tfrecord_lite as tfr
from tfrecord_lite.torch import BatchDataset
held = []
for name in ["plain", "gzip"]:
    ds = tfr.Dataset(name)
    held += map(iter, [
        ds,
        ds.records(),
        ds.batches(5),
        ds.batches(5, shuffle="blocks", pad="weight"),
        ds.map(lambda batch: batch).batches(5, workers=2),
        tfr.Loader(ds, 5),
        tfr.read_records(min(Path(name).glob("part-*"))),
        BatchDataset(ds, 5),
    ])
print(len([next(each) for each in held]))
"""


@pytest.mark.framework
def test_half_read_iterators_end_quietly_beside_a_framework(folder):
    require("torch")
    result = python("-c", HALF_READ, cwd=folder)
    assert (result.stdout.split(), result.stderr) == (["16"], "")


READ_IN_A_HOOK = """
import atexit, gc
atexit.register(lambda: (gc.collect(), print(len(list(rows)))))
import tfrecord_lite as tfr
rows = iter(tfr.Dataset("plain"))
next(rows)
"""


def test_an_exit_hook_can_read_the_rest(folder):
    result = python("-c", READ_IN_A_HOOK, cwd=folder)
    assert (result.stdout.split(), result.stderr) == ([str(COUNT - 1)], "")
