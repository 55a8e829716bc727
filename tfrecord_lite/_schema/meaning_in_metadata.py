"""The entries of a dataset's metadata that show its features' meanings.

They are `class_names`, `standardize` and `scale`. Users and older manifests give meanings that way,
and `with_meanings_from` moves them onto the features. After that only the features count, and
`showing_meanings` brings the entries up to date with them.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from .feature import Feature, array_dtype, is_text, meaning_of, with_meaning
from .meaning import Meaning, Moments, Scaling, is_list_of_names, scaling_from_json

CLASS_NAMES = "class_names"
_ARITHMETIC = {"standardize": Moments, "scale": float}
KEYS = (CLASS_NAMES, *_ARITHMETIC)


def _entries(metadata: Mapping[str, Any], key: str) -> dict[str, Scaling]:
    """Return the well-formed entries of `standardize` or `scale`. Others are the user's own."""
    found = {}
    for name, fields in metadata[key].items() if isinstance(metadata.get(key), dict) else ():
        with contextlib.suppress(ValueError, KeyError):
            if isinstance(scaling := scaling_from_json(fields), _ARITHMETIC[key]):
                found[name] = scaling
    return found


def scalings_in(metadata: Mapping[str, Any]) -> dict[str, tuple[Scaling, ...]]:
    found: dict[str, tuple[Scaling, ...]] = {}
    for key in _ARITHMETIC:
        for name, scaling in _entries(metadata, key).items():
            found[name] = (*found.get(name, ()), scaling)
    return found


def with_meanings_from(
    metadata: Mapping[str, Any], features: Mapping[str, Feature]
) -> dict[str, Feature]:
    """Give features the class names and arithmetic that the metadata has for them.

    `class_names` is a list for the feature `label`, or lists by feature.
    """
    given, scalings = metadata.get(CLASS_NAMES), scalings_in(metadata)
    classes: dict[str, Any] = given if isinstance(given, dict) else {"label": given}
    has_label = "label" in features or any(meaning_of(f).class_names for f in features.values())
    changed = {}
    for name, feature in features.items():
        meaning = feature._meaning
        if is_list_of_names(classes.get(name)):
            meaning = meaning._replace(class_names=tuple(classes[name]), conflict=None)
        elif is_list_of_names(given) and not has_label and array_dtype(feature).kind in "iu":
            meaning = meaning._replace(possible_classes=tuple(given or ()))
        if name in scalings and not is_text(feature):
            stated = Meaning(scalings=scalings[name])
            if stated.arithmetic() != meaning.arithmetic():
                meaning = meaning._replace(scalings=stated.scalings, mismatch=None)
        changed[name] = with_meaning(feature, meaning)
    return changed


def showing_meanings(
    metadata: Mapping[str, Any], features: Mapping[str, Feature]
) -> dict[str, Any]:
    """Return the metadata with entries that agree with the features.

    An entry about a feature that is not among these stays as it is.
    """
    meanings = {name: meaning_of(f) for name, f in features.items() if not is_text(f)}
    shown = dict(metadata)
    updated = {key: _arithmetic_shown(metadata, key, meanings) for key in _ARITHMETIC}
    updated[CLASS_NAMES] = _classes_shown(metadata.get(CLASS_NAMES), meanings)
    for key, value in updated.items():
        if value:
            shown[key] = value
        elif shown.get(key):
            del shown[key]
    return shown


def _arithmetic_shown(metadata: Mapping[str, Any], key: str, meanings: dict[str, Meaning]) -> Any:
    own = {name: found[key] for name, m in meanings.items() if key in (found := m.arithmetic())}
    if not isinstance(given := metadata.get(key, {}), dict):
        # Merged datasets give a list of their entries. Anything else is the user's own.
        is_merged = isinstance(given, list) and all(_entries({key: each}, key) for each in given)
        return own if is_merged and own else given
    renamed = [value for name, value in own.items() if name not in given]
    stale = {name for name in _entries(metadata, key) if name in meanings or given[name] in renamed}
    return {name: value for name, value in given.items() if name not in stale} | own


def _classes_shown(given: Any, meanings: dict[str, Meaning]) -> Any:
    def current(names: Any, meaning: Meaning) -> Any:
        return list(meaning.class_names) or (None if meaning.was_dropped else names)

    if isinstance(given, dict):
        lists = {n: current(v, meanings[n]) if n in meanings else v for n, v in given.items()}
        return {name: names for name, names in lists.items() if names is not None}
    if not given or not is_list_of_names(given):
        return given
    if "label" in meanings:
        return current(given, meanings["label"])
    is_held = any(tuple(given) in (m.class_names, m.possible_classes) for m in meanings.values())
    return given if is_held or not any(m.was_dropped for m in meanings.values()) else None
