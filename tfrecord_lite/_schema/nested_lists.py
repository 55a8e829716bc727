"""Turning nested lists into a column, with nulls at any depth.

The lists come as a `Ragged`, whose values are an array or another `Ragged`. A gap is a null item or
a null inner list. A record cannot store one, so it is filled where a natural value exists: NaN,
NaT, or an empty list or text. Any other stays None, and the encoder refuses its record.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import Array, offsets_of
from .casting import kind_of, nat_of
from .column import Column, present_rows
from .ragged import Ragged, missing_rows, ragged_of

Items = Any  # An array, a masked array or a `Ragged`.


class NullFill(NamedTuple):
    """How to fill nulls. `report` is called with each fill's name. `as_floats` gives ints NaN."""

    report: Callable[[str], None]
    as_floats: bool


class _NoFill(Exception):
    pass


def list_column(lists: Ragged, of_objects: bool, filling: NullFill | None) -> Column:
    """Turn lists into a column. If `filling` is None, nulls are kept."""
    if of_objects:
        lists = _without_absent_rows(lists)
    try:
        items = _filled(lists.values, of_objects, filling)
    except _NoFill:
        return _as_cells(lists)
    missing = missing_rows(lists)
    if isinstance(items, Ragged) and len(items):
        items = evened(items)
    if not isinstance(items, Ragged):
        return ragged_of(items, lists.row_splits, missing if missing.any() else None)
    rows = zip(pairwise(lists.row_splits.tolist()), missing.tolist(), strict=True)
    return [None if gone else evened(items[a:b]) if a < b else [] for (a, b), gone in rows]


def evened(lists: Items) -> Items:
    """Turn each level whose lists are equally long into an axis, from the innermost out."""
    if not isinstance(lists, Ragged) or lists._missing is not None or not len(lists):
        return lists
    items, lengths = evened(lists.values), lists.lengths
    if (lengths != lengths[0]).any() or (isinstance(items, Ragged) and len(items)):
        return ragged_of(items, lists.row_splits)
    # The inner lists are all empty, so keep only their depth, as axes of size 0.
    if isinstance(items, Ragged):
        items = _one_axis_deeper(items)
    return items.reshape(len(lists), lengths[0], *items.shape[1:])


def _one_axis_deeper(empty: Ragged) -> Array:
    values = _one_axis_deeper(empty.values) if isinstance(empty.values, Ragged) else empty.values
    deeper: Array = values.reshape(0, *values.shape)
    return deeper


def _gaps(items: Items) -> Array:
    present = present_rows(items)
    return np.zeros(len(items), bool) if present is None else ~present


def _without_absent_rows(lists: Ragged) -> Ragged:
    """Mark a row as missing if none of its objects has this field."""
    gaps, lengths = _gaps(lists.values), lists.lengths
    if not gaps.any():
        return lists
    absent = (np.diff(offsets_of(gaps)[lists.row_splits]) == lengths) & (lengths > 0)
    items = lists.values[~absent.repeat(lengths)]
    return ragged_of(items, offsets_of(lengths * ~absent), absent | missing_rows(lists))


def _filled(items: Items, of_objects: bool, filling: NullFill | None) -> Items:
    if isinstance(items, Ragged):
        inner = _filled(items.values, of_objects, filling)
        if missing_rows(items).any():
            if filling is None:
                raise _NoFill
            filling.report("an empty list")
        return ragged_of(inner, items.row_splits)
    if not np.ma.is_masked(items):
        return np.asarray(items)
    if filling is None:
        raise _NoFill
    if filling.as_floats and items.dtype.kind in "biuO":
        # As objects, so that the encoder sees a large integer before it is rounded.
        filled, fill, words = items.data.astype(object), np.nan, "NaN"
    else:
        filled, (fill, words) = np.array(items.data), _fill_for(items, of_objects)
    filling.report(words)
    filled[items.mask] = fill
    return np.asarray(filled)


def _fill_for(items: Any, of_objects: bool) -> tuple[Any, str]:
    kind, types = kind_of(items.dtype), set()
    if kind == "O":
        types = set(map(type, items.compressed()))
    if kind in "fc" or float in types:
        return np.nan, "NaN"
    if kind in "Mm":
        return nat_of(items.dtype), "NaT"
    if of_objects and (kind in "US" or types in ({str}, {bytes})):
        return b"" if kind == "S" or bytes in types else "", "empty text"
    raise _NoFill


def _as_cells(items: Items) -> list[Any]:
    """Return Python lists, with None for each gap."""
    if isinstance(items, Ragged):
        inner, bounds = _as_cells(items.values), pairwise(items.row_splits.tolist())
        cells = [inner[start:stop] for start, stop in bounds]
    else:  # `tolist` would turn nanoseconds into integers.
        values = np.asarray(items)
        cells = list(values) if values.dtype.kind in "Mm" else values.tolist()
    return [None if gone else cell for cell, gone in zip(cells, _gaps(items), strict=True)]
