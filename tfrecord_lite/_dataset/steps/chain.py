"""Run steps on a stream of decoded rows, a chunk of a few megabytes at a time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from ..._cores.counting import core_count
from ..._encoding.deferred import Decoded, finished
from ..._errors import TFRecordError, located
from ..._schema.column import Columns, approximate_bytes, join_batches, take_rows
from ..._schema.feature import Feature
from .base import ReadContext, Step

_CHUNK_BYTES = 2**22  # What a step that expands delivers at once, for each core.
_ROWS_FOR_A_CORE, _LARGE_BYTES = 4, 2**24

Place = Callable[[int], tuple[str | None, int | None]]


class LocatedRows(NamedTuple):
    """Some rows, and a way to tell the file and record number of each."""

    columns: Columns
    rows: int
    place: Place

    def between(self, start: int, stop: int) -> LocatedRows:
        if stop - start == self.rows:
            return self
        place, columns = self.place, take_rows(self.columns, slice(start, stop))
        return LocatedRows(columns, stop - start, lambda row: place(start + row))


class Chain:
    """Steps, each with the features that it delivers."""

    def __init__(self, steps: Iterable[tuple[Step, Mapping[str, Feature]]]) -> None:
        self._steps = list(steps)
        self._expands = any(step.expands for step, _ in self._steps)
        self._runs_user_code = any(step.runs_user_code for step, _ in self._steps)

    def run(self, blocks: Iterable[LocatedRows], context: ReadContext) -> Iterator[Decoded]:
        """Yield the results. A bad row raises after the rows before it have been yielded.

        If a step expands its input, chunks are whole batches, so that results need no further copy.
        """
        unit = context.batch_size if context.batch_size and self._expands else 1
        count, first = unit, context.first
        budget = _CHUNK_BYTES * (cores := context.cores or core_count())
        enough = unit if self._runs_user_code else _ROWS_FOR_A_CORE * cores
        upcoming = _ReadAhead(_whole_batches(blocks, unit, enough))
        for block in upcoming:
            start = 0
            while start < block.rows:
                stop = min(start + count, block.rows) if self._expands else block.rows
                chunk = block.between(start, stop)
                prefetch = upcoming.read if stop == block.rows and first > context.first else None
                here = context._replace(first=first, prefetch=prefetch)
                result, fault = self._applied(chunk, here, unit, 2 * budget)
                if result.rows:
                    yield result
                if fault:
                    path, record = chunk.place(fault.record or 0)
                    fault.record = None if fault.path is None else fault.record
                    raise located(fault, path=path, record=record)
                if self._expands and not (self._runs_user_code and context.batch_size):
                    size = sum(map(approximate_bytes, result.columns.values()))
                    count = min(4 * count, budget * result.rows // max(size, 1))
                    count = max(count // unit, 1) * unit
                start, first = start + result.rows, first + result.rows

    def _applied(
        self, chunk: LocatedRows, context: ReadContext, unit: int, room: int
    ) -> tuple[Decoded, TFRecordError | None]:
        """Run the steps on the first rows that fit `room`. Return the result and any error."""
        columns, rows, fault = chunk.columns, chunk.rows, None
        may_cut = True  # Rows that are cut off come again, and a user's function gets each once.
        for step, features in self._steps:
            may_cut &= not step.runs_user_code
            fitting = step.fitting_rows(columns, room) if may_cut and rows > unit else None
            if fitting is not None and fitting < rows:
                rows, fault = max(fitting // unit, 1) * unit, None
                columns = take_rows(columns, slice(0, rows))
            while True:
                try:
                    columns = step.apply(columns, features, context)
                    break
                except TFRecordError as error:
                    if step.runs_user_code or not error.record:
                        return Decoded({}, 0), error
                    rows, fault = error.record, error
                    columns = take_rows(columns, slice(0, rows))
        return Decoded(columns, rows), fault


class _ReadAhead(Iterator[LocatedRows]):
    """An iterator whose next block can be read early. An error is kept until that block is due."""

    def __init__(self, blocks: Iterator[LocatedRows]) -> None:
        self._blocks = blocks
        self._next: LocatedRows | Exception | None = None

    def read(self) -> None:
        if self._next is None:
            try:
                self._next = next(self._blocks)
            except Exception as error:  # StopIteration too.
                self._next = error

    def __next__(self) -> LocatedRows:
        found, self._next = self._next, None
        if isinstance(found, Exception):
            raise found
        return next(self._blocks) if found is None else found


def _whole_batches(blocks: Iterable[LocatedRows], size: int, enough: int) -> Iterator[LocatedRows]:
    """Regroup blocks, so that only the last one ends within a batch of `size`.

    Once `enough` rows of a batch take much memory, they are yielded without waiting for the rest.
    """
    waiting: list[LocatedRows] = []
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


def _joined(blocks: Sequence[LocatedRows]) -> LocatedRows:
    firsts = [0, *accumulate(block.rows for block in blocks)]
    places = [block.place for block in blocks]

    def place(row: int) -> tuple[str | None, int | None]:
        number = bisect_right(firsts, row) - 1
        return places[number](row - firsts[number])

    return LocatedRows(
        join_batches([{n: finished(c) for n, c in block.columns.items()} for block in blocks]),
        firsts[-1],
        place,
    )
