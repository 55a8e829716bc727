"""The user's mappings, DataFrames and rows, checked and turned into columns."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from .._errors import SchemaError, located, warn
from .._hints import SELECT, hint
from .._limits import check_limit, limits
from .casting import TEXT_TYPES
from .column import Column, Columns, Row, cells_of_objects
from .ragged import Ragged
from .to_array import MAX_RANK, from_other_library, has_nulls

_Value = TypeVar("_Value")


class TypedRows(list[Row]):
    """Rows that know their features, so that they can be collated to the same types each time."""

    def __init__(self, rows: Iterable[Row], features: Mapping[str, Any]) -> None:
        super().__init__(rows)
        self.features = features


def is_pandas(value: object, *classes: str) -> bool:
    """Tell whether a value is of a pandas class, without the slow import of pandas."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, tuple(getattr(pandas, c) for c in classes))


def listed(names: str | Iterable[str] | None) -> list[str] | None:
    """Return an argument that is one name or several as a list."""
    return None if names is None else [names] if isinstance(names, str) else list(names)


def check_name(name: object) -> str:
    if not isinstance(name, str):
        raise SchemaError(f"a feature's name must be a str, not {name!r}.")
    try:
        name.encode()
    except UnicodeEncodeError:
        raise SchemaError(f"UTF-8 cannot hold the feature name {name!r}.") from None
    return str(name)


def field_name(outer: str, inner: object) -> str:
    """Name a field of an object."""
    return f"{outer}/{check_name(inner)}"


def _unnested(columns: Mapping[Any, Any], outer: str | None = None) -> Iterator[tuple[str, Any]]:
    for key, column in columns.items():
        name = check_name(key) if outer is None else field_name(outer, key)
        is_object = type(column) is dict and column and name.count("/") < MAX_RANK
        yield from _unnested(column, name) if is_object else [(name, column)]


def named_columns(data: Any) -> dict[str, Any]:
    """Return the columns of a mapping, DataFrame or structured array, unread and equally long."""
    if is_pandas(data, "DataFrame"):
        data = dataframe_columns(data)
    elif isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if not isinstance(data, Mapping):
        raise TypeError(f"expected a mapping of names to columns, not {type(data).__name__}")
    columns = uniquely_named(_unnested(data))
    lengths = {name: _length(name, column) for name, column in columns.items()}
    first = next(iter(lengths), "")
    for name, length in lengths.items():
        if length != lengths[first]:
            raise SchemaError(
                f"it has {length} rows, but {first!r} has {lengths[first]}. "
                "All columns must be equally long.",
                feature=name,
            )
    return columns


def _length(name: str, column: Any) -> int:
    if hasattr(column, "nnz") or str(getattr(column, "layout", "")).startswith("torch.sparse"):
        raise SchemaError("it is sparse, and only dense arrays are stored.", feature=name)
    if not isinstance(column, (*TEXT_TYPES, Mapping)) and hasattr(column, "__getitem__"):
        try:
            return len(column)
        except TypeError:
            pass
    raise SchemaError(
        f"a column needs a length and slices, with one item for each record. "
        f"Found {type(column).__name__}.",
        feature=name,
    )


def as_columns(data: Any) -> Columns:
    return {name: as_named_column(name, column) for name, column in named_columns(data).items()}


def as_named_column(name: str, column: Any) -> Column:
    try:
        return as_column(column)
    except SchemaError as error:
        raise located(error, feature=name) from None


def as_column(column: Any) -> Column:
    if isinstance(column, list | Ragged):
        return column
    if is_pandas(column, "Series", "Index") or hasattr(column, "isna"):
        return _from_series(column)
    if hasattr(column, "to_pylist"):  # Arrow would turn its nulls into NaN.
        return arrow_cells(column)
    if hasattr(column, "to_arrow") and (has_nulls(column) or "Struct" in str(column.dtype)):
        return arrow_cells(column.to_arrow())
    if hasattr(column, "__dask_graph__"):  # Its `__array__` drops a mask.
        return as_column(column.compute())
    if not hasattr(column, "__array__"):
        return list(column[:])
    if np.ma.isMaskedArray(column):
        if column.dtype.kind in "OSU":
            return cells_of_objects(
                np.where(np.ma.getmaskarray(column), np.array(None), column.data)
            )
        return column
    array = from_other_library(column)
    return cells_of_objects(array) if array.dtype.kind == "O" else array


def arrow_cells(array: Any) -> list[Any]:
    try:
        cells: list[Any] = array.to_pylist()
    except (OverflowError, ValueError) as error:
        raise SchemaError(f"Python cannot hold one of its {array.type} values: {error}") from None
    return cells


def dataframe_columns(frame: Any) -> dict[str, Any]:
    """Return a DataFrame's columns, and each level of its index that has a name."""
    columns = []
    for level, name in enumerate(frame.index.names):
        values = frame.index.get_level_values(level)
        if name is not None and name not in frame.columns:
            columns.append((name, values))
        elif name is not None and list(values) != frame[name].to_numpy(object).tolist():
            warn(UserWarning(f"the index {name!r} is left out: a different column has its name."))
    return uniquely_named(
        ("/".join(map(str, label)) if isinstance(label, tuple) else str(label), column)
        for label, column in [*columns, *frame.items()]
    )


def uniquely_named(columns: Iterable[tuple[str, _Value]]) -> dict[str, _Value]:
    named: dict[str, _Value] = {}
    for name, column in columns:
        if name in named:
            raise SchemaError("two features would have this name.", feature=name)
        named[name] = column
    return named


def _from_series(series: Any) -> Column:
    pandas = sys.modules["pandas"]
    series = pandas.Series(series, copy=False)
    dtype, missing = series.dtype, series.isna().to_numpy()
    if isinstance(dtype, np.dtype) and not dtype.hasobject:
        return np.asarray(series)
    if isinstance(dtype, pandas.DatetimeTZDtype):
        return np.asarray(series.dt.tz_convert("UTC").dt.tz_localize(None))
    if isinstance(dtype, pandas.CategoricalDtype):
        categories = _from_series(dtype.categories)
        if isinstance(categories, np.ndarray) and len(categories):
            values = categories[series.cat.codes.to_numpy()]
            return np.ma.MaskedArray(values, missing) if missing.any() else values
    numpy_dtype = getattr(dtype, "numpy_dtype", None)
    if numpy_dtype is not None and numpy_dtype.kind in "biuf":
        return np.ma.MaskedArray(
            series.to_numpy(numpy_dtype, na_value=numpy_dtype.type(0)), missing
        )
    if isinstance(dtype, pandas.ArrowDtype):  # pandas takes a list with a null through floats.
        return arrow_cells(series.array.__arrow_array__())
    cells: list[Any] = series.astype(object).tolist()
    may_hold_floats = isinstance(dtype, np.dtype | pandas.SparseDtype)
    only_floats = may_hold_floats and all(isinstance(c, float) or c is None for c in cells)
    if missing.any() and not only_floats:
        # Among anything but floats, NaN is how pandas spells "missing".
        return [None if gone else cell for cell, gone in zip(cells, missing, strict=True)]
    return cells


def columns_of(rows: Sequence[Any], first_record: int = 0) -> Columns:
    for number, row in enumerate(rows, first_record):
        if not isinstance(row, Mapping):
            raise SchemaError(
                f"a row must be a mapping of names to values, not {type(row).__name__}.",
                record=number,
            )
    names = dict.fromkeys(name for row in rows for name in row)
    check_sparsity(len(names), len(rows), sum(map(len, rows)))
    return {check_name(name): [row.get(name) for row in rows] for name in names}


def check_sparsity(keys: int, rows: int, values: int, *, times: int = 1) -> None:
    """Refuse rows that each have their own keys. The columns would take quadratic memory."""
    if keys * rows > 16 * values and keys > times * limits.sparse_keys:
        what = "the rows have {} distinct keys or more, and each row has few of them"
        fix = hint("Store such keys as a list, choose some with {}", SELECT)
        check_limit("sparse_keys", keys, what, fix)
