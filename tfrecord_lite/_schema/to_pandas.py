"""Columns as a pandas DataFrame."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from .casting import nat_of
from .column import Column, Columns, cells_of, object_array
from .feature import Feature


def as_dataframe(columns: Columns, features: Mapping[str, Feature]) -> Any:
    import pandas

    return pandas.DataFrame(
        {name: _to_series(pandas, column, features[name]) for name, column in columns.items()}
    )


def _to_series(pandas: Any, column: Column, feature: Feature) -> Any:
    if isinstance(feature.dtype, str) and not feature.shape:
        # `str` is pandas's own text dtype from version 3, and turns None into "None" before it.
        own = feature.dtype == "str" and pandas.Series([""]).dtype != object
        return pandas.Series(column, dtype=str if own else object)
    if not feature.shape and not isinstance(column, np.ma.MaskedArray):
        return pandas.Series(column)
    if not feature.shape and isinstance(column, np.ma.MaskedArray):
        if column.dtype.kind in "Mm":
            return pandas.Series(column.filled(nat_of(column.dtype)))
        if column.dtype.kind in "biuf":
            arrays = {"b": pandas.arrays.BooleanArray, "f": pandas.arrays.FloatingArray}
            values = column.data.astype(np.float32) if column.dtype == np.float16 else column.data
            nullable: Any = arrays.get(values.dtype.kind, pandas.arrays.IntegerArray)
            return pandas.Series(nullable(values, np.ma.getmaskarray(column)))
    return pandas.Series(object_array(cells_of(column)), dtype=object)
