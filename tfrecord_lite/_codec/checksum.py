"""CRC32C and TFRecord's masking of it. The only module that calls `crc32c`, which is LGPL."""

from __future__ import annotations

import io
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from itertools import islice
from typing import Any

import numpy as np

from .buffers import Array, Buffer
from .spans import Spans

_MASK_DELTA = 0xA282EAD8
_WORD = 0xFFFFFFFF
_SHORT_SPAN = 256  # Up to here, a copy of a span is cheaper to make than a view of it.


@cache
def _library() -> Callable[..., int]:
    import crc32c  # Late: it takes nearly half as long to import as NumPy.

    return crc32c.crc32c


def crc(data: Any, running: int = 0) -> int:
    """Return the CRC32C of a buffer, continuing from `running`."""
    return _library()(data, running)


def joined_crc(crcs: Sequence[int], sizes: Sequence[int]) -> int:
    """Return the CRC of concatenated byte strings, given the CRC and the size of each.

    A CRC is linear, so a prefix changes a string's CRC as it changes that of as many zero bytes.
    """
    total, zeros = 0, memoryview(bytes(max(sizes, default=0)))
    for own, size in zip(crcs, sizes, strict=True):
        total = own ^ crc(zeros[:size], total) ^ crc(zeros[:size])
    return total


def masked_crc(data: Any) -> int:
    value = _library()(data)
    return ((value >> 15 | value << 17) + _MASK_DELTA) & _WORD


def mask(crcs: Array) -> Array:
    masked: Array = (crcs >> 15 | crcs << 17) + np.uint32(_MASK_DELTA)
    return masked


def unmask(masked: Array) -> Array:
    rotated = masked - np.uint32(_MASK_DELTA)
    crcs: Array = rotated << 15 | rotated >> 17
    return crcs


def masked_crcs(spans: Spans) -> Array:
    """Return the checksums of spans that lie in order."""
    items: Iterable[Buffer] = spans.views()
    if len(spans) and spans.ends[-1] - spans.starts[0] < _SHORT_SPAN * len(spans):
        # Read spans and gaps in turn and drop the gaps, which needs no Python loop.
        read = io.BytesIO(spans.data[spans.starts[0] : spans.ends[-1]].data).read
        sizes = np.diff(np.column_stack([spans.starts, spans.ends]).ravel())
        items = islice(map(read, sizes.tolist()), 0, None, 2)
    return mask(np.fromiter(map(_library(), items), np.uint32, len(spans)))


@cache
def _length_tables() -> Array:
    """Tabulate, in row `i`, what each value of byte `i` adds to the CRC of eight zero bytes."""
    crcs = [
        [crc((value << 8 * byte).to_bytes(8, "little")) for value in range(256)]
        for byte in range(4)
    ]
    tables: Array = np.array(crcs, np.uint32) ^ np.uint32(crc(bytes(8)))
    return tables


def masked_length_crcs(lengths: Array) -> Array:
    """Return the header checksums for lengths under 2**32.

    A CRC is linear, so it is the XOR of one table entry for each byte of the length.
    """
    crcs = np.full(len(lengths), crc(bytes(8)), np.uint32)
    length_bytes = lengths.astype("<u4").view(np.uint8)
    for byte, table in enumerate(_length_tables()):
        crcs ^= table.take(length_bytes[byte::4])
    return mask(crcs)
