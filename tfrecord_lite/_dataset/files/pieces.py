"""`Piece`: checked records that know where they came from. Cutting and joining them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._codec.buffers import Allocate, Array, new_buffer, offsets_of
from ..._codec.frame import FRAME_OVERHEAD
from ..._codec.spans import Spans, in_one_buffer
from ..._errors import TFRecordError
from ..._storage.damage import Damage
from ..._storage.frame_reader import Block, block_bytes_for
from .shard import Shard

_SMALL_PIECE_BYTES, _MERGED_BYTES, _MERGED_PIECES = 2**16, 2**21, 512


class Piece(NamedTuple):
    """Checked records, and a function that gives the file and record number of each."""

    frames: Spans
    place: Callable[[int], tuple[str, int]]

    def part(self, rows: slice) -> Piece:
        place = self.place
        return Piece(self.frames[rows], lambda index: place(rows.start + index))

    def take(self, indexes: Array) -> Piece:
        place = self.place
        return Piece(self.frames[indexes], lambda index: place(int(indexes[index])))

    def frame_bytes(self) -> float:
        """Return the mean size of its records in their file."""
        return int(self.frames.lengths.sum()) / max(len(self.frames), 1) + FRAME_OVERHEAD

    def in_blocks(self) -> Iterator[Piece]:
        """Split this piece into pieces of the size that is quickest to decode."""
        if count := len(self.frames):
            size = int(self.frames.lengths.sum())
            step = -(-count // max(round(size / block_bytes_for(size / count)), 1))
            yield from (self.part(slice(first, first + step)) for first in range(0, count, step))


def piece_of(shard: Shard, block: Block) -> Piece:
    record = block.record
    return Piece(block.frames, lambda index: (str(shard.location), record + index))


def piece_or_damage(shard: Shard, item: Block | Damage) -> Piece | Damage:
    return item if isinstance(item, Damage) else piece_of(shard, item)


def within(pieces: Iterable[Piece], rows: slice) -> Iterator[Piece]:
    """Yield the records in the slice `rows` of a stream of pieces."""
    start, stop = rows.start, math.inf if rows.stop is None else rows.stop
    for piece in pieces:
        count = len(piece.frames)
        if start < min(count, stop):
            is_whole = start <= 0 and count <= stop
            yield piece if is_whole else piece.part(slice(max(start, 0), min(count, stop)))
        del piece  # Its buffer can serve the next read.
        start, stop = start - count, stop - count
        if stop < 0:  # At 0, read on: if the file ends here, a fault may still be reported.
            return


def merge_small(pieces: Iterable[Piece]) -> Iterator[Piece]:
    """Merge runs of small pieces, so that tiny files share the fixed cost of decoding."""
    waiting: list[Piece] = []
    size = 0
    try:
        for piece in pieces:
            if len(piece.frames.data) > _SMALL_PIECE_BYTES:
                yield from _merged(waiting)
                yield piece
                del piece  # Its buffer can serve the next read.
                continue
            size = len(piece.frames.data) + (size if waiting else 0)
            waiting.append(piece)
            if size > _MERGED_BYTES or len(waiting) == _MERGED_PIECES:
                yield from _merged(waiting)
    except (TFRecordError, OSError):
        yield from _merged(waiting)  # The records before a fault come first.
        raise
    yield from _merged(waiting)


def _merged(waiting: list[Piece]) -> Iterator[Piece]:
    """Yield the `waiting` pieces as one, and empty that list."""
    pieces, waiting[:] = waiting[:], []
    if pieces:
        yield joined(pieces)


def joined(pieces: Sequence[Piece], allocate: Allocate = new_buffer) -> Piece:
    """Return the records of all the pieces in one buffer."""
    if len(pieces) == 1:
        return pieces[0]
    firsts = offsets_of(np.array([len(piece.frames) for piece in pieces]))
    places = [piece.place for piece in pieces]

    def place(index: int) -> tuple[str, int]:
        number = int(firsts.searchsorted(index, side="right")) - 1
        return places[number](index - int(firsts[number]))

    runs = [piece.frames for piece in pieces]
    if any(run.data is not runs[0].data for run in runs):
        return Piece(in_one_buffer(runs, allocate), place)
    starts, ends = zip(*((run.starts, run.ends) for run in runs), strict=True)
    return Piece(Spans(runs[0].data, np.concatenate(starts), np.concatenate(ends)), place)
