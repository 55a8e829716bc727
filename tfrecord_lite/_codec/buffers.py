"""Allocate padded byte buffers, and load values from many offsets in a buffer at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Buffer = bytes | bytearray | memoryview
Allocate = Callable[[int], Array]  # `new_buffer`, or one like it.

# Spare bytes after the data, so that a word or a key can be loaded whole at any byte of it.
PADDING = 128
_HAS_NARROW_INTEGERS = np.dtype(int).itemsize < 8
ALIGNMENT = 64
_PAGE_BYTES, _CACHED_BYTES = 2**12, 2**17
_FEW_LOADS = 1024  # Up to this many, one unaligned gather beats splicing aligned words.


def padded_size(size: int) -> int:
    return (size + PADDING + 7) & ~7


def new_buffer(size: int) -> Array:
    """Allocate `size` bytes, aligned, with `PADDING` to spare and a whole number of words long."""
    size = padded_size(size)
    if size < _PAGE_BYTES:
        return np.empty(size, np.uint8)
    # Some processors copy four times as slowly between addresses that are a few bytes out of
    # step within their pages, as the page cache and a large malloc always are.
    keep_freed_memory()
    data = np.empty(size + ALIGNMENT, np.uint8)
    return data[-data.ctypes.data % ALIGNMENT :][:size]


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing freed blocks back to the system, by freeing one larger block.

    Without this, every block is read into new pages, which costs more than the read.
    """
    np.empty(2**25 - 2**16, np.uint8)


def view_of(data: Array) -> memoryview:
    return data.data


def offsets_of(lengths: Array) -> Array:
    """Return where each item starts when they are laid end to end, and where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def at_every_byte(data: Array, dtype: npt.DTypeLike) -> Array:
    """Return a view whose item `i` is the value that starts at byte `i`. Items overlap."""
    dtype = np.dtype(dtype)
    return np.ndarray((max(len(data) - dtype.itemsize + 1, 0),), dtype, data, strides=(1,))


def load_words(data: Array, positions: Array, dtype: npt.DTypeLike) -> Array:
    """Return the little-endian word at each byte position.

    Each is spliced from two aligned words: NumPy gathers those five times as fast as unaligned.
    """
    if len(positions) <= _FEW_LOADS:
        unaligned = at_every_byte(data, dtype)
        loaded: Array = unaligned[np.minimum(positions, len(unaligned) - 1)]
        return loaded
    words = data.view(dtype)
    width = words.itemsize
    index = positions >> (width.bit_length() - 1)
    down = (positions & (width - 1)).astype(words.dtype)
    down <<= 3
    loaded = words.take(index, mode="clip")
    loaded >>= down
    index += 1
    loaded |= words.take(index, mode="clip") << 8 * width - down
    return loaded


def gather(data: Array, starts: Array, width: int) -> Array:
    """Return the `width` bytes at each start, in a new flat array."""
    if width == 0 or not len(starts):
        return np.empty(0, np.uint8)
    items, index = at_every_byte(data, (np.void, width)), as_slice(starts)
    if isinstance(index, slice):
        return items[index].copy().view(np.uint8)
    if width in (4, 8) and len(starts) > _FEW_LOADS:
        return load_words(data, starts, f"<u{width}").view(np.uint8)
    return items[starts].view(np.uint8)


def all_match(rows: Array, mask: bytes, expected: bytes) -> bool:
    """Tell whether each row of bytes has the expected bits where the mask is set."""
    # Tile the mask and the expected bytes, since NumPy is slow to broadcast along short rows.
    count = max(min(_CACHED_BYTES // len(mask), len(rows)), 1)
    masks, wanted = np.frombuffer(mask * count, np.uint8), expected * count
    pieces = (rows[first : first + count].ravel() for first in range(0, len(rows), count))
    return all(wanted.startswith((piece & masks[: len(piece)]).data) for piece in pieces)


def concatenated(arrays: Sequence[Array]) -> Array:
    """Concatenate arrays. A large result is aligned, so that TensorFlow takes it without a copy."""
    first, size = arrays[0], sum(array.nbytes for array in arrays)
    if size < _CACHED_BYTES or first.dtype.hasobject:
        return np.concatenate(arrays)
    shape = (sum(map(len, arrays)), *first.shape[1:])
    joined: Array = np.concatenate(arrays, out=np.ndarray(shape, first.dtype, new_buffer(size)))
    return joined


def as_slice(positions: Array) -> Array | slice:
    """Turn evenly spaced positions into a slice, which NumPy indexes without a copy."""
    first, last, count = int(positions[0]), int(positions[-1]), len(positions)
    step = int(positions[1]) - first if count > 1 else 1
    if step <= 0 or last - first != step * (count - 1):
        return positions
    is_even = count <= 3 or (positions[1:] - positions[:-1] == step).all()
    return slice(first, last + 1, step) if is_even else positions


def as_numpy(value: Any) -> Array:
    """Call `np.asarray`, but take Python's integers as int64 on Windows with NumPy 1 too."""
    array = np.asarray(value)
    if _HAS_NARROW_INTEGERS and array.dtype in (np.int32, np.uint32) and _has_python_int(value):
        return array.astype(np.int64)
    return array


def _has_python_int(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_python_int, value))
    return type(value) in (int, range)
