"""Scan a block of Examples that all have the keys of the first record, in the same order.

One writing process usually leaves such records, and then no key has to be looked up. We keep one
cursor for each record, all at the same entry. The first record's entry is parsed in Python. For the
others, NumPy only checks that the bytes under their cursors match it, and then all cursors move on.

What is compared is the entry's *header*: everything before its values. It holds the key and the
kind of list, inside five fields that each start with a tag (in hex here) and a length. The entry
holds the key and the Feature, which holds the list, which holds the values (see `wire`):

    0a len  0a len key  12 len  kind len  0a len  values
       ^^^                 ^^^       ^^^     ^^^
    entry   key         Feature list      packed numbers, or one bytes item

Each entry of the block is read in the first of these ways that works:

1. Every header equals the first record's. The values then have one size too.
2. The values differ in size. If a record's are `growth` bytes longer, each of the four marked
   lengths is `growth` larger, and nothing else changes. That holds while a length fits in one byte,
   so for entries under 128 bytes. We subtract the growth from those four bytes, and compare again.
   If the first record has the lengths 12, 7, 5 and 3, an entry of 15 must have 10, 8 and 6.
3. Every record's entry is parsed field by field, and only the keys are compared. This serves long
   entries of varying size, lists of several strings, and empty lists.

If the keys differ, `NeedsSlowPath` is raised, and the caller uses `any_order` for the whole block.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..buffers import PADDING, Array, gather, load_words, view_of
from ..spans import Spans
from ..wire import (
    BYTES,
    FIELD_1,
    FIELD_2,
    FLOATS,
    INTS,
    KEY_LENGTH_AT,
    MORE,
    TAGS_AND_LENGTHS,
    NeedsSlowPath,
    read_field,
)
from .any_order import find_sections
from .fields import read_entries

_ENTRY_LENGTH_AT = 1


class Lists(NamedTuple):
    """One key's list in every record."""

    kinds: Array | int  # An int if all the records have one kind.
    payloads: Spans
    # Each payload's first four bytes, in the low bits. They hold most scalars whole, and loading
    # them now, with the header, saves the decoder a second trip to memory.
    heads: Array


def scan_same_order(records: Spans) -> Iterator[tuple[bytes, Lists]]:
    """Yield each key of the first record, with its list in every record.

    Raises `NeedsSlowPath` if the records differ. A cursor may run past its record's end, which
    shows only after the last key, so use no payload until the iteration is over.
    """
    irregular = np.zeros(len(records), bool)
    # The span of each record's map of features. A record with feature lists too is irregular.
    features, _ = find_sections(records, sequence=False, irregular=irregular)
    if irregular.any():
        raise NeedsSlowPath
    data, cursors, limit = records.data, features.starts, int(features.ends[0])
    while (position := int(cursors[0])) < limit:
        key, header, kind = _parse_first_entry(view_of(data), position, limit)
        lists = _match_headers(data, cursors, header, kind) if header else None
        lists = lists or _parse_all_entries(data, cursors, features.ends, key)
        yield key, lists
        cursors = lists.payloads.ends  # The payload is the last thing in an entry.
    if (cursors != features.ends).any():  # Some record has more entries than the first, or fewer.
        raise NeedsSlowPath


def _parse_first_entry(data: memoryview, position: int, limit: int) -> tuple[bytes, bytes, int]:
    """Return the key, header and kind of the first record's entry at `position`.

    The header is empty unless the entry has just the form in the diagram above.
    """
    entry_tag, start, end = read_field(data, position, limit)
    key_tag, key_start, key_end = read_field(data, start, end)
    key, tags, start = data[key_start:key_end].tobytes(), [entry_tag, key_tag], key_end
    # Step into the Feature, its list and the list's one field. Each must run to the entry's end.
    while len(tags) < 5 and start < end:
        tag, start, inner_end = read_field(data, start, end)
        tags.append(tag if inner_end == end else 0)  # No tag is 0, so that matches nothing.
    is_loadable = start - position <= PADDING  # Every buffer ends with this much padding.
    for kind in (BYTES, FLOATS, INTS):
        if tags == [FIELD_1, FIELD_1, FIELD_2, kind, FIELD_1] and is_loadable:
            return key, data[position:start].tobytes(), kind
    return key, b"", 0


@lru_cache(maxsize=4096)
def _header_as_words(header: bytes) -> tuple[Array, Array | None, int]:
    """Prepare a header for comparing eight bytes at a time.

    Return it as uint64s, the same number of uint64s with a 1 in each of its four length bytes (None
    for an entry of 128 bytes or more), and a mask that clears what follows it in the last word.
    """
    size, padding = len(header), -len(header) % 8
    words = np.frombuffer(header + bytes(padding), "<u8")
    ones = np.zeros(size + padding, np.uint8)
    # The header's last six bytes are three tags, each followed by its length.
    ones[[_ENTRY_LENGTH_AT, size - 5, size - 3, size - 1]] = 1
    entry_length, key_length = header[_ENTRY_LENGTH_AT], header[KEY_LENGTH_AT]
    # A length under MORE (128) takes one byte. The header's size shows whether the inner ones do.
    is_short = max(entry_length, key_length) < MORE and size == key_length + TAGS_AND_LENGTHS
    return words, ones.view("<u8") if is_short else None, 2 ** (64 - 8 * padding) - 1


def _match_headers(data: Array, cursors: Array, header: bytes, kind: int) -> Lists | None:
    """Parse the entry at each cursor by comparing it with the first record's header.

    These are ways 1 and 2 in the module's docstring. Return None unless one works for all.
    """
    expected, ones, last_mask = _header_as_words(header)
    # A numeric payload is the packed values. A BytesList may have many items, so its payload has
    # each one's tag and length, and starts at the last tag. A final length may look like a tag.
    start = header.rindex(FIELD_1, 0, len(header) - 1) if kind == BYTES else len(header)
    word_count = -(-max(len(header), start + 4) // 8)  # Enough for the header and the heads.
    loaded = gather(data, np.minimum(cursors, len(data) - 8 * word_count), 8 * word_count)
    words = list(loaded.view("<u8").reshape(-1, word_count).T.copy())  # Word i of each record.
    heads, words = _bytes_at(words, start), words[: len(expected)]
    words[-1] &= np.uint64(last_mask)
    _, body_start, entry_bytes = read_field(header, 0, 2**62)  # No limit: the values are not here.
    ends = cursors + entry_bytes
    if not all((word == each).all() for word, each in zip(words, expected, strict=True)):
        if ones is None:
            return None
        entry_lengths = words[0] >> 8 * _ENTRY_LENGTH_AT & 0xFF
        # No length may grow past one byte or shrink below zero. Then no byte carries into the next,
        # and subtracting from a whole word is the same as subtracting from each length.
        if entry_lengths.max() >= MORE or entry_lengths.min() < len(header) - body_start:
            return None
        # A negative growth wraps around as a uint64. The arithmetic is modulo 2**64, so it holds.
        growth = entry_lengths - np.uint64(header[_ENTRY_LENGTH_AT])
        for word, each, length_bytes in zip(words, expected, ones, strict=True):
            # The product has the growth in each length byte, so one subtraction undoes them all.
            if ((word - growth * length_bytes if length_bytes else word) != each).any():
                return None
        ends += growth.view(np.int64)
    return Lists(kind, Spans(data, cursors + start, ends), heads)


def _bytes_at(words: list[Array], offset: int) -> Array:
    """Return words whose low four bytes are the bytes at `offset`, which may span two `words`."""
    word, shift = divmod(8 * offset, 64)
    loaded: Array = words[word] >> np.uint64(shift)
    runs_on = shift > 64 - 32
    return loaded | words[word + 1] << np.uint64(64 - shift) if runs_on else loaded


def _parse_all_entries(data: Array, cursors: Array, limits: Array, key: bytes) -> Lists:
    """Parse the entry at each cursor in full. Raise `NeedsSlowPath` unless all have this key."""
    keys, kinds, payloads, canonical = read_entries(data, cursors)
    if not (canonical & (payloads.ends <= limits) & (keys.lengths == len(key))).all():
        raise NeedsSlowPath
    if keys.gather(len(key)).tobytes() != key * len(cursors):
        raise NeedsSlowPath
    return Lists(kinds, payloads, load_words(data, payloads.starts, "<u4"))
