"""Batches for PyTorch, divided among ranks and loader workers.

For single rows, a `Dataset` is already a map-style dataset.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ._columns.forms import Column, cells_of
from ._columns.ragged import Ragged
from ._dataset.dataset import Dataset
from ._dataset.internals import Internals
from ._dataset.shuffle import permuted
from ._extras import require
from ._limits import whole_number

__all__ = ["BatchDataset", "Masked"]

_torch = require("torch", "tfrecord_lite.torch")

if TYPE_CHECKING:
    _IterableDataset = object
else:
    _IterableDataset = _torch.utils.data.IterableDataset


class Masked(NamedTuple):
    """An optional numeric feature in a batch.

    Attributes:
        values: A tensor, with zeros where a value is missing.
        missing: A tensor of bools, of the same shape.

    Examples:
        >>> from tfrecord_lite.torch import BatchDataset
        >>> next(iter(BatchDataset(tfr.write("out", {"x": [5, None]}), 2)))["x"]
        Masked(values=tensor([5, 0]), missing=tensor([False,  True]))
    """

    values: Any
    missing: Any


class BatchDataset(_IterableDataset):
    """An iterable dataset of batches. In an epoch, each record is in one batch of one rank.

    Numbers become tensors, text and arrays of several varying dimensions become lists, and a
    `Ragged` stays one.

    Args:
        ds: A dataset or a view.
        batch_size: The rows in each batch.
        shuffle: Read in a random order.
        seed: With the epoch, fixes that order.
        drop_remainder: Leave out a last batch that is short.
        rank: This process's number. By default, that of `torch.distributed`.
        world_size: The number of processes. By default, that of `torch.distributed`.
        equal_batches: Give every rank as many batches, by leaving out fewer than `world_size`
            records (or batches, with `drop_remainder`).

    Examples:
        >>> from torch.utils.data import DataLoader
        >>> from tfrecord_lite.torch import BatchDataset
        >>> batches = BatchDataset(tfr.write("out", {"id": range(3)}), 2)
        >>> list(DataLoader(batches, batch_size=None))
        [{'id': tensor([0, 1])}, {'id': tensor([2])}]
    """

    def __init__(
        self,
        ds: Dataset,
        batch_size: int,
        *,
        shuffle: bool = False,
        seed: int = 0,
        drop_remainder: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        equal_batches: bool = False,
    ) -> None:
        group = _torch.distributed
        running = group.is_available() and group.is_initialized()
        if rank is None:
            rank = group.get_rank() if running else 0
        if world_size is None:
            world_size = group.get_world_size() if running else 1
        self._ds, self._shuffle = ds, shuffle
        self._size = whole_number(batch_size, "batch_size", least=1)
        self._seed = whole_number(seed, "seed", least=0)
        self._rank_rows = rows = len(ds.shard(rank, world_size))
        if equal_batches:
            rows = min(rows, self._batches(len(ds) // world_size, drop_remainder) * self._size)
        self._first = len(ds) * rank // world_size
        self._rows = min(rows, self._batches(rows, drop_remainder) * self._size)
        # In shared memory, so that persistent workers see it change.
        self._epoch = _torch.zeros((), dtype=_torch.int64).share_memory_()
        _ = ds.schema  # Inferred once, not in each worker.

    def _batches(self, rows: int, drop_remainder: bool) -> int:
        return rows // self._size if drop_remainder else -(-rows // self._size)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of a shuffle. Call it on every rank before each epoch.

        Args:
            epoch: The epoch's number.

        Examples:
            >>> from tfrecord_lite.torch import BatchDataset
            >>> batches = BatchDataset(tfr.write("out", {"id": range(8)}), 4, shuffle=True)
            >>> for epoch in range(2):
            ...     batches.set_epoch(epoch)
            ...     print(sum(len(batch["id"]) for batch in batches))
            8
            8
        """
        self._epoch.fill_(whole_number(epoch, "epoch", least=0))

    def __len__(self) -> int:
        return self._batches(self._rows, drop_remainder=False)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        worker, epoch = _torch.utils.data.get_worker_info(), int(self._epoch)
        index, count = (worker.id, worker.num_workers) if worker else (0, 1)
        start, stop = (len(self) * n // count * self._size for n in (index, index + 1))
        ds, stop = self._ds, min(stop, self._rows)
        # Compressed files are cheap to read only in long runs, so each worker shuffles its own.
        locally = self._shuffle and Internals(ds).files.is_compressed
        if self._shuffle and not locally:
            ds = ds.select(permuted(range(len(ds)), self._seed, epoch))
        # The records that are left out are the last worker's, and so differ between epochs.
        spare = self._rank_rows if index == count - 1 else stop
        part, left = ds[self._first + start : self._first + spare], stop - start
        for batch in part.batches(self._size, shuffle=locally, seed=self._seed, epoch=epoch):
            if left <= 0:
                return
            yield {name: _converted(column[:left]) for name, column in batch.items()}
            left -= self._size


def _converted(column: Column) -> Any:
    if isinstance(column, Ragged):
        return column
    if np.ma.isMaskedArray(column):  # A DataLoader would drop the mask.
        return Masked(_converted(column.data), _converted(column.mask))
    if column.dtype.hasobject:
        return cells_of(column)
    if column.dtype.name == "bfloat16":
        return _torch.from_numpy(column.view(np.int16).copy()).view(_torch.bfloat16)
    values = column.view(np.int64) if column.dtype.kind in "Mm" else column
    return _torch.from_numpy(values)
