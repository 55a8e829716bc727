"""Decode the payloads that a scan has found, many lists at a time.

Each function raises `NeedsSlowPath` unless every payload is well formed.
"""

from __future__ import annotations

import numpy as np

from ..buffers import Array
from ..spans import Spans
from ..varints import count_lists, decode_lists
from ..wire import BYTES, FLOATS, INTS, STEPS, NeedsSlowPath
from .fields import equal_items, read_features, split_repeated


def join_numbers(payloads: Spans, itemsize: int) -> tuple[Array, Array]:
    """Copy fixed-width numbers into one array of bytes, and count those of each payload."""
    lengths = payloads.lengths
    counts = lengths >> (itemsize.bit_length() - 1)
    if (lengths & (itemsize - 1)).any():
        raise NeedsSlowPath
    if len(lengths) and (lengths == lengths[0]).all():
        return payloads.gather(int(lengths[0])), counts
    return payloads.joined(), counts


def decode_payloads(kind: int, payloads: Spans) -> tuple[Array, Array]:
    """Return all the values of lists of one kind, and how many each list holds."""
    if kind == FLOATS:
        data, counts = join_numbers(payloads, 4)
        return data.view("<f4"), counts
    if kind == INTS:
        return decode_lists(payloads)
    if equal := equal_items(payloads):
        return equal.contents().astype(object), equal.counts
    items, counts = split_repeated(payloads)
    return items.to_objects(), counts


def split_steps(feature_lists: Spans) -> tuple[Array, Spans, Array]:
    """Return the kind and payload of every step, and how many steps each feature list has."""
    features, counts = split_repeated(feature_lists)
    kinds, starts, valid = read_features(features)
    if not valid.all():
        raise NeedsSlowPath
    return kinds, Spans(features.data, starts, features.ends), counts


def count_values(kinds: Array, payloads: Spans) -> Array:
    """Check lists of any kinds, and count the values (or steps) in each."""
    counts = np.zeros(len(kinds), np.int64)
    for kind in (BYTES, FLOATS, INTS, STEPS):
        chosen = np.flatnonzero(kinds == kind)
        if not len(chosen):
            continue
        some = payloads[chosen]
        if kind == FLOATS:
            if (some.lengths & 3).any():
                raise NeedsSlowPath
            counts[chosen] = some.lengths >> 2
        elif kind == INTS:
            counts[chosen] = count_lists(some)
        elif kind == BYTES:
            counts[chosen] = split_repeated(some)[1]
        else:
            step_kinds, steps, counts[chosen] = split_steps(some)
            count_values(step_kinds, steps)
    return counts
