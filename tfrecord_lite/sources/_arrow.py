"""Arrow arrays as columns, with no change of a value."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import chain, pairwise
from typing import Any

import numpy as np

from .._codec.buffers import Array, offsets_of
from .._columns.feature import Shape
from .._columns.forms import Column, arrow_cells, cells_of
from .._columns.ragged import ragged_of
from .._extras import require


def leaf_fields(name: str, field: Any) -> list[tuple[str, Any]]:
    import pyarrow

    if not pyarrow.types.is_struct(field.type):
        return [(name, field)]
    return [leaf for each in field.type for leaf in leaf_fields(f"{name}/{each.name}", each)]


def flattened(name: str, array: Any) -> dict[str, Any]:
    import pyarrow

    if not pyarrow.types.is_struct(array.type):
        return {name: array}
    fields = zip(array.type, array.flatten(), strict=True)
    return {
        n: a for field, inner in fields for n, a in flattened(f"{name}/{field.name}", inner).items()
    }


def _is_list(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_fixed_size_list(kind) or types.is_list(kind) or types.is_large_list(kind))


def shape_of(kind: Any) -> Shape:
    return (getattr(kind, "list_size", None), *shape_of(kind.value_type)) if _is_list(kind) else ()


def is_wide_decimal(kind: Any) -> bool:
    """Tell whether only its values can tell if int64 or float64 holds them."""
    import pyarrow

    return bool(pyarrow.types.is_decimal(kind) and kind.precision > (15 if kind.scale else 18))


def extension_name(field: Any) -> str | None:
    """Return the name of a type, such as pandas's periods, that means more than its values."""
    unregistered = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return getattr(field.type, "extension_name", unregistered) or None


def decoded(array: Any) -> Any:
    return array.dictionary_decode() if hasattr(array, "dictionary_decode") else array


def times_in(array: Any) -> Iterator[Array]:
    from pyarrow import types

    if types.is_timestamp(array.type):
        yield array.drop_null().to_numpy(zero_copy_only=False)
    elif _is_list(array.type):
        yield from times_in(array.flatten())
    elif types.is_struct(array.type):
        yield from chain.from_iterable(map(times_in, array.flatten()))


def to_column(array: Any, *, nat: bool = False) -> Column:
    """Convert an Arrow array. With `nat`, a null inside a list of times becomes NaT."""
    import pyarrow

    array = decoded(array)
    types, kind = pyarrow.types, array.type
    if types.is_decimal(kind):
        return _from_decimals(array)
    missing = array.is_null().to_numpy(zero_copy_only=False)
    if _is_list(kind):
        return _from_lists(array, missing, nat)
    if not types.is_primitive(kind) or types.is_time(kind) or types.is_null(kind):
        return arrow_cells(array)
    values = array.drop_null().to_numpy(zero_copy_only=False)
    if not array.null_count:
        return values
    spread = np.zeros(len(array), values.dtype)
    spread[~missing] = values
    return np.ma.MaskedArray(spread, missing)


def _from_decimals(array: Any) -> Column:
    import pyarrow

    if not array.type.scale:
        with contextlib.suppress(pyarrow.ArrowInvalid):
            return to_column(array.cast(pyarrow.int64()))
    if is_wide_decimal(array.type):
        return arrow_cells(array)
    # Through text, which gives the nearest float. Arrow's own cast does not.
    return to_column(array.cast(pyarrow.string()).cast(pyarrow.float64()))


def _from_lists(array: Any, missing: Array, nat: bool) -> Column:
    values, leaf = to_column(array.flatten(), nat=nat), array.type
    while _is_list(leaf):
        leaf = leaf.value_type
    if nat and np.ma.isMaskedArray(values) and values.dtype.kind in "Mm":
        values = values.filled(values.dtype.type("NaT"))
    splits = offsets_of(array.value_lengths().fill_null(0).to_numpy())
    if type(values) is np.ndarray:
        if hasattr(array.type, "list_size") and not array.null_count:
            return values.reshape(len(array), array.type.list_size, *values.shape[1:])
        return ragged_of(values, splits, missing if array.null_count else None)
    if not require("pyarrow", "Parquet").types.is_temporal(leaf):
        return arrow_cells(array)
    cells = cells_of(values)  # Python's own times have neither the range nor the nanoseconds.
    rows = zip(pairwise(splits.tolist()), missing.tolist(), strict=True)
    return [None if gone else cells[start:stop] for (start, stop), gone in rows]
