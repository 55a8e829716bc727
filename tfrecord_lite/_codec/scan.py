"""Find every map entry of a block of records: its record, key, kind and payload.

Records are walked in lockstep, so the order of their keys costs nothing. The few that are not in
the canonical form (see `wire`) are rewritten by the protobuf runtime and scanned again.

A payload is the packed bytes of a numeric list, or the body of a BytesList or FeatureList. The
scan does not look inside it: `lists` does.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from .._errors import DecodeError
from .example import canonical_form
from .fields import Fields, joined, read_fields, walk
from .keys import KeyTable
from .spans import Array, Spans
from .wire import BYTES, FIELD_1, FIELD_2, FLOATS, INTS, NO_KIND, STEPS, Irregular

# Enough to hide NumPy's cost for each call, few enough to stay in the processor's cache.
_ENTRIES_AT_ONCE = 6000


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
    context, feature_lists = _find_sections(records, sequence, irregular)
    for section, holds_steps in ((context, False), (feature_lists, True)):
        for entries in _regrouped(walk(section, irregular)):
            yield _read_entries(section, entries, keys, holds_steps, irregular)


def _find_sections(records: Spans, sequence: bool, irregular: Array) -> tuple[Spans, Spans]:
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


def _regrouped(steps: Iterable[Fields]) -> Iterator[Fields]:
    waiting: list[Fields] = []
    count = 0
    for step in steps:
        waiting.append(step)
        count += len(step.owners)
        if count >= _ENTRIES_AT_ONCE * 2 // 3:
            yield joined(waiting)
            waiting, count = [], 0
    if waiting:
        yield joined(waiting)


def _read_entries(
    section: Spans, entries: Fields, keys: KeyTable, holds_steps: bool, irregular: Array
) -> Entries:
    data, ends = section.data, entries.ends
    key_tags, key_starts, key_ends = read_fields(data, entries.starts)
    value_tags, value_starts, value_ends = read_fields(data, key_ends)
    sound = (entries.tags == FIELD_1) & (key_tags == FIELD_1) & (value_tags == FIELD_2)
    sound &= value_ends == ends
    if holds_steps:
        kinds, starts = np.full(len(ends), STEPS, np.uint8), value_starts
    else:
        kinds, starts, sound_features = read_features(Spans(data, value_starts, ends))
        sound &= sound_features
    if not sound.all():
        irregular[entries.owners[~sound]] = True
        key_ends = np.where(sound, key_ends, 0)
        key_starts = np.where(sound, key_starts, 0)
    numbers = keys.number(Spans(data, key_starts, key_ends))
    return Entries(entries.owners, numbers, kinds, starts, ends)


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
