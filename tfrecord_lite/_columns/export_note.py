"""The note that an export keeps with each feature, by which a source restores it."""

from __future__ import annotations

import json

from .feature import (
    Feature,
    feature_from_json,
    feature_to_json,
    fixed_shape,
    inferred,
    meaning_of,
    replace,
    with_meaning,
    without_dimensions,
)
from .meaning import Meaning

NOTE_KEY = "tfrecord_lite_feature"


def exported(feature: Feature) -> Feature:
    """Return the feature as an export holds it: with no default, and no named dimension."""
    optional = feature.optional and feature.default is None
    return without_dimensions(replace(feature, optional=optional, default=None))


def note_for(feature: Feature, most_bytes: int | None = None) -> str:
    """Write the note. Its meaning, such as class names, is left out if there is no room."""
    fields, meaning = feature_to_json(exported(feature)), meaning_of(feature).to_json()
    note = json.dumps(fields | {"meaning": meaning} if meaning else fields)
    return note if most_bytes is None or len(note) <= most_bytes else json.dumps(fields)


def noted_feature(note: object) -> Feature | None:
    """Parse a note, or return None.

    The file may have been edited, so the feature counts as inferred.
    """
    try:
        fields = json.loads(note)  # type: ignore[arg-type]
        meaning = Meaning.from_json(fields.pop("meaning", {}))
        return inferred(with_meaning(exported(feature_from_json(fields)), meaning))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


def side_arrays(name: str, feature: Feature) -> dict[str, str]:
    """Name the extra arrays that a feature needs in .h5 and .npz, by their purpose."""
    needed = {"shape": fixed_shape(feature) is None, "missing": exported(feature).optional}
    return {purpose: f"{name}_{purpose}" for purpose in needed if needed[purpose]}
