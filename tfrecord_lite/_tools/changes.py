"""For `compare`: how a feature has changed, and in which rows its values have."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._display.differences import difference_between, unequal_items
from .._errors import SchemaError
from .._schema.column import Column, cells_of, present_rows
from .._schema.feature import Feature, may_be_missing, meaning_of, replace
from .._schema.infer import widened
from .._schema.ragged import Ragged


class Change(NamedTuple):
    first: Feature
    second: Feature
    how: str
    compatible: bool  # Whether code that reads the first can read the second.


def change_between(first: Feature, second: Feature) -> Change | None:
    old, new = meaning_of(first), meaning_of(second)
    parts = {
        "classes": (list(old.class_names), list(new.class_names)),
        "arithmetic": (old.arithmetic(), new.arithmetic()),
        "box format": (old.box_format, new.box_format),
        "mask": (old.is_mask, new.is_mask),
    }
    changed = {part: pair for part, pair in parts.items() if pair[0] != pair[1]}
    how = [f"from {first} to {second}"] if first != second else []
    how += [f"{part} from {a!s:.200} to {b!s:.200}" for part, (a, b) in changed.items()]
    known = old.class_names[: len(new.class_names)] == new.class_names or not old.class_names
    means_the_same = known and changed.keys() <= {"classes", "mask"}
    return (
        Change(first, second, ", and ".join(how), means_the_same and _holds(first, second))
        if how
        else None
    )


def _holds(first: Feature, second: Feature) -> bool:
    """Tell whether records that were written by the second feature can be read by the first."""
    old, new = (replace(f, optional=may_be_missing(f), default=None) for f in (first, second))
    if old.encoding == new.encoding == "list" and old.shape == (None,):
        new = replace(new, shape=(None,))  # Any list can be read as a flat one.
    try:
        return widened(old, new) == old
    except SchemaError:
        return False


def unequal_rows(first: Column, second: Column, tolerance: float) -> Array:
    """Return a mask of the rows in which two equally long columns differ."""
    unequal = _unequal_values(first, second, tolerance)
    if unequal is None:
        pairs = zip(cells_of(first), cells_of(second), strict=True)
        return np.array([bool(difference_between(0, "", *p, tolerance)) for p in pairs], bool)
    here, there = (present_rows(column) for column in (first, second))
    if here is None and there is None:
        return unequal
    here, there = (np.ones(len(first), bool) if each is None else each for each in (here, there))
    return np.asarray((here != there) | (here & unequal))


def _unequal_values(first: Column, second: Column, tolerance: float) -> Array | None:
    """Compare whole columns, whatever is missing. Return None if it must be done row by row."""
    if isinstance(first, Ragged) and isinstance(second, Ragged):
        alike = first.lengths == second.lengths
        first, second = (first, second) if alike.all() else (first[alike], second[alike])
        if (items := _unequal_values(first.values, second.values, tolerance)) is None:
            return None
        unequal = ~alike
        if items.any():
            unequal[alike] = np.diff(np.append(0, items.cumsum())[first.row_splits]) > 0
        return np.asarray(unequal)
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return None
    if first.shape != second.shape or _has_arrays(first) or _has_arrays(second):
        return None
    items = unequal_items(np.asarray(first), np.asarray(second), tolerance)
    if not items.any():
        return np.zeros(len(first), bool)
    return np.asarray(items.reshape(len(first), -1).any(1))


def _has_arrays(column: Array) -> bool:
    cells = column.flat if column.dtype.hasobject else ()
    return not isinstance(next((cell for cell in cells if cell is not None), ""), str | bytes)
