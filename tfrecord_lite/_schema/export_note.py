"""The note that an export keeps with each feature, by which a source restores it."""

from __future__ import annotations

import json

from .feature import (
    Feature,
    fixed_shape,
    inferred,
    meaning_of,
    replace,
    with_meaning,
    without_dimensions,
)
from .feature_json import arguments_from_json, feature_to_json
from .meaning import Meaning

NOTE_KEY, NAME_KEY = "tfrecord_lite_feature", "tfrecord_lite_name"


def exported(feature: Feature) -> Feature:
    """Return the feature as an export holds it: with no default, and no named dimension."""
    optional = feature.optional and feature.default is None
    return without_dimensions(replace(feature, optional=optional, default=None))


def note_for(feature: Feature, most_bytes: int | None = None) -> str:
    """Write the note. Its meaning, such as class names, is left out if there is no room."""
    note = exact_note_for(feature := exported(feature))
    fits = most_bytes is None or len(note) <= most_bytes
    return note if fits else json.dumps(feature_to_json(feature))


def exact_note_for(feature: Feature) -> str:
    fields, meaning = feature_to_json(feature), meaning_of(feature).to_json()
    return json.dumps(fields | {"meaning": meaning} if meaning else fields)


def noted_feature(note: object, *, exact: bool = False) -> Feature | None:
    """Parse a note, or return None. Unless it is to be `exact`, the feature is as `exported`.

    The file may have been edited, so the feature counts as inferred.
    """
    try:
        fields = json.loads(note)  # type: ignore[arg-type]
        meaning = Meaning.from_json(fields.pop("meaning", {}))
        feature = Feature(**arguments_from_json(fields))
        return inferred(with_meaning(feature if exact else exported(feature), meaning))
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
        return None


def side_arrays(name: str, feature: Feature) -> dict[str, str]:
    """Name the extra arrays that a feature needs in .h5 and .npz, by their purpose."""
    needed = {"shape": fixed_shape(feature) is None, "missing": exported(feature).optional}
    return {purpose: f"{name}_{purpose}" for purpose in needed if needed[purpose]}
