"""Many byte strings in one buffer, and the gathers and copies that move them all at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Buffer = bytes | bytearray | memoryview

# Spare bytes after the data, so that a word or a key can be loaded whole at any byte of it.
PADDING = 128
ALIGNMENT = 64
_PAGE_BYTES, _CACHED_BYTES = 2**12, 2**17
# From this length, a Python-level copy for each span beats a gather and a scatter.
_LONG_SPAN = 1024
_SHORT_SPAN = 4
_SPANS_FOR_A_CALL = 48  # A loop over this many spans costs as much as a round of NumPy calls.
_FEW_LOADS = 1024  # Up to here, one slow call beats several fast ones.


def new_buffer(size: int) -> Array:
    """Room for `size` bytes: aligned, padded, and a whole number of words long."""
    size = (size + PADDING + 7) & ~7
    if size < _PAGE_BYTES:
        return np.empty(size, np.uint8)
    # Some processors copy four times as slowly between addresses that are a few bytes out of
    # step within their pages, as the page cache and a large malloc always are.
    _keep_freed_memory()
    data = np.empty(size + ALIGNMENT, np.uint8)
    return data[-data.ctypes.data % ALIGNMENT :][:size]


@cache
def _keep_freed_memory() -> None:
    """glibc hands memory back to the system unless it has seen a larger block freed.

    Without this, every block is read into new pages, which costs more than the read.
    """
    np.empty(2**25 - 2**16, np.uint8)


def view_of(data: Array) -> memoryview:
    return data.data


def offsets_of(lengths: Array) -> Array:
    """Where each item starts when they are laid end to end, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def at_every_byte(data: Array, dtype: npt.DTypeLike) -> Array:
    """A view whose item `i` is the value that starts at byte `i`. Items overlap."""
    dtype = np.dtype(dtype)
    return np.ndarray((max(len(data) - dtype.itemsize + 1, 0),), dtype, data, strides=(1,))


def load_words(data: Array, positions: Array, dtype: npt.DTypeLike, count: int = 1) -> list[Array]:
    """The `count` little-endian words that follow each byte position.

    Each is spliced from two aligned words: NumPy gathers those five times as fast as unaligned.
    """
    words = data.view(dtype)
    width = words.itemsize
    if len(positions) <= _FEW_LOADS:
        unaligned = at_every_byte(data, dtype)
        places = (positions + width * word if word else positions for word in range(count))
        return [unaligned[np.minimum(place, len(unaligned) - 1)] for place in places]
    index = positions >> (width.bit_length() - 1)
    down = (positions & (width - 1)).astype(words.dtype)
    down <<= 3
    up = 8 * width - down
    loaded = []
    low = words.take(index, mode="clip")
    for _ in range(count):
        index += 1
        high = words.take(index, mode="clip")
        low >>= down
        low |= high << up
        loaded.append(low)
        low = high
    return loaded


def gather(data: Array, starts: Array, width: int) -> Array:
    """The `width` bytes at each start, in a new flat array."""
    if width == 0 or not len(starts):
        return np.empty(0, np.uint8)
    items, index = at_every_byte(data, (np.void, width)), as_slice(starts)
    if isinstance(index, slice):
        return items[index].copy().view(np.uint8)
    if width in (4, 8) and len(starts) > _FEW_LOADS:
        return load_words(data, starts, f"<u{width}")[0].view(np.uint8)
    return items[starts].view(np.uint8)


def all_match(rows: Array, mask: bytes, expected: bytes) -> bool:
    """Whether each row of bytes has the expected bits where the mask is set."""
    count = max(min(_CACHED_BYTES // len(mask), len(rows)), 1)
    # Repeated, since NumPy is slow to broadcast along short rows.
    masks, wanted = np.frombuffer(mask * count, np.uint8), expected * count
    pieces = (rows[first : first + count].ravel() for first in range(0, len(rows), count))
    return all(wanted.startswith((piece & masks[: len(piece)]).data) for piece in pieces)


def concatenated(arrays: Sequence[Array]) -> Array:
    """Large numbers come aligned, so that TensorFlow takes them without a copy."""
    first, size = arrays[0], sum(array.nbytes for array in arrays)
    if size < _CACHED_BYTES or first.dtype.hasobject:
        return np.concatenate(arrays)
    shape = (sum(map(len, arrays)), *first.shape[1:])
    joined: Array = np.concatenate(arrays, out=np.ndarray(shape, first.dtype, new_buffer(size)))
    return joined


def as_slice(positions: Array) -> Array | slice:
    """Evenly spaced positions as a slice, which NumPy indexes without a copy."""
    first, last, count = int(positions[0]), int(positions[-1]), len(positions)
    step = int(positions[1]) - first if count > 1 else 1
    if step <= 0 or last - first != step * (count - 1):
        return positions
    is_even = count <= 3 or (positions[1:] - positions[:-1] == step).all()
    return slice(first, last + 1, step) if is_even else positions


def _objects(data: Array, starts: Array, width: int) -> Array:
    if not width:
        return np.full(len(starts), b"", object)
    return gather(data, starts, width).view((np.void, width)).astype(object)


def _copy_equal(target: Array, to: Array, source: Array, starts: Array, width: int) -> None:
    item = np.uint8 if width == 1 else np.dtype((np.void, width))
    at_every_byte(target, item)[as_slice(to)] = at_every_byte(source, item)[as_slice(starts)]


@dataclass(frozen=True)
class Spans:
    """Span `i` is `data[starts[i]:ends[i]]`. Spans may lie in any order, with gaps between."""

    data: Array
    starts: Array
    ends: Array

    @staticmethod
    def between(data: Array, offsets: Array) -> Spans:
        return Spans(data, offsets[:-1], offsets[1:])

    @staticmethod
    def of(items: Sequence[Buffer]) -> Spans:
        offsets = offsets_of(np.fromiter(map(len, items), np.int64, len(items)))
        padding = bytes(PADDING + -int(offsets[-1]) % 8)
        return Spans.between(np.frombuffer(b"".join([*items, padding]), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: slice | Array) -> Spans:
        return Spans(self.data, self.starts[index], self.ends[index])

    @property
    def lengths(self) -> Array:
        lengths: Array = self.ends - self.starts
        return lengths

    def views(self) -> Iterator[memoryview]:
        """One at a time: a long list of them would keep the garbage collector busy."""
        view = view_of(self.data)
        return (view[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def tolist(self) -> list[bytes]:
        if self._has_few_lengths():
            items: list[bytes] = self._objects_by_length().tolist()
            return items
        view, bounds = (
            view_of(self.data),
            zip(self.starts.tolist(), self.ends.tolist(), strict=True),
        )
        return [view[start:end].tobytes() for start, end in bounds]

    def to_objects(self) -> Array:
        """An object array of `bytes`."""
        if self._has_few_lengths():
            return self._objects_by_length()
        return np.fromiter(self.tolist(), object, len(self))

    def _has_few_lengths(self) -> bool:
        if len(self) < _SPANS_FOR_A_CALL:
            return False
        lengths = self.lengths
        longest = lengths.max()
        return bool(
            longest < _LONG_SPAN and _SPANS_FOR_A_CALL * (longest - lengths.min()) < len(self)
        )

    def _objects_by_length(self) -> Array:
        """Spans of one length become objects in one call, at a quarter of the cost."""
        lengths = self.lengths
        if (lengths == lengths[0]).all():
            return _objects(self.data, self.starts, int(lengths[0]))
        objects, counts = np.empty(len(self), object), np.bincount(lengths)
        by_length = np.argsort(lengths.astype(np.uint16), kind="stable")
        starts, bounds = self.starts.take(by_length), offsets_of(counts).tolist()
        for length in np.flatnonzero(counts).tolist():
            group = slice(bounds[length], bounds[length + 1])
            objects[by_length[group]] = _objects(self.data, starts[group], length)
        return objects

    def gather(self, width: int) -> Array:
        """The bytes of spans that are all `width` long, in a new flat array."""
        return gather(self.data, self.starts, width)

    def packed(self) -> Spans:
        """The same spans, end to end in a new buffer."""
        offsets = offsets_of(self.lengths)
        data = new_buffer(int(offsets[-1]))
        self.copy_to(data, offsets[:-1])
        return Spans.between(data, offsets)

    def joined(self) -> Array:
        """The bytes of all the spans, in a new flat array."""
        packed = self.packed()
        return packed.data[: packed.ends[-1] if len(self) else 0]

    def copy_to(self, target: Array, positions: Array) -> None:
        """Copy span `i` to `target[positions[i]:]`, and touch no other byte."""
        if not len(self):
            return
        lengths = self.lengths
        shortest, longest = int(lengths.min()), int(lengths.max())
        if longest == 0:
            return
        if shortest == longest and longest < 16 * _LONG_SPAN:
            _copy_equal(target, positions, self.data, self.starts, longest)
        elif shortest > 0 and longest <= _SHORT_SPAN:
            last = lengths - 1
            for byte in range(longest):
                step = np.minimum(last, byte)  # A shorter span copies its last byte again.
                target[positions + step] = self.data.take(self.starts + step)
        else:
            self._copy_by_size(target, positions, lengths)

    def _copy_by_size(self, target: Array, positions: Array, lengths: Array) -> None:
        """A span of `w` to `2w - 1` bytes is covered by its first `w` bytes and its last `w`."""
        bits = np.frexp(np.minimum(lengths, _LONG_SPAN))[1]
        for size_class in (np.flatnonzero(np.bincount(bits)[1:])).tolist():
            group = np.flatnonzero(bits == size_class + 1)
            width, spans, to = 1 << size_class, self[group], positions[group]
            if width == _LONG_SPAN:
                view = view_of(target)
                for position, span in zip(to.tolist(), spans.views(), strict=True):
                    view[position : position + len(span)] = span
            else:
                _copy_equal(target, to, self.data, spans.starts, width)
                tail = spans.lengths - width
                _copy_equal(target, to + tail, self.data, spans.starts + tail, width)
