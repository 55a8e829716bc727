"""Take map entries apart, many at a time: the key, the kind and the payload of each.

A payload is the packed bytes of a numeric list, or the body of a BytesList or FeatureList. Nothing
here looks inside it: `payloads` does.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from ..buffers import Array
from ..spans import Spans
from ..wire import BYTES, FIELD_1, FIELD_2, FLOATS, INTS, NO_KIND, STEPS
from .fields import read_fields


class ParsedEntries(NamedTuple):
    """The spans of an entry that is not `canonical` mean nothing."""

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
