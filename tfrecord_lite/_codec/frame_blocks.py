"""Building, finding and checking a buffer of frames at once, with NumPy.

Frames are passed as the `Spans` of their payloads. Each one's header and footer lie around it.
"""

from __future__ import annotations

import struct

import numpy as np

from .buffers import (
    Array,
    as_slice,
    at_every_byte,
    gather,
    load_words,
    new_buffer,
    offsets_of,
    view_of,
)
from .builder import Builder
from .checksum import crc, masked_crcs, masked_length_crcs, unmask
from .frame import FOOTER_BYTES, FRAME_OVERHEAD, HEADER_BYTES, stated_length
from .spans import Spans

_SMALL_FRAME = 512  # Under this size, looking at every byte beats a Python step for each frame.
_WORTH_A_SEARCH = 2**15
_PAIRS_AT_ONCE = 2**17  # Keeps the temporaries in the processor's cache.
_CACHED_BYTES, _WORTH_CUTTING, _FEWEST_IN_A_RUN = 2**19, 2**24, 1000

_LENGTH = struct.Struct("<Q")
# Data followed by (its CRC ^ this) leaves the CRC register as it was before the data.
_REWIND = np.uint32(0x9BE09BAB)


def frames_between(data: Array, bounds: Array) -> Spans:
    return Spans(data, bounds[:-1] + HEADER_BYTES, bounds[1:] - FOOTER_BYTES)


def whole_frames(frames: Spans) -> Spans:
    """Return the spans of the frames with their headers and footers."""
    return Spans(frames.data, frames.starts - HEADER_BYTES, frames.ends + FOOTER_BYTES)


def footers(frames: Spans) -> Array:
    return load_words(frames.data, frames.ends, "<u4")


def build_frames(payloads: Builder) -> Spans:
    """Write payloads straight into their frames, end to end in a new buffer."""
    lengths = payloads.sizes
    bounds = offsets_of(lengths + FRAME_OVERHEAD)
    frames = frames_between(new_buffer(int(bounds[-1])), bounds)
    payloads.write(frames.data, frames.starts)
    at_every_byte(frames.data, "<u8")[bounds[:-1]] = lengths
    checksums = at_every_byte(frames.data, "<u4")
    checksums[frames.starts - 4] = masked_length_crcs(lengths)
    checksums[frames.ends] = masked_crcs(frames)
    return frames


def find_frames(data: Array, start: int, stop: int) -> Spans:
    """Return the complete frames from `start` that end by `stop`, without verifying checksums."""
    bounds = _bounds_of_equal_frames(data, start, stop)
    if len(bounds) > 1 and bounds[1] - start < _SMALL_FRAME and stop - bounds[-1] > _WORTH_A_SEARCH:
        bounds = np.concatenate([bounds[:-1], _bounds_of_small_frames(data, int(bounds[-1]), stop)])
    position, last_start = int(bounds[-1]), stop - FRAME_OVERHEAD
    if len(bounds) > 1 and bounds[1] - start < 4 * _SMALL_FRAME:
        # Load the bytes into the CPU cache, or the loop below would stall on every header.
        data[position:stop].max(initial=0)
    view, read_length = view_of(data), _LENGTH.unpack_from
    ends: list[int] = []
    append = ends.append
    while position <= last_start:
        position += read_length(view, position)[0] + FRAME_OVERHEAD
        append(position)
    if position > stop:
        ends.pop()
    return frames_between(data, np.concatenate([bounds, np.fromiter(ends, np.int64, len(ends))]))


def _bounds_of_small_frames(data: Array, start: int, stop: int) -> Array:
    """Find frames under 64 KiB without a Python step for each.

    Their 8-byte length ends in six zero bytes, which include two aligned zero uint16s. The end of
    each such run of zeros marks a candidate header. Candidates are accepted for as long as each
    starts where the previous frame ends.
    """
    origin = start & ~1
    pairs, ends = data[origin : stop & ~1].view("<u2"), []
    for first in range(0, len(pairs), _PAIRS_AT_ONCE):
        zeros = pairs[first : first + _PAIRS_AT_ONCE + 2] == 0
        ends.append(np.flatnonzero((zeros[:-2] & zeros[1:-1]) > zeros[2:]) + (first + 2))
    after = 2 * np.concatenate(ends) + origin
    places = after - 8 + (data.take(after) == 0)
    lengths = _short_lengths(data, places)
    if (places[:-1] + lengths[:-1] + FRAME_OVERHEAD != places[1:]).any():
        # Payloads hold zeros too, and a checksum that starts with one moves the place by a byte.
        valid = _are_headers(data, places)
        doubted = np.flatnonzero(~valid)
        places[doubted] -= 1
        valid[doubted] = _are_headers(data, places[doubted])
        places = places[valid]
        lengths = _short_lengths(data, places)
    bounds = np.append(start, places + lengths + FRAME_OVERHEAD)
    # Four zero bytes alone do not prove that the length is under 64 KiB.
    is_short = (data[2:].take(places) | data[3:].take(places)) == 0
    chained = (bounds[:-1] == places) & (bounds[1:] <= stop) & is_short
    return bounds if chained.all() else bounds[: chained.argmin() + 1]


def _short_lengths(data: Array, places: Array) -> Array:
    lengths: Array = data[1:].take(places).astype(np.int64) << 8 | data.take(places)
    return lengths


def _are_headers(data: Array, places: Array) -> Array:
    stored = load_words(data, places + 8, "<u4")
    valid: Array = stored == masked_length_crcs(_short_lengths(data, places))
    return valid


def _bounds_of_equal_frames(data: Array, start: int, stop: int) -> Array:
    """Find the leading frames that have the length of the first, by one strided comparison."""
    length = stated_length(view_of(data)[start:])
    stride = length + FRAME_OVERHEAD
    if stride > stop - start:
        return np.array([start])
    if stated_length(view_of(data)[start + stride :]) != length:
        return np.array([start, start + stride])
    differs = at_every_byte(data, "<u8")[start : stop - stride + 1 : stride] != length
    count = int(differs.argmax()) or len(differs)
    return start + stride * np.arange(count + 1, dtype=np.int64)


def check_frames(frames: Spans, *, payloads: bool = True) -> Array:
    """Return a mask of the frames that pass their checksums. The frames must lie end to end."""
    if not len(frames) or (payloads and all(map(_all_valid, _cached_runs(frames)))):
        return np.ones(len(frames), bool)
    stored = load_words(frames.data, frames.starts - 4, "<u4")
    valid: Array = stored == masked_length_crcs(frames.lengths)
    if payloads:
        valid &= footers(frames) == masked_crcs(frames)
    return valid


def _cached_runs(frames: Spans) -> list[Spans]:
    """Cut a large buffer of frames into runs that fit the processor's cache."""
    size = int(frames.ends[-1] - frames.starts[0])
    if size < _WORTH_CUTTING:
        return [frames]
    step = max(len(frames) * _CACHED_BYTES // size, _FEWEST_IN_A_RUN)
    return [frames[first : first + step] for first in range(0, len(frames), step)]


def _all_valid(frames: Spans) -> bool:
    """Check every length and payload in one CRC call.

    Each checksum is swapped, for the moment, for the word that rewinds the CRC register if the
    checksum is right. The CRC of the whole run is then that of no bytes: zero. An error stays in
    the register and is multiplied by x for each later bit, so equal errors could cancel only
    2**31 - 1 bytes apart, the order of x.
    """
    data, positions = frames.data, (frames.starts - 4, frames.ends)
    stored = np.array([gather(data, each, 4) for each in positions]).view("<u4")
    checksums, (headers, ends) = at_every_byte(data, "<u4"), map(as_slice, positions)
    checksums[headers], checksums[ends] = unmask(stored) ^ _REWIND
    total = crc(data[frames.starts[0] - HEADER_BYTES : frames.ends[-1] + FOOTER_BYTES])
    checksums[headers], checksums[ends] = stored
    return total == 0


def find_headers(data: Array, start: int, stop: int) -> Array:
    """Return every position in `start:stop` at which a whole, valid header starts."""
    words = at_every_byte(data[start:stop], "<u4")
    count = max(stop - start - HEADER_BYTES + 1, 0)
    candidates = np.flatnonzero(words[4 : 4 + count] == 0)  # The high half of a length.
    found: Array = candidates[masked_length_crcs(words[candidates]) == words[candidates + 8]]
    return found + start
