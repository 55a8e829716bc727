"""Decoded values to the columns of a batch: filling in missing rows, slicing and joining."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._codec.spans import Array, Spans, offsets_of
from .._errors import TFRecordError
from .columns import Column, Columns, object_array
from .feature import Feature, array_dtype, default_array, fixed_shape, is_text, ragged_tail
from .ragged import Ragged, join_ragged, ragged_of

# The most that is reserved for a column of a batch that the data may never fill.
_RESERVE_BYTES = 2**30


@dataclass(frozen=True)
class Uncopied:
    """Large arrays that still lie in their records, to be copied once, into their batch."""

    spans: Spans
    dtype: np.dtype[Any]
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, rows: slice) -> Uncopied:
        return Uncopied(self.spans[rows], self.dtype, self.shape)

    @property
    def row_bytes(self) -> int:
        return int(self.spans.ends[0] - self.spans.starts[0])

    def copy_into(self, target: Array) -> None:
        positions = np.arange(len(self)) * self.row_bytes
        self.spans.copy_to(target.reshape(-1).view(np.uint8), positions)

    def copied(self) -> Array:
        return self.spans.gather(self.row_bytes).view(self.dtype).reshape(-1, *self.shape)


class Decoded(NamedTuple):
    """The columns of some records. There may be no columns, so the count stands apart."""

    columns: Columns
    rows: int

    def finished(self) -> Columns:
        return {name: finished(column) for name, column in self.columns.items()}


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
    masked = feature.optional and feature.default is None and not is_text(feature)
    masked = masked and fixed_shape(feature) is not None
    if len(column) == len(present) and not masked:
        return column
    column, missing = finished(column), ~present
    if isinstance(column, Ragged):
        return _ragged_with_missing(feature, column, missing)
    shape = (len(present), *column.shape[1:])
    spread = np.empty(shape, object) if column.dtype.hasobject else np.zeros(shape, column.dtype)
    spread[present] = column
    if masked:
        mask = missing.repeat(spread[:1].size).reshape(shape) if spread.ndim > 1 else missing
        return np.ma.MaskedArray(spread, mask)
    if feature.default is not None and fixed_shape(feature) is not None:
        spread[missing] = default_array(feature)
    elif feature.default is not None:
        spread[missing] = object_array([feature.default.copy() for _ in range(missing.sum())])
    return spread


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
        mask = np.concatenate([piece.mask for piece in pieces])
        return np.ma.MaskedArray(np.concatenate([piece.data for piece in pieces]), mask)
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
                self._reserved[name] = np.empty((self.size, *piece.shape), piece.dtype)
            if name not in self._reserved:
                pieces.append(finished(piece))
            elif isinstance(piece, Uncopied):
                piece.copy_into(self._reserved[name][self.rows : self.rows + rows])
            else:
                self._reserved[name][self.rows : self.rows + rows] = piece
        self.rows += rows

    def take(self) -> Decoded:
        """The batch so far. The next one starts empty."""
        columns = {
            name: self._reserved[name][: self.rows] if not pieces else join_columns(pieces)
            for name, pieces in self._pieces.items()
        }
        batch = Decoded(columns, self.rows)
        self.rows, self._pieces, self._reserved = 0, {}, {}
        return batch


def rebatch(blocks: Iterable[Decoded], size: int, *, drop_remainder: bool) -> Iterator[Columns]:
    """Batches of `size` rows from blocks of any sizes. The rows before a fault come out first."""
    filling = _Filling(size)
    try:
        for columns, rows in blocks:
            start = 0
            while start < rows:
                stop = min(start + size - filling.rows, rows)
                piece = {name: column[start:stop] for name, column in columns.items()}
                if stop - start == size:
                    yield Decoded(piece, size).finished()
                else:
                    filling.add(piece, stop - start)
                    if filling.rows == size:
                        yield filling.take().columns
                start = stop
    except TFRecordError:
        if filling.rows and not drop_remainder:
            yield filling.take().columns
        raise
    if filling.rows and not drop_remainder:
        yield filling.take().columns
