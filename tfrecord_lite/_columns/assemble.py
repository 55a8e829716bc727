"""Decoded values to the columns of a batch: filling in missing rows, slicing and joining."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .._codec.spans import Array, Spans, as_slice, at_every_byte, new_buffer, offsets_of
from .._errors import TFRecordError
from .columns import Column, Columns, object_array
from .feature import Feature, array_dtype, default_array, fixed_shape, is_text, ragged_tail
from .ragged import Ragged, join_ragged, ragged_of

# From this size, an array is left in its record until its batch is ready for it.
UNCOPIED_BYTES = 1024
# The most that is reserved for a column of a batch that the data may never fill.
_RESERVE_BYTES = 2**30
_LONG_ROW_BYTES = 2**14  # From here, a Python step for each row beats NumPy's second copy.


@dataclass(frozen=True)
class Uncopied:
    """Large arrays that still lie in their records, to be copied once, into their batch.

    Each is one item of `items`: all of them in order, or those that `chosen` gives.
    """

    items: Array
    chosen: Array | None
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    @staticmethod
    def of(spans: Spans, dtype: np.dtype[Any], shape: tuple[int, ...]) -> Uncopied:
        items = at_every_byte(spans.data, (np.void, int(spans.ends[0] - spans.starts[0])))
        return Uncopied(items, spans.starts, dtype, shape)[:]

    def __len__(self) -> int:
        return len(self.items if self.chosen is None else self.chosen)

    def __getitem__(self, rows: slice) -> Uncopied:
        if self.chosen is None:
            return Uncopied(self.items[rows], None, self.dtype, self.shape)
        chosen = as_slice(self.chosen[rows])
        if isinstance(chosen, slice):
            return Uncopied(self.items[chosen], None, self.dtype, self.shape)
        return Uncopied(self.items, chosen, self.dtype, self.shape)

    @property
    def row_bytes(self) -> int:
        return self.items.itemsize

    def room_for(self, rows: int) -> Array:
        """Aligned, so that TensorFlow takes it without a copy."""
        return np.ndarray((rows, *self.shape), self.dtype, new_buffer(rows * self.row_bytes))

    def copy_into(self, target: Array) -> None:
        rows = np.ndarray(len(self), self.items.dtype, target)
        if self.chosen is None:
            rows[:] = self.items
        elif self.row_bytes < _LONG_ROW_BYTES:
            rows[:] = self.items[self.chosen]
        else:
            for row, item in enumerate(self.chosen.tolist()):
                rows[row : row + 1] = self.items[item : item + 1]

    def copied(self) -> Array:
        if self.chosen is not None and self.row_bytes < _LONG_ROW_BYTES:
            return np.ndarray((len(self), *self.shape), self.dtype, self.items[self.chosen])
        target = self.room_for(len(self))
        self.copy_into(target)
        return target


class Decoded(NamedTuple):
    """The columns of some records. There may be no columns, so the count stands apart."""

    columns: Columns
    rows: int

    def finished(self) -> Columns:
        return {name: finished(column) for name, column in self.columns.items()}


class _Bare(np.ndarray[Any, Any]):
    """An array that can have attributes."""


@cache
def _mask_attributes() -> dict[str, Any]:
    return vars(np.ma.MaskedArray([0], [False]))


def masked(values: Array, mask: Array) -> Array:
    """`MaskedArray(values, mask)` in a tenth of the time, which would exceed that of decoding."""
    return _with_mask(values.view(_Bare), mask)


def _with_mask(array: Array, mask: Array) -> Array:
    array.__dict__ = {**_mask_attributes(), "_mask": mask, "_optinfo": {}}
    array.__class__ = np.ma.MaskedArray
    return array


def slicer(column: Column) -> Callable[[slice], Column]:
    """`column.__getitem__`, but quick for a masked array too."""
    if not isinstance(column, np.ma.MaskedArray):
        return column.__getitem__  # type: ignore[no-any-return]
    values, mask = np.asarray(column).view(_Bare), np.ma.getmaskarray(column)
    return lambda rows: _with_mask(values[rows], mask[rows])


def finished(column: Column) -> Column:
    return column.copied() if isinstance(column, Uncopied) else column


def column_of_cells(feature: Feature, cells: Sequence[Any]) -> Column:
    """The column for values that are all there."""
    dtype, shape, tail = array_dtype(feature), fixed_shape(feature), ragged_tail(feature)
    if shape == () and is_text(feature):
        return object_array(cells)
    if shape is not None:
        return np.array(cells, dtype).reshape(len(cells), *shape)
    if tail is None:
        return object_array(cells)
    values = np.concatenate([np.empty((0, *tail), dtype), *cells])
    return ragged_of(values, offsets_of(np.fromiter(map(len, cells), np.int64, len(cells))))


def with_missing(feature: Feature, column: Column, present: Array) -> Column:
    """Spread the rows of `column` over the places where `present` is true, and fill the rest."""
    if len(column) == len(present) and not _has_mask(feature):
        return column
    column, missing = finished(column), ~present
    if isinstance(column, Ragged):
        return _ragged_with_missing(feature, column, missing)
    shape = (len(present), *column.shape[1:])
    spread = np.empty(shape, object) if column.dtype.hasobject else np.zeros(shape, column.dtype)
    spread[present] = column
    return mark_missing(feature, spread, missing)


def _has_mask(feature: Feature) -> bool:
    is_optional = feature.optional and feature.default is None
    return is_optional and not is_text(feature) and fixed_shape(feature) is not None


def mark_missing(feature: Feature, column: Array, missing: Array) -> Array:
    """Mask the rows that are `missing`, or set them to the default. They hold zeros or None."""
    if _has_mask(feature):
        mask = missing.repeat(column[:1].size).reshape(column.shape) if column.ndim > 1 else missing
        return masked(column, mask)
    if feature.default is not None and fixed_shape(feature) is not None:
        column[np.flatnonzero(missing)] = default_array(feature)
    elif feature.default is not None:
        column[missing] = object_array([feature.default.copy() for _ in range(missing.sum())])
    return column


def _ragged_with_missing(feature: Feature, column: Ragged, missing: Array) -> Ragged:
    if feature.default is not None:
        rows = iter(column)
        cells = [feature.default if gone else next(rows) for gone in missing.tolist()]
        filled: Ragged = column_of_cells(feature, cells)
        return filled
    lengths = np.zeros(len(missing), np.int64)
    lengths[~missing] = column.lengths
    return ragged_of(column.values, offsets_of(lengths), missing)


def join_columns(pieces: Sequence[Column]) -> Column:
    if len(pieces) == 1:
        return finished(pieces[0])
    if isinstance(pieces[0], Ragged):
        return join_ragged(pieces)
    if np.ma.isMaskedArray(pieces[0]):
        mask = np.concatenate([np.ma.getmaskarray(piece) for piece in pieces])
        return masked(np.concatenate([np.asarray(piece) for piece in pieces]), mask)
    return np.concatenate([finished(piece) for piece in pieces])


class _Filling:
    """A batch that is put together from the pieces of several blocks."""

    def __init__(self, size: int) -> None:
        self.size, self.rows = size, 0
        self._pieces: dict[str, list[Column]] = {}
        self._reserved: dict[str, Array] = {}

    def add(self, columns: Columns, rows: int) -> None:
        for name, piece in columns.items():
            pieces = self._pieces.setdefault(name, [])
            fits = isinstance(piece, Uncopied) and self.size * piece.row_bytes <= _RESERVE_BYTES
            if fits and self.rows == 0:
                self._reserved[name] = piece.room_for(self.size)
            if name not in self._reserved:
                pieces.append(finished(piece))
            elif isinstance(piece, Uncopied):
                piece.copy_into(self._reserved[name][self.rows : self.rows + rows])
            else:
                self._reserved[name][self.rows : self.rows + rows] = piece
        self.rows += rows

    def take(self) -> Columns:
        """The batch so far. The next one starts empty."""
        columns = {
            name: self._reserved[name][: self.rows] if not pieces else join_columns(pieces)
            for name, pieces in self._pieces.items()
        }
        self.rows, self._pieces, self._reserved = 0, {}, {}
        return columns

    def batches_from(self, block: Decoded) -> Iterator[Columns]:
        """The batches that this block completes. What is left of it starts the next."""
        slicers = {name: slicer(column) for name, column in block.columns.items()}
        uncopied = [name for name, column in block.columns.items() if isinstance(column, Uncopied)]
        start = 0
        while start < block.rows:
            rows = slice(start, start := min(start + self.size - self.rows, block.rows))
            piece = {name: rows_of(rows) for name, rows_of in slicers.items()}
            if rows.stop - rows.start == self.size:
                for name in uncopied:
                    piece[name] = finished(piece[name])
                yield piece
            else:
                self.add(piece, rows.stop - rows.start)
                if self.rows == self.size:
                    yield self.take()


def rebatch(blocks: Iterable[Decoded], size: int, *, drop_remainder: bool) -> Iterator[Columns]:
    """Batches of `size` rows from blocks of any sizes. The rows before a fault come out first."""
    filling = _Filling(size)
    try:
        for batches in map(filling.batches_from, blocks):  # No name here holds on to a block.
            yield from batches
    except TFRecordError:
        if filling.rows and not drop_remainder:
            yield filling.take()
        raise
    if filling.rows and not drop_remainder:
        yield filling.take()
