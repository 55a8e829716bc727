"""A loader's passes, its state, and its threads."""

import gc
import json
import multiprocessing
import os
import shutil
import threading
import time
from itertools import islice
from pathlib import Path

import pytest

import tfrecord_lite as tfr
from tests.helpers import flipped, ids, plain

SHUFFLES = [False, True, "blocks"]


def noisy(batch, random):
    return batch | {"noise": random.random(len(batch["id"]))}


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize(
    "options", [{}, {"drop_remainder": True}, {"rank": 2, "world_size": 3}, {"pad": "valid"}]
)
@pytest.mark.parametrize("prefetch", [0, 2])
def test_each_pass_is_the_next_epoch(ds, shuffle, options, prefetch):
    ds, options = ds.map(noisy, random=True), options | {"shuffle": shuffle, "seed": 4}
    epochs = [plain(list(ds.batches(17, epoch=n, equal_batches=True, **options))) for n in range(4)]
    loader = tfr.Loader(ds, 17, prefetch=prefetch, **options)
    assert len(loader) == len(epochs[0])
    assert plain(list(loader)) == epochs[0]
    iter(loader)  # As a framework does to see whether it can.
    assert plain(next(iter(loader))) == epochs[1][0]
    assert plain(list(loader)) == epochs[2]
    loader.set_epoch(1)
    assert plain(list(loader)) == epochs[1]
    endless = tfr.Loader(ds, 17, repeat=True, prefetch=prefetch, **options)
    assert plain(list(islice(endless, 4 * len(endless)))) == [b for each in epochs for b in each]


@pytest.mark.parametrize("shuffle", SHUFFLES)
@pytest.mark.parametrize("kind", ["own", "gzip", "foreign", "foreign gzip", "view"])
def test_a_state_resumes_at_any_step(make, tmp_path, shuffle, kind):
    folder = Path(make(103, compression="gzip" if "gzip" in kind else None).files[0]).parent
    if "foreign" in kind:
        schema = tfr.Dataset(folder).schema
        [each.unlink() for each in folder.glob("_*")]
    shutil.copytree(folder, tmp_path / "moved")

    def loader(path):
        ds = tfr.Dataset(path, schema if "foreign" in kind else None)
        ds = ds.split([0.9, 0.1])[0] if kind == "view" else ds
        return tfr.Loader(ds.map(noisy, random=True), 30, shuffle=shuffle)

    first, states, batches = loader(folder), [], []
    for _ in range(2):
        states.append((json.dumps(first.state_dict()), len(batches), len(batches) + 4))
        for batch in first:
            batches.append(plain(batch))
            states.append((json.dumps(first.state_dict()), len(batches), states[-1][2]))
    for state, done, end in states:
        second = loader(tmp_path / "moved")
        second.load_state_dict(json.loads(state))
        second.set_epoch(json.loads(state)["epoch"])
        assert json.dumps(second.state_dict()) == state
        assert plain(list(second)) == batches[done:end]
        assert end == 8 or plain(list(second)) == batches[4:]


def test_seeds_that_are_drawn_differ(ds):
    assert ids(tfr.Loader(ds, 10, shuffle=True)) != ids(tfr.Loader(ds, 10, shuffle=True))
    with pytest.raises(ValueError, match="only if seed="):
        tfr.Loader(ds, 10, shuffle=True, world_size=2)


def test_a_state_serves_after_a_random_map_is_added(ds):
    next(iter(plain_loader := tfr.Loader(ds, 10)))
    (loader := tfr.Loader(ds.map(noisy, random=True), 10)).load_state_dict(
        plain_loader.state_dict()
    )
    assert next(iter(loader))["id"][0] == 10


def test_set_epoch_leaves_a_running_pass_its_place(ds):
    next(batches := iter(loader := tfr.Loader(ds, 10)))
    loader.set_epoch(7)
    assert (loader.state_dict()["epoch"], loader.state_dict()["done"]) == (0, 1)
    list(batches)
    assert (loader.state_dict()["epoch"], loader.state_dict()["done"]) == (7, 0)


def test_one_ranks_state_serves_all(ds):
    ranks = [tfr.Loader(ds, 10, shuffle=True, seed=0, rank=n, world_size=2) for n in (0, 1, 1)]
    next(iter(ranks[0]))
    ranks[1].load_state_dict(ranks[0].state_dict())
    assert ids(ranks[1]) == ids(ranks[2])[10:]


@pytest.mark.parametrize(
    "change",
    [
        {"size": 11},
        {"shuffle": "blocks"},
        {"seed": 2},
        {"drop_remainder": True},
        {"pad": "valid"},
        {"world_size": 2},
        {"bucket_by": "ids"},
    ],
)
def test_other_options_are_named(ds, change):
    options, (name,) = {"size": 10, "shuffle": True, "seed": 1}, change
    state = tfr.Loader(ds, **options).state_dict()
    with pytest.raises(ValueError, match=f"this state has {name}=.*and here it is"):
        tfr.Loader(ds, **options | change).load_state_dict(state)


def test_other_data_is_named(ds, make):
    pairs = {
        "records": (ds, make(104)),
        "data_checksum": (ds, make(103, first=1)),
        "view": (ds.select([1, 2]), ds.select([2, 1])),
    }
    for name, (saved, other) in pairs.items():
        with pytest.raises(ValueError, match=f"this state has {name}="):
            tfr.Loader(other, 10).load_state_dict(tfr.Loader(saved, 10).state_dict())
    with pytest.raises(ValueError, match="expected what state_dict"):
        tfr.Loader(ds, 10).load_state_dict({"model": 1})


def test_resuming_does_not_read_what_was_done(ds):
    first = tfr.Loader(ds, 10)
    assert len(list(islice(first, 9))) == 9
    second = tfr.Loader(tfr.Dataset(os.path.dirname(ds.files[0])), 10)
    second.load_state_dict(first.state_dict())
    [os.truncate(path, 0) for path in ds.files[:2]]
    assert ids(second) == list(range(90, 103))


def test_finish_runs_ahead_on_a_thread_and_is_not_counted(ds):
    threads = []
    loader = tfr.Loader(ds, 1, prefetch=3, finish=lambda b: threads.append(threading.get_ident()))
    batches = iter(loader)
    assert next(batches) is None
    while len(threads) < 4:
        time.sleep(0.001)
    assert loader.state_dict()["done"] == 1
    loader.close()
    assert len(threads) == 4 and threading.get_ident() not in threads


@pytest.mark.parametrize("error", [KeyError("mine"), StopIteration()])
def test_an_error_in_finish_comes_in_its_place(ds, error):
    def finish(batch):
        if 50 in batch["id"]:
            raise error
        return batch

    loader, seen = tfr.Loader(ds, 10, finish=finish), []
    with pytest.raises((KeyError, RuntimeError)) as raised:
        seen.extend(loader)
    assert error in (raised.value, raised.value.__cause__)
    assert (ids(seen), loader.state_dict()["done"]) == (list(range(50)), 5)


def test_damage_comes_in_its_place(ds):
    path, seen = Path(ds.files[1]), {"batches": [], "loader": []}
    path.write_bytes(flipped(path.read_bytes(), 4 * path.stat().st_size))
    for name, batches in {"batches": ds.batches(7), "loader": tfr.Loader(ds, 7)}.items():
        with pytest.raises(tfr.CorruptRecordError, match=path.name):
            seen[name].extend(batches)
    assert ids(seen["loader"]) == ids(seen["batches"]) != []


def test_an_old_pass_does_not_go_on_in_silence(ds):
    loader = tfr.Loader(ds, 10)
    next(old := iter(loader))
    next(new := iter(loader))
    with pytest.raises(RuntimeError, match="this pass is over"):
        next(old)
    assert len(list(new)) == 10
    with loader:
        pass
    with pytest.raises(ValueError, match="closed"):
        list(loader)


def test_nothing_to_repeat(ds):
    assert list(tfr.Loader(ds[:0], 10)) == []
    with pytest.raises(ValueError, match="no batches"):
        next(iter(tfr.Loader(ds, 200, drop_remainder=True, repeat=True)))


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"data": "folder"}, "expected a Dataset"),
        ({"size": 0}, "size must"),
        ({"repeat": 3}, "repeat is True or False"),
        ({"prefetch": -1}, "prefetch must"),
        ({"finish": "cuda"}, "finish must"),
        ({"workers": "all"}, "workers must"),
        ({"pad": "id"}, "name is taken"),
        ({"pad": True}, "pad must name"),
        ({"pad": "valid", "drop_remainder": True}, "use one"),
        ({"bucket_by": "id"}, "a length that varies"),
        ({"bucket_by": "idz"}, "idz"),
        ({"mix": [1], "repeat": True}, "go together"),
    ],
)
def test_mistakes_are_refused_at_once(ds, options, words):
    with pytest.raises((TypeError, ValueError), match=words):
        tfr.Loader(**{"data": ds, "size": 10} | options)


def resources():
    slabs = set(Path("/dev/shm").glob("tfr_*")) if not os.environ.get("PYTEST_XDIST_WORKER") else ()
    return {*multiprocessing.active_children(), *threading.enumerate(), *slabs}


@pytest.mark.process
@pytest.mark.parametrize("end", ["drop", "close", "break", "interrupt"])
def test_nothing_is_left(ds, end):
    gc.collect()
    before = resources()
    loader = tfr.Loader(ds.map(noisy, random=True), 2, workers=3, finish=dict)
    assert len(list(loader)) == 52
    pool = resources() - before
    next(batches := iter(loader))
    assert len(pool) >= 3 and set(multiprocessing.active_children()) - before <= pool
    if end == "close":
        loader.close()
    elif end == "interrupt":
        with pytest.raises(KeyboardInterrupt):
            batches.throw(KeyboardInterrupt)
    else:
        del batches
    if end == "drop":
        assert len(list(loader)) == 52
        del loader
    assert resources() <= before
