"""Which columns of a function's result hold values of its input, unchanged.

Only those keep their meaning. A `transform` may drop, repeat or reorder rows, so the rows of its
result are matched to those of its input by their content.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from functools import cache
from typing import Any

import numpy as np

from .._codec.checksum import crc
from .._errors import warn
from .column import Column, Columns, cells_of
from .meaning import Meaning
from .pil import is_pil
from .ragged import Ragged

Origins = dict[str, str | None]  # For each column of a result: its name in the input, or None.


def same_values(first: Column, second: Column) -> bool:
    if type(first) is type(second) is np.ndarray and not first.dtype.hasobject:
        has_nan = first.dtype.kind == second.dtype.kind == "f"
        return np.array_equal(first, second, equal_nan=has_nan)
    if isinstance(first, Ragged) and isinstance(second, Ragged):
        same_rows = np.array_equal(first.row_splits, second.row_splits)
        return same_rows and same_values(first.values, second.values)
    return len(first) == len(second) and _row_keys(first) == _row_keys(second)


def _row_keys(column: Column) -> list[Hashable]:
    is_plain = type(column) is np.ndarray and column.ndim == 1 and column.dtype.kind in "biu"
    return column.tolist() if is_plain else list(map(_key, cells_of(column)))  # type: ignore[union-attr]


def _key(value: Any) -> Hashable:
    """Return a small value that is equal for equal cells."""
    if isinstance(value, Mapping):
        return tuple((key, _key(item)) for key, item in value.items())
    value = np.asarray(value) if is_pil(value) else value
    if isinstance(value, np.ndarray) and value.dtype.kind in "fcV":
        return value.shape, crc(value.tobytes())
    if isinstance(value, np.ndarray) and value.size > 64 and value.dtype.kind in "biu":
        return value.shape, crc(value.tobytes())
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    if isinstance(value, list | tuple | Ragged):
        return tuple(map(_key, value))
    if isinstance(value, float) and value != value:
        return "nan"
    return value if isinstance(value, Hashable) else id(value)


def origins_of(
    before: Columns, after: Columns, names: Mapping[str, str], meanings: Mapping[str, Meaning]
) -> Origins:
    """Find the origin of each column of `after` among those of `before` that have `meanings`.

    `names` gives the old name of any column that was handed on under a new one.
    """
    old_keys = cache(lambda name: _row_keys(before[name]))
    new_keys = cache(lambda name: _row_keys(after[name]))

    def is_subset(new: str, old: str) -> bool:
        return set(new_keys(new)) <= set(old_keys(old))

    def stayed_in_its_rows(new: str, old: str) -> bool:
        """Tell whether other columns, which tell the rows apart, still go with the same labels."""
        others = [n for n in after if n not in (new, old) and n in before and is_subset(n, n)]
        old_rows = list(zip(*map(old_keys, others), strict=True))
        new_rows = list(zip(*map(new_keys, others), strict=True))
        if len(set(old_rows)) < len(set(old_keys(old))) or not others:
            return False
        pairs = set(zip(old_rows, old_keys(old), strict=True))
        return pairs.issuperset(zip(new_rows, new_keys(new), strict=True))

    def is_unchanged(new: str, old: str) -> bool:
        if same_values(before[old], after[new]):
            return True
        # Renumbered labels are the same few integers again, so only their rows can tell.
        is_label = meanings[old].class_names and not meanings[old].is_mask
        return is_subset(new, old) and (not is_label or stayed_in_its_rows(new, old))

    candidates = {new: names.get(new, new) for new in after}
    return {
        new: old if old in meanings and old in before and is_unchanged(new, old) else None
        for new, old in candidates.items()
    }


def common_origins(first: Origins, second: Origins) -> Origins:
    """Return the origins that hold in two chunks."""
    return {n: old if first.get(n, old) == old else None for n, old in {**first, **second}.items()}


def warn_of_dropped(name: str, function: str, meaning: Meaning, fix: str) -> None:
    lost = " and ".join(meaning.described())
    warn(UserWarning(f"feature {name!r} loses its {lost}, since {function} may change it. {fix}"))
