import copy
import itertools
import multiprocessing
import pickle
import sys

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import checking_that_the_group_ends, ids, plain, processes
from tests.layouts import COUNT, written

pytestmark = [pytest.mark.framework, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]


@pytest.fixture
def module():
    pytest.importorskip("torch")
    from tfrecord_lite import torch

    return torch


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_two_workers_see_each_record_once_an_epoch(tmp_path, module, compression):
    from torch.utils.data import DataLoader

    dataset = tfr.write(tmp_path, {"id": np.arange(103)}, compression=compression)
    batches = module.BatchDataset(dataset, 10, shuffle=True)
    loader, orders = (
        DataLoader(batches, batch_size=None, num_workers=2, persistent_workers=True),
        [],
    )
    for epoch in (0, 1, 0):
        batches.set_epoch(epoch)
        seen = list(loader)
        orders.append(ids(seen))
        assert (sorted(orders[-1]), len(seen)) == (list(range(103)), len(loader))
    assert orders[0] == orders[2] != orders[1]


@pytest.mark.parametrize("count", [61, 62, 59, 2])
@pytest.mark.parametrize("drop_remainder", [False, True])
def test_ranks(tmp_path, module, count, drop_remainder):
    dataset = tfr.write(tmp_path, {"id": np.arange(count)})

    def by_rank(**options):
        options |= {"world_size": 3, "shuffle": True, "drop_remainder": drop_remainder}
        return [list(module.BatchDataset(dataset, 10, rank=rank, **options)) for rank in range(3)]

    seen = [number for batches in by_rank() for number in ids(batches)]
    assert len(seen) == len(set(seen))
    assert drop_remainder or len(seen) == count
    equal = by_rank(equal_batches=True)
    assert len(set(map(len, equal))) == 1
    assert drop_remainder or sum(len(ids(batches)) for batches in equal) > count - 3


def test_a_dataloader_keeps_masks_and_ragged_rows(tmp_path, module):
    from torch.utils.data import DataLoader

    dataset = tfr.write(tmp_path, {"n": [5, None], "r": [[1], [2, 3]], "s": ["a", "b"]})
    (batch,) = DataLoader(module.BatchDataset(dataset, 2), batch_size=None)
    assert (batch["n"].values.tolist(), batch["n"].missing.tolist()) == ([5, 0], [False, True])
    assert (batch["r"].tolist(), batch["s"]) == ([[1], [2, 3]], ["a", "b"])


def noisy(batch, random):
    return batch | {"noise": random.random(len(batch["id"]))}


@pytest.mark.parametrize("shuffle", [True, "blocks"])
def test_ranks_and_workers_give_the_batches_of_the_dataset(tmp_path, module, shuffle):
    from torch.utils.data import DataLoader

    dataset = tfr.write(tmp_path, {"id": np.arange(61)}).map(noisy, random=True)
    options = {"shuffle": shuffle, "seed": 3, "rank": 1, "world_size": 2, "equal_batches": True}
    batches = module.BatchDataset(dataset, 10, **options)
    batches.set_epoch(2)
    expected = sorted(b["noise"].tolist() for b in dataset.batches(10, epoch=2, **options))
    for workers in (0, 2):
        loader = DataLoader(batches, batch_size=None, num_workers=workers)
        assert sorted(batch["noise"].tolist() for batch in loader) == expected


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_copy_still_tells_its_workers_the_epoch(tmp_path, module, copied):
    from torch.utils.data import DataLoader

    batches = copied(module.BatchDataset(tfr.write(tmp_path, {"id": range(40)}), 8, shuffle=True))
    loader = DataLoader(batches, batch_size=None, num_workers=1, persistent_workers=True)
    for epoch in range(2):
        batches.set_epoch(epoch)
        assert ids(loader) == ids(batches)


@pytest.mark.filterwarnings("ignore:.*set_vital")
@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_stateful_loader_resumes(tmp_path, module, compression, workers, persistent):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    stored = tfr.write(tmp_path, {"id": np.arange(47)}, compression=compression)

    def run(first_epoch, state=None):
        """Yield each batch, and None after each epoch, with the epoch and state to go on from."""
        batches = module.BatchDataset(stored.map(noisy, random=True), 10, shuffle=True)
        options = {"num_workers": workers, "persistent_workers": persistent}
        loader = stateful.StatefulDataLoader(batches, batch_size=None, **options)
        if state:
            loader.load_state_dict(pickle.loads(state))
        for epoch in range(first_epoch, 3):
            batches.set_epoch(epoch)
            for batch in loader:
                values = (batch["id"].tolist(), batch["noise"].tolist())
                yield values, epoch, pickle.dumps(loader.state_dict())
            yield None, epoch + 1, pickle.dumps(loader.state_dict())

    whole = list(run(0))
    for stop in (1, 4, 5, 8):
        rest = [values for values, _, _ in run(*whole[stop][1:])]
        assert rest == [values for values, _, _ in whole[stop + 1 :]]


def test_a_state_brings_its_epoch_reads_nothing_twice_and_must_fit(tmp_path, module):
    calls = []
    stored = tfr.write(tmp_path, {"id": np.arange(40)})
    dataset = stored.map(lambda batch: calls.append(1) or batch, schema=stored.schema)
    first, second = (module.BatchDataset(dataset, 10, shuffle=True) for _ in range(2))
    first.set_epoch(5)
    whole = ids(first)
    list(itertools.islice(first, 3))
    second.load_state_dict(first.state_dict())
    calls.clear()
    assert (ids(second), len(calls), ids(second)) == (whole[30:], 1, whole)
    for options in ({"seed": 1}, {"world_size": 2}):
        with pytest.raises(ValueError, match="this state has"):
            module.BatchDataset(dataset, 10, shuffle=True, **options).load_state_dict(
                first.state_dict()
            )


@pytest.mark.filterwarnings("ignore:.*set_vital", "ignore:.*few large ones")
@pytest.mark.parametrize("layout", ["plain", "gzip", "foreign", "foreign gzip"])
def test_blocks_are_divided_among_ranks_and_workers_and_resume(tmp_path, module, layout):
    stateful = pytest.importorskip("torchdata.stateful_dataloader")
    dataset, seen = tfr.Dataset(written(tmp_path, layout), columns=["id"]), []
    tfr.limits.window_bytes = 80_000

    def loader(rank):
        batches = module.BatchDataset(dataset, 230, shuffle="blocks", rank=rank, world_size=2)
        return stateful.StatefulDataLoader(batches, batch_size=None, num_workers=2)

    for rank in range(2):
        batches = iter(first := loader(rank))
        seen += ids(itertools.islice(batches, 3))
        state, rest = first.state_dict(), list(batches)
        seen += ids(rest)
        assert 3 + len(rest) == len(first)
    (second := loader(1)).load_state_dict(state)
    assert (ids(second), sorted(seen)) == (ids(rest), list(range(COUNT)))


def test_a_state_knows_what_decides_the_order_of_blocks(tmp_path, module):
    def batches():
        return module.BatchDataset(tfr.Dataset(tmp_path), 10, shuffle="blocks")

    written(tmp_path, "foreign")
    state = batches().state_dict()
    tfr.index(tmp_path)
    with pytest.raises(ValueError, match="this state has blocks=0"):
        batches().load_state_dict(state)
    state, tfr.limits.window_bytes = batches().state_dict(), 2**26
    with pytest.raises(ValueError, match="this state has window_bytes="):
        batches().load_state_dict(state)


def described(value):
    import torch

    if isinstance(value, torch.Tensor):
        return str(value.dtype), value.tolist()
    if isinstance(value, dict | list | tuple):
        items = value.values() if isinstance(value, dict) else value
        return type(value).__name__, [described(item) for item in items]
    return type(value).__name__, plain(value)


def test_collate_gives_the_forms_of_whole_batches(tmp_path, module):
    from torch.utils.data import DataLoader, Subset

    columns = {
        "n": [1, 2, None, None],
        "r": [[1], [2], [], [3, 4]],
        "s": ["a", None, "c", "d"],
        "grid": [np.ones((n, n), "u1") for n in (1, 1, 2, 3)],
        "time": np.arange(4).astype("M8[s]"),
    }
    dataset = tfr.write(tmp_path, columns)
    expected = list(map(described, DataLoader(module.BatchDataset(dataset, 2), batch_size=None)))
    for rows, workers in [(dataset, 0), (Subset(dataset, range(4)), 1)]:
        loader = DataLoader(rows, 2, collate_fn=module.collate, num_workers=workers)
        assert list(map(described, loader)) == expected
    assert described(module.collate(list(dataset)[:2], dataset.schema)) == expected[0]
    assert module.collate(list(dataset))["r"].tolist() == columns["r"]
    rows = dataset.__getitems__([0, 1])
    for row in rows:
        row["n"] = row["n"] / 4
    assert module.collate(rows)["n"].tolist() == [0.25, 0.5]


def test_a_shuffling_loader_gets_new_random_values(tmp_path, module):
    from torch.utils.data import DataLoader

    dataset = tfr.write(tmp_path, {"id": np.arange(40)}).map(noisy, random=True)
    loader = DataLoader(dataset, 20, shuffle=True, collate_fn=module.collate)
    assert len({x for _ in range(2) for batch in loader for x in batch["noise"].tolist()}) == 80


@pytest.mark.parametrize("length", [None, 0, 2, 5])
def test_ragged_values_are_pinned_and_moved(tmp_path, module, monkeypatch, length):
    import torch
    from torch.utils.data._utils.pin_memory import pin_memory

    copies = []
    if not torch.cuda.is_available():  # Only a GPU's driver can pin.
        monkeypatch.setattr(
            torch.Tensor, "pin_memory", lambda t: copies.append(t.clone()) or copies[-1]
        )
    dataset = tfr.write(tmp_path, {"r": [[1, 2, 3], [], [4]], "words": [["a"], [], []]})
    batch = pin_memory(pickle.loads(pickle.dumps(next(iter(module.BatchDataset(dataset, 3))))))
    ragged, moved = batch["r"], batch["r"].to("cpu", non_blocking=True)
    assert isinstance(ragged, tfr.Ragged)
    assert moved.values is copies[0] if copies else moved.values.is_pinned()
    assert np.shares_memory(ragged.values, moved.values.numpy())
    assert moved.padded(-1, length=length).tolist() == ragged.padded(-1, length=length).tolist()
    assert moved.mask(length).tolist() == ragged.mask(length).tolist()
    elsewhere = ragged[1:].to("meta", torch.int32)
    assert (elsewhere.padded(length=4).device.type, elsewhere.row_splits.dtype) == (
        "meta",
        torch.int64,
    )
    with pytest.raises(ValueError, match="cannot hold the fill -1"):
        moved.to(torch.uint8).padded(-1)
    assert batch["words"].to("meta").tolist() == [["a"], [], []]


RANK = """
import json, os, sys, torch.distributed.nn, tfrecord_lite as tfr
from tfrecord_lite.torch import BatchDataset
rank, folder = int(sys.argv[1]), sys.argv[2]
os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.distributed.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1))
batches, epochs = BatchDataset(tfr.Dataset(folder + "/d"), 10, shuffle=True, equal_batches=True), []
for epoch in range(2):
    batches.set_epoch(epoch)
    epochs.append([])
    for batch in torch.utils.data.DataLoader(batches, batch_size=None):
        model(batch["id"][:, None].float()).sum().backward()  # Hangs if a rank has a batch more.
        epochs[-1] += batch["id"].tolist()
del model
torch.distributed.destroy_process_group()
print(json.dumps(epochs))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it names the loopback interface")
def test_two_processes_of_torch_distributed(tmp_path, module):
    tfr.write(tmp_path / "d", {"id": np.arange(61)})
    program = checking_that_the_group_ends(RANK)
    first, second = processes(program, [[rank, tmp_path] for rank in range(2)])
    assert [len({*a, *b}) for a, b in zip(first, second, strict=True)] == [60, 60]
    assert set(first[0]) != set(first[1])


def test_workers_inside_a_loaders_worker(tmp_path, module):
    from torch.utils.data import DataLoader

    class Batches(module.BatchDataset):
        def __iter__(self):
            return dataset.map(lambda batch: batch).batches(10, workers=2)

    if "fork" not in multiprocessing.get_all_start_methods():
        pytest.skip("a local class needs fork")
    dataset = tfr.write(tmp_path / "d", {"id": range(100)})
    loader = DataLoader(Batches(dataset, 10), None, num_workers=1, multiprocessing_context="fork")
    assert ids(loader) == list(range(100))


def test_times_of_a_varying_shape_pass_through_a_loader(tmp_path, module):
    from torch.utils.data import DataLoader

    ds = tfr.write(tmp_path, {"when": [np.full((n, n), n, "datetime64[s]") for n in (1, 2)]})
    (batch,) = DataLoader(module.BatchDataset(ds, 2), batch_size=None)
    assert [each.tolist() for each in batch["when"]] == [[[1]], [[2, 2], [2, 2]]]
