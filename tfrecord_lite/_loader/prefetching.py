"""The threads that make a pass's batches before they are asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from .._cores.threads import Prefetcher, stop
from .._schema.column import Columns, approximate_bytes, row_count, take_rows
from .plan import Plan

NumberedBatch = tuple[int, int, Any]

# Decoding yields many small batches in a burst, so prefetching only two would not cover the pauses.
_DECODED_BYTES = 2**24
_MEASURED_BYTES, _LEAST_BYTES = 2**19, 2**16
_PATIENCE = 1  # Seconds to wait for a thread, which may be stuck in the user's code.


class Pass:
    """A pass's threads: one decodes, and another runs `finish` up to `prefetch` batches ahead."""

    def __init__(
        self,
        plan: Plan,
        start: tuple[int, int],
        prefetch: int,
        finish: Callable[[Columns], Any] | None,
    ) -> None:
        self._plan, self._threads = plan, list[Prefetcher[NumberedBatch]]()
        self.batches: Iterator[NumberedBatch] = plan.one_pass(*start)
        if prefetch:
            room = 0 if plan.runs_user_code else _DECODED_BYTES
            self._work_ahead(max(1 if finish else prefetch, plan.run_length), room)
        if finish:
            self.batches = _finished(self.batches, finish)
        if finish and prefetch:
            self._work_ahead(prefetch, 0)

    def _work_ahead(self, count: int, room: int) -> None:
        self.batches = Prefetcher(self.batches, count, room, _Sizes() if room else lambda _: 0)
        self._threads.append(self.batches)

    def stop(self, *, keep_workers: bool = False) -> None:
        threads, self._threads, self.batches = self._threads, [], iter(())
        stop(threads, _PATIENCE)
        if not keep_workers:
            self._plan.release_workers()
            stop(threads, _PATIENCE)  # A thread that waited for a stuck worker can end now.


def _finished(
    batches: Iterator[NumberedBatch], finish: Callable[[Columns], Any]
) -> Iterator[NumberedBatch]:
    """Apply `finish` to each batch.

    This is a generator so that a StopIteration from `finish` is an error, and does not end the
    epoch.
    """
    for epoch, done, batch in batches:
        yield epoch, done, finish(batch)
        del batch


class _Sizes:
    """Estimates each batch's bytes, by measuring a few rows now and then."""

    def __init__(self) -> None:
        self._size = self._unmeasured = 0

    def __call__(self, placed: NumberedBatch) -> int:
        if self._unmeasured <= 0:
            sample = take_rows(batch := placed[2], slice(0, row_count(batch) // 32 + 1))
            size = approximate_bytes(sample) * row_count(batch) // row_count(sample)
            self._size = max(size, _LEAST_BYTES)
            self._unmeasured = _MEASURED_BYTES
        self._unmeasured -= self._size
        return self._size
