"""A column holds one feature's values for some rows. This module has every operation on them.

| Form                      | Holds                                  | A missing row is    |
|---------------------------|----------------------------------------|---------------------|
| array                     | values of one shape                    |                     |
| masked array              | numbers of one shape                   | masked              |
| `Ragged`                  | arrays whose first dimension varies    | empty, and flagged  |
| list, or array of objects | text, and anything else                | None                |

Decoding gives no lists. In turn below: slicing, joining, mapping, reading, measuring and filling.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence, Sized
from functools import cache
from operator import attrgetter, length_hint
from typing import Any, TypeAlias

import numpy as np

from .._codec.buffers import Array, concatenated, offsets_of
from .casting import TEXT_TYPES, is_nan, missing_types
from .feature import (
    Feature,
    array_dtype,
    default_array,
    fixed_shape,
    is_text,
    nested_levels,
    ragged_tail,
)
from .ragged import Ragged, join_ragged, missing_rows, nest, ragged_of, unnest
from .to_array import MAX_RANK, to_array

Column: TypeAlias = Array | Ragged | list[Any]
Columns: TypeAlias = dict[str, Column]
Row: TypeAlias = dict[str, Any]

VALUE_OVERHEAD = 16  # What each value adds on the wire, roughly.
_NUMBERS = {int, float, bool, type(None)}
IMMUTABLE_TYPES = {*_NUMBERS, str, bytes}


def slicer(column: Column) -> Callable[[slice | Array], Column]:
    """Return a function that takes rows of the column, and is quick for a masked array too."""
    if not isinstance(column, np.ma.MaskedArray):
        return column.__getitem__
    values, mask = np.asarray(column).view(_Bare), np.ma.getmaskarray(column)
    return lambda rows: _with_mask(values[rows], mask[rows])


def take_rows(batch: Columns, rows: Array | slice) -> Columns:
    return {name: slicer(column)(rows) for name, column in batch.items()}


def join_columns(pieces: Sequence[Any]) -> Column:
    """Concatenate columns of one feature, which all have the same form."""
    if len(pieces) == 1:
        only: Column = pieces[0]
        return only
    if isinstance(pieces[0], Ragged):
        return join_ragged(pieces)
    if np.ma.isMaskedArray(pieces[0]):
        mask = np.concatenate([np.ma.getmaskarray(piece) for piece in pieces])
        return masked(np.concatenate([np.asarray(piece) for piece in pieces]), mask)
    return concatenated(pieces)


def join_any_columns(pieces: Sequence[Column]) -> Column:
    """Concatenate columns whose forms or dtypes may differ. If they do, give a list."""
    forms = {(p.dtype, p.shape[1:]) if type(p) is np.ndarray else None for p in pieces}
    if len(pieces) == 1 or (len(forms) == 1 and None not in forms):
        return join_columns(pieces)
    return [cell for piece in pieces for cell in cells_of(piece)]


def join_batches(batches: Sequence[Columns]) -> Columns:
    return {name: join_columns([each[name] for each in batches]) for name in batches[0]}


def map_innermost(items: Any, function: Callable[[Any], Array]) -> Any:
    """Apply a function to the array under any levels of `Ragged`, with its mask."""
    if isinstance(items, Ragged):
        return ragged_of(map_innermost(items.values, function), items.row_splits, items._missing)
    return function(items)


def map_values(column: Column, function: Callable[[Array], Array]) -> Column:
    """Apply an elementwise function to the values. Missing rows stay missing."""

    def of_array(values: Array) -> Array:
        if isinstance(values, np.ma.MaskedArray):
            return np.ma.MaskedArray(function(values.data), values.mask)
        return function(values)

    def of_cell(cell: Any) -> Any:
        if isinstance(cell, Ragged):
            return map_innermost(cell, of_array)
        return None if cell is None else function(to_array(cell))[()]

    return (
        list(map(of_cell, column)) if isinstance(column, list) else map_innermost(column, of_array)
    )


def as_array(column: Column) -> Array:
    """Return an array as it is, with its mask, and any other column as an array of its cells."""
    return column if isinstance(column, np.ndarray) else object_array(cells_of(column))


def row_count(columns: Mapping[str, Sized]) -> int:
    return len(next(iter(columns.values()), ()))


def rows_of(columns: Columns, count: int) -> list[Row]:
    rows: list[Row] = [{} for _ in range(count)]
    for name, column in columns.items():
        for row, cell in zip(rows, cells_of(column), strict=True):
            row[name] = cell
    return rows


def cells_of(column: Column) -> list[Any]:
    """Return a column's values, one for each row, with None for those that are missing."""
    if isinstance(column, list):
        return column
    present = present_rows(column)
    partly_masked = np.ma.isMaskedArray(column) and np.ma.is_masked(only_present(column, present))
    values = column.data if np.ma.isMaskedArray(column) and not partly_masked else column
    if isinstance(values, np.ndarray) and values.dtype.kind == "O":
        return cells_of_objects(values)
    cells = list(values)
    if present is not None:
        for row in np.flatnonzero(~present).tolist():
            cells[row] = None
    return cells


def cells_of_objects(array: Array) -> list[Any]:
    if array.ndim == 1:
        return list(array.tolist())
    return [None if row.size and all(item is None for item in row.flat) else row for row in array]


def present_rows(column: Column) -> Array | None:
    """Return a mask of the rows that have a value. None means that all have."""
    if isinstance(column, list):
        missing = missing_types()
        if missing.isdisjoint(map(type, column)):
            return None
        return np.array([type(cell) not in missing for cell in column])
    if isinstance(column, Ragged):
        return None if column._missing is None else ~missing_rows(column)
    if not np.ma.isMaskedArray(column):
        return None
    mask = np.ma.getmaskarray(column)
    if column.ndim > 1 and not mask.size:
        return None
    return np.asarray(~mask.all(axis=tuple(range(1, column.ndim))) if column.ndim > 1 else ~mask)


def only_present(column: Column, present: Array | None) -> Column:
    if present is None:
        return column
    if isinstance(column, list):
        return [cell for cell, there in zip(column, present.tolist(), strict=True) if there]
    return column[present]


def without_nan(column: Column) -> Column:
    """Replace NaN with None in a column of text. That is how pandas spells missing text."""
    if isinstance(column, list):
        has_floats = any(issubclass(t, float | np.floating) for t in set(map(type, column)))
    else:
        has_floats = isinstance(column, np.ndarray) and column.dtype.kind == "f"
    return [None if is_nan(cell) else cell for cell in cells_of(column)] if has_floats else column


def object_array(cells: Sequence[Any]) -> Array:
    """Return a 1-D array of the cells, even if they are arrays of one shape."""
    return np.fromiter(cells, object, len(cells))


def approximate_bytes(value: Any, depth: int = MAX_RANK) -> int:
    """Estimate the bytes in a column or a value. Every item counts, since any may be large."""
    if type(value) in (int, float):
        return 8
    if isinstance(value, Ragged):
        return approximate_bytes(value.values) + 8 * len(value)
    if isinstance(value, np.ndarray):
        if value.dtype.kind != "O":
            return value.nbytes
        value = value.ravel().tolist()
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple) and depth:
        types = set(map(type, value))
        if types <= {int, float, bool, type(None)}:
            return 8 * len(value)
        if types <= {str, bytes, type(None)}:
            return sum(map(len, filter(None, value))) + 8 * len(value)
        return sum(approximate_bytes(item, depth - 1) for item in value)
    if isinstance(value, TEXT_TYPES):
        return len(value) + 8
    if hasattr(value, "getbands"):  # A PIL image.
        return int(value.width * value.height * len(value.getbands()))
    size = getattr(value, "nbytes", 8)
    return size if type(size) is int else 8


def row_sizes(column: Column) -> Array:
    """Measure every row in bytes, since a sample would miss the few that are large."""
    sizes: Any
    if isinstance(column, Ragged):
        sizes = column.lengths * (approximate_bytes(column.values) // max(len(column.values), 1))
    elif not isinstance(column, list):
        sizes = np.full(len(column), column[:1].nbytes)
    elif (types := set(map(type, column))) <= _NUMBERS:
        sizes = np.full(len(column), 8)
    elif types <= IMMUTABLE_TYPES:
        sizes = np.fromiter(map(length_hint, column), np.int64, len(column)) + 8
    elif types == {np.ndarray} and np.dtype(object) not in set(map(attrgetter("dtype"), column)):
        sizes = np.fromiter(map(attrgetter("nbytes"), column), np.int64, len(column))
    else:
        sizes = np.fromiter(map(approximate_bytes, column), np.int64, len(column))
    return np.asarray(sizes + VALUE_OVERHEAD)


def column_of_cells(feature: Feature, cells: Sequence[Any]) -> Column:
    """Make a column of one value for each row, none of them missing."""
    dtype, shape, tail = array_dtype(feature), fixed_shape(feature), ragged_tail(feature)
    if shape == () and is_text(feature):
        return object_array(cells)
    if shape is not None:
        return np.array(cells, dtype).reshape(len(cells), *shape)
    if tail is None:
        return object_array(cells)
    values = np.concatenate([np.empty((0, *tail), dtype), *cells])
    return ragged_of(values, offsets_of(np.fromiter(map(len, cells), np.int64, len(cells))))


def full_column(feature: Feature, cells: Sequence[Any]) -> Column:
    """Make a column of one value for each row, in which None is a missing one."""
    column = column_of_cells(feature, [cell for cell in cells if cell is not None])
    return with_missing(feature, column, np.array([cell is not None for cell in cells], bool))


def with_missing(feature: Feature, column: Column, present: Array) -> Column:
    """Spread the rows of `column` over the places where `present` is true, and fill the rest."""
    if len(column) == len(present) and not has_mask(feature):
        return column
    missing = ~present
    if isinstance(column, Ragged):
        return _ragged_with_missing(feature, column, missing)
    values = as_array(column)
    shape = (len(present), *values.shape[1:])
    spread = np.empty(shape, object) if values.dtype.hasobject else np.zeros(shape, values.dtype)
    spread[present] = values
    return mark_missing(feature, spread, missing)


def mark_missing(feature: Feature, column: Array, missing: Array) -> Array:
    """Mask the `missing` rows, or set them to the default. They must hold zeros or None already."""
    if has_mask(feature):
        mask = missing.repeat(column[:1].size).reshape(column.shape) if column.ndim > 1 else missing
        return masked(column, mask)
    if feature.default is not None and fixed_shape(feature) is not None:
        column[np.flatnonzero(missing)] = default_array(feature)
    elif feature.default is not None:
        column[missing] = object_array([feature.default.copy() for _ in range(missing.sum())])
    return column


def has_mask(feature: Feature) -> bool:
    is_optional = feature.optional and feature.default is None
    return is_optional and not is_text(feature) and fixed_shape(feature) is not None


def _ragged_with_missing(feature: Feature, column: Ragged, missing: Array) -> Column:
    if feature.default is not None:
        rows = iter(column)
        cells = [feature.default if gone else next(rows) for gone in missing.tolist()]
        return column_of_cells(feature, cells)
    lengths = np.zeros(len(missing), np.int64)
    lengths[~missing] = column.lengths
    return ragged_of(column.values, offsets_of(lengths), missing)


def as_nested(feature: Feature, lists: Any) -> Ragged:
    """Turn lists of lists of arrays into the `Ragged` that a nested feature holds."""
    levels = nested_levels(feature)
    rows, lengths = unnest(lists, levels)
    tail, dtype = [n for n in feature.shape[levels:] if isinstance(n, int)], array_dtype(feature)
    arrays = [np.asarray(row, dtype).reshape(len(row), *tail) for row in rows or [[]]]
    nested: Ragged = nest(np.concatenate(arrays), lengths)
    return nested


def with_gaps(values: Array, gaps: Array) -> Array:
    """Put the values in the rows where `gaps` is False, and mask the other rows."""
    if not gaps.any():
        return values
    spread = np.zeros((len(gaps), *values.shape[1:]), values.dtype)
    spread[~gaps] = values
    return np.ma.MaskedArray(spread, gaps.repeat(spread[:1].size).reshape(spread.shape))


def masked(values: Array, mask: Array) -> Array:
    """Make `MaskedArray(values, mask)` by setting its attributes.

    The constructor takes ten times as long, and longer than decoding the column. A test holds the
    two equal.
    """
    return _with_mask(values.view(_Bare), mask)


class _Bare(np.ndarray[Any, Any]):
    """An array that can have attributes."""


@cache
def _mask_attributes() -> dict[str, Any]:
    return vars(np.ma.MaskedArray([0], [False]))


def _with_mask(array: Array, mask: Array) -> Array:
    array.__dict__ = {**_mask_attributes(), "_mask": mask, "_optinfo": {}}
    array.__class__ = np.ma.MaskedArray
    return array
