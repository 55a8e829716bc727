"""Where two values differ, and how to say so. `compare` and `assert_round_trip` share it.

Numbers are compared by value, whatever their dtypes. NaN equals NaN, and without a tolerance -0.0
is not 0.0. Text equals its UTF-8 bytes, and a time equals its number of ticks.
"""

from __future__ import annotations

import copy
import json
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._errors import SchemaError
from .._schema.casting import kind_of
from .._schema.ragged import Ragged
from .._schema.to_array import to_array
from .printable import harmless, shortened

_CONTEXT = 12  # The characters that are shown from where two texts part.


class Difference(NamedTuple):
    """One feature's two values in a record. `where` says in words where they first differ."""

    record: int
    feature: str
    first: Any
    second: Any
    where: str

    def told(self, first: str = "first", second: str = "second") -> str:
        values = f"{first} {_shown(self.first)}, {second} {_shown(self.second)}"
        where = f". They differ {self.where}" if self.where else ""
        return harmless(f"record {self.record}, feature {self.feature!r}: {values}{where}.")


def _shown(value: Any) -> str:
    if value is None:
        return "no value"
    if np.ma.is_masked(value):
        return f"{value!s:.300}"
    if isinstance(value, bytes | str) and len(value) <= 2 * _CONTEXT:
        return repr(value)
    if isinstance(value, np.floating | float):
        return repr(float(value))  # In full, or 0.1 would look the same as float32 and float64.
    return json.dumps(shortened(value), ensure_ascii=False, default=repr)[:300]


def difference_between(
    record: int, feature: str, first: Any, second: Any, tolerance: float = 0
) -> Difference | None:
    where = _where(first, second, tolerance, ())
    if where is None:
        return None
    return Difference(record, feature, copy.deepcopy(first), copy.deepcopy(second), where)


def _where(first: Any, second: Any, tolerance: float, index: tuple[int, ...]) -> str | None:
    """Say where two values first differ, or return None. `index` is their place in a larger one."""
    at = f"at {list(index)} " if index else ""
    if first is None or second is None:
        return None if first is second else f"{at}in that one is missing" * bool(index)
    arrays = [_as_array(first), _as_array(second)]
    if arrays[0] is None or arrays[1] is None:
        return _where_in_lists(first, second, tolerance, index)
    one, other = arrays[0], arrays[1]
    if one.shape != other.shape:
        if _are_empty_alike(one.shape, other.shape):
            return None
        if one.ndim and one.shape[1:] == other.shape[1:] and other.ndim:
            common = min(len(one), len(other))
            found = _where(one[:common], other[:common], tolerance, index)
            return found or _lengths(at, len(one), len(other))
        return f"{at}in shape: {one.shape} and {other.shape}"
    unequal = unequal_items(one, other, tolerance)
    if not unequal.any():
        return None
    place = tuple(map(int, np.unravel_index(unequal.argmax(), unequal.shape)))
    at, items = f"at {[*index, *place]}" * bool(index or place), (one[place], other[place])
    if all(isinstance(item, str | bytes) for item in items):
        return f"{at} {_where_in_text(*items)}".lstrip()
    return at and f"{at}: {_shown(items[0])} and {_shown(items[1])}"


def _where_in_lists(
    first: Any, second: Any, tolerance: float, index: tuple[int, ...]
) -> str | None:
    at = f"at {list(index)} " if index else ""
    if not all(
        isinstance(each, list | tuple | Ragged) or np.ndim(each) for each in (first, second)
    ):
        return f"{at}in that only one is a list"
    for number, pair in enumerate(zip(first, second, strict=False)):
        if (found := _where(*pair, tolerance, (*index, number))) is not None:
            return found
    return None if len(first) == len(second) else _lengths(at, len(first), len(second))


def _lengths(at: str, first: int, second: int) -> str:
    return f"{at}from item {min(first, second)} on, since their lengths are {first} and {second}"


def _where_in_text(first: str | bytes, second: str | bytes) -> str:
    one, other = _as_bytes(first), _as_bytes(second)
    common = min(len(one), len(other))
    unequal = np.frombuffer(one, "u1", common) != np.frombuffer(other, "u1", common)
    start = int(unequal.argmax()) if unequal.any() else common
    rests = " and ".join(repr(each[start : start + _CONTEXT]) for each in (one, other))
    return f"from byte {start} on, of {len(one)} and {len(other)}: {rests}"


def _as_bytes(text: Any) -> Any:
    return text.encode(errors="surrogatepass") if isinstance(text, str) else text


def _as_array(value: Any) -> Array | None:
    """Return a value as an array, or None if it is lists that may differ in length."""
    is_list = isinstance(value, list | tuple)
    if isinstance(value, Ragged) or (is_list and any(isinstance(v, list | Ragged) for v in value)):
        return None
    try:
        array = to_array(value)
    except SchemaError:
        return None
    has_lists = array.dtype.hasobject and any(isinstance(v, np.ndarray) for v in array.flat[:1])
    return None if has_lists else array.astype(object) if array.dtype.kind in "SUT" else array


def _are_empty_alike(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """Tell whether one shape is the other cut off at an empty axis, as a list leaves it."""
    short, long = sorted((first, second), key=len)
    return short[-1:] == (0,) and short == long[: len(short)]


def unequal_items(first: Array, second: Array, tolerance: float) -> Array:
    """Return a mask of the places at which two arrays of one shape differ."""
    kinds = kind_of(first.dtype) + kind_of(second.dtype)
    if "O" in kinds:
        unequal = np.array(first != second, bool, ndmin=1).reshape(first.shape)
        # Text may yet equal bytes, and NaN may equal NaN.
        types = {*map(type, first[unequal].tolist()), *map(type, second[unequal].tolist())}
        if not (types <= {str, type(None)} or types <= {bytes, type(None)}):
            pairs = zip(first[unequal].tolist(), second[unequal].tolist(), strict=True)
            unequal[unequal.copy()] = [
                _as_bytes(a) != _as_bytes(b) and (a == a or b == b) for a, b in pairs
            ]
        return unequal
    if kinds in ("MM", "mm"):
        return np.asarray(_unequal_times(first, second) & ~(np.isnat(first) & np.isnat(second)))
    if not set(kinds).isdisjoint("Mm"):
        if set(kinds).isdisjoint("iu"):
            return np.ones(first.shape, bool)
        return np.asarray(first.astype(np.int64) != second.astype(np.int64))
    if set(kinds).isdisjoint("fc"):  # NumPy 1 would compare int64 and uint64 as floats.
        is_mixed = np.result_type(first, second).kind == "f"
        return np.asarray(first.astype(object) != second if is_mixed else first != second)
    if "c" in kinds:
        parts = (unequal_items(part(first), part(second), tolerance) for part in (np.real, np.imag))
        return np.asarray(np.logical_or(*parts))
    return _unequal_floats(np.asarray(first), np.asarray(second), tolerance)


def _unequal_times(first: Array, second: Array) -> Array:
    """Compare in both units, since a time can overflow in the finer one and wrap around."""
    try:
        one, other = first.astype(second.dtype, casting="same_kind"), second.astype(first.dtype)
    except (TypeError, OverflowError):  # Months and days, or days and picoseconds.
        return np.ones(first.shape, bool)
    return np.asarray((one != second) | (other != first))


def _unequal_floats(first: Array, second: Array, tolerance: float) -> Array:
    if first.dtype == second.dtype:  # Most values have the same bits, which is quick to see.
        unequal = np.array(first.view(bits := f"u{first.itemsize}") != second.view(bits))
        if not unequal.any() or not (tolerance or (first != first).any()):
            return unequal
    with np.errstate(all="ignore"):
        is_alike = first.dtype == second.dtype and first.dtype.kind == "f"
        one, other = (first, second) if is_alike else (first.astype(float), second.astype(float))
        if tolerance:
            allowed = tolerance * np.maximum(np.maximum(np.abs(one), np.abs(other)), 1)
            is_same = (one == other) | ((np.abs(one - other) <= allowed) & np.isfinite(allowed))
        else:
            is_same = (one == other) & (np.signbit(one) == np.signbit(other))
            for each in (each for each in (first, second) if each.dtype.kind in "iu"):
                is_same &= each.astype(float).astype(object) == each  # It may have been rounded.
        return np.asarray(~(is_same | ((one != one) & (other != other))))
