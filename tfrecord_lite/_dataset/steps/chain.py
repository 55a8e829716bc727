"""Run steps on a stream of decoded rows, a slab of a few megabytes at a time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..._columns.decode.assemble import Decoded
from ..._columns.decode.rebatch import join_batches, take_rows
from ..._columns.feature import Feature
from ..._columns.forms import Columns, approximate_bytes
from ..._cores.counting import core_count
from ..._errors import TFRecordError, located
from .base import Step, Turn

_SLAB_BYTES = 2**22  # What a step that expands delivers at once, for each core.
_ROWS_FOR_A_CORE, _LARGE_BYTES = 4, 2**24

Place = Callable[[int], tuple[str | None, int | None]]


class Placed(NamedTuple):
    """Some rows, and a way to tell the file and record number of each."""

    columns: Columns
    rows: int
    place: Place

    def between(self, start: int, stop: int) -> Placed:
        if stop - start == self.rows:
            return self
        place, columns = self.place, take_rows(self.columns, slice(start, stop))
        return Placed(columns, stop - start, lambda row: place(start + row))


class Chain:
    """Steps, each with the features that it delivers."""

    def __init__(self, steps: Iterable[tuple[Step, Mapping[str, Feature]]]) -> None:
        self._steps = list(steps)
        self._expands = any(step.expands for step, _ in self._steps)
        self._has_users = any(step.is_users for step, _ in self._steps)

    def run(self, blocks: Iterable[Placed], turn: Turn) -> Iterator[Decoded]:
        """Yield the results. A bad row raises in its turn, after the rows before it.

        Where steps expand, slabs are whole batches, so that their results need no further copy.
        """
        unit = turn.batch_size if turn.batch_size and self._expands else 1
        count, first = unit, turn.first
        budget = _SLAB_BYTES * (cores := turn.cores or core_count())
        enough = unit if self._has_users else _ROWS_FOR_A_CORE * cores
        upcoming = _ReadAhead(_whole_batches(blocks, unit, enough))
        for block in upcoming:
            start = 0
            while start < block.rows:
                stop = min(start + count, block.rows) if self._expands else block.rows
                slab = block.between(start, stop)
                meanwhile = upcoming.read if stop == block.rows and first > turn.first else None
                here = turn._replace(first=first, meanwhile=meanwhile)
                result, fault = self._applied(slab, here, unit, 2 * budget)
                if result.rows:
                    yield result
                if fault:
                    path, record = slab.place(fault.record or 0)
                    fault.record = None if fault.path is None else fault.record
                    raise located(fault, path=path, record=record)
                if self._expands and not (self._has_users and turn.batch_size):
                    size = sum(map(approximate_bytes, result.columns.values()))
                    count = min(4 * count, budget * result.rows // max(size, 1))
                    count = max(count // unit, 1) * unit
                start, first = start + result.rows, first + result.rows

    def _applied(
        self, slab: Placed, turn: Turn, unit: int, room: int
    ) -> tuple[Decoded, TFRecordError | None]:
        """Return the results for the rows that fit the room and precede any fault, and that."""
        columns, rows, fault = slab.columns, slab.rows, None
        may_cut = True  # Rows that are cut off come again, and a user's function gets each once.
        for step, features in self._steps:
            may_cut &= not step.is_users
            fitting = step.fitting_rows(columns, room) if may_cut and rows > unit else None
            if fitting is not None and fitting < rows:
                rows, fault = max(fitting // unit, 1) * unit, None
                columns = take_rows(columns, slice(0, rows))
            while True:
                try:
                    columns = step.apply(columns, features, turn)
                    break
                except TFRecordError as error:
                    if step.is_users or not error.record:
                        return Decoded({}, 0), error
                    rows, fault = error.record, error
                    columns = take_rows(columns, slice(0, rows))
        return Decoded(columns, rows), fault


class _ReadAhead(Iterator[Placed]):
    """Blocks, of which the next can be read early. An error in that waits for its turn."""

    def __init__(self, blocks: Iterator[Placed]) -> None:
        self._blocks = blocks
        self._next: Placed | Exception | None = None

    def read(self) -> None:
        if self._next is None:
            try:
                self._next = next(self._blocks)
            except Exception as error:  # StopIteration too.
                self._next = error

    def __next__(self) -> Placed:
        found, self._next = self._next, None
        if isinstance(found, Exception):
            raise found
        return next(self._blocks) if found is None else found


def _whole_batches(blocks: Iterable[Placed], size: int, enough: int) -> Iterator[Placed]:
    """Regroup blocks, so that only the last one ends within a batch of `size`.

    If `enough` rows are large, they go ahead of their batch, rather than fill new memory.
    """
    waiting: list[Placed] = []
    lacking = rows = held = 0
    try:
        for block in blocks:
            if head := min(lacking, block.rows):
                waiting.append(block.between(0, head))
                lacking, rows = lacking - head, rows + head
                held += approximate_bytes(waiting[-1].columns) if lacking else 0
                if not lacking or (rows >= enough and held > _LARGE_BYTES):
                    yield _joined(waiting)
                    waiting, rows, held = [], 0, 0
            tail = block.rows - (block.rows - head) % size
            if head < tail:
                yield block.between(head, tail)
            if tail < block.rows:
                waiting, lacking = [block.between(tail, block.rows)], tail + size - block.rows
    except TFRecordError:
        if waiting:
            yield _joined(waiting)  # The rows before a fault come first.
        raise
    if waiting:
        yield _joined(waiting)


def _joined(blocks: Sequence[Placed]) -> Placed:
    firsts = [0, *accumulate(block.rows for block in blocks)]
    places = [block.place for block in blocks]

    def place(row: int) -> tuple[str | None, int | None]:
        number = bisect_right(firsts, row) - 1
        return places[number](row - firsts[number])

    return Placed(join_batches([block.columns for block in blocks]), firsts[-1], place)
