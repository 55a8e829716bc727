"""The metadata of several datasets or sources that become one."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..._errors import SchemaError, warn
from ..._schema.errors import different_classes
from ..._schema.feature import array_dtype
from ..._schema.meaning import NO_MEANING, Meaning
from .manifest import Manifest

_Parts = Sequence[Mapping[str, Any]]

_CLASS_NAMES = "class_names"


def merged_metadata(parts: _Parts) -> dict[str, Any]:
    """Keep every entry of every part. One on which they differ becomes the list of their values."""
    values: dict[str, list[Any]] = {}
    for part in parts:
        for key, value in part.items():
            values.setdefault(key, []).append(value)
    merged = {k: each[0] if _all_equal(each) else each for k, each in values.items()}
    if _CLASS_NAMES in values and (longest := _covering(values[_CLASS_NAMES])) is not None:
        merged[_CLASS_NAMES] = longest
    return copy.deepcopy(merged)


def _all_equal(values: list[Any]) -> bool:
    """Compare values as JSON, in which true is not 1."""
    return len(values) == 1 or len({json.dumps(each, sort_keys=True) for each in values}) == 1


def _covering(class_lists: list[Any]) -> Any:
    """Return the list of class names of which all the others are prefixes, or None."""
    if not all(isinstance(each, list) for each in class_lists):
        return class_lists[0] if _all_equal(class_lists) else None
    longest = max(class_lists, key=len)
    return longest if all(each == longest[: len(each)] for each in class_lists) else None


def metadata_of(manifests: Sequence[Manifest], columns: Sequence[str] | None) -> _Parts:
    """Return each manifest's metadata.

    If `columns` has no label, drop class names that conflict.
    """
    parts = [manifest.metadata for manifest in manifests]
    if columns is None or not _class_conflict(parts):
        return parts
    for features in (manifest.features or {} for manifest in manifests):
        integers = {name for name, each in features.items() if array_dtype(each).kind in "iu"}
        # A label may have been renamed, and then any integer may be it.
        if ({"label"} if "label" in features else integers).intersection(columns):
            return parts
    return without_class_names(parts)


def without_class_names(parts: _Parts) -> list[Mapping[str, Any]]:
    return [{key: value for key, value in part.items() if key != _CLASS_NAMES} for part in parts]


def _class_conflict(parts: _Parts) -> SchemaError | None:
    """Return an error if one label would stand for two classes."""
    lists = [part[_CLASS_NAMES] for part in parts if part.get(_CLASS_NAMES) is not None]
    if not lists or _covering(lists) is not None:
        return None
    shown = " and ".join(list(dict.fromkeys(str(each)[:200] for each in lists))[:3])
    return different_classes(shown)


def metadata_to_write(parts: _Parts) -> dict[str, Any]:
    if conflict := _class_conflict(parts):
        raise conflict
    return merged_metadata(parts)


def warn_of_class_conflict(manifests: Sequence[Manifest], columns: Sequence[str] | None) -> None:
    conflict, meanings = _class_conflict(metadata_of(manifests, columns)), dict[str, Meaning]()
    for manifest in manifests if len(manifests) > 1 else ():
        for name, feature in (manifest.features or {}).items():
            meanings[name] = meanings.get(name, NO_MEANING).merged(feature._meaning)
    for name, meaning in meanings.items():
        if meaning.conflict and not conflict and (columns is None or name in columns):
            conflict = different_classes(meaning.conflict, name)
    if conflict:
        warn(UserWarning(str(conflict)))
