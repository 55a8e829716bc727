"""The metadata of several datasets or sources that become one."""

from __future__ import annotations

import copy
from collections.abc import Container, Mapping, Sequence
from typing import Any

from .._errors import SchemaError, warn

_Parts = Sequence[Mapping[str, Any]]

_CLASS_NAMES = "class_names"


def merged_metadata(parts: _Parts) -> dict[str, Any]:
    """Every entry of every part. One on which they differ becomes the list of their values."""
    values: dict[str, list[Any]] = {}
    for part in parts:
        for key, value in part.items():
            values.setdefault(key, []).append(value)
    merged = {
        k: each[0] if each.count(each[0]) == len(each) else each for k, each in values.items()
    }
    if _CLASS_NAMES in values and (longest := _covering(values[_CLASS_NAMES])) is not None:
        merged[_CLASS_NAMES] = longest
    return copy.deepcopy(merged)


def _covering(class_lists: list[Any]) -> Any:
    """The list of classes that each of the others is the start of, or None."""
    if not all(isinstance(each, list) for each in class_lists):
        return class_lists[0] if class_lists.count(class_lists[0]) == len(class_lists) else None
    longest = max(class_lists, key=len)
    return longest if all(each == longest[: len(each)] for each in class_lists) else None


def class_conflict(parts: _Parts, columns: Container[str] | None = None) -> str | None:
    """Words for it, if one label would stand for two classes among these `columns`."""
    lists = [part[_CLASS_NAMES] for part in parts if part.get(_CLASS_NAMES) is not None]
    if not lists or _covering(lists) is not None or (columns and "label" not in columns):
        return None
    shown = " and ".join(list(dict.fromkeys(str(each)[:200] for each in lists))[:3])
    return (
        f"the sources number different classes: {shown}. Convert them from one folder that has "
        "all the classes, or leave the label out with columns= (--select)."
    )


def metadata_to_write(parts: _Parts, columns: Container[str] | None = None) -> dict[str, Any]:
    if conflict := class_conflict(parts, columns):
        raise SchemaError(conflict, feature="label")
    return merged_metadata(parts)


def warn_of_class_conflict(parts: _Parts, columns: Container[str] | None) -> None:
    if conflict := class_conflict(parts, columns):
        warn(UserWarning(conflict))
