"""`workers="auto"`: when it starts processes, and that the batches never tell."""

import multiprocessing
import os
import time

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids, plain, recorded_warnings, refuse
from tfrecord_lite._cores import counting, processes
from tfrecord_lite._dataset.parallel import auto, run, tasks
from tfrecord_lite._dataset.parallel import workers as trial
from tfrecord_lite._dataset.parallel.workers import Trial
from tfrecord_lite._dataset.view import View


def read_for(judge, seconds, pace, decoding_share=1.0):
    for _ in range(int(seconds * 100)):
        judge.note(pace // 100, 0.01, 0.01 * decoding_share)


def test_workers_are_not_wanted_for_a_short_read_or_a_slow_trainer():
    read_for(judge := Trial(), 0.3, 1000)
    assert not judge.are_wanted
    read_for(judge := Trial(), 60, 1000, decoding_share=0.05)
    assert not judge.are_wanted


@pytest.mark.parametrize(("pace", "are_kept"), [(1500, True), (1000, False), (600, False)])
def test_workers_are_kept_only_if_the_loop_gets_faster(pace, are_kept):
    read_for(judge := Trial(), 1, 1000)
    assert judge.are_wanted
    judge.are_on = True
    read_for(judge, 1, pace)
    assert (judge.are_wanted, judge.are_on) == (are_kept, are_kept)
    read_for(judge, 2, 1000)
    assert judge.are_wanted == are_kept


@pytest.mark.parametrize(
    ("cores", "world_size", "local", "expected"),
    [
        (1, 1, "", 1),
        (2, 1, "", 2),
        (3, 1, "", 2),
        (16, 4, "", 3),
        (64, 32, "", 7),
        (16, 32, "2", 7),
    ],
)
def test_ranks_share_the_cores_and_each_leaves_one(monkeypatch, cores, world_size, local, expected):
    monkeypatch.setattr(counting, "core_count", lambda: cores)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", local)
    assert counting.cores_for_workers(world_size) == expected


@pytest.mark.parametrize(
    ("own", "files", "expected"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 12),
        ("0::/unmounted", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,x:/", {"cpu,x/cpu.cfs_quota_us": "400", "cpu,x/cpu.cfs_period_us": "100"}, 4),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 12),
    ],
)
def test_affinity_and_a_containers_quota(tmp_path, monkeypatch, own, files, expected):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(counting, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(counting, "_GROUPS", tmp_path)
    monkeypatch.setattr(counting, "_quota", counting._quota.__wrapped__)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(12), raising=False)
    assert counting.core_count() == expected


@pytest.fixture
def eager(monkeypatch):
    """Wants workers at once, and has many small blocks. Gives the rows that workers decoded."""
    rows, note, pieces = [], tasks.TaskSizer.note, View.epoch_pieces

    def small_pieces(view, epoch):
        for piece in pieces(view, epoch):
            for first in range(0, len(piece.frames), 5):
                yield piece.part(slice(first, first + 5))

    def want(self, *counts):
        self.are_wanted |= self._pause < 1

    monkeypatch.setattr(View, "epoch_pieces", small_pieces)
    monkeypatch.setattr("tfrecord_lite._dataset.decoding.merge_small", iter)
    monkeypatch.setattr(trial.Trial, "note", want)
    monkeypatch.setattr(auto, "cores_for_workers", lambda _: 2)
    monkeypatch.setattr(auto, "_seconds_to_receive", lambda _: 0)
    monkeypatch.setattr(tasks, "_FIRST_ROWS", 1)
    monkeypatch.setattr(tasks, "_MOST_GROWTH", 1)
    monkeypatch.setattr(tasks.TaskSizer, "note", lambda *each: rows.append(each[1]) or note(*each))
    return rows


@pytest.mark.process
@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_they_take_over_and_give_up_within_a_pass(make, eager, shuffle):
    ds, options = make(600, compression="gzip"), {"shuffle": shuffle, "seed": 0}
    loader, batches = tfr.Loader(ds, 7, prefetch=0, **options), []
    for batch in loader:
        batches.append(plain(batch))
        (workers,) = loader._plan._workers
        while workers._has_pools and not eager and not workers.pool(2).executor.has_started():
            time.sleep(0.01)
        if sum(eager) > 200:
            workers.trial.fail()
    assert batches == plain(list(ds.batches(7, **options)))
    assert 200 < sum(eager) < 400
    assert workers not in processes._owners


@pytest.mark.process
def test_later_passes_start_on_them_and_a_death_is_silent(make, eager):
    ds, before = make(600), set(multiprocessing.active_children())
    for _ in range(2000):
        assert ids(ds.batches(7, workers="auto")) == list(range(600))
        if sum(eager) >= 600:
            break
        eager.clear()
    assert sum(eager) == 600
    batches = ds.batches(7, workers="auto")
    first = next(batches)
    for child in set(multiprocessing.active_children()) - before:
        child.kill()
    assert ids([first, *batches]) == list(range(600))


def test_a_map_stays_here_and_so_do_slow_objects(ds, eager, monkeypatch):
    monkeypatch.setattr(processes, "pool_for", refuse)
    mapped = ds.map(lambda batch: {"id": np.full(len(batch["id"]), os.getpid())})
    assert set(ids(tfr.Loader(mapped, 3))) == {os.getpid()}
    monkeypatch.setattr(auto, "_seconds_to_receive", lambda _: 1e9)
    assert ids(tfr.Loader(ds, 3)) == list(range(103))


def test_processes_that_cannot_start_are_no_fault(ds, eager, monkeypatch):
    tries = []

    def fail(count):
        tries.append(count)
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr(processes, "Pool", fail)
    monkeypatch.setattr(processes, "_pools", {})
    monkeypatch.setattr(run, "warn", refuse)
    with recorded_warnings() as caught:
        loader = tfr.Loader(ds, 3)
        assert ids(loader) == ids(loader) == list(range(103))
    assert (tries, caught) == ([2], [])
