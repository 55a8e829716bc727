"""Packed varints, an array at a time.

A varint holds seven bits a byte, low bits first. Loaded as one little-endian word:

    0ddddddd 1ccccccc 1bbbbbbb 1aaaaaaa   <->   0000dddd dddccccc ccbbbbbb baaaaaaa

Values are squeezed together by halves, in two or three rounds of masks and shifts.
"""

from __future__ import annotations

import re

import numpy as np

from .spans import Array, Buffer, Spans, at_every_byte, load_words, new_buffer, offsets_of
from .wire import LOW_BITS, MAX_VARINT_BYTES, MORE, Irregular, varint

# (shift, mask of the bits that stay) for each round, from bytes up to half words.
_ROUNDS = [(1, 0x007F007F007F007F), (2, 0x00003FFF00003FFF), (4, 0x000000000FFFFFFF)]
_MORE_BITS = 0x8080808080808080
_PIECE_BYTES = 2**16  # Keeps the temporaries of a long list in the processor's cache.
_FEW_VALUES = 48  # Under this, a Python loop beats NumPy's cost for each call.
_OVERLONG = re.compile(rb"[\x80-\xff]{%d}" % MAX_VARINT_BYTES)


def _constant(bits: int, words: Array) -> Array:
    return np.array(bits & (1 << 8 * words.itemsize) - 1, words.dtype)


def _squeeze(words: Array) -> Array:
    """The value of the varint at the low end of each word. Overwrites `words`."""
    more = _constant(_MORE_BITS, words)
    last_bytes = ~words
    last_bytes &= more
    words &= last_bytes ^ (last_bytes - 1)  # All the bits up to the first byte that ends a varint.
    words &= ~more
    for shift, stay in _ROUNDS[: words.itemsize.bit_length() - 1]:
        staying = words & _constant(stay, words)
        words ^= staying
        words >>= shift
        words |= staying
    return words


def _decode_wide(data: Array, starts: Array, sizes: Array, longest: int) -> Array:
    """The varints of known sizes at `starts`, as int64. Bits past the 64th are dropped."""
    if longest > MAX_VARINT_BYTES:
        raise Irregular
    values = _squeeze(load_words(data, starts, "<u8")[0])
    for byte in range(8, longest):
        high = np.where(sizes > byte, data.take(starts + byte) & LOW_BITS, 0)
        values |= high.astype(np.uint64) << 7 * byte
    return values.view(np.int64)


def decode_single(spans: Spans) -> Array:
    """The one varint that fills each span."""
    sizes = spans.lengths
    if not len(spans):
        return np.empty(0, np.int64)
    longest = int(sizes.max())
    if longest > 8 or sizes.min() < 1:
        values, counts = decode_lists(spans)
        if (counts != 1).any():
            raise Irregular
        return values
    words = load_words(spans.data, spans.starts, "<u4" if longest <= 4 else "<u8")[0]
    last_bytes: Array = ~words & _constant(_MORE_BITS, words)
    first_end = last_bytes & -last_bytes
    if (first_end != _constant(MORE, words) << ((sizes - 1) << 3).astype(words.dtype)).any():
        raise Irregular
    return _squeeze(words).astype(np.int64)


def decode_lists(spans: Spans) -> tuple[Array, Array]:
    """The values of all the packed lists, and how many each holds."""
    if not len(spans):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    packed = spans.packed()
    data, size = packed.data, int(packed.ends[-1])
    if (data.take(packed.ends[packed.lengths > 0] - 1) >= MORE).any():
        raise Irregular  # Its last varint would run on into the next list.
    is_last = data[:size] < MORE
    values = np.empty(np.count_nonzero(is_last), np.int64)
    if len(values) == size:
        values[:] = data[:size]
        return values, packed.lengths
    totals = np.zeros(len(spans), np.int64)
    position = done = 0
    while position < size:
        ends = np.flatnonzero(is_last[position : position + _PIECE_BYTES])
        if not len(ends):
            raise Irregular
        ends += 1
        values[done : done + len(ends)] = _decode_run(data, position, ends)
        stop = position + int(ends[-1])
        lists = slice(*np.searchsorted(packed.ends, [position, stop], side="right"))
        totals[lists] = done + np.searchsorted(ends, packed.ends[lists] - position, side="right")
        position, done = stop, done + len(ends)
    return values, np.diff(totals, prepend=0)


def _decode_run(data: Array, position: int, ends: Array) -> Array:
    """Varints that lie end to end from `position`, given where each ends."""
    starts = np.empty_like(ends)
    starts[0], starts[1:] = 0, ends[:-1]
    sizes = ends - starts
    longest = int(sizes.max())
    if longest <= 4:
        # Nearly every byte is wanted, so it is cheaper to widen them all than to splice.
        words = at_every_byte(data, "<u4")[position : position + ends[-1]].copy()
        return _squeeze(words.take(starts))
    return _decode_wide(data, starts + position, sizes, longest)


def encode_lists(values: Array, splits: Array) -> Spans:
    """Pack integers. Span `i` holds the varints of `values[splits[i]:splits[i + 1]]`."""
    unsigned = values.astype(np.int64, copy=False).view(np.uint64)
    longest = len(varint(int(unsigned.max(initial=0))))
    if longest == 1:
        return Spans.between(unsigned.astype(np.uint8), splits)
    data = new_buffer(longest * len(values))
    offsets = np.zeros(len(splits), np.int64)
    position, piece_values = 0, _PIECE_BYTES // 4
    for first in range(0, len(values), piece_values):
        piece = unsigned[first : first + piece_values]
        ends = _encode_run(piece, longest, data[position:])
        lists = slice(*np.searchsorted(splits, [first, first + len(piece)], side="right"))
        offsets[lists] = position + ends[splits[lists] - first]
        position += int(ends[-1])
    return Spans.between(data, offsets)


def _encode_run(values: Array, longest: int, target: Array) -> Array:
    """Write varints end to end, and return their offsets."""
    narrow = values.astype(np.uint32) if longest <= 4 else values
    sizes = np.ones(len(values), np.uint8)
    for byte in range(1, longest):
        sizes += narrow >= _constant(1 << 7 * byte, narrow)
    offsets = offsets_of(sizes)
    # High bytes go first: those that a short varint lacks land on a later one, and are replaced.
    for byte in reversed(range(longest)):
        group = (narrow >> 7 * byte).astype(np.uint8)
        group &= LOW_BITS
        group |= (sizes > byte + 1).view(np.uint8) << 7
        target[byte:][offsets[:-1]] = group
    return offsets


def is_packed_list(payload: Buffer) -> bool:
    """Whether these bytes are whole varints of at most ten bytes."""
    if len(payload) and payload[-1] >= MORE:
        return False
    return len(payload) <= MAX_VARINT_BYTES or not _OVERLONG.search(payload)


def decode_list(payload: Buffer) -> Array:
    """One packed list that `is_packed_list` has accepted."""
    if len(payload) > 8 * _FEW_VALUES:
        return decode_lists(Spans.of([payload]))[0]
    values, value, shift = [], 0, 0
    for byte in payload:
        value |= (byte & LOW_BITS) << shift
        shift += 7
        if byte < MORE:
            values.append(value & 2**64 - 1)
            value = shift = 0
    return np.array(values, np.uint64).view(np.int64)


def encode_list(values: Array) -> bytes:
    """One packed list."""
    if len(values) < _FEW_VALUES:
        return b"".join(map(varint, values.tolist()))
    unsigned = values.astype(np.int64, copy=False).view(np.uint64)
    longest = len(varint(int(unsigned.max())))
    # A table of a row for each value takes fewer calls than `encode_lists`, which suits one list.
    rest = unsigned >> np.arange(0, 7 * longest, 7, dtype=np.uint64)[:, None]
    groups, wanted = rest.astype(np.uint8), rest != 0
    groups[:-1] |= wanted[1:].view(np.uint8) << 7
    wanted[0] = True
    return bytes(groups.T[wanted.T])
