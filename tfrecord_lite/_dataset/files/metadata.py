"""The metadata of several datasets or sources that become one."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ..._schema.meaning_in_metadata import CLASS_NAMES


def merged_metadata(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Keep every entry of every part. One on which they differ becomes the list of their values.

    Class names are the exception: they are kept only if one part's cover those of all the others.
    Whether the labels may meet is for their features to say.
    """
    values: dict[str, list[Any]] = {}
    for part in parts:
        for key, value in part.items():
            values.setdefault(key, []).append(value)
    merged = {k: each[0] if _all_equal(each) else each for k, each in values.items()}
    if not _all_equal(lists := values.get(CLASS_NAMES, [None])):
        merged[CLASS_NAMES] = _covering(lists)
        if merged[CLASS_NAMES] is None:
            del merged[CLASS_NAMES]
    return copy.deepcopy(merged)


def _all_equal(values: list[Any]) -> bool:
    """Compare values as JSON, in which true is not 1."""
    return len(values) == 1 or len({json.dumps(each, sort_keys=True) for each in values}) == 1


def _covering(class_lists: list[Any]) -> Any:
    """Return the list of class names of which all the others are prefixes, or None."""
    if not all(isinstance(each, list) for each in class_lists):
        return None
    longest = max(class_lists, key=len)
    return longest if all(each == longest[: len(each)] for each in class_lists) else None
