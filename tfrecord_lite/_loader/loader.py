"""`Loader`: iterates over a `Plan`'s batches, and keeps the position to resume from."""

from __future__ import annotations

import atexit
from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from .._cores.exiting import closed_at_exit
from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch, saved_position
from .._limits import whole_number
from .._schema.column import Columns
from .plan import Plan
from .prefetching import Pass


class Loader:
    """The batches of a training run, for any framework. Each pass over it is the next epoch.

    Pass `n` gives what `data.batches(size, ..., epoch=n, equal_batches=True)` gives. A pass that is
    left early is over, and its threads and processes end. As a context manager it closes itself.

    Args:
        data: A dataset or a view. With `mix`, a list of them that have the same features.
        size: The rows in each batch.
        shuffle: `"blocks"` or True, as in `Dataset.batches`.
        seed: Fixes the order, and the values of a random `map`. If it is None, one is drawn and
            kept in the state. Several ranks that shuffle must be given one.
        repeat: Have one pass run through epoch after epoch. `len` is still one epoch's batches.
        drop_remainder: Leave out an epoch's last batch if it is short.
        pad: Fill short batches with repeats of real rows, and add a bool feature of this name that
            is False for them. Every record then counts once, on any number of ranks.
        mix: The datasets' weights. After any batch, each has given within one row of its share.
            Each runs through its own epochs, so it needs `repeat`.
        bucket_by: Sort each run of 64 batches by this feature's length, and shuffle those batches.
        rank: This process's number. It gets its own share of each epoch.
        world_size: The number of processes. All get as many batches.
        workers: A number of processes, or None for none. `"auto"` starts some in the background
            where they pay, but never for a `map`. The batches are the same for any value.
        prefetch: The batches that a thread keeps ready. With 0, they are made when asked for.
        finish: Takes each batch on that thread, and returns what is delivered. It is the place for
            copying to a device.

    Examples:
        >>> ds = tfr.write("out", {"id": range(5)})
        >>> loader = tfr.Loader(ds, 2, finish=lambda batch: batch["id"].tolist())
        >>> len(loader), list(loader)
        (3, [[0, 1], [2, 3], [4]])
    """

    def __init__(
        self,
        data: Dataset | Sequence[Dataset],
        size: int,
        *,
        shuffle: bool | str = False,
        seed: int | None = None,
        repeat: bool = False,
        drop_remainder: bool = False,
        pad: str | None = None,
        mix: Sequence[float] | None = None,
        bucket_by: str | None = None,
        rank: int = 0,
        world_size: int = 1,
        workers: int | str | None = "auto",
        prefetch: int = 2,
        finish: Callable[[Columns], Any] | None = None,
    ) -> None:
        options = Epoch(
            size,
            shuffle=shuffle,
            seed=seed,
            drop_remainder=bool(drop_remainder),
            rank=rank,
            world_size=world_size,
            equal_batches=True,
            pad=pad,
            workers=workers,
        )
        if not (finish is None or callable(finish)):
            raise TypeError(f"finish must be a function of a batch, not {finish!r:.60}")
        self._prefetch, self._finish = whole_number(prefetch, "prefetch", least=0), finish
        self._plan = Plan(data, options, repeat=repeat, mix=mix, bucket_by=bucket_by)
        self._position = (0, 0)  # An epoch, and how many of its batches are delivered.
        # Where the next pass starts. None means the start of the next epoch.
        self._next: tuple[int, int] | None = (0, 0)
        self._pass: Pass | None = None
        self._is_closed = False

    def __len__(self) -> int:
        return self._plan.batch_count()

    @closed_at_exit
    def __iter__(self) -> Generator[Any]:
        if self._is_closed:
            raise ValueError("this loader is closed")
        self._end_pass()
        self._position, self._next = self._next or (self._position[0] + 1, 0), None
        self._pass = current = Pass(self._plan, self._position, self._prefetch, self._finish)
        atexit.register(current.stop)  # A thread that is inside a library at exit may crash it.
        try:
            for epoch, done, batch in current.batches:
                self._position = epoch, done
                yield batch
                del batch  # Its buffer can serve the next one.
                if self._pass is not current:
                    raise RuntimeError("this pass is over: its loader was closed, or began another")
            self._end_pass(keep_workers=True)
            self._position = self._next = self._next or (self._position[0] + 1, 0)
        finally:
            if self._pass is current:
                self._end_pass()

    def _end_pass(self, *, keep_workers: bool = False) -> None:
        if current := self._pass:
            self._pass = None
            atexit.unregister(current.stop)
            current.stop(keep_workers=keep_workers)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass. If a loaded state is in that one, it keeps its place.

        Args:
            epoch: The epoch's number.

        Examples:
            >>> loader = tfr.Loader(tfr.write("out", {"id": range(5)}), 2)
            >>> loader.set_epoch(3)
            >>> loader.state_dict()["epoch"]
            3
        """
        epoch = whole_number(epoch, "epoch", least=0)
        if self._next is None or self._next[0] != epoch:
            self._next = epoch, 0
        if self._pass is None:
            self._position = self._next

    def state_dict(self) -> dict[str, Any]:
        """Return how many batches were delivered, as plain JSON. It serves every rank.

        Examples:
            >>> loader = tfr.Loader(tfr.write("out", {"id": range(5)}), 2)
            >>> _ = next(iter(loader))
            >>> loader.state_dict()["done"]
            1
        """
        epoch, done = self._position
        return {"epoch": epoch, "done": done, **self._plan.settings()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Have the next pass be the rest of a saved epoch. It does not read what was done.

        Args:
            state: From `state_dict`, with the same data and ordering options. `workers`,
                `prefetch` and the data's path may differ.

        Examples:
            >>> ds = tfr.write("out", {"id": range(5)})
            >>> first, second = tfr.Loader(ds, 2), tfr.Loader(ds, 2)
            >>> _ = next(iter(first))
            >>> second.load_state_dict(first.state_dict())
            >>> [batch["id"].tolist() for batch in second]
            [[2, 3], [4]]
        """
        position, plan = saved_position(state), self._plan.resumed(state)
        self._end_pass()
        self._plan, self._position, self._next = plan, position, position

    def close(self) -> None:
        """End its threads and processes. Its state can still be read.

        Examples:
            >>> loader = tfr.Loader(tfr.write("out", {"id": range(5)}), 2)
            >>> loader.close()
        """
        self._is_closed = True
        self._end_pass()
        self._plan.release_workers()

    def __enter__(self) -> Loader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
