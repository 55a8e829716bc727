"""Convert any value to an array, without the lossy conversions that `np.asarray` would make.

NumPy brings the items of a list to one dtype. That rounds an integer beside a float, overflows a
datetime64 beside one of a finer unit, and drops a mask. Such lists become arrays of objects here,
so that `casting` sees each item as it was given.
"""

from __future__ import annotations

from itertools import chain
from typing import Any

import numpy as np

from .._codec.buffers import Array, as_numpy
from .._errors import SchemaError
from .._hints import THIS_FEATURE, hint, option
from .casting import TEXT_TYPES

MAX_RANK = 31
EXACT_IN_EVERY_FLOAT = 2**8  # Every float dtype, even bfloat16, holds the integers up to this.

_NUMBER_TYPES = {
    *(bool, int, float, complex, np.bool_),
    *(np.dtype(code).type for code in np.typecodes["AllInteger"] + np.typecodes["AllFloat"]),
}


def to_array(value: Any) -> Array:
    if isinstance(value, np.ndarray):
        if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
            raise _partly_missing()
        return np.asarray(value)
    if isinstance(value, TEXT_TYPES):
        boxed = np.empty((), object)
        boxed[()] = value
        return boxed
    if isinstance(value, list | tuple):
        return _from_list(value)
    if hasattr(value, "row_splits"):
        return _from_list(list(value))
    if hasattr(value, "dtypes") and hasattr(value, "columns") and len(set(value.dtypes)) > 1:
        return _from_list([value[name] for name in value.columns]).T
    if has_nulls(value):
        raise _partly_missing()
    return from_other_library(value)


def from_other_library(value: Any) -> Array:
    """Convert an array of any library. One that refuses, as a sparse or a GPU's may, says why."""
    try:
        return as_numpy(value)
    except (RuntimeError, TypeError) as error:
        raise SchemaError(f"NumPy cannot take this {type(value).__name__}: {error}") from None


def has_nulls(value: Any) -> bool:
    """Tell whether an Arrow, Polars or pandas array has nulls, which NumPy would make NaN."""
    if hasattr(value, "null_count") and not hasattr(value, "columns"):
        return bool(value.null_count() if callable(value.null_count) else value.null_count)
    nullable = hasattr(value, "isna") and not isinstance(getattr(value, "dtype", None), np.dtype)
    return nullable and hasattr(value, "dtype") and bool(np.any(value.isna()))


def _partly_missing() -> SchemaError:
    return SchemaError("some of the array is masked or null, which cannot be stored. Fill it.")


def _uneven() -> SchemaError:
    declared = "Feature(dtype, (None, None), encoding='steps')"
    steps = option("encoding", {THIS_FEATURE: "steps"}, library=declared)
    return SchemaError(
        "the rows inside this value differ in length.",
        hint=hint("Use {} for a list of lists.", steps),
    )


def _from_list(items: list[Any] | tuple[Any, ...]) -> Array:
    if items and isinstance(items[0], TEXT_TYPES):
        return np.fromiter(items, object, len(items))
    kinds = _leaf_kinds(items, MAX_RANK)
    if len(kinds) < 2 or kinds <= _NUMBER_TYPES:
        try:
            array = as_numpy(items)
        except ValueError:
            raise _uneven() from None
        rounds_integers = (
            array.dtype.kind in "fc"
            and any(isinstance(k, type) and issubclass(k, int | np.integer) for k in kinds)
            and (np.abs(array) > EXACT_IN_EVERY_FLOAT).any()
        )
        if not rounds_integers and array.dtype.kind not in "SU":
            return array
    objects = np.array(_nested_lists(items), object)
    if list in set(map(type, objects.flat)):
        raise _uneven()
    return objects


def _is_nested(item: object) -> bool:
    is_array = hasattr(item, "__array__") and not isinstance(item, np.generic)
    return is_array or hasattr(item, "row_splits")


def _leaf_kinds(items: list[Any] | tuple[Any, ...], depth: int) -> set[Any]:
    """Return the type of each number in nested lists and arrays, and the dtype of each time."""
    types = set(map(type, items))
    if types <= _NUMBER_TYPES:
        return types
    if depth < 0:
        raise SchemaError(f"its lists nest more than {MAX_RANK} deep.")
    if types <= {list, tuple}:
        return _leaf_kinds(list(chain.from_iterable(items)), depth - 1)
    kinds: set[Any] = set()
    for item in items:
        if isinstance(item, list | tuple):
            kinds |= _leaf_kinds(item, depth - 1)
        elif _is_nested(item) or isinstance(item, np.datetime64 | np.timedelta64):
            dtype = to_array(item).dtype
            kinds.add(dtype if dtype.kind in "Mm" else dtype.type)
        else:
            kinds.add(type(item))
    return kinds


def _nested_lists(item: Any) -> Any:
    """Convert to nested lists. Unlike `tolist`, keep NumPy's scalars, and so the units of times."""
    if _is_nested(item):
        array = to_array(item)
        item = list(array) if array.ndim else array[()]
    if not isinstance(item, list | tuple):
        return item
    return list(item) if set(map(type, item)) <= _NUMBER_TYPES else list(map(_nested_lists, item))
