"""Make the columns of a batch from decoded values, and fill in their missing rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..._codec.buffers import Array, offsets_of
from ..feature import (
    Feature,
    array_dtype,
    default_array,
    fixed_shape,
    is_text,
    nested_levels,
    ragged_tail,
)
from ..forms import Column, Columns, object_array
from ..ragged import Ragged, nest, ragged_of, unnest
from .deferred import Deferred


class Decoded(NamedTuple):
    """The columns of some records. There may be no columns, so the count stands apart."""

    columns: Columns
    rows: int

    def finished(self) -> Columns:
        return {name: finished(column) for name, column in self.columns.items()}


class _Bare(np.ndarray[Any, Any]):
    """An array that can have attributes."""


@cache
def _mask_attributes() -> dict[str, Any]:
    return vars(np.ma.MaskedArray([0], [False]))


def masked(values: Array, mask: Array) -> Array:
    """Make `MaskedArray(values, mask)` by setting its attributes.

    The constructor takes ten times as long, and longer than decoding the column. A test holds the
    two equal.
    """
    return _with_mask(values.view(_Bare), mask)


def _with_mask(array: Array, mask: Array) -> Array:
    array.__dict__ = {**_mask_attributes(), "_mask": mask, "_optinfo": {}}
    array.__class__ = np.ma.MaskedArray
    return array


def slicer(column: Column) -> Callable[[slice | Array], Column]:
    """Return a function that slices the column, and is quick for a masked array too."""
    if not isinstance(column, np.ma.MaskedArray):
        return column.__getitem__  # type: ignore[no-any-return]
    values, mask = np.asarray(column).view(_Bare), np.ma.getmaskarray(column)
    return lambda rows: _with_mask(values[rows], mask[rows])


def finished(column: Column) -> Column:
    return column.copied() if isinstance(column, Deferred) else column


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
    if len(column) == len(present) and not _has_mask(feature):
        return column
    column, missing = finished(column), ~present
    if isinstance(column, Ragged):
        return _ragged_with_missing(feature, column, missing)
    shape = (len(present), *column.shape[1:])
    spread = np.empty(shape, object) if column.dtype.hasobject else np.zeros(shape, column.dtype)
    spread[present] = column
    return mark_missing(feature, spread, missing)


def _has_mask(feature: Feature) -> bool:
    is_optional = feature.optional and feature.default is None
    return is_optional and not is_text(feature) and fixed_shape(feature) is not None


def mark_missing(feature: Feature, column: Array, missing: Array) -> Array:
    """Mask the rows that are `missing`, or set them to the default. They hold zeros or None."""
    if _has_mask(feature):
        mask = missing.repeat(column[:1].size).reshape(column.shape) if column.ndim > 1 else missing
        return masked(column, mask)
    if feature.default is not None and fixed_shape(feature) is not None:
        column[np.flatnonzero(missing)] = default_array(feature)
    elif feature.default is not None:
        column[missing] = object_array([feature.default.copy() for _ in range(missing.sum())])
    return column


def _ragged_with_missing(feature: Feature, column: Ragged, missing: Array) -> Ragged:
    if feature.default is not None:
        rows = iter(column)
        cells = [feature.default if gone else next(rows) for gone in missing.tolist()]
        filled: Ragged = column_of_cells(feature, cells)
        return filled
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
