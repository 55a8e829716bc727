"""A source's chunks in the forms that `Dataset.batches` gives, for a `transform` to work on."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._errors import SchemaError
from .._schema.casting import cast, first_rounded, kind_of
from .._schema.column import (
    Column,
    Columns,
    cells_of,
    column_of_cells,
    object_array,
    only_present,
    present_rows,
    with_missing,
    without_nan,
)
from .._schema.feature import Feature, array_dtype, fit_shape, fixed_shape, is_text, ragged_tail
from .._schema.infer import Profile, profile_column
from .._schema.inputs import as_column
from .._schema.ragged import Ragged
from .._schema.to_array import to_array
from .chunks import chunk_rows, snapshot


class TransformInput:
    """Converts chunks for a transform, using `profiles` and the chunks so far to choose each form.

    Values keep their precision. Those that no array could hold unchanged, such as dicts, paths or
    huge integers beside floats, come as an array of objects.
    """

    def __init__(self, profiles: Mapping[str, Profile | None]) -> None:
        self._profiles = dict(profiles)

    def of(self, chunk: Columns) -> Columns:
        """Convert a chunk. It is copied, since a transform may work in place."""
        rows = chunk_rows(chunk)
        if not rows:
            return chunk
        return {
            name: self._column(name, as_column(snapshot(chunk.get(name, [None] * rows))))
            for name in {**chunk, **self._profiles}
        }

    def _column(self, name: str, column: Column) -> Column:
        if (earlier := self._profiles.get(name, Profile())) is not None:
            try:
                if isinstance(column, list) and any(isinstance(c, Ragged) for c in column):
                    return object_array(column)
                profile = self._profiles[name] = earlier.merged(profile_column(column))
                if profile.dtype is not None and profile.shape is not None:
                    return _in_form(column, profile)
            except SchemaError:
                self._profiles[name] = None
        return object_array(cells_of(column))


def _in_form(column: Column, profile: Profile) -> Column:
    shape = profile.shape or ()
    feature = Feature(profile.dtype, shape, encoding="tensor", optional=profile.optional)
    column = without_nan(column) if is_text(feature) else column
    if isinstance(column, Ragged) and ragged_tail(feature) is not None:
        return column
    if isinstance(column, np.ndarray) and fixed_shape(feature) is not None:
        values = _converted(np.asarray(column), feature)
        masked = feature.optional and not is_text(feature)
        return np.ma.MaskedArray(values, np.ma.getmaskarray(column)) if masked else values
    cells = cells_of(column)
    present = present_rows(cells)
    cells = cells_of(only_present(cells, present))
    if shape:
        column = column_of_cells(feature, [_cell(cell, feature) for cell in cells])
    else:
        column = _converted(to_array(cells), feature)
    return with_missing(feature, column, np.ones(len(cells), bool) if present is None else present)


def _cell(cell: Any, feature: Feature) -> Any:
    if isinstance(cell, Ragged):  # Steps of varying length.
        return cell
    values = to_array(cell)
    return _converted(values, feature).reshape(fit_shape(values.shape, feature))


def _converted(given: Array, feature: Feature) -> Array:
    if is_text(feature):
        return given.astype(object)
    values = cast(given, array_dtype(feature))
    if kind_of(values.dtype) in "fc" and first_rounded(given, values, asked_for=True):
        raise SchemaError(f"{feature.dtype} would round it.")
    return values
