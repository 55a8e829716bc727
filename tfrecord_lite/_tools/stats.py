"""`stats`: one streaming pass over anything that `write` takes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._columns.casting import cast, kind_of
from .._columns.forms import (
    Column,
    Columns,
    as_columns,
    is_pandas,
    named_columns,
    only_present,
    present_rows,
    without_nan,
)
from .._columns.infer.values import profile_column
from .._columns.misfits import check_names
from .._columns.ragged import Ragged
from .._columns.source.chunks import chunk_rows
from .._columns.source.in_memory import as_source
from .._columns.to_array import to_array
from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._errors import SchemaError, located
from .._write.lazy_columns import reopenable

_VALUES_AT_ONCE = 2**19  # Each becomes a float64, several times over.


class _Moments:
    """Chunks are merged by Chan's formula, which stays exact where sums of squares do not."""

    def __init__(self, absent: int) -> None:
        self.absent, self.nan, self.count, self._numbers = absent, 0, 0, 0
        self._least: Any = None
        self._most: Any = None
        self._mean = self._squares = 0.0

    def add_column(self, column: Column) -> None:
        if isinstance(column, list) and not {str, bytes}.isdisjoint(map(type, column)):
            column = without_nan(column)
        present = only_present(column, present_rows(column))
        self.absent += len(column) - len(present)
        for values in _arrays(present):
            values = values.reshape(-1)
            for start in range(0, len(values), _VALUES_AT_ONCE):
                self._add(values[start : start + _VALUES_AT_ONCE])

    def _add(self, values: Array) -> None:
        if np.ma.isMaskedArray(values):
            self.absent += int(np.ma.getmaskarray(values).sum())
            values = np.ma.compressed(values)
        if values.dtype.kind == "O":
            values = _typed(values)
        kind = kind_of(values.dtype)
        if kind in "fMm":
            known = values[values == values]
            self.nan, values = self.nan + len(values) - len(known), known
        self.count += len(values)
        if kind not in "biufMm" or not len(values):
            return
        least, most = values.min(), values.max()
        if kind not in "Mm":
            least, most = least.item(), most.item()
            self._add_moments(values.astype(np.float64))
        self._least = least if self._least is None else min(self._least, least)
        self._most = most if self._most is None else max(self._most, most)

    def _add_moments(self, values: Array) -> None:
        with np.errstate(all="ignore"):  # Infinities give an infinite or NaN result, rightly.
            mean = float(values.mean())
            squares = float(np.square(values - mean).sum())
        total, shift = self._numbers + len(values), mean - self._mean
        between = shift * shift * self._numbers * len(values) / total if self._numbers else 0.0
        self._squares += squares + between
        self._mean += shift * (len(values) / total)
        self._numbers = total

    def summary(self) -> dict[str, Any]:
        return {
            "count": self.count,
            "missing": self.absent + self.nan,
            "nan": self.nan,
            "min": self._least,
            "max": self._most,
            "mean": self._mean if self._numbers else None,
            "std": math.sqrt(self._squares / self._numbers) if self._numbers else None,
        }


def _typed(objects: Array) -> Array:
    """Cast numbers or times to the dtype that they have in common.

    Return anything else as it is.
    """
    cells = objects.tolist()
    try:
        dtype = profile_column(cells).dtype
    except SchemaError:
        is_number = all(isinstance(cell, numbers.Real | Decimal) for cell in cells)
        dtype = np.dtype(np.float64) if is_number else None
    return objects if dtype is None or isinstance(dtype, str) else cast(objects, dtype)


def _arrays(column: Column) -> Iterator[Array]:
    if isinstance(column, Ragged):
        yield column.values
    elif not isinstance(column, list) and column.dtype.kind != "O":
        yield column
    elif not any(isinstance(cell, np.ndarray | list | tuple | Ragged) for cell in column):
        yield to_array(list(column))
    else:
        yield from (cell.values if isinstance(cell, Ragged) else to_array(cell) for cell in column)


def stats(data: Any, columns: Iterable[str] | None = None) -> dict[str, dict[str, Any]]:
    """Summarise each feature in one pass, over all the elements of its arrays.

    Args:
        data: Anything that `write` takes.
        columns: Only these features.

    Returns:
        For each name: `count`, `missing`, `nan`, `min`, `max`, `mean` and the population's `std`.
        NaN is left out of the rest, and counts under both `missing` and `nan`. What does not
        apply, as to text, is None.

    Examples:
        >>> tfr.stats({"x": [1.0, float("nan"), 3.0]})["x"]
        {'count': 2, 'missing': 1, 'nan': 1, 'min': 1.0, 'max': 3.0, 'mean': 2.0, 'std': 1.0}
    """
    names = None if columns is None else [columns] if isinstance(columns, str) else list(columns)
    moments: dict[str, _Moments] = {}
    seen: dict[str, None] = {}
    rows = 0
    for chunk in _chunks(data, names):
        seen.update(dict.fromkeys(chunk))
        for name in seen if names is None else filter(seen.__contains__, names):
            feature = moments.setdefault(name, _Moments(absent=rows))
            try:
                feature.add_column(chunk[name] if name in chunk else [None] * chunk_rows(chunk))
            except SchemaError as error:
                raise located(error, feature=name) from None
        rows += chunk_rows(chunk)
    check_names(names or (), seen)
    return {name: feature.summary() for name, feature in moments.items()}


def _chunks(data: Any, names: list[str] | None) -> Iterator[Columns]:
    """Yield the data's chunks, with only the named columns where it allows."""
    if isinstance(data, Dataset):
        yield from map(as_columns, Internals(data).chunks(names))
        return
    if names is not None and (isinstance(data, dict) or is_pandas(data, "DataFrame")):
        columns = named_columns(data)
        data = {name: columns[name] for name in names} if set(names) <= set(columns) else columns
    yield from as_source(reopenable(data)).chunks()
