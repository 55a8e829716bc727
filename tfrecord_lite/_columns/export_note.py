"""The note that an export keeps with each feature, by which a source restores it."""

from __future__ import annotations

import json

from .feature import (
    Feature,
    feature_from_json,
    feature_to_json,
    fixed_shape,
    inferred,
    replace,
    without_dimensions,
)

NOTE_KEY = "tfrecord_lite_feature"


def exported(feature: Feature) -> Feature:
    """Return the feature as an export holds it: with no default, and no named dimension."""
    optional = feature.optional and feature.default is None
    return without_dimensions(replace(feature, optional=optional, default=None))


def note_for(feature: Feature) -> str:
    return json.dumps(feature_to_json(exported(feature)))


def noted_feature(note: object) -> Feature | None:
    """Parse a note, or return None.

    The file may have been edited, so the feature counts as inferred.
    """
    try:
        feature = feature_from_json(json.loads(note)) if isinstance(note, str | bytes) else None
    except (ValueError, TypeError, RecursionError):
        return None
    return feature and inferred(exported(feature))


def side_arrays(name: str, feature: Feature) -> dict[str, str]:
    """Name the extra arrays that a feature needs in .h5 and .npz, by their purpose."""
    needed = {"shape": fixed_shape(feature) is None, "missing": exported(feature).optional}
    return {purpose: f"{name}_{purpose}" for purpose in needed if needed[purpose]}
