"""Walk many messages in lockstep: an array of cursors, and one field of each message a step.

Cursors may run wild in a malformed message. Every load is clipped to the buffer, and such a
message is flagged before any of its spans is used.
"""

from __future__ import annotations

import numpy as np

from .spans import Array, Spans, offsets_of, view_of
from .wire import FIELD_1, LOW_BITS, MAX_LENGTH_BYTES, MORE, Irregular, read_field

# With fewer messages left than this, a Python loop beats NumPy's cost for each call.
_FEW_MESSAGES = 24
_PAST_ANY_END = 2**40


def read_fields(data: Array, positions: Array) -> tuple[Array, Array, Array]:
    """The tag, start and end of the length-delimited field at each position."""
    return data.take(positions, mode="clip"), *_read_lengths(data, positions)


def _read_lengths(data: Array, positions: Array) -> tuple[Array, Array]:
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
    return starts, lengths


def find_fields(messages: Spans, irregular: Array) -> tuple[Array, Array]:
    """Where the fields of each message start, message by message, and how many each has.

    Sets `irregular[i]`, and gives no fields, if they do not end at the end of message `i`.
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
        except Irregular:
            irregular[owner] = True
        found.append(positions)
    return found


def split_repeated(lists: Spans) -> tuple[Spans, Array]:
    """The items of BytesLists or FeatureLists, in order, and how many each list holds."""
    data = lists.data
    tags, starts, ends = read_fields(data, lists.starts)
    if (ends == lists.ends).all() and (tags == FIELD_1).all():
        return Spans(data, starts, ends), np.ones(len(lists), np.int64)
    if equal := _split_equal_items(lists, starts - lists.starts, ends - lists.starts):
        return equal
    irregular = np.zeros(len(lists), bool)
    positions, counts = find_fields(lists, irregular)
    tags, starts, ends = read_fields(data, positions)
    if irregular.any() or (tags != FIELD_1).any():
        raise Irregular
    return Spans(data, starts, ends), counts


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
