"""Encode and decode packed varints, a whole array at a time.

A varint holds seven bits a byte, low bits first. Loaded as one little-endian word:

    0ddddddd 1ccccccc 1bbbbbbb 1aaaaaaa   <->   0000dddd dddccccc ccbbbbbb baaaaaaa

Values are squeezed together by halves, in two or three rounds of masks and shifts.
"""

from __future__ import annotations

import re
from functools import cache
from typing import Any

import numpy as np

from .buffers import Array, Buffer, at_every_byte, gather, load_words, new_buffer, offsets_of
from .spans import Spans
from .wire import LOW_BITS, MAX_VARINT_BYTES, MORE, NeedsSlowPath, varint

_ROUNDS = [(2, 1), (4, 2), (8, 4)]  # The bytes in a pair of groups, and the bits between them.
_VALUE_BITS = 0x7F7F7F7F7F7F7F7F
_PIECE_BYTES = 2**18  # Keeps the temporaries of a long list in the processor's cache.
_FEW_VALUES = 16  # Under this, a Python loop beats NumPy's cost for each call.
_FEW_BYTES = 384  # The same, for decoding.
_MANY_VALUES = 2**11  # From this many values, `encode_lists` beats `_encode_wide`.
_SHIFTS = 7 * np.arange(MAX_VARINT_BYTES, dtype=np.uint64)[:, None]
# For varints of one to four bytes.
_LIMITS = np.array([2**7, 2**14, 2**21], np.uint64)
_MORE_BITS = np.array([0, 0x80, 0x8080, 0x808080], "<u4")
_USED_BYTES = np.array([0x01, 0x0101, 0x010101, 0x01010101], "<u4")
_OVERLONG = re.compile(rb"[\x80-\xff]{%d}" % MAX_VARINT_BYTES)


@cache
def _constant_of(bits: int, dtype: np.dtype[Any]) -> Array:
    return np.array(bits & (1 << 8 * dtype.itemsize) - 1, dtype)


def _constant(bits: int, words: Array) -> Array:
    return _constant_of(bits, words.dtype)


def _own_bits(words: Array) -> Array:
    """Return a mask of the bytes that belong to the varint at the low end of each word.

    Adding one carries through every byte that has MORE set, and stops in the first that has not.
    """
    filled: Array = words | _constant(_VALUE_BITS, words)
    filled ^= filled + 1
    return filled


def _squeeze(words: Array, own_bits: Array) -> Array:
    """Return the value of the varint at the low end of each word. Overwrites both arguments."""
    own_bits &= _constant(_VALUE_BITS, words)
    words &= own_bits
    for size, gap in _ROUNDS[: words.itemsize.bit_length() - 1]:
        # The high half of each pair moves down, over the gap that the MORE bits have left.
        pairs, moved, half = words.view(f"<u{size}"), own_bits.view(f"<u{size}"), 4 * size
        np.right_shift(pairs, _constant(half, pairs), out=moved)
        moved *= _constant((1 << half) - (1 << half - gap), pairs)
        pairs -= moved
    return words


def _decode_wide(data: Array, starts: Array, sizes: Array | None = None) -> Array:
    """Decode varints of up to ten bytes as int64, dropping the bits past 64.

    If `sizes` is given, raise `NeedsSlowPath` unless the varints have those sizes.
    """
    loaded = gather(data, starts, 16)
    low, high = loaded.view("<u8")[::2].copy(), loaded.view("<u2")[4::8].copy()
    goes_on = (low | _constant(_VALUE_BITS, low)) == _constant(-1, low)
    high *= goes_on
    if (high & 0x8080).max() == 0x8080:
        raise NeedsSlowPath  # It has more than ten bytes.
    low_bits = _own_bits(low)
    if sizes is not None and (_bytes_in(low_bits) + goes_on + (high >> 7 & 1) != sizes).any():
        raise NeedsSlowPath
    values, top = _squeeze(low, low_bits), _squeeze(high, _own_bits(high))
    values.view(np.uint8)[7::8] = top
    return values.view(np.int64)


def _bytes_in(masks: Array) -> Array:
    """Count the bytes of each 8-byte word that have MORE set.

    Multiplying by 0x0101... sums those bits in the top byte.
    """
    ones = _constant(0x0101010101010101, masks)
    counts: Array = (masks >> 7 & ones) * ones >> 56
    return counts.view(np.int64)


def decode_single(spans: Spans) -> Array:
    """Return the one varint that fills each span."""
    return _decode_wide(spans.data, spans.starts, spans.lengths)


def decode_short(words: Array) -> tuple[Array, Array]:
    """Return the varint at the low end of each 4-byte word, and its size, or 5 if it is longer."""
    own_bits, ones = _own_bits(words), _constant(0x01010101, words)
    sizes: Array = words & own_bits
    sizes >>= 7
    sizes &= ones
    sizes *= ones  # Sums the bytes that have MORE set, in the top byte.
    sizes >>= 24
    sizes += 1
    return _squeeze(words.copy(), own_bits).astype(np.int64), sizes


def count_lists(spans: Spans) -> Array:
    """Count the varints in each packed list. Lists of up to 8 bytes need no decoding."""
    sizes = spans.lengths
    bits = sizes.astype(np.uint64) << 3
    last_bytes = ~load_words(spans.data, spans.starts, "<u8") << 64 - bits  # Shifted to the top.
    counts, longer = _bytes_in(last_bytes), np.flatnonzero(sizes > 8)
    if ((last_bytes.view(np.int64) >= 0) & (sizes > 0) & (sizes <= 8)).any():
        raise NeedsSlowPath
    counts[longer] = decode_lists(spans[longer])[1]
    return counts


def decode_lists(spans: Spans) -> tuple[Array, Array]:
    """Return the values of all the packed lists, and how many each holds."""
    if not len(spans):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    if not spans.lie_close():
        spans = spans.packed()
    origin, size = int(spans.starts[0]), int(spans.ends[-1] - spans.starts[0])
    lists = Spans(spans.data[origin:], spans.starts - origin, spans.ends - origin)
    is_first = _first_bytes(lists, size)
    values = np.empty(np.count_nonzero(is_first), np.int64)
    if len(values) == lists.lengths.sum():
        values[:] = lists.data[:size][is_first]
        return values, lists.lengths
    before, done = np.full(len(spans) + 1, len(values)), 0  # The values before each list.
    for start in range(0, size, _PIECE_BYTES):
        stop = min(start + _PIECE_BYTES, size)
        starts = np.flatnonzero(is_first[start:stop])
        values[done : done + len(starts)] = _decode_piece(
            spans.data, origin + start, origin + stop, starts
        )
        some = slice(*np.searchsorted(lists.starts, [start, stop]))
        before[some] = done + np.searchsorted(starts, lists.starts[some] - start)
        done += len(starts)
    return values, np.diff(before)


def _first_bytes(lists: Spans, size: int) -> Array:
    """Return a mask of the bytes that start a varint. It is False in the gaps between lists."""
    is_first = np.zeros(size + 1, bool)
    np.less(lists.data[:size], MORE, out=is_first[1:])
    filled = lists[np.flatnonzero(lists.lengths)]
    if not is_first[filled.ends].all():
        raise NeedsSlowPath  # A list's last varint runs past the list's end.
    gaps = lists.starts[1:] - lists.ends[:-1]
    zeros = Spans(np.zeros(gaps.max(initial=0), np.uint8), np.zeros_like(gaps), gaps)
    zeros.copy_to(is_first.view(np.uint8), lists.ends[:-1])
    is_first[filled.starts] = True
    return is_first[:size]


def _decode_piece(data: Array, start: int, stop: int, starts: Array) -> Array:
    if stop - start <= 4 * len(starts):
        # The varints are dense, so copying a word at every byte is cheaper than `load_words`.
        words = at_every_byte(data, "<u4")[start:stop].copy().take(starts)
        if (words | _constant(_VALUE_BITS, words)).max() != _constant(-1, words):
            return _squeeze(words, _own_bits(words))
    return _decode_wide(data[start:], starts) if len(starts) else starts


def encode_lists(values: Array, splits: Array) -> Spans:
    """Pack integers. Span `i` holds the varints of `values[splits[i]:splits[i + 1]]`."""
    unsigned = values.astype(np.int64, copy=False).view(np.uint64)
    longest = len(varint(int(unsigned.max(initial=0))))
    if longest == 1:
        return Spans.between(unsigned.astype(np.uint8), splits)
    data = new_buffer(longest * len(values))
    offsets = np.zeros(len(splits), np.int64)
    position, piece_values = 0, _PIECE_BYTES // 8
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
    # Write high bytes first. A short varint's surplus bytes land on later varints, which then
    # overwrite them.
    for byte in reversed(range(longest)):
        group = (narrow >> 7 * byte).astype(np.uint8)
        group &= LOW_BITS
        group |= (sizes > byte + 1).view(np.uint8) * np.uint8(MORE)  # NumPy shifts bytes slowly.
        target[byte:][offsets[:-1]] = group
    return offsets


def is_packed_list(payload: Buffer) -> bool:
    """Tell whether these bytes are whole varints of at most ten bytes."""
    if len(payload) and payload[-1] >= MORE:
        return False
    return len(payload) <= MAX_VARINT_BYTES or not _OVERLONG.search(payload)


def decode_list(payload: Buffer) -> Array:
    """Decode one packed list that `is_packed_list` has accepted."""
    if len(payload) > _FEW_BYTES:
        return decode_lists(Spans.of([payload]))[0]
    return np.array(decode_few(payload), np.int64)


def decode_few(payload: Buffer) -> list[int]:
    """Decode a short packed list, with a Python step for each byte."""
    values, value, shift = [], 0, 0
    for byte in payload:
        value |= (byte & LOW_BITS) << shift
        shift += 7
        if byte < MORE:
            values.append(value if shift < 64 else (value + 2**63) % 2**64 - 2**63)
            value = shift = 0
    return values


def encode_list(values: Array) -> bytes:
    """Encode integers as one packed list, in far fewer calls than `encode_lists` takes."""
    if len(values) < _FEW_VALUES:
        return b"".join(map(varint, values.tolist()))
    unsigned = values.astype(np.int64, copy=False).view(np.uint64)
    if unsigned.max() < 2**28:
        return _encode_narrow(unsigned)
    if len(values) < _MANY_VALUES:
        return _encode_wide(unsigned)
    return encode_lists(values, np.array([0, len(values)])).tolist()[0]


def _encode_narrow(values: Array) -> bytes:
    """Build each varint in a uint32, and drop its unused bytes. Values must be under 2**28."""
    words = values.astype("<u4")
    words += (words >> 14) * (2**16 - 2**14)
    words += words & 0x3F803F80
    sizes = _LIMITS.searchsorted(values, side="right")
    words |= _MORE_BITS.take(sizes)
    return words.view(np.uint8).compress(_USED_BYTES.take(sizes).view(bool)).tobytes()


def _encode_wide(values: Array) -> bytes:
    """Make all ten bytes of each varint, and drop the zeros at its end."""
    rests = values >> _SHIFTS
    padded: Array = np.minimum(rests, rests & LOW_BITS | MORE).astype(np.uint8).T.copy()
    is_used = padded != 0
    is_used[:, 0] = True
    return padded.compress(is_used.ravel()).tobytes()
