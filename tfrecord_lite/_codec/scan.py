"""Find every map entry of a block of records: its record, key, kind and payload.

Records are walked in lockstep, so the order of their keys costs nothing. The few that are not in
the canonical form (see `wire`) are rewritten by the protobuf runtime and scanned again.

A payload is the packed bytes of a numeric list, or the body of a BytesList or FeatureList. The
scan does not look inside it: `lists` does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._errors import DecodeError
from .example import canonical_form
from .fields import find_fields, read_fields
from .keys import KeyTable
from .spans import Array, Spans, load_words
from .wire import BYTES, FIELD_1, FIELD_2, FLOATS, INTS, MORE, NO_KIND, STEPS, Irregular

# Enough to hide NumPy's cost for each call, few enough to stay in the last-level cache.
_ENTRIES_AT_ONCE = 2**15

# Little-endian words for `_read_values`. The header is that of an empty payload.
_SHORT_HEADER_BYTES = 6
_SHORT_HEADER = np.uint64(0x00_0A_02_00_04_12)
_SHORT_HEADER_BUT_KIND = np.uint64(0xFF_FF_FF_00_FF_FF)
_EACH_LENGTH = np.uint64(0x01_00_01_00_01_00)


class Entries(NamedTuple):
    """Map entries. Those of one record come in their order on the wire."""

    records: Array
    keys: Array
    kinds: Array
    starts: Array
    ends: Array

    def only(self, chosen: Array) -> Entries:
        return Entries(*(column[chosen] for column in self))


def scan(records: Spans, keys: KeyTable, *, sequence: bool) -> tuple[Array, list[Entries]]:
    """The buffer that the payloads lie in, and the entries, in groups.

    Raises `Irregular` if a record is malformed. New keys are added to `keys`, UTF-8 or not.
    """
    irregular = np.zeros(len(records), bool)
    groups = list(_scan_canonical(records, keys, sequence, irregular))
    if not irregular.any():
        return records.data, groups
    if len(records.data) > 2 * records.lengths.sum() + 2**20:
        # The buffer is about to be copied, and most of it belongs to other blocks.
        return scan(records.packed(), keys, sequence=sequence)
    odd = np.flatnonzero(irregular)
    try:
        rewritten = Spans.of([canonical_form(r, sequence=sequence) for r in records[odd].views()])
    except DecodeError:
        raise Irregular from None
    groups = [group.only(~irregular[group.records]) for group in groups]
    shift = len(records.data)
    for group in _scan_canonical(rewritten, keys, sequence, np.zeros(len(odd), bool)):
        moved = group._replace(starts=group.starts + shift, ends=group.ends + shift)
        groups.append(moved._replace(records=odd[group.records]))
    return np.concatenate([records.data, rewritten.data]), groups


def _scan_canonical(
    records: Spans, keys: KeyTable, sequence: bool, irregular: Array
) -> Iterator[Entries]:
    context, feature_lists = find_sections(records, sequence, irregular)
    for section, holds_steps in ((context, False), (feature_lists, True)):
        positions, counts = find_fields(section, irregular)
        owners = np.arange(len(records)).repeat(counts)
        for first in range(0, len(positions), _ENTRIES_AT_ONCE):
            some = slice(first, first + _ENTRIES_AT_ONCE)
            kinds, payloads, names, sound = read_entries(records.data, positions[some], holds_steps)
            if not sound.all():
                irregular[owners[some][~sound]] = True
                names = Spans(names.data, names.starts * sound, names.ends * sound)
            yield Entries(owners[some], keys.number(names), kinds, payloads.starts, payloads.ends)


def find_sections(records: Spans, sequence: bool, irregular: Array) -> tuple[Spans, Spans]:
    """Each record's Features, then its FeatureLists. One that is absent is an empty span."""
    sections, cursors = [], records.starts
    for tag in (FIELD_1, FIELD_2):
        if (tag == FIELD_2 and not sequence) or (cursors == records.ends).all():
            sections.append(Spans(records.data, cursors, cursors))
            continue
        tags, starts, ends = read_fields(records.data, cursors)
        present = (tags == tag) & (ends <= records.ends)
        if not present.all():
            starts, ends = np.where(present, starts, cursors), np.where(present, ends, cursors)
        sections.append(Spans(records.data, starts, ends))
        cursors = ends
    irregular |= cursors != records.ends
    return sections[0], sections[1]


def read_entries(
    data: Array, positions: Array, holds_steps: bool = False
) -> tuple[Array, Spans, Spans, Array]:
    """Each map entry's kind, payload and key, and whether it is in the canonical form."""
    tags, starts, ends = read_fields(data, positions)
    key_tags, key_starts, key_ends = read_fields(data, starts)
    read = _read_feature_lists if holds_steps else _read_values
    kinds, payload_starts, sound = read(Spans(data, key_ends, ends))
    sound &= (tags == FIELD_1) & (key_tags == FIELD_1)
    return kinds, Spans(data, payload_starts, ends), Spans(data, key_starts, key_ends), sound


def _read_feature_lists(values: Spans) -> tuple[Array, Array, Array]:
    tags, starts, ends = read_fields(values.data, values.starts)
    return np.full(len(values), STEPS, np.uint8), starts, (tags == FIELD_2) & (ends == values.ends)


def _read_values(values: Spans) -> tuple[Array, Array, Array]:
    """As `read_features`, from the tag before the Feature.

    Most values are under 128 bytes, with one packed field or one string. Their six header bytes
    then follow from their size `n`, but for the kind, and one comparison checks them all:

        12 n-2   kind n-4   0a n-6
    """
    headers = load_words(values.data, values.starts, "<u8")[0]
    kinds = (headers >> 16).astype(np.uint8)
    payload_sizes = (values.ends - values.starts - _SHORT_HEADER_BYTES).view(np.uint64)
    headers &= _SHORT_HEADER_BUT_KIND
    headers -= payload_sizes * _EACH_LENGTH
    is_bytes = kinds == BYTES
    sound = (headers == _SHORT_HEADER) & (payload_sizes < MORE - 4)
    sound &= is_bytes | (kinds == FLOATS) | (kinds == INTS)
    starts = values.starts + (_SHORT_HEADER_BYTES - 2 * is_bytes.view(np.uint8))
    if not sound.all():
        other = np.flatnonzero(~sound)
        tags, feature_starts, ends = read_fields(values.data, values.starts[other])
        features = Spans(values.data, feature_starts, values.ends[other])
        kinds[other], starts[other], canonical = read_features(features)
        sound[other] = canonical & (tags == FIELD_2) & (ends == features.ends)
    return kinds, starts, sound


def read_features(features: Spans) -> tuple[Array, Array, Array]:
    """Each Feature's kind, where its payload starts, and whether it is in the canonical form."""
    data, ends = features.data, features.ends
    kinds, list_starts, list_ends = read_fields(data, features.starts)
    packed_tags, starts, packed_ends = read_fields(data, list_starts)
    numeric = (kinds == FLOATS) | (kinds == INTS)
    fills_feature = list_ends == ends
    sound = numeric & fills_feature & (packed_tags == FIELD_1) & (packed_ends == ends)
    if not sound.all():
        other = np.flatnonzero(~sound)
        kindless = features.starts[other] == ends[other]
        whole_list = (kinds[other] == BYTES) | (
            numeric[other] & (list_starts[other] == ends[other])
        )
        sound[other] = kindless | (whole_list & fills_feature[other])
        starts[other] = np.minimum(list_starts[other], ends[other])
        kinds[other[kindless]] = NO_KIND
    return kinds, starts, sound
