"""Walk many messages in lockstep: an array of cursors, and one field of each message a step.

Cursors may run wild in a malformed message. Every load is clipped to the buffer, and such a
message is flagged before any of its spans is used.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .spans import Array, Spans, offsets_of, view_of
from .wire import FIELD_1, LOW_BITS, MAX_LENGTH_BYTES, MORE, Irregular, read_field

# With fewer messages left than this, a Python loop beats NumPy's cost for each call.
_FEW_MESSAGES = 24
_PAST_ANY_END = 2**40


class Fields(NamedTuple):
    """Length-delimited fields, and the index of the message that holds each."""

    owners: Array
    tags: Array
    starts: Array
    ends: Array


def read_fields(data: Array, positions: Array) -> tuple[Array, Array, Array]:
    """The tag, start and end of the length-delimited field at each position."""
    tags = data.take(positions, mode="clip")
    first_bytes = data[1:].take(positions, mode="clip")
    starts, lengths = positions + 2, first_bytes.astype(np.int64)
    if first_bytes.max(initial=0) >= MORE:
        longer = np.flatnonzero(first_bytes >= MORE)
        lengths &= LOW_BITS
        for shift in range(7, 7 * MAX_LENGTH_BYTES, 7):
            after = starts[longer]
            next_bytes = data.take(after, mode="clip")
            starts[longer] = after + 1
            lengths[longer] |= (next_bytes & LOW_BITS).astype(np.int64) << shift
            longer = longer[next_bytes >= MORE]
            if not len(longer):
                break
        lengths[longer] = _PAST_ANY_END
    lengths += starts
    return tags, starts, lengths


def walk(messages: Spans, irregular: Array) -> Iterator[Fields]:
    """The fields that lie inside each message, in their order within it.

    Sets `irregular[i]` where the fields do not end at the end of message `i`.
    """
    owners = np.flatnonzero(messages.starts < messages.ends)
    cursors, limits = messages.starts[owners], messages.ends[owners]
    while len(owners) > _FEW_MESSAGES:
        tags, starts, cursors = read_fields(messages.data, cursors)
        step, going = Fields(owners, tags, starts, cursors), cursors < limits
        if not going.all():
            overrun = cursors > limits
            if overrun.any():
                irregular[owners[overrun]] = True
                step = Fields(*(column[~overrun] for column in step))
            left = np.flatnonzero(going)
            owners, cursors, limits = owners.take(left), cursors.take(left), limits.take(left)
        yield step
    view = view_of(messages.data)
    found: list[int] = []
    for owner, cursor, limit in zip(
        owners.tolist(), cursors.tolist(), limits.tolist(), strict=True
    ):
        try:
            while cursor < limit:
                tag, start, cursor = read_field(view, cursor, limit)
                found += (owner, tag, start, cursor)
        except Irregular:
            irregular[owner] = True
    if found:
        yield Fields(*np.array(found, np.int64).reshape(-1, 4).T.copy())


def joined(steps: list[Fields]) -> Fields:
    if len(steps) == 1:
        return steps[0]
    if not steps:
        return Fields(*np.empty((4, 0), np.int64))
    return Fields(*map(np.concatenate, zip(*steps, strict=True)))


def split_repeated(lists: Spans) -> tuple[Spans, Array]:
    """The items of BytesLists or FeatureLists, in order, and how many each list holds."""
    data = lists.data
    tags, starts, ends = read_fields(data, lists.starts)
    if (ends == lists.ends).all() and (tags == FIELD_1).all():
        return Spans(data, starts, ends), np.ones(len(lists), np.int64)
    if equal := _split_equal_items(lists, starts - lists.starts, ends - lists.starts):
        return equal
    irregular = np.zeros(len(lists), bool)
    items = joined(list(walk(lists, irregular)))
    if irregular.any() or (items.tags != FIELD_1).any():
        raise Irregular
    order = np.argsort(items.owners.astype(np.min_scalar_type(len(lists))), kind="stable")
    counts = np.bincount(items.owners, minlength=len(lists))
    return Spans(data, items.starts[order], items.ends[order]), counts


def _split_equal_items(lists: Spans, headers: Array, strides: Array) -> tuple[Spans, Array] | None:
    """Long lists of items of one size, such as pixels as strings, need no walk."""
    header, stride = int(headers[0]), int(strides[0])
    counts, rests = np.divmod(lists.lengths, stride)
    if rests.any() or counts[0] == 0:
        return None
    splits = offsets_of(counts)
    positions = np.repeat(lists.starts - stride * splits[:-1], counts)
    positions += np.arange(0, stride * len(positions), stride)
    expected = lists.data[positions[0] : positions[0] + header]
    if expected[0] != FIELD_1:
        return None
    for offset, byte in enumerate(expected):
        if (lists.data[offset:].take(positions) != byte).any():
            return None
    return Spans(lists.data, positions + header, positions + stride), counts
