"""`stats`: one streaming pass over anything that `write` takes."""

from __future__ import annotations

import math
import numbers
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._display.statistics import Statistics
from .._errors import SchemaError, located
from .._schema.casting import cast, kind_of
from .._schema.column import Column, Columns, only_present, present_rows, without_nan
from .._schema.errors import check_names
from .._schema.feature import Feature, is_text, meaning_of
from .._schema.infer import profile_column
from .._schema.inputs import as_columns, is_pandas, listed, named_columns
from .._schema.ragged import Ragged, innermost
from .._schema.to_array import to_array
from .._source.any_data import as_source
from .._source.chunks import chunk_rows
from .._source.open_files import reopenable
from .distributions import Numbers, Texts

_LABEL = re.compile(r"(^|[/_])(labels?|class)$")
_MOST_CLASSES = 2**15
_VALUES_AT_ONCE = 2**19  # Each becomes a float64, several times over.


class _Moments:
    """Chunks are merged by Chan's formula, which stays exact where sums of squares do not."""

    def __init__(self, absent: int, feature: Feature | None, is_label: bool) -> None:
        self._feature, self._lengths = feature, Counter[int]()
        self._names = meaning_of(feature).class_names if feature and not is_text(feature) else ()
        self._classes = Counter[int]() if is_label or self._names else None
        self.absent, self.nan, self.count, self._numbers = absent, 0, 0, 0
        self._least: Any = None
        self._most: Any = None
        self._mean = self._squares = 0.0
        self._spread, self._texts = Numbers(), Texts()

    def add_column(self, column: Column) -> None:
        if isinstance(column, list) and not {str, bytes}.isdisjoint(map(type, column)):
            column = without_nan(column)
        present = only_present(column, present_rows(column))
        self.absent += len(column) - len(present)
        self._lengths.update(_lengths_of(present))
        for values in _arrays(present):
            values = values.reshape(-1)
            for start in range(0, len(values), _VALUES_AT_ONCE):
                self._add(values[start : start + _VALUES_AT_ONCE])

    def _add(self, values: Array) -> None:
        if np.ma.isMaskedArray(values):
            self.absent += int(np.ma.getmaskarray(values).sum())
            values = np.ma.compressed(values)
        if values.dtype.kind in "OSUT" and len(values):
            is_text_column = self._feature is not None and is_text(self._feature)
            if is_text_column or set(map(type, values.tolist())) <= {str, bytes}:
                self._texts.add(values)
            elif values.dtype.kind == "O":
                values = _typed(values)
        kind = kind_of(values.dtype)
        if kind in "fMm":
            known = values[values == values]
            self.nan, values = self.nan + len(values) - len(known), known
        self.count += len(values)
        if self._classes is not None and kind in "iu":
            numbers, counts = np.unique(values, return_counts=True)
            self._classes.update(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))
            if len(self._classes) > max(_MOST_CLASSES, len(self._names) + 1):
                self._classes = None  # These are ids or tokens.
        if kind not in "biufMm" or not len(values):
            return
        least, most = values.min(), values.max()
        if kind not in "Mm":
            least, most = least.item(), most.item()
            self._add_moments(floats := values.astype(np.float64))
            self._spread.add(floats)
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
            **self._length_summary(),
            **self._class_summary(),
            **self._spread.summary(self._least, self._most),
            **self._texts.summary(),
        }

    def _length_summary(self) -> dict[str, Any]:
        lengths = self._lengths
        varies = len(lengths) > 1 or (self._feature and self._feature.shape[:1] == (None,))
        if not lengths or not varies:
            return {}
        mean = sum(length * count for length, count in lengths.items()) / lengths.total()
        return {"lengths": {"min": min(lengths), "max": max(lengths), "mean": mean}}

    def _class_summary(self) -> dict[str, Any]:
        if not self._classes:
            return {}
        counts = Counter[Any](dict.fromkeys(self._names, 0))
        for number, count in sorted(self._classes.items()):
            counts[self._names[number] if 0 <= number < len(self._names) else number] += count
        return {"classes": dict(counts)}


def _lengths_of(column: Column) -> list[int]:
    if isinstance(column, Ragged):
        return list(column.lengths.tolist())
    if isinstance(column, np.ndarray) and column.ndim > 1:
        return [column.shape[1]] * len(column)
    if not isinstance(column, list) and not column.dtype.hasobject:
        return []
    return [len(c) for c in column if isinstance(c, list | tuple | Ragged) or np.ndim(c)]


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
        yield from (to_array(innermost(cell)) for cell in column)


def stats(data: Any, columns: Iterable[str] | None = None) -> dict[str, dict[str, Any]]:
    """Summarise each feature in one pass, over all the elements of its arrays.

    Args:
        data: Anything that `write` takes.
        columns: Only these features.

    Returns:
        For each name: `count`, `missing`, `nan`, `min`, `max`, `mean` and the population's `std`.
        NaN is left out of the rest, and counts under both `missing` and `nan`. What does not
        apply, as to text, is None. A list of varying length also has its `lengths`, as `min`, `max`
        and `mean`. Integers with class names, or named like `label`, have the count of each of
        their `classes`. Numbers have `quantiles` by share, and a `histogram` of `edges` and
        `counts`. Text has its `text_lengths`, and its `commonest` short values with their counts.
        Past 32,768 values some of those come from a sample, and `estimated` lists their keys. A
        notebook shows the result as tables.

    Examples:
        >>> found = tfr.stats({"x": [1.0, float("nan"), 3.0]})["x"]
        >>> found["count"], found["missing"], found["mean"], found["std"], found["quantiles"][0.25]
        (2, 1, 2.0, 1.0, 1.5)
    """
    names = listed(columns)
    if isinstance(data, Dataset):
        chosen = data if names is None else Internals(data).projected(names)
        return Internals(chosen).fitted(
            lambda each: summaries(map(as_columns, Internals(each).chunks()), names, each.schema)
        )
    if names is not None and (isinstance(data, dict) or is_pandas(data, "DataFrame")):
        found = named_columns(data)  # Only the chosen ones are to be read.
        data = {name: found[name] for name in names} if set(names) <= set(found) else found
    source = as_source(reopenable(data))
    return summaries(source.chunks(), names, source.preferred_features())


def summaries(
    chunks: Iterable[Columns], names: list[str] | None, features: Mapping[str, Feature]
) -> dict[str, dict[str, Any]]:
    moments: dict[str, _Moments] = {}
    seen: dict[str, None] = {}
    rows = 0
    for chunk in chunks:
        seen.update(dict.fromkeys(chunk))
        for name in seen if names is None else filter(seen.__contains__, names):
            if name not in moments:
                moments[name] = _Moments(rows, features.get(name), bool(_LABEL.search(name)))
            feature = moments[name]
            try:
                feature.add_column(chunk[name] if name in chunk else [None] * chunk_rows(chunk))
            except SchemaError as error:
                raise located(error, feature=name) from None
        rows += chunk_rows(chunk)
    check_names(names or (), seen)
    return Statistics({name: feature.summary() for name, feature in moments.items()})
