"""A quicker scan for records that all have the keys of the first, in its order.

That is what one writing process usually leaves. No key is looked up: each entry's header is
compared with the first record's, allowing for a payload of another size. In an entry under 128
bytes, all four lengths then differ by the same amount:

    0a len 0a len key 12 len kind len 0a len payload
       ^^^                ^^^      ^^^    ^^^
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..buffers import PADDING, Array, load_words, view_of
from ..spans import Spans
from ..wire import BYTES, FIELD_1, FIELD_2, FLOATS, INTS, MORE, Irregular, read_field
from .any_order import find_sections
from .entries import read_entries


class Lists(NamedTuple):
    """One key's list in every record. `heads` are as in `scan.Entries`, in their low bits."""

    kinds: Array | int
    payloads: Spans
    heads: Array


def scan_same_order(records: Spans) -> Iterator[tuple[bytes, Lists]]:
    """Each key, with its lists.

    Raises `Irregular` if the records differ, which may show only at the end: use no span before.
    """
    irregular = np.zeros(len(records), bool)
    features, _ = find_sections(records, False, irregular)
    if irregular.any():
        raise Irregular
    data, cursors, limit = records.data, features.starts, int(features.ends[0])
    while (position := int(cursors[0])) < limit:
        key, header, kind = _first_entry(view_of(data), position, limit)
        lists = _like_header(data, cursors, header, kind) if header else None
        lists = lists or _any_entries(data, cursors, features.ends, key)
        yield key, lists
        cursors = lists.payloads.ends
    if (cursors != features.ends).any():
        raise Irregular


def _first_entry(data: memoryview, position: int, limit: int) -> tuple[bytes, bytes, int]:
    """The key and, if the list is one field of a usual entry, all before that field's body."""
    entry_tag, start, end = read_field(data, position, limit)
    key_tag, key_start, key_end = read_field(data, start, end)
    key, tags, start = data[key_start:key_end].tobytes(), [entry_tag, key_tag], key_end
    while len(tags) < 5 and start < end:
        tag, start, inner_end = read_field(data, start, end)
        tags.append(tag if inner_end == end else 0)
    for kind in (BYTES, FLOATS, INTS):
        if tags == [FIELD_1, FIELD_1, FIELD_2, kind, FIELD_1] and start - position <= PADDING:
            return key, data[position:start].tobytes(), kind
    return key, b"", 0


@lru_cache(maxsize=4096)
def _template(header: bytes) -> tuple[Array, Array | None, int]:
    """The header's words, a 1 in them at each length if it is short, and the last word's mask."""
    size, padding = len(header), -len(header) % 8
    words, lengths = (
        np.frombuffer(header + bytes(padding), "<u8"),
        np.zeros(size + padding, np.uint8),
    )
    lengths[[1, size - 5, size - 3, size - 1]] = 1
    is_short = max(header[1], header[3]) < MORE and size == header[3] + 10
    return words, lengths.view("<u8") if is_short else None, 2 ** (64 - 8 * padding) - 1


def _like_header(data: Array, cursors: Array, header: bytes, kind: int) -> Lists | None:
    expected, lengths, last_mask = _template(header)
    # A BytesList's payload is its whole body, with the tag and length of its one item.
    start = header.rindex(FIELD_1, 0, len(header) - 1) if kind == BYTES else len(header)
    words = load_words(data, cursors, "<u8", -(-max(len(header), start + 4) // 8))
    heads, words = _four_bytes(words, start), words[: len(expected)]
    words[-1] &= np.uint64(last_mask)
    _, body, size = read_field(header, 0, 2**62)
    ends = cursors + size
    if not all((word == each).all() for word, each in zip(words, expected, strict=True)):
        if lengths is None:
            return None
        entry_lengths = words[0] >> 8 & 0xFF
        if entry_lengths.max() >= MORE or entry_lengths.min() < len(header) - body:
            return None
        growth = entry_lengths - np.uint64(header[1])  # Below zero it wraps, and still adds right.
        for word, each, ones in zip(words, expected, lengths, strict=True):
            if ((word - growth * ones if ones else word) != each).any():
                return None
        ends += growth.view(np.int64)
    return Lists(kind, Spans(data, cursors + start, ends), heads)


def _four_bytes(words: list[Array], offset: int) -> Array:
    word, shift = divmod(8 * offset, 64)
    loaded: Array = words[word] >> np.uint64(shift)
    return loaded | words[word + 1] << np.uint64(64 - shift) if shift > 32 else loaded


def _any_entries(data: Array, cursors: Array, limits: Array, key: bytes) -> Lists:
    keys, kinds, payloads, canonical = read_entries(data, cursors)
    if not (canonical & (payloads.ends <= limits) & (keys.lengths == len(key))).all():
        raise Irregular
    if keys.gather(len(key)).tobytes() != key * len(cursors):
        raise Irregular
    return Lists(kinds, payloads, load_words(data, payloads.starts, "<u4")[0])
