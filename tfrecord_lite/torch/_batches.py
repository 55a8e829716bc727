"""`BatchDataset`: an epoch's batches, divided among ranks and then among a loader's workers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import torch

from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch, check_settings, saved_position
from .._dataset.internals import Internals
from .._limits import whole_number
from ._tensors import converted

if TYPE_CHECKING:
    _IterableDataset = object
else:
    _IterableDataset = torch.utils.data.IterableDataset

_NOT_SET = -1


class BatchDataset(_IterableDataset):
    """An iterable dataset of batches. In an epoch, each record is in one batch of one rank.

    Numbers become tensors, text and arrays of several varying dimensions become lists, and a
    `Ragged` stays one, with `pin_memory()` and a `to(device)` that gives a `RaggedTensor`.

    Args:
        ds: A dataset or a view.
        batch_size: The rows in each batch.
        shuffle: True or `"blocks"`, as in `Dataset.batches`.
        seed: With the epoch, fixes that order and the values of a random `map`.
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
        shuffle: bool | str = False,
        seed: int = 0,
        drop_remainder: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        equal_batches: bool = False,
    ) -> None:
        group = torch.distributed
        running = group.is_available() and group.is_initialized()
        if rank is None:
            rank = group.get_rank() if running else 0
        if world_size is None:
            world_size = group.get_world_size() if running else 1
        self._ds, self._options = (
            ds,
            Epoch(
                whole_number(batch_size, "batch_size", least=1),
                shuffle=shuffle,
                seed=whole_number(seed, "seed", least=0),
                drop_remainder=drop_remainder,
                rank=rank,
                world_size=world_size,
                equal_batches=equal_batches,
            ),
        )
        Internals(ds).prepare(self._options)  # Once, and not in each worker.
        # In shared memory, so that persistent workers see it change.
        self._epoch = torch.tensor(_NOT_SET).share_memory_()
        self._position = {"epoch": 0, "done": 0}  # Of this worker's latest pass.
        self._loaded: Mapping[str, Any] | None = None  # The state that the next pass resumes.

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._epoch.share_memory_()  # A pickle or a deep copy has a tensor of its own.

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
        if epoch != self._position["epoch"]:
            self._position, self._loaded = {"epoch": int(epoch), "done": 0}, None

    def state_dict(self) -> dict[str, Any]:
        """Return how far this process has read. torchdata's `StatefulDataLoader` asks each worker.

        Examples:
            >>> from tfrecord_lite.torch import BatchDataset
            >>> batches = BatchDataset(tfr.write("out", {"id": range(6)}), 2)
            >>> _ = next(iter(batches))
            >>> batches.state_dict()["done"]
            1
        """
        return self._position | self._settings()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next pass go on from a state. It does not read the batches that were done.

        Args:
            state: From `state_dict`, with the same data, arguments and number of workers.

        Examples:
            >>> from tfrecord_lite.torch import BatchDataset
            >>> ds = tfr.write("out", {"id": range(4)})
            >>> first, second = BatchDataset(ds, 2), BatchDataset(ds, 2)
            >>> _ = next(iter(first))
            >>> second.load_state_dict(first.state_dict())
            >>> list(second)
            [{'id': tensor([2, 3])}]
        """
        epoch, done = saved_position(state)
        check_settings(state, self._settings())
        self._position, self._loaded = {"epoch": epoch, "done": done}, dict(state)
        # A DataLoader loads its state as a pass starts, after `set_epoch`, whose choice must stand.
        if self._epoch == _NOT_SET:
            self._epoch.fill_(state["epoch"])

    def _settings(self) -> dict[str, Any]:
        """Return the settings that determine which batches this worker yields."""
        options, rows = self._options, self._of_this_worker().part_rows(len(self._ds))
        return {
            "records": len(self._ds),
            "batch_size": options.size,
            "shuffle": options.shuffle,
            "seed": options.seed,
            "rows_of_this_rank_and_worker": f"{rows.start}:{rows.stop}",
            **Internals(self._ds).order_facts(options),
        }

    def __len__(self) -> int:
        return self._options.batch_count(len(self._ds))

    def _of_this_worker(self) -> Epoch:
        worker = torch.utils.data.get_worker_info()
        part, parts = (worker.id, worker.num_workers) if worker else (0, 1)
        return replace(self._options, part=part, parts=parts)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self._loaded is None:
            self._position = {"epoch": max(int(self._epoch), 0), "done": 0}
        elif self._position["done"]:
            # Check again: a worker may have inherited a state that was loaded in the main process.
            check_settings(self._loaded, self._settings())
        self._loaded = None
        return self._batches(self._position)

    def _batches(self, position: dict[str, int]) -> Iterator[dict[str, Any]]:
        ds, epoch = self._ds, self._of_this_worker()
        if epoch.shuffle is True and Internals(ds).files.is_compressed:
            # Each worker shuffles its own range of records, and so decompresses only that range.
            # The last worker's range includes the surplus, so each epoch drops other records.
            run, count = epoch.part_share(len(ds)), -(-len(epoch.part_rows(len(ds))) // epoch.size)
            ds, epoch = ds[run.start : run.stop], Epoch(epoch.size, True, epoch.seed, stop=count)
        epoch = replace(epoch, number=position["epoch"], start=position["done"])
        for batch in Internals(ds).batches(epoch):
            position["done"] += 1
            yield {name: converted(column) for name, column in batch.items()}
