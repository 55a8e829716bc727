import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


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
