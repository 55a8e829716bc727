"""The values of an Arrow array as NumPy's, with none of them changed."""

from __future__ import annotations

import binascii
import contextlib
import math
from functools import partial
from typing import Any

import numpy as np

from .._codec.buffers import Array, offsets_of
from .._errors import SchemaError
from .._hints import DROP, hint
from .._schema.column import map_innermost, object_array, with_gaps
from .._schema.inputs import arrow_cells
from .._schema.nested_lists import Items
from .._schema.ragged import ragged_of
from .leaves import BOOL8, TENSOR, UUID, is_list, is_wide_decimal

_INTERVAL = np.dtype([("months", "<i4"), ("days", "<i4"), ("nanoseconds", "<i8")])
_DAY = 86400 * 10**9


def values_of(array: Any, path: tuple[int, ...]) -> Items:
    """Return the values along a path of struct fields, under a `Ragged` for each level of lists."""
    import pyarrow
    from pyarrow import compute, types

    if types.is_dictionary(array.type) and text_dtype(array.type.value_type):
        return _shared_texts(array)
    array = decoded(array)
    kind = array.type
    if extension := getattr(kind, "extension_name", None):
        return _from_extension(extension, array, path)
    if types.is_struct(kind) and path:
        return values_of(compute.struct_field(array, path[0]), path[1:])
    if types.is_map(kind):
        entries = pyarrow.struct([kind.key_field, kind.item_field])
        return values_of(array.cast(pyarrow.list_(entries)), path)
    gaps = _nulls(array)
    if not is_list(kind):
        return _scalars(array, gaps)
    items = values_of(array.flatten(), path)
    if types.is_fixed_size_list(kind) and type(items) is np.ndarray:
        rows = items.reshape(len(array) - array.null_count, kind.list_size, *items.shape[1:])
        if math.prod(rows.shape[1:]) or not array.null_count:  # An empty row has nothing to mask.
            return with_gaps(rows, gaps)
    # A list view has `value_lengths` only in later releases.
    lengths = array.sizes if hasattr(array, "sizes") else array.value_lengths()
    lengths = compute.if_else(array.is_null(), 0, lengths) if array.null_count else lengths
    return ragged_of(items, offsets_of(lengths.to_numpy()), gaps if array.null_count else None)


def decoded(array: Any) -> Any:
    """Expand a dictionary-encoded or run-end-encoded array."""
    from pyarrow import compute, types

    if types.is_run_end_encoded(array.type):
        return compute.run_end_decode(array)
    if not types.is_dictionary(array.type):
        return array
    return without_views(array.dictionary).take(array.indices)


def _shared_texts(array: Any) -> Array:
    """Convert a dictionary of strings, with one object for each distinct string.

    Arrow's own conversion would reserve their mean size for every row.
    """
    used = array.indices.dictionary_encode(null_encoding="encode")
    texts = without_views(array.dictionary).take(used.dictionary)
    rows: Array = _scalars(texts, _nulls(texts))[used.indices.to_numpy()]
    return rows


def without_views(array: Any) -> Any:
    """Convert string views, as Polars makes them, to plain arrays.

    Few Arrow functions take views.
    """
    name = str(array.type)
    is_view = name in ("string_view", "binary_view")
    return array.cast(f"large_{name.removesuffix('_view')}") if is_view else array


def text_dtype(kind: Any) -> str | None:
    """Return NumPy's letter for a type of text or bytes, of any layout."""
    name = str(kind).removeprefix("large_").removeprefix("fixed_size_")
    return "U" if name.startswith("string") else "S" if name.startswith("binary") else None


def _nulls(array: Any) -> Array:
    if not array.null_count:
        return np.zeros(len(array), bool)
    return np.asarray(array.is_null().to_numpy(zero_copy_only=False))


def _scalars(array: Any, gaps: Array) -> Array:
    import pyarrow
    from pyarrow import types

    kind = array.type
    if letter := text_dtype(kind):
        if gaps.all():  # No object would tell the type.
            return with_gaps(np.empty(0, letter), gaps)
        objects: Array = array.to_numpy(zero_copy_only=False)
        return np.ma.MaskedArray(objects, gaps) if array.null_count else objects
    if types.is_null(kind):
        return with_gaps(np.empty(0, object), gaps)
    if types.is_union(kind) or types.is_struct(kind):
        raise _refused(kind, "whose values differ in type")
    present = array.drop_null() if array.null_count else array
    if types.is_decimal(kind):
        values = _from_decimals(present)
    elif types.is_time(kind):
        ticks = present.view(pyarrow.int32() if kind.bit_width == 32 else pyarrow.int64())
        values = ticks.to_numpy().astype(f"m8[{kind.unit}]")
    elif kind == pyarrow.month_day_nano_interval():
        values = _from_intervals(present)
    elif types.is_primitive(kind) and not types.is_interval(kind):
        values = present.to_numpy(zero_copy_only=False)
    else:
        raise _refused(kind, "which NumPy has no dtype for")
    return with_gaps(values, gaps)


def _refused(kind: Any, why: str) -> SchemaError:
    fix = hint("Leave it out with {}.", DROP)
    return SchemaError(f"no feature can hold the Arrow type {kind}, {why}.", hint=fix)


def _from_decimals(array: Any) -> Array:
    import pyarrow

    if not array.type.scale:
        with contextlib.suppress(pyarrow.ArrowInvalid):
            return np.asarray(array.cast(pyarrow.int64()).to_numpy())
    if is_wide_decimal(array.type):
        return object_array(arrow_cells(array))
    # Through text, which gives the nearest float. Arrow's own cast does not.
    return np.asarray(array.cast(pyarrow.string()).cast(pyarrow.float64()).to_numpy())


def fixed_width(array: Any, dtype: Any) -> Array:
    if not len(array):
        return np.empty(0, dtype)
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]


def _from_intervals(array: Any) -> Array:
    """Read DuckDB's durations."""
    parts = fixed_width(array, _INTERVAL)
    if parts["months"].any():
        raise _refused(array.type, "where it has months, which have no length")
    if (np.abs(parts["days"] * float(_DAY)) + np.abs(parts["nanoseconds"] * 1.0) > 9e18).any():
        raise _refused(array.type, "where it is longer than 285 years")
    return np.asarray((parts["days"].astype(np.int64) * _DAY + parts["nanoseconds"]).view("m8[ns]"))


def _from_extension(name: str, array: Any, path: tuple[int, ...]) -> Items:
    if name == UUID:
        return with_gaps(_uuids(array.storage.drop_null()), _nulls(array))
    stored = values_of(array.storage, path)
    if name == BOOL8:
        return stored.astype(bool)
    if name != TENSOR:
        return stored
    if not isinstance(stored, np.ndarray):
        raise _refused(array.type, "where a tensor has nulls in it")
    return map_innermost(stored, partial(_as_tensors, array.type))


def _as_tensors(kind: Any, rows: Array) -> Array:
    axes = kind.permutation or range(len(kind.shape))
    return rows.reshape(len(rows), *kind.shape).transpose(0, *(axis + 1 for axis in axes))


def _uuids(array: Any) -> Array:
    digits = np.frombuffer(binascii.hexlify(fixed_width(array, "V16").tobytes()), np.uint8)
    spelled = np.insert(digits.reshape(-1, 32), [8, 12, 16, 20], ord("-"), axis=1)
    return np.ascontiguousarray(spelled).view("S36")[:, 0].astype("U36")
