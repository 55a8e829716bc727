"""Turn decoded blocks, which come in any sizes, into batches of one size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..._codec.buffers import Allocate, Array, concatenated, new_buffer
from ..._errors import TFRecordError
from ..forms import Column, Columns
from ..ragged import Ragged, join_ragged
from .assemble import Decoded, finished, masked, slicer
from .deferred import Deferred


def join_columns(pieces: Sequence[Column]) -> Column:
    if len(pieces) == 1:
        return finished(pieces[0])
    if isinstance(pieces[0], Ragged):
        return join_ragged(pieces)
    if np.ma.isMaskedArray(pieces[0]):
        mask = np.concatenate([np.ma.getmaskarray(piece) for piece in pieces])
        return masked(np.concatenate([np.asarray(piece) for piece in pieces]), mask)
    return concatenated([finished(piece) for piece in pieces])


def join_batches(batches: Sequence[Columns]) -> Columns:
    return {name: join_columns([each[name] for each in batches]) for name in batches[0]}


def take_rows(batch: Columns, rows: Array | slice) -> Columns:
    return {name: slicer(column)(rows) for name, column in batch.items()}


class _Filling:
    """A batch that is put together from the pieces of several blocks."""

    def __init__(self, size: int, allocate: Allocate) -> None:
        self.size, self.rows, self._allocate = size, 0, allocate
        self._pieces: dict[str, list[Column]] = {}
        self._reserved: dict[str, Array] = {}

    def add(self, columns: Columns, rows: int) -> None:
        for name, piece in columns.items():
            pieces = self._pieces.setdefault(name, [])
            fits = (
                isinstance(piece, Deferred) and self.size * piece.row_bytes <= piece.RESERVE_BYTES
            )
            if fits and self.rows == 0:
                self._reserved[name] = piece.room_for(self.size, self._allocate)
            if name not in self._reserved:
                pieces.append(finished(piece))
            elif isinstance(piece, Deferred):
                piece.copy_into(self._reserved[name][self.rows : self.rows + rows])
            else:
                self._reserved[name][self.rows : self.rows + rows] = piece
        self.rows += rows

    def take(self) -> Columns:
        """Return the batch so far, and start an empty one."""
        columns = {
            name: self._reserved[name][: self.rows] if not pieces else join_columns(pieces)
            for name, pieces in self._pieces.items()
        }
        self.rows, self._pieces, self._reserved = 0, {}, {}
        return columns

    def batches_from(self, block: Decoded) -> Iterator[Columns]:
        """Yield the batches that this block completes. What is left of it starts the next."""
        slicers = {name: slicer(column) for name, column in block.columns.items()}
        deferred = [name for name, column in block.columns.items() if isinstance(column, Deferred)]
        start = 0
        while start < block.rows:
            rows = slice(start, start := min(start + self.size - self.rows, block.rows))
            piece = {name: rows_of(rows) for name, rows_of in slicers.items()}
            if rows.stop - rows.start == self.size:
                for name in deferred:
                    piece[name] = piece[name].copied(self._allocate)
                yield piece
            else:
                self.add(piece, rows.stop - rows.start)
                if self.rows == self.size:
                    yield self.take()


def rebatch(
    blocks: Iterable[Decoded], size: int, *, drop_remainder: bool, allocate: Allocate = new_buffer
) -> Iterator[Columns]:
    """Batches of `size` rows from blocks of any sizes. The rows before a fault come out first."""
    filling = _Filling(size, allocate)
    try:
        for batches in map(filling.batches_from, blocks):  # No name here holds on to a block.
            yield from batches
    except TFRecordError:
        if filling.rows and not drop_remainder:
            yield filling.take()
        raise
    if filling.rows and not drop_remainder:
        yield filling.take()
