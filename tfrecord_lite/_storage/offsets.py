"""Find a plain file's frame offsets, by a quick scan or from an index, and read chosen frames."""

from __future__ import annotations

import io
from typing import IO, NamedTuple

import numpy as np

from .._codec.buffers import ALIGNMENT, Array, new_buffer, offsets_of, view_of
from .._codec.frame import FRAME_OVERHEAD, HEADER_BYTES, valid_length
from .._codec.frame_blocks import whole_frames
from .._codec.spans import Spans
from .._errors import CorruptionWarning, warn
from .frame_reader import Block
from .fs.local import Location, fill
from .names import index_name, stamp_if_allowed

# Reading through a gap is cheaper than another read, up to about this many bytes for each record.
_LOCAL_GAP, _REMOTE_GAP = 3 * 2**12, 2**18
_LOCAL_SLAB, _REMOTE_SLAB = 2**20, 2**24
_LARGE_FRAME = 2**15


class Offsets(NamedTuple):
    """The byte ranges of whole frames. In a valid file both view one array: 8 bytes a record."""

    starts: Array
    stops: Array

    @property
    def lengths(self) -> Array:
        lengths: Array = self.stops - self.starts
        return lengths

    @staticmethod
    def between(bounds: Array) -> Offsets:
        return Offsets(bounds[:-1], bounds[1:])

    @staticmethod
    def of_runs(runs: list[Array]) -> Offsets:
        """Join the bounds of runs of frames, between which damage may lie."""
        if all(a[-1] == b[0] for a, b in zip([np.zeros(1), *runs], runs, strict=False)):
            return Offsets.between(np.concatenate([[0], *(run[1:] for run in runs)]))
        return Offsets(*map(np.concatenate, zip(*map(Offsets.between, runs), strict=True)))


def bounds_of(block: Block) -> Array:
    bounds: Array = offsets_of(whole_frames(block.frames).lengths) + block.offset
    return bounds


def hop_through(file: IO[bytes], location: Location, most_bytes: int) -> Offsets | None:
    """Find offsets by reading only the headers.

    Return None if records are small or anything is amiss.
    """
    size, bounds = file.seek(0, io.SEEK_END), [0]
    least = _REMOTE_GAP * 4 if location.is_remote else _LARGE_FRAME
    header = memoryview(bytearray(HEADER_BYTES))
    while bounds[-1] < size:
        file.seek(bounds[-1])
        length = valid_length(header) if fill(file, header) == HEADER_BYTES else None
        if length is None or length > most_bytes or bounds[-1] < least * (len(bounds) - 4):
            return None
        bounds.append(bounds[-1] + length + FRAME_OVERHEAD)
    return Offsets.between(np.array(bounds, np.int64)) if bounds[-1] == size else None


def index_bytes(offsets: Offsets) -> bytes:
    """Return DALI's index: a line of `offset size` for each frame."""
    pairs = zip(offsets.starts.tolist(), offsets.lengths.tolist(), strict=True)
    return "".join(f"{start} {size}\n" for start, size in pairs).encode()


def read_index(file: Location) -> Offsets | None:
    """Return the offsets in the file's index, if it has one that still fits it."""
    index = file.parent.child(index_name(file.name))
    stamp = stamp_if_allowed(index)
    file_stamp = stamp and file.stamp()
    if stamp is None or file_stamp is None:
        return None
    try:
        if stamp.modified < file_stamp.modified or stamp.size > 2 * file_stamp.size:
            raise ValueError
        starts, sizes = np.array(index.read_start(stamp.size).split(), np.int64).reshape(-1, 2).T
        bounds = offsets_of(sizes)
        contiguous = np.array_equal(bounds[:-1], starts) and (sizes >= FRAME_OVERHEAD).all()
        if contiguous and bounds[-1] == file_stamp.size and _headers_agree(file, bounds):
            return Offsets.between(bounds)
    except (ValueError, OverflowError):
        pass
    warn(CorruptionWarning(f"{index}: the index is stale, so {file.name} is scanned instead."))
    return None


def _headers_agree(location: Location, bounds: Array) -> bool:
    """Spot-check an index, in case its file was replaced by a copy that kept an old time."""
    chosen = np.unique(np.linspace(0, len(bounds) - 2, min(len(bounds) - 1, 32)).astype(np.int64))
    headers = np.empty((len(chosen), HEADER_BYTES), np.uint8)
    with location.open() as file:
        location.read_ranges(
            file, bounds[chosen], np.full(len(chosen), HEADER_BYTES), headers.ravel()
        )
    lengths = np.diff(bounds)[chosen] - FRAME_OVERHEAD
    return bool([valid_length(header.data) for header in headers] == lengths.tolist())


def read_frames(location: Location, file: IO[bytes], chosen: Offsets, target: Array) -> bool:
    """Read frames, given in file order, end to end into `target`. False if the file is short."""
    (starts, stops), sizes = chosen, chosen.lengths
    firsts = np.flatnonzero(starts != np.append(-1, stops[:-1]))
    gap, slab = (_REMOTE_GAP, _REMOTE_SLAB) if location.is_remote else (_LOCAL_GAP, _LOCAL_SLAB)
    positions = offsets_of(sizes)
    if len(firsts) < 32 or stops[-1] - starts[0] > gap * len(firsts):
        run_sizes = np.diff(positions[np.append(firsts, len(starts))])
        return location.read_ranges(file, starts[firsts], run_sizes, target)
    first = 0
    while first < len(starts):
        last = max(int(np.searchsorted(stops, starts[first] + slab)), first + 1)
        # Align the buffer like the file offset: a misaligned copy can be four times slower.
        base = int(starts[first]) & -ALIGNMENT
        size = int(stops[last - 1]) - base
        data = new_buffer(size)
        if location.read_range(file, base, view_of(data)[:size]) < size:
            return False
        some = slice(first, last)
        Spans(data, starts[some] - base, stops[some] - base).copy_to(target, positions[some])
        first = last
    return True
