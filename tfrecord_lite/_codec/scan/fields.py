"""Parse many messages in lockstep: each has a cursor, and each step advances all by one field.

In a malformed message a cursor may point anywhere. Every load is clipped to the buffer, and such a
message is flagged before any of its spans is used.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..buffers import Array, all_match, offsets_of, view_of
from ..spans import Spans
from ..wire import (
    BYTES,
    FIELD_1,
    FIELD_2,
    FLOATS,
    INTS,
    MAX_LENGTH_BYTES,
    MORE,
    NO_KIND,
    STEPS,
    NeedsSlowPath,
    read_field,
)

# With fewer messages left than this, a Python loop beats NumPy's cost for each call.
_FEW_MESSAGES = 24
_LONG_ITEM = 2**10
_PAST_ANY_END = 2**40


def read_fields(data: Array, positions: Array) -> tuple[Array, Array, Array]:
    """Return the tag, start and end of the length-delimited field at each position."""
    return data.take(positions, mode="clip"), *_read_lengths(data, positions)


def _read_lengths(data: Array, positions: Array) -> tuple[Array, Array]:
    first_bytes = data[1:].take(positions, mode="clip")
    starts, lengths = positions + 2, first_bytes.astype(np.int64)
    if first_bytes.max(initial=0) >= MORE:
        goes_on = first_bytes >= MORE
        for shift in range(7, 7 * MAX_LENGTH_BYTES, 7):
            next_bytes = data.take(starts, mode="clip")
            starts += goes_on
            lengths += (next_bytes.astype(np.int64) - 1) * goes_on << shift  # The 1 clears MORE.
            goes_on &= next_bytes >= MORE
            if not goes_on.any():
                break
        else:
            lengths[goes_on] = _PAST_ANY_END
    lengths += starts
    return starts, lengths


def find_fields(messages: Spans, irregular: Array) -> tuple[Array, Array]:
    """Return where the fields of each message start, message by message, and how many each has.

    If the fields of message `i` do not end at its end, set `irregular[i]` and leave them out.
    """
    counts = np.zeros(len(messages), np.int64)
    owners = np.flatnonzero(messages.starts < messages.ends)
    cursors, limits, steps = messages.starts[owners], messages.ends[owners], []
    while len(owners) > _FEW_MESSAGES:
        steps.append((owners, cursors))
        cursors = _read_lengths(messages.data, cursors)[1]
        going = cursors < limits
        if not going.all():
            counts[owners] = len(steps)
            irregular[owners[cursors > limits]] = True
            left = np.flatnonzero(going)
            owners, cursors, limits = owners.take(left), cursors.take(left), limits.take(left)
    rests = _walk_singly(messages.data, owners, cursors, limits, irregular)
    counts[owners] = [len(steps) + len(rest) for rest in rests]
    splits = offsets_of(counts)
    positions = np.empty(splits[-1], np.int64)
    for number, (step_owners, step_cursors) in enumerate(steps):
        positions[number:][splits.take(step_owners)] = step_cursors
    for owner, rest in zip(owners.tolist(), rests, strict=True):
        positions[splits[owner] + len(steps) : splits[owner + 1]] = rest
    if irregular.any():
        return positions[~irregular.repeat(counts)], counts * ~irregular
    return positions, counts


def _walk_singly(
    data: Array, owners: Array, cursors: Array, limits: Array, irregular: Array
) -> list[list[int]]:
    view, found = view_of(data), []
    for owner, cursor, limit in zip(
        owners.tolist(), cursors.tolist(), limits.tolist(), strict=True
    ):
        positions = []
        try:
            while cursor < limit:
                positions.append(cursor)
                cursor = read_field(view, cursor, limit)[2]
        except NeedsSlowPath:
            irregular[owner] = True
        found.append(positions)
    return found


def split_repeated(lists: Spans) -> tuple[Spans, Array]:
    """Return the items of BytesLists or FeatureLists, in order, and how many each list holds."""
    data = lists.data
    tags, starts, ends = read_fields(data, lists.starts)
    if (ends == lists.ends).all() and (tags == FIELD_1).all():
        return Spans(data, starts, ends), np.ones(len(lists), np.int64)
    if equal := equal_items(lists):
        return equal.spans(), equal.counts
    irregular = np.zeros(len(lists), bool)
    positions, counts = find_fields(lists, irregular)
    tags, starts, ends = read_fields(data, positions)
    if irregular.any() or (tags != FIELD_1).any():
        raise NeedsSlowPath
    return Spans(data, starts, ends), counts


class EqualItems(NamedTuple):
    """BytesList items that are all the same size, and how many of them each list has."""

    data: Array
    header_bytes: int
    field_bytes: int
    counts: Array

    def rows(self) -> Array:
        return self.data[: self.counts.sum() * self.field_bytes].reshape(-1, self.field_bytes)

    def contents(self) -> Array:
        """Return the items with a void dtype, which casts to `bytes`.

        The dtype `S` would drop trailing NUL bytes.
        """
        rows = self.rows()[:, self.header_bytes :]
        return rows.view((np.void, rows.shape[1]))[:, 0]

    def spans(self) -> Spans:
        bounds = np.arange(self.counts.sum() + 1) * self.field_bytes
        return Spans(self.data, bounds[:-1] + self.header_bytes, bounds[1:])


def equal_items(lists: Spans) -> EqualItems | None:
    """Split lists whose items all have one small size, such as pixels, or return None."""
    if not len(lists) or lists.starts[0] == lists.ends[0]:
        return None
    first, limit = int(lists.starts[0]), int(lists.ends[0])
    tag, start, end = read_field(view_of(lists.data), first, limit)
    if tag != FIELD_1 or not start < end < min(limit, first + _LONG_ITEM):
        return None
    counts, rests = np.divmod(lists.lengths, end - first)
    if rests.any():
        return None
    equal = EqualItems(lists.packed().data, start - first, end - first, counts)
    header, content = lists.data[first:start].tobytes(), bytes(end - start)
    is_equal = all_match(equal.rows(), b"\xff" * len(header) + content, header + content)
    return equal if is_equal else None


class ParsedEntries(NamedTuple):
    """The results of parsing map entries. They are meaningless where `canonical` is False."""

    keys: Spans
    kinds: Array
    payloads: Spans
    canonical: Array


def read_entries(data: Array, positions: Array, holds_steps: bool = False) -> ParsedEntries:
    tags, starts, ends = read_fields(data, positions)
    key_tags, key_starts, key_ends = read_fields(data, starts)
    value_tags, starts, value_ends = read_fields(data, key_ends)
    canonical = (tags == FIELD_1) & (key_tags == FIELD_1)
    canonical &= (value_tags == FIELD_2) & (value_ends == ends)
    if holds_steps:
        kinds = np.full(len(positions), STEPS, np.uint8)
    else:
        kinds, starts, canonical_features = read_features(Spans(data, starts, ends))
        canonical &= canonical_features
    keys, payloads = Spans(data, key_starts, key_ends), Spans(data, starts, ends)
    return ParsedEntries(keys, kinds, payloads, canonical)


def read_features(features: Spans) -> tuple[Array, Array, Array]:
    """Return each Feature's kind, where its payload starts, and whether it is canonical."""
    data, ends = features.data, features.ends
    kinds, list_starts, list_ends = read_fields(data, features.starts)
    packed_tags, starts, packed_ends = read_fields(data, list_starts)
    numeric = (kinds == FLOATS) | (kinds == INTS)
    fills_feature = list_ends == ends
    valid = numeric & fills_feature & (packed_tags == FIELD_1) & (packed_ends == ends)
    if not valid.all():
        other = np.flatnonzero(~valid)
        kindless = features.starts[other] == ends[other]
        whole_list = (kinds[other] == BYTES) | (
            numeric[other] & (list_starts[other] == ends[other])
        )
        valid[other] = kindless | (whole_list & fills_feature[other])
        starts[other] = np.minimum(list_starts[other], ends[other])
        kinds[other[kindless]] = NO_KIND
    return kinds, starts, valid
