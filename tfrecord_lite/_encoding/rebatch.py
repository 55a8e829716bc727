"""Turn decoded blocks, which come in any sizes, into batches of one size."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from .._codec.buffers import Allocate, Array, new_buffer
from .._errors import TFRecordError
from .._schema.column import Column, Columns, join_columns
from .deferred import Decoded, Deferred, DeferredColumns, deferred_slicer, finished


class _PartialBatch:
    """A batch that is put together from the pieces of several blocks."""

    def __init__(self, size: int, allocate: Allocate) -> None:
        self.size, self.rows, self._allocate = size, 0, allocate
        self._pieces: dict[str, list[Column]] = {}
        self._reserved: dict[str, Array] = {}

    def add(self, columns: DeferredColumns, rows: int) -> None:
        for name, piece in columns.items():
            pieces = self._pieces.setdefault(name, [])
            if not self.rows and isinstance(piece, Deferred) and piece.may_reserve(self.size):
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
        slicers = {name: deferred_slicer(column) for name, column in block.columns.items()}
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
    """Regroup blocks into batches of `size` rows. The rows before an error are yielded first."""
    filling = _PartialBatch(size, allocate)
    try:
        # With `map`, no variable keeps a block alive.
        for batches in map(filling.batches_from, blocks):
            yield from batches
    except TFRecordError:
        if filling.rows and not drop_remainder:
            yield filling.take()
        raise
    if filling.rows and not drop_remainder:
        yield filling.take()
