"""Decoded values to the columns of a batch: filling in missing rows, slicing and joining."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._codec.buffers import Array, concatenated, offsets_of
from ..._errors import TFRecordError
from ..feature import Feature, array_dtype, default_array, fixed_shape, is_text, ragged_tail
from ..forms import Column, Columns, object_array
from ..ragged import Ragged, join_ragged, ragged_of
from .deferred import Deferred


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
    return column.copied() if isinstance(column, Deferred) else column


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
    return concatenated([finished(piece) for piece in pieces])


class _Filling:
    """A batch that is put together from the pieces of several blocks."""

    def __init__(self, size: int) -> None:
        self.size, self.rows = size, 0
        self._pieces: dict[str, list[Column]] = {}
        self._reserved: dict[str, Array] = {}

    def add(self, columns: Columns, rows: int) -> None:
        for name, piece in columns.items():
            pieces = self._pieces.setdefault(name, [])
            fits = (
                isinstance(piece, Deferred) and self.size * piece.row_bytes <= piece.RESERVE_BYTES
            )
            if fits and self.rows == 0:
                self._reserved[name] = piece.room_for(self.size)
            if name not in self._reserved:
                pieces.append(finished(piece))
            elif isinstance(piece, Deferred):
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
        deferred = [name for name, column in block.columns.items() if isinstance(column, Deferred)]
        start = 0
        while start < block.rows:
            rows = slice(start, start := min(start + self.size - self.rows, block.rows))
            piece = {name: rows_of(rows) for name, rows_of in slicers.items()}
            if rows.stop - rows.start == self.size:
                for name in deferred:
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
        for block in blocks:
            yield from filling.batches_from(block)
    except TFRecordError:
        if filling.rows and not drop_remainder:
            yield filling.take()
        raise
    if filling.rows and not drop_remainder:
        yield filling.take()
