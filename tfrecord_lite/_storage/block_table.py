"""Build block tables, which divide a file into blocks that can each be read separately.

A block table is an array with a row for each block: its stored bytes, and its records. A gzip
file's blocks are its members. A plain file is laid over a grid, and a block starts at the first
record that starts in each cell. The cells' size, the *grain*, is a power of two. So a table can be
made coarser without the file, and is then the same as one that was made at that grain.
"""

from __future__ import annotations

import numpy as np

from .._codec.buffers import Array, offsets_of

FINEST_GRAIN, USUAL_GRAIN = 2**12, 2**18
# The grain grows to keep the number of blocks within these, but only up to `USUAL_GRAIN`.
_BLOCKS_IN_A_FILE, _BLOCKS_IN_A_DATASET = 2**10, 2**16
_MOST_BLOCKS = 10 * 2**20  # Keeps the table and the order of an epoch in a few hundred MB.

DTYPE = np.dtype("<u4")
BYTES, RECORDS = 0, 1  # The columns.


def _grain_for(size: int, blocks: int) -> int:
    return max(1 << (max(size - 1, 0) // blocks).bit_length(), FINEST_GRAIN)


def finest_grain(dataset_bytes: int) -> int:
    """Return the smallest grain at which the tables of a dataset of this size are stored."""
    usual = min(_grain_for(dataset_bytes, _BLOCKS_IN_A_DATASET), USUAL_GRAIN)
    return max(usual, _grain_for(dataset_bytes, _MOST_BLOCKS))


def _firsts_in_cells(starts: Array, grain: int, previous: int = -1) -> Array:
    """Return the indexes of the `starts` that open a grid cell. `previous` precedes `starts[0]`."""
    firsts: Array = np.flatnonzero(np.diff(starts // grain, prepend=previous // grain))
    return firsts


def coarsened(table: Array, grain: int) -> Array:
    firsts = _firsts_in_cells(offsets_of(table[:, BYTES])[:-1], grain)
    return table if len(firsts) == len(table) else np.add.reduceat(table, firsts, dtype=DTYPE)


def table_of_equal_frames(records: int, frame_bytes: int, grain: int) -> Array:
    cells = np.arange(0, records * frame_bytes, max(grain, frame_bytes), dtype=np.int64)
    counts = np.diff(np.append(-(-cells // frame_bytes), records))
    return np.column_stack([counts * frame_bytes, counts])[counts > 0].astype(DTYPE)


class TableMaker:
    """Builds a plain file's block table from frame sizes, however `add` calls divide them."""

    def __init__(self) -> None:
        self._firsts: list[Array] = []  # The offset and the number of each block's first record.
        self._bytes = self._records = 0
        self._last_start = -1

    def add(self, frame_sizes: Array) -> None:
        bounds = offsets_of(frame_sizes) + self._bytes
        self._bytes = int(bounds[-1])
        firsts = _firsts_in_cells(bounds[:-1], self._grain(), self._last_start)
        if len(firsts):
            self._firsts.append(np.column_stack([bounds[firsts], firsts + self._records]))
        self._records += len(frame_sizes)
        self._last_start = int(bounds[-2])

    def _grain(self) -> int:
        return min(_grain_for(self._bytes, _BLOCKS_IN_A_FILE), USUAL_GRAIN)

    def table(self) -> Array:
        bounds = np.vstack([*self._firsts, np.array([self._bytes, self._records], np.int64)])
        return coarsened(np.diff(bounds, axis=0).astype(DTYPE), self._grain())
