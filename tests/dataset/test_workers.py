"""Any number of workers gives the batches, the errors and the warnings of one."""

import gc
import importlib
import itertools
import multiprocessing
import os
import random
import select
import signal
import sys
import threading
import time
import warnings
from multiprocessing.shared_memory import SharedMemory
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import ROOT, flipped, foreign_file, ids, plain, python, recorded_warnings, refuse
from tfrecord_lite import testing
from tfrecord_lite._cores import processes, shared_memory
from tfrecord_lite._cores import threads as ahead
from tfrecord_lite._dataset.files import shard_set
from tfrecord_lite._dataset.parallel import feeds, job, run, tasks

pytestmark = [
    pytest.mark.process,
    pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*fork:DeprecationWarning"),
]
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc or /dev/shm")

COUNT = 600
KINDS = ["own", "equal", "bulk", "gzip", "foreign", "foreign gzip", "too many to scan"]


@pytest.fixture(scope="module", autouse=True)
def one_pool():
    """Hold one pool for all these tests, and give it tasks of a few rows."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tasks, "_FIRST_ROWS", 1)
        patch.setattr(tasks, "_MOST_GROWTH", 2)
        patch.setattr(shard_set, "_WORTH_A_THREAD", 0)
        yield processes.pool_for(patch, 2)


def columns(kind):
    numbers = np.arange(COUNT)
    if kind in ("equal", "bulk"):
        return {
            "id": numbers + 1000,
            "x": np.add.outer(numbers, np.ones(9 if kind == "equal" else 600, "f4"), dtype="f4"),
        }
    return {
        "id": numbers,
        "gaps": np.ma.array(numbers * 3, mask=numbers % 7 == 0),
        "text": [None if n % 5 == 0 else f"word {n}" for n in range(COUNT)],
        "list": [np.arange(n % 9) - 1 for n in range(COUNT)],
    }


@pytest.fixture(params=KINDS)
def paths(request, tmp_path, monkeypatch):
    kind = request.param
    compression = "gzip" if "gzip" in kind else None
    dataset = tfr.write(tmp_path / "d", columns(kind), shard_records=170, compression=compression)
    if kind == "too many to scan":
        monkeypatch.setattr(feeds, "_MOST_OFFSETS", 0)
    if "foreign" in kind:
        (tmp_path / "d" / "_manifest.json").unlink()
    return dataset.files, dataset.schema


def opened(paths, **options):
    return tfr.Dataset(os.path.dirname(paths[0][0]), paths[1], **options)


def outcome(make, *arguments, **options):
    """All that a reader sees: each column's form and values, then any error, and the warnings."""
    seen = []
    with recorded_warnings() as caught:
        try:
            for batch in make().batches(*arguments, **options):
                forms = {n: (type(c), getattr(c, "dtype", None)) for n, c in batch.items()}
                seen.append((forms, plain(batch)))
        except Exception as error:
            seen.append((type(error), str(error)))
    return seen, [(w.category, str(w.message), w.lineno) for w in caught]


def same_for_any_workers(make, *arguments, **options):
    alone = outcome(make, *arguments, workers=1, **options)
    assert outcome(make, *arguments, workers=2, **options) == alone
    assert outcome(make, *arguments, **options) == alone
    return alone[0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": True, "seed": 1, "epoch": 2},
        {"shuffle": "blocks", "seed": 1, "start": 2, "rank": 1, "world_size": 2},
        {"start": 3, "drop_remainder": True},
        {"shuffle": True, "seed": 1, "start": 2, "rank": 1, "world_size": 3},
    ],
)
def test_the_same_batches_from_the_workers(paths, options, monkeypatch):
    monkeypatch.setattr(run.ParallelRead, "_alone", refuse)
    for view in (slice(None), slice(500, 20, -3), [5, 5, 599, 0] * 30):

        def make(view=view):
            return opened(paths) if view == slice(None) else opened(paths).select(view)

        assert all(isinstance(batch[0], dict) for batch in same_for_any_workers(make, 7, **options))


@settings(max_examples=settings().max_examples // 2)
@given(testing.schemas(max_features=4), st.data())
def test_any_schema(tmp_path_factory, schema, data):
    given_columns = data.draw(testing.columns(schema, min_size=3, max_size=9))
    dataset = tfr.write(tmp_path_factory.mktemp("d"), given_columns, schema=schema, shard_records=4)
    options = {"shuffle": data.draw(st.booleans()), "seed": 0}
    assert len(same_for_any_workers(lambda: dataset, 2, **options)) == -(-len(dataset) // 2)


def damage(paths, how):
    path = Path(paths[0][2])
    content = path.read_bytes()
    if how == "missing":
        path.unlink()
    else:
        changed = {
            "bit": flipped(content, 4 * len(content)),
            "cut": content[: len(content) // 2],
            "stray": content + b"stray bytes at the end",
            "swapped": Path(paths[0][1]).read_bytes(),
        }
        path.write_bytes(changed[how])


@pytest.mark.parametrize("how", ["bit", "cut", "stray", "swapped", "missing"])
@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_the_same_errors_after_the_same_rows(paths, how, on_corrupt):
    datasets = [opened(paths, on_corrupt=on_corrupt) for _ in range(6)]
    assert all(dataset.schema for dataset in datasets)
    damage(paths, how)
    seen = same_for_any_workers(datasets.pop, 16)
    if on_corrupt == "raise" and how != "swapped":
        assert issubclass(seen[-1][0], tfr.CorruptRecordError | FileNotFoundError)
        assert len(seen) > 340 // 16
    if how == "missing":  # A shuffle raises that as a window starts, and workers have other ones.
        ends = [outcome(datasets.pop, 16, shuffle=True, workers=n)[0][-1] for n in (1, 2)]
        assert ends[0] == ends[1]
    else:
        same_for_any_workers(datasets.pop, 16, shuffle=True, seed=3)


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
def test_the_same_damage_in_a_shuffle_by_blocks(paths, on_corrupt):
    tfr.limits.window_bytes = 20_000
    datasets = [opened(paths, on_corrupt=on_corrupt) for _ in range(3)]
    assert all(dataset.schema for dataset in datasets)
    damage(paths, "bit")
    seen = same_for_any_workers(datasets.pop, 16, shuffle="blocks", seed=3)
    assert (seen[-1][0] is tfr.CorruptRecordError) == (on_corrupt == "raise")


def test_a_shard_that_differs_only_in_its_middle(tmp_path):
    values = np.zeros((COUNT, 100), "f4")
    dataset = tfr.write(tmp_path / "a", {"x": values}, shard_records=300)
    values[150] = 1
    other = tfr.write(tmp_path / "b", {"x": values}, shard_records=300)
    os.replace(other.files[0], dataset.files[0])
    seen = same_for_any_workers(lambda: tfr.Dataset(tmp_path / "a"), 16)
    assert "not the records that the manifest describes" in seen[-1][1]
    with pytest.raises(tfr.CorruptRecordError, match="not the records"):
        list(tfr.Dataset(tmp_path / "a").batches(16, shuffle=True, workers=2))


def test_a_record_that_does_not_fit_the_schema_or_a_limit(tmp_path):
    rows = [{"id": [n] * (1 + 99 * (n == 400))} for n in range(COUNT)]
    path = foreign_file(tmp_path / "a", rows)
    for options in ({"schema": {"id": tfr.Feature("int64")}}, {"max_record_bytes": 99}):
        seen = same_for_any_workers(lambda options=options: tfr.Dataset(path, **options), 64)
        assert "record 400" in seen[-1][1]


def test_a_store(bucket, options):
    dataset = tfr.write(f"{bucket}/d", columns("own"), shard_records=170, storage_options=options)
    with pytest.warns(UserWarning, match="slow on a store"):
        next(dataset.batches(50, shuffle=True, workers=2))
    for shuffle in (False, True, "blocks"):
        assert len(same_for_any_workers(lambda: dataset, 50, shuffle=shuffle, seed=0)) == 12


@pytest.fixture
def dataset(tmp_path):
    return tfr.write(tmp_path / "d", columns("own"), shard_records=170)


def test_a_map_gets_the_same_batches_and_random_values(paths):
    def noisy(batch, random):
        count = len(batch["id"])
        return batch | {"noise": random.random(count), "size": np.full(count, count)}

    for shuffle in (False, True, "blocks"):
        mapped = opened(paths).map(noisy, random=True)
        same_for_any_workers(lambda mapped=mapped: mapped, 32, shuffle=shuffle, seed=5, start=1)


def test_images(tmp_path):
    pillow = pytest.importorskip("PIL.Image")
    images = [pillow.new("RGB", (4 + n % 3, 5), (n, 0, 0)) for n in range(40)]
    stored = tfr.write(tmp_path / "d", [{"image": image} for image in images])
    for size in (None, (3, 3)):
        assert len(same_for_any_workers(lambda size=size: stored.decode_images(size=size), 8)) == 5


def test_what_a_map_raises_and_warns_of(dataset):
    class Mine(Exception):
        def __init__(self, needs, two):
            super().__init__(needs + two)

    def picky(batch):
        if 300 in batch["id"]:
            warnings.warn("careful", FutureWarning, stacklevel=1)
        if 400 in batch["id"]:
            raise Mine("no ", "400")
        return batch

    assert same_for_any_workers(lambda: dataset.map(picky), 50)[8:] == [(Mine, "no 400")]


def test_the_callers_filters_and_float_errors_hold(dataset):
    mapped = dataset.map(lambda batch: {"id": batch["id"], "x": 1 / (batch["id"] - 400.0)})
    with np.errstate(all="raise"):
        assert same_for_any_workers(lambda: mapped, 50)[8][0] is FloatingPointError
    with np.errstate(all="ignore"):
        assert len(ids(mapped.batches(50, workers=2))) == COUNT
    batches = mapped.batches(10, workers=2)
    assert ids(itertools.islice(batches, 40)) == list(range(400))
    with pytest.raises(RuntimeWarning, match="divide by zero"):
        next(batches)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=__name__)
        assert len(ids(mapped.batches(50, workers=2))) == COUNT


def test_all_workers_hash_text_alike(dataset):
    hashed = dataset.map(lambda batch: time.sleep(0.02) or {"id": batch["id"] * 0 + hash("cat")})
    assert len(set(ids(hashed.batches(20, workers=2)))) == 1


@pytest.fixture
def no_old_segments():
    """The tracebacks of earlier tests hold segments of the pool until they are collected."""
    gc.collect()


def test_segments_of_dropped_iterators_are_not_all_kept(dataset, no_old_segments):
    iterators = [dataset.batches(5, workers=2) for _ in range(8)]
    assert ids(map(next, iterators)) == [0, 1, 2, 3, 4] * 8
    del iterators
    assert len(ids(dataset.batches(5, workers=2))) == COUNT
    assert (
        len(processes.pool_for(dataset, 2)._replies.segments) <= 2 + processes._SPARE_SEGMENTS + 2
    )


def worker_ids(dataset, **options):
    def process(batch):
        time.sleep(0.02)
        return {"id": np.full(len(batch["id"]), os.getpid())}

    return set(ids(dataset.map(process).batches(20, **options)))


def test_only_a_number_starts_processes_and_they_outlive_an_epoch(dataset):
    assert worker_ids(dataset) == worker_ids(dataset, workers=1) == {os.getpid()}
    for _ in range(100):  # One worker may take a whole epoch while the other is starting.
        if len(first := worker_ids(dataset, workers=2)) > 1:
            break
    assert len(first - {os.getpid()}) == 2
    assert worker_ids(dataset[10:], workers=2) == first


@pytest.mark.parametrize("workers", [0, -1, 1.5, True, "2"])
def test_a_bad_number(dataset, workers):
    with pytest.raises((TypeError, ValueError), match="workers must be"):
        dataset.batches(1, workers=workers)


def test_batches_are_the_callers_to_keep_and_to_change(paths):
    dataset = opened(paths)
    expected = plain(list(dataset.batches(5)))
    kept = list(dataset.batches(5, workers=2))
    for batch in dataset.batches(5, workers=2):
        batch["id"][:] = -1
    assert plain(kept) == expected


def test_arrays_are_not_copied_unless_many_are_kept(dataset, no_old_segments):
    def is_shared(array):
        return isinstance(array, shared_memory.Lease) or (
            hasattr(array, "base") and is_shared(array.base)
        )

    slow = dataset.map(lambda batch: time.sleep(0.06) or batch)  # So a task is one batch.
    assert all(is_shared(batch["id"]) for batch in slow.batches(40, workers=2))
    kept = list(slow.batches(40, workers=2))
    assert sum(is_shared(batch["id"]) for batch in kept) == shared_memory._MOST_KEPT < len(kept)


@on_linux
def test_a_forked_child_keeps_its_batches_and_starts_its_own(dataset):
    batches = dataset.batches(5, workers=2)
    kept, (ready, go) = next(batches), os.pipe()
    if (child := os.fork()) == 0:
        try:
            select.select([ready], [], [], 60)
            with pytest.raises(RuntimeError, match="before a fork"):
                list(batches)
            os._exit(kept["id"].tolist() != [0, 1, 2, 3, 4])
        finally:
            os._exit(2)
    del kept
    assert ids(batches) + ids(dataset.batches(5, workers=2))[:5] == [*range(5, COUNT), *range(5)]
    os.write(go, b".")
    assert os.waitpid(child, 0)[1] == 0


def test_threads_share_the_workers(dataset):
    found = []
    threads = [
        threading.Thread(target=lambda: found.append(ids(dataset.batches(3, workers=2))))
        for _ in range(4)
    ]
    [thread.start() for thread in threads]
    [thread.join() for thread in threads]
    assert found == [list(range(COUNT))] * 4


def test_a_killed_worker_is_an_error_and_the_next_epoch_has_new_ones(dataset):
    parent = os.getpid()

    def fatal(batch):
        if 300 in batch["id"] and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGTERM)
        return batch

    with pytest.raises(RuntimeError, match="a worker process has died"):
        list(dataset.map(fatal).batches(10, workers=3))
    assert ids(dataset.batches(10, workers=3)) == list(range(COUNT))


def test_a_reply_that_cannot_be_mapped_does_not_hang_the_epoch(dataset, monkeypatch):
    settle, result = shared_memory.Lease.settle, processes.Call.result

    def settle_all_but_replies(lease, packed):
        if threading.current_thread() is not threading.main_thread():
            raise fault
        settle(lease, packed)

    def result_or_timeout(call):
        call.reply.exception(60)
        return result(call)

    monkeypatch.setattr(shared_memory.Lease, "settle", settle_all_but_replies)
    monkeypatch.setattr(processes.Call, "result", result_or_timeout)
    mapped, fault = dataset.map(lambda batch: batch), FileNotFoundError(2, "File not found")
    with pytest.raises(RuntimeError, match="a worker process has died"):
        list(mapped.batches(10, workers=2))
    fault = OSError(8, "The paging file is too small")
    with pytest.warns(RuntimeWarning, match="a worker failed.*paging file"):
        assert ids(mapped.batches(10, workers=2)) == list(range(COUNT))


def test_what_fails_only_on_a_worker_is_done_here_with_a_warning(dataset, monkeypatch):
    parent = os.getpid()
    mapped = dataset.map(lambda batch: batch if os.getpid() == parent else 1 / 0)
    with pytest.warns(RuntimeWarning, match="a worker failed.*ZeroDivisionError"):
        assert ids(mapped.batches(10, workers=2)) == list(range(COUNT))
    lock = threading.Lock()
    with pytest.raises(TypeError, match="cannot be sent to a worker"):
        list(dataset.map(lambda batch: lock and batch).batches(10, workers=2))


@on_linux
def test_no_room_for_shared_memory(dataset, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "posix_fallocate", full)
    with pytest.warns(RuntimeWarning, match="/dev/shm has no room.*--shm-size"):
        assert ids(dataset.batches(10, workers=4)) == list(range(COUNT))


@on_linux
def test_no_shared_memory_at_all(dataset, monkeypatch):
    def absent(*arguments, **options):
        raise OSError(38, "Function not implemented")

    monkeypatch.setattr("_multiprocessing.SemLock", absent)
    with pytest.warns(RuntimeWarning, match="could not start"):
        assert ids(dataset.batches(10, workers=7)) == list(range(COUNT))


@on_linux
def test_a_forked_childs_change_stays_its_own(dataset):
    batch = next(dataset.batches(5, workers=2))
    if (child := os.fork()) == 0:
        batch["id"][:] = -1
        os._exit(0)
    os.waitpid(child, 0)
    assert batch["id"].tolist() == [0, 1, 2, 3, 4]


@on_linux
def test_open_iterators_hold_few_files(dataset):
    assert len(ids(dataset.batches(5, workers=2))) == COUNT
    before = len(os.listdir("/proc/self/fd"))
    iterators = [dataset.map(lambda batch: batch).batches(50, workers=2) for _ in range(40)]
    kept = list(map(next, iterators))
    assert len(os.listdir("/proc/self/fd")) < before + 100
    assert len(ids(kept)) + sum(len(ids(each)) for each in iterators) == 40 * COUNT


def test_workers_follow_a_reload(dataset, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    source = tmp_path / "changing.py"
    source.write_text("def f(batch): return {'id': batch['id'] * 0 + 1}")
    module = importlib.import_module("changing")
    monkeypatch.setitem(sys.modules, "changing", module)
    assert set(ids(dataset.map(module.f).batches(50, workers=3))) == {1}
    source.write_text("def f(batch): return {'id': batch['id'] * 0 + 200}")
    importlib.reload(module)
    assert set(ids(dataset.map(module.f).batches(50, workers=3))) == {200}


GLOBAL_GENERATOR = np.random.default_rng(0)


def noise_from_a_global(batch):
    return {"id": [GLOBAL_GENERATOR.integers(2**60) for _ in batch["id"]]}


class Noise:
    def __init__(self):
        self.parts = [{"generator": random.Random(0)}]

    def __call__(self, batch):
        return {"id": [self.parts[0]["generator"].getrandbits(60) for _ in batch["id"]]}


def test_a_generator_that_a_map_holds_is_not_copied(dataset):
    state = np.random.RandomState(0)

    def from_a_closure(batch):
        return {"id": state.randint(2**60, size=len(batch["id"]), dtype="i8")}

    for function in (noise_from_a_global, Noise(), Noise().__call__, from_a_closure):
        noisy = dataset.map(function)
        with pytest.warns(RuntimeWarning, match="holds a random generator.*random=True"):
            values = [ids(noisy.batches(50, workers=2)) for _ in range(2)]
        assert len({*values[0], *values[1]}) == 2 * COUNT


def test_a_task_whose_results_are_huge_comes_back_in_parts(paths, monkeypatch):
    def growing(batch):
        return {
            "id": batch["id"],
            "x": [np.zeros(2**17 * (100 < n % 1000 < 380), "f4") for n in batch["id"]],
        }

    sizes, note = [], tasks.TaskSizer.note
    monkeypatch.setattr(tasks, "_MOST_GROWTH", 100)
    monkeypatch.setattr(tasks.TaskSizer, "note", lambda *each: sizes.append(each[3]) or note(*each))
    mapped = opened(paths).map(
        growing, schema={"id": tfr.Feature("int64"), "x": tfr.Feature("float32", (None,))}
    )
    assert ids(mapped.batches(5, workers=2)) == ids(opened(paths).batches(5))
    assert max(sizes) < 2.2 * job.MOST_BYTES


STUCK = """
import signal, sys, time
import tfrecord_lite as tfr
signal.signal(signal.SIGINT, signal.default_int_handler)
ds = tfr.Dataset(sys.argv[1]).map(lambda batch: time.sleep(900 * (batch["id"][0] > 0)) or batch)
batches = %s
next(batches)
%s
"""


@on_linux
@pytest.mark.parametrize(
    "batches", ["ds.batches(5, workers=2)", "iter(tfr.Loader(ds, 5, workers=2))"]
)
@pytest.mark.parametrize("is_pressed", [False, True])
def test_exit_and_ctrl_c_do_not_wait_for_a_stuck_map(dataset, tmp_path, batches, is_pressed):
    press = "signal.signal(14, signal.default_int_handler); signal.alarm(1); next(batches)"
    result = python("-c", STUCK % (batches, press * is_pressed), tmp_path / "d")
    assert result.stderr.splitlines()[-1:] == ["KeyboardInterrupt"] * is_pressed


def test_a_dropped_dataset_takes_its_workers_and_threads_along(tmp_path):
    gc.collect()
    before = set(multiprocessing.active_children()), set(threading.enumerate())
    dataset = tfr.write(tmp_path / "d", columns("own"), shard_records=170, compression="gzip")
    batches = dataset.batches(5, workers=5)
    kept = list(itertools.islice(batches, 3))
    assert len(set(multiprocessing.active_children()) - before[0]) == 5
    del dataset, batches
    assert set(multiprocessing.active_children()) <= before[0]
    assert set(threading.enumerate()) <= before[1]
    assert ids(kept) == list(range(15))


SCRIPT = """
import multiprocessing, os, signal, sys
import tfrecord_lite as tfr
from tfrecord_lite._cores import processes
print("once")
ds = tfr.Dataset(sys.argv[1]).map(lambda batch: batch)
batches = ds.batches(5, workers=2)
kept = [next(batches) for _ in range(9)]
(pool,) = processes._pools.values()
names = [name for stock in pool._stocks for name in stock.segments]
children = [child.pid for child in multiprocessing.active_children()]
print(*names, *children, flush=True)
"""


def is_left(trace):
    """Whether a segment, by its name, or a worker, by its id, is still there."""
    if sys.platform == "linux":
        return os.path.exists(f"/proc/{trace}/cwd" if trace.isdigit() else f"/dev/shm/{trace}")
    # Windows keeps a segment while any process holds it, so this finds a worker that lives too.
    try:
        SharedMemory(trace).close()
    except FileNotFoundError:
        return False
    return True


def test_what_a_live_pool_holds_is_found(dataset):
    batches = dataset.map(lambda batch: batch).batches(5, workers=2)
    assert ids(itertools.islice(batches, 9)) == list(range(45))
    stocks = [stock for pool in processes._pools.values() for stock in pool._stocks]
    names = [name for stock in stocks for name in stock.segments]
    assert sum(map(is_left, names)) > 2


@pytest.mark.parametrize("end", ["", "os.kill(os.getpid(), 9)", "os.killpg(0, signal.SIGHUP)"])
def test_a_script_needs_no_guard_and_leaves_nothing_behind(dataset, tmp_path, end):
    if end and sys.platform != "linux":
        pytest.skip("it looks in /proc and /dev/shm")
    (script := tmp_path / "script.py").write_text(SCRIPT + end)
    result = python(script, tmp_path / "d", start_new_session=True)
    once, *traces = result.stdout.split()
    assert (once, traces.count("once")) == ("once", 0)
    assert end or (result.returncode, result.stderr) == (0, "")
    assert len(traces) > 4
    deadline = time.monotonic() + 30
    while any(map(is_left, traces)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not any(map(is_left, traces))


def read_in_child(path, results):
    results.put(ids(tfr.Dataset(path).map(lambda batch: batch).batches(50, workers=2)))


def test_inside_a_daemon(dataset, tmp_path):
    code = f"""
import multiprocessing
from tests.dataset.test_workers import read_in_child
results = multiprocessing.Queue()
arguments = {str(tmp_path / "d")!r}, results
child = multiprocessing.Process(target=read_in_child, args=arguments, daemon=True)
child.start()
print(len(results.get(timeout=100)), child.join(100) or child.exitcode)
"""
    result = python("-c", code, cwd=ROOT)
    assert (result.stdout, result.stderr) == (f"{COUNT} 0\n", "")


def test_threads_inflate_only_so_far_ahead(monkeypatch):
    monkeypatch.setattr(ahead, "_PRESENT_BYTES", 2)
    monkeypatch.setattr(ahead, "_LATER_BYTES", 5)
    made = [itertools.count() for _ in range(3)]
    items = ahead.chained_ahead(made, 2, lambda item: 1)
    assert list(itertools.islice(items, 20)) == list(range(20))
    items.close()
    present, later, unstarted = map(next, made)
    assert (present <= 20 + 5, 1 <= later <= 5, unstarted) == (True, True, 0)
