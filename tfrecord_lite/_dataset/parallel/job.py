"""What a worker does with a task: read its records, unless they were sent, and decode them."""

from __future__ import annotations

import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..._codec import frame_blocks
from ..._codec.buffers import Allocate, Array, new_buffer, offsets_of
from ..._codec.frame import FRAME_OVERHEAD
from ..._codec.spans import Spans
from ..._encoding.deferred import Decoded
from ..._encoding.rebatch import rebatch
from ..._limits import Limits, adopt_limits
from ..._schema.column import Column, Columns, approximate_bytes, masked
from ..._storage.damage import ReadOptions
from ..._storage.fs.local import Location, Stamp
from ..._storage.offsets import Offsets, read_frames
from ..decoding import Decoding
from ..files.pieces import Piece, within
from ..random_access import are_valid
from ..steps.base import ReadContext
from .tasks import MOST_BYTES, block_rows


class FileRanges(NamedTuple):
    """The byte ranges of some frames of a plain file, in file order."""

    location: Location
    stamp: Stamp
    offsets: Offsets


class ReadRequest(NamedTuple):
    """Byte ranges for a worker to read.

    `order` rearranges the records afterwards, if it is given.
    """

    extents: list[FileRanges]
    order: Array | None = None


class DecodeRequest(NamedTuple):
    first: int
    rows: int
    done: int
    frames: Spans | list[ReadRequest]


class DecodeResult(NamedTuple):
    blocks: list[Decoded]
    footers: list[Array]  # The payload checksums of each `ReadRequest`'s records, in file order.
    warnings: list[tuple[str, type[Warning], str, int]]  # As `warn_explicit` takes them.
    seconds: float


@dataclass
class DecodeJob:
    decoding: Decoding
    context: ReadContext
    options: ReadOptions
    limits: Limits
    float_errors: dict[str, Any] = field(default_factory=lambda: dict(np.geterr()))

    def __call__(self, assignment: DecodeRequest, allocate: Allocate) -> DecodeResult:
        adopt_limits(self.limits)
        first, rows, done, frames = assignment
        start, footers, blocks = time.perf_counter(), list[Array](), list[Decoded]()
        context = self.context._replace(first=self.context.first + first + done, cores=1)
        size, room = self._result_rows(assignment), 2 * MOST_BYTES
        windows = [frames] if isinstance(frames, Spans) else self._windows(frames, size, footers)
        pieces = chain.from_iterable(map(partial(_pieces, size=size), windows))
        with warnings.catch_warnings(record=True) as caught, np.errstate(**self.float_errors):
            warnings.simplefilter("default")
            decoded = self.decoding.decode(within(pieces, slice(done, None)), context)
            for columns in rebatch(decoded, size, drop_remainder=False, allocate=allocate):
                blocks.append(Decoded(_quick_to_pickle(columns), min(size, rows - done)))
                if self.decoding.expands:
                    room -= approximate_bytes(columns)
                if (done := done + size) < rows and room < 0:
                    break
        said = [(str(each.message), each.category, each.filename, each.lineno) for each in caught]
        return DecodeResult(blocks, footers, said, time.perf_counter() - start)

    def _result_rows(self, assignment: DecodeRequest) -> int:
        """Choose the rows in each decoded result: whole batches, about a block's worth."""
        size, (_, rows, _, frames) = self.context.batch_size or 1, assignment
        if self.decoding.expands:
            return min(size, rows)
        sample = frames if isinstance(frames, Spans) else frames[0].extents[0].offsets
        frame_bytes = sample.lengths.mean() + FRAME_OVERHEAD
        return min(max(round(block_rows(frame_bytes) / size), 1) * size, rows)

    def _windows(
        self, unread: list[ReadRequest], size: int, footers: list[Array]
    ) -> Iterator[Spans]:
        for extents, order in unread:
            found = []
            is_one_run = len(extents) == 1 and order is None
            for window in _in_blocks(extents[0], size) if is_one_run else [extents]:
                frames = self._read(window)
                found.append(frame_blocks.footers(frames))
                yield frames if order is None else frames[order]
                del frames  # Its buffer can serve the next read.
            footers.append(np.concatenate(found))

    def _read(self, extents: list[FileRanges]) -> Spans:
        """Read and check frames. After a fault, the parent rereads them for the real error."""
        sizes = np.concatenate([extent.offsets.lengths for extent in extents])
        if sizes.max() > self.options.max_record_bytes + FRAME_OVERHEAD:
            raise OSError("a record is too long")
        bounds, done = offsets_of(sizes), 0
        frames = frame_blocks.frames_between(new_buffer(int(bounds[-1])), bounds)
        for location, stamp, offsets in extents:
            room = frames.data[bounds[done] : bounds[done := done + len(offsets.starts)]]
            with location.open() as file:
                is_same = location.stamp_of(file) == stamp
                if not (is_same and read_frames(location, file, offsets, room)):
                    raise OSError(f"{location} has changed")
        if not are_valid(frames, self.options).all():
            raise OSError("a record is damaged")
        return frames


def _blocks(lengths: Array, size: int) -> list[slice]:
    """Cut records into blocks that fit the cache, in multiples of `size` rows where possible."""
    rows = block_rows(lengths.mean() + FRAME_OVERHEAD)
    step = max(round(rows / size), 1) * size if size < 2 * rows else rows
    return [slice(first, first + step) for first in range(0, len(lengths), step)]


def _in_blocks(extent: FileRanges, size: int) -> list[list[FileRanges]]:
    starts, stops = extent.offsets
    blocks = _blocks(extent.offsets.lengths, size)
    return [[extent._replace(offsets=Offsets(starts[each], stops[each]))] for each in blocks]


def _pieces(frames: Spans, size: int) -> Iterator[Piece]:
    blocks = _blocks(frames.lengths, size)
    return (Piece(frames[each], lambda index: ("a worker", index)) for each in blocks)


class _Masked(NamedTuple):
    """Pickles a masked array without a copy. NumPy's own pickle copies it twice."""

    values: Array
    mask: Array

    def __reduce__(self) -> tuple[Any, ...]:
        return masked, (self.values, self.mask)


def _quick_to_pickle(columns: Columns) -> dict[str, Column | _Masked]:
    return {
        name: _Masked(np.asarray(c), np.ma.getmaskarray(c)) if np.ma.isMaskedArray(c) else c
        for name, c in columns.items()
    }
