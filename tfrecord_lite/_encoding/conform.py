"""Convert a user's column to the form that the decoder gives for its feature."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._errors import SchemaError, located
from .._schema.column import Column
from .._schema.feature import (
    Feature,
    array_dtype,
    fixed_shape,
    is_nested,
    is_text,
    ragged_tail,
    without_dimensions,
)
from .._schema.infer import profile_column
from .._schema.inputs import as_named_column
from .._schema.ragged import Ragged
from .schema import Schema


def exact_feature(name: str, column: Any) -> Feature:
    """Infer a column's feature. Nothing is stored, so float64 is not narrowed."""
    try:
        profile = profile_column(as_named_column(name, column))
    except SchemaError as error:
        raise located(error, feature=name) from None
    if profile.dtype is None or profile.shape is None:
        cause = "the batch has no value to tell its type."
        raise SchemaError(cause, feature=name, hint="Declare it with schema=.")
    return profile.feature_of(profile.dtype)


def is_value_of(feature: Feature, value: Any) -> bool:
    """Tell whether a row's value is just as the decoder would give it."""
    if value is None or is_nested(feature):
        return feature.optional if value is None else isinstance(value, Ragged)
    if is_text(feature) and not feature.shape:
        return isinstance(value, str | bytes)
    if not isinstance(value, np.ndarray | np.generic) or value.ndim != len(feature.shape):
        return False
    sizes = zip(feature.shape, value.shape, strict=True)
    fits = all(size == found or not isinstance(size, int) for size, found in sizes)
    return fits and value.dtype == array_dtype(feature)


def conformed(name: str, feature: Feature, column: Any) -> Column:
    """Return the column as the decoder would give it, or raise if it does not fit the feature."""
    if not (is_text(feature) or feature.optional):
        is_ragged = isinstance(column, Ragged) and column._missing is None
        values, shape = (column.values, ragged_tail) if is_ragged else (column, fixed_shape)
        wanted = (array_dtype(feature), shape(feature))
        if type(values) is np.ndarray and (values.dtype, values.shape[1:]) == wanted:
            values = values.copy()  # The user may refill this buffer, or it may be a reversed view.
            return Ragged(values, column.row_splits.copy()) if is_ragged else values
    # Encode and decode the column, which applies every rule for types, shapes and missing values.
    schema = Schema({name: without_dimensions(feature)})
    return schema.decode_batch(schema.encode_batch({name: column}))[name]
