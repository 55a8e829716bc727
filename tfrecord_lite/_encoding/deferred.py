"""Columns whose large values still lie in their records, to be copied once, into their batch."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from .._codec.buffers import Allocate, Array, as_slice, at_every_byte, new_buffer
from .._codec.spans import Spans
from .._schema.column import Column, Columns, has_mask, slicer, with_missing
from .._schema.feature import Feature

DEFERRED_BYTES = 1024  # Smaller values are copied at once.
# From this size, a loop over rows beats fancy indexing, which copies twice.
_LONG_ROW_BYTES = 2**14


@dataclass(eq=False, repr=False)
class Deferred:
    """Large values that are still in their records' buffer, and are copied once, into a batch.

    Each row is one of `items`: all of them in order, or those at the indexes `chosen`.
    """

    # The most bytes to preallocate for a batch's column, since the data may never fill the batch.
    RESERVE_BYTES: ClassVar[int] = 2**30

    items: Array
    chosen: Array | None
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(spans: Spans, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Deferred:
        items = at_every_byte(spans.data, (np.void, int(spans.ends[0] - spans.starts[0])))
        return Deferred(items, spans.starts, dtype, shape)[:]

    def __len__(self) -> int:
        return len(self.items if self.chosen is None else self.chosen)

    def __getitem__(self, rows: slice) -> Deferred:
        if self.chosen is None:
            return type(self)(self.items[rows], None, self.dtype, self.shape)
        chosen = as_slice(self.chosen[rows])
        if isinstance(chosen, slice):
            return Deferred(self.items[chosen], None, self.dtype, self.shape)
        return Deferred(self.items, chosen, self.dtype, self.shape)

    @property
    def row_bytes(self) -> int:
        return self.items.itemsize

    def may_reserve(self, rows: int) -> bool:
        return rows * self.row_bytes <= self.RESERVE_BYTES

    def room_for(self, rows: int, allocate: Allocate) -> Array:
        """Allocate a column of `rows`, aligned so that TensorFlow takes it without a copy."""
        return np.ndarray((rows, *self.shape), self.dtype, allocate(rows * self.row_bytes))

    def copy_into(self, target: Array) -> None:
        rows = np.ndarray(len(self), self.items.dtype, target)
        if self.chosen is None:
            rows[:] = self.items
        elif self.row_bytes < _LONG_ROW_BYTES:
            rows[:] = self.items[self.chosen]
        else:
            for row, item in enumerate(self.chosen.tolist()):
                rows[row : row + 1] = self.items[item : item + 1]

    def copied(self, allocate: Allocate = new_buffer) -> Array:
        if self.chosen is not None and self.row_bytes < _LONG_ROW_BYTES:
            return np.ndarray((len(self), *self.shape), self.dtype, self.items[self.chosen])
        target = self.room_for(len(self), allocate)
        self.copy_into(target)
        return target


class DeferredStrings(Deferred):
    """Strings of one size, such as pixels. `items` has the column's shape, and a void dtype."""

    RESERVE_BYTES = 2**26  # Room for objects takes memory even before it is filled.

    @property
    def row_bytes(self) -> int:
        return self.items[:1].size * self.dtype.itemsize

    def room_for(self, rows: int, allocate: Allocate) -> Array:
        return np.empty((rows, *self.shape), object)

    def copy_into(self, target: Array) -> None:
        target[:] = self.items


DeferredColumns: TypeAlias = dict[str, Column | Deferred]


class Decoded(NamedTuple):
    """Decoded columns, and their number of rows, which is needed when there are no columns."""

    columns: dict[str, Any]  # Each is a `Column`, or still `Deferred`.
    rows: int

    def finished(self) -> Columns:
        return {name: finished(column) for name, column in self.columns.items()}


def finished(column: Column | Deferred) -> Column:
    return column.copied() if isinstance(column, Deferred) else column


def viewed(column: Column | Deferred) -> Column:
    """Finish a column that is only to be looked at. Evenly spaced values need no copy for that."""
    if type(column) is Deferred and column.chosen is None:
        return column.items[:, None].view(column.dtype).reshape(len(column), *column.shape)
    return finished(column)


def deferred_slicer(column: Column | Deferred) -> Callable[[slice], Any]:
    return column.__getitem__ if isinstance(column, Deferred) else slicer(column)


def spread_out(feature: Feature, column: Column | Deferred, present: Array) -> Column | Deferred:
    """Apply `with_missing`, but leave a column deferred if nothing has to be filled or masked."""
    if len(column) == len(present) and not has_mask(feature):
        return column
    return with_missing(feature, finished(column), present)
