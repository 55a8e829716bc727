"""A mapping of columns as a source."""

from __future__ import annotations

import copy
import math
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._errors import SchemaError
from .._schema.column import VALUE_OVERHEAD, Columns, join_any_columns, row_count, row_sizes
from .._schema.feature import Feature
from .._schema.infer import Survey
from .._schema.inputs import as_column, as_named_column, is_pandas, named_columns
from .._schema.nested_objects import Nesting
from .._schema.ragged import Ragged
from .base import (
    MAX_ROWS_OF_UNKNOWN_SIZE,
    FileColumn,
    OnDemand,
    RandomAccessSource,
    RowInfo,
    Source,
)
from .chunks import MOST_CHUNK_ROWS, chunk_budget


class ColumnSource(RandomAccessSource):
    """A mapping of columns. Those that are not in memory are read only as they are sliced."""

    def __init__(
        self,
        data: Any,
        metadata: dict[str, Any] | None = None,
        features: Mapping[str, Feature] | None = None,
    ) -> None:
        self._metadata, self._features = metadata or {}, dict(features or {})
        self._given = {
            name: as_named_column(name, column) if _is_in_memory(column) else _with_text(column)
            for name, column in named_columns(data).items()
        }
        self.length, self._nesting = row_count(self._given), Nesting()

    @cached_property
    def columns(self) -> Columns:
        """The columns, with objects flattened.

        Those in files are flattened later, chunk by chunk.
        """
        return self._nesting.flat(self._given)

    @cached_property
    def _row_bytes(self) -> dict[str, int | None]:
        return {name: _row_bytes(column) for name, column in self.columns.items()}

    def nested_by(self, nesting: Nesting) -> Source:
        other = self._of(self._given)
        other._nesting = nesting.anew()
        return other

    def with_only(self, names: Sequence[str]) -> Source:
        is_told = set(names) <= self.columns.keys()
        return self._of({name: self.columns[name] for name in names}) if is_told else self

    def _of(self, columns: dict[str, Any]) -> ColumnSource:
        other = copy.copy(self)
        other._given, other.length = columns, row_count(columns)
        for cached in ("columns", "_row_bytes"):
            vars(other).pop(cached, None)
        return other

    def read_some(self, start: int, stop: int) -> Columns:
        budget = chunk_budget(len(self.columns))
        varying = [name for name, size in self._row_bytes.items() if size is None]
        fixed = sum(size + VALUE_OVERHEAD for size in self._row_bytes.values() if size is not None)
        stop = min(stop, start + min(max(budget // max(fixed, 1), 1), MOST_CHUNK_ROWS))
        fetched: Columns = {}
        if varying and start < stop:
            stop, fetched = self._read_varying(varying, start, stop, budget, fixed)
        chunk = {
            name: fetched[name] if name in fetched else as_named_column(name, column[start:stop])
            for name, column in self.columns.items()
        }
        is_flat = all(map(_is_in_memory, self.columns.values()))
        return chunk if is_flat else self._nesting.flat(named_columns(chunk))

    def _read_varying(
        self, names: list[str], start: int, stop: int, budget: int, fixed: int
    ) -> tuple[int, Columns]:
        """Measure rows in growing steps until they fill the budget.

        Return where they end, and the values of the columns that had to be read for it.
        """
        pieces: dict[str, list[Any]] = {n: [] for n in names if not _is_in_memory(self.columns[n])}
        most = max(
            (_max_rows_per_read(self.columns[name]) for name in pieces), default=MOST_CHUNK_ROWS
        )
        step = 1 if pieces else MAX_ROWS_OF_UNKNOWN_SIZE
        while start < stop and budget > 0:
            rows = slice(start, min(start + step, stop))
            sizes = np.full(rows.stop - start, fixed)
            for name in names:
                piece = as_named_column(name, self.columns[name][rows])
                if len(piece) != len(sizes):
                    cause = f"a slice of {len(sizes)} rows gave {len(piece)}."
                    raise SchemaError(cause, record=start, feature=name)
                sizes += row_sizes(piece)
                pieces.get(name, []).append(piece)
            if not pieces:  # Rows in memory can be put back.
                sizes = sizes[: np.searchsorted(sizes.cumsum(), budget) + 1]
            start, budget = start + len(sizes), budget - int(sizes.sum())
            step = min(4 * step, most, budget // int(sizes.mean()) + 1)
        return start, {name: join_any_columns(each) for name, each in pieces.items()}

    def part(self, start: int, stop: int) -> Source:
        columns: dict[str, Any] = {
            name: column[start:stop] if _is_in_memory(column) else _ColumnSlice(column, start, stop)
            for name, column in self.columns.items()
        }
        part = self._of(columns)
        part.columns, part._row_bytes = columns, self._row_bytes
        return part

    def names(self) -> list[str]:
        """Name the columns. A lazy column of objects has to be read, to find its fields."""
        is_told = all(_is_in_memory(each) or _is_uniform(each) for each in self.columns.values())
        return list(self.read_some(0, 0 if is_told else self.length))

    def row_info(self) -> RowInfo:
        own = (each.seek_rows for each in self.columns.values() if isinstance(each, FileColumn))
        return RowInfo(self.length, max(own, default=1))

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        known = {
            name: column if _is_in_memory(column) else as_column(column[:1])
            for name, column in self.columns.items()
            if name not in declared and name not in self._features
            if _is_in_memory(column) or _is_uniform(column)
        }
        if not all(map(_is_in_memory, self.columns.values())):
            known = {n: each for n, each in self._nesting.flat(known).items() if n not in declared}
        found = {**Survey().including(known, self.length).features(), **self._features}
        return {name: found[name] for name in {**self.columns, **found} if name in found}

    def preferred_features(self) -> dict[str, Feature]:
        return dict(self._features)

    def metadata(self) -> dict[str, Any]:
        return self._metadata

    def fingerprint(self) -> object:
        def of(name: str, column: Any) -> object:
            if _is_in_memory(column):
                return column
            known = column.fingerprint() if isinstance(column, FileColumn) else None
            return known or OnDemand(ColumnSource({name: column}).chunks)

        return {name: of(name, column) for name, column in self.columns.items()}


def _is_in_memory(column: object) -> bool:
    return isinstance(column, np.ndarray | list | tuple | range | Ragged) or is_pandas(
        column, "Series", "Index", "Categorical"
    )


def _with_text(column: Any) -> Any:
    """Make an h5py dataset of text give `str`, where it would give bytes."""
    is_text = hasattr(column, "asstr") and (column.dtype.metadata or {}).get("vlen") is str
    return column.asstr() if is_text else column


def _is_uniform(column: Any) -> bool:
    """Return True if all of a column's rows have the dtype and shape of its first."""
    if isinstance(column, FileColumn):
        return column.is_uniform
    dtype = getattr(column, "dtype", None)
    return isinstance(dtype, np.dtype) and not dtype.hasobject


def _row_bytes(column: Any) -> int | None:
    if isinstance(column, FileColumn):
        return column.row_bytes
    dtype, shape = getattr(column, "dtype", None), getattr(column, "shape", None)
    itemsize = getattr(dtype, "itemsize", None)  # Also of torch's dtypes.
    if itemsize is None or shape is None or getattr(dtype, "kind", "") in ("O", "T"):
        return None
    return int(math.prod(shape[1:]) * itemsize)


def _max_rows_per_read(column: Any) -> int:
    """Return how many rows to read at once where only reading tells their size.

    A store such as Zarr decodes a whole chunk for any slice of it.
    """
    if isinstance(column, FileColumn):
        return column.max_rows_per_read
    chunks = getattr(column, "chunks", None)
    return (
        int(max(MAX_ROWS_OF_UNKNOWN_SIZE, np.max(chunks[0])))
        if type(chunks) is tuple
        else MAX_ROWS_OF_UNKNOWN_SIZE
    )


class _ColumnSlice(FileColumn):
    """Some rows of a column that is not in memory."""

    def __init__(self, column: Any, start: int, stop: int) -> None:
        self._column, self._rows = column, range(start, stop)
        self.max_rows_per_read, self.is_uniform = _max_rows_per_read(column), _is_uniform(column)
        is_h5py_view = type(column).__module__.startswith("h5py")  # As from `asstr`. None pickles.
        self.is_readable_elsewhere = (
            column.is_readable_elsewhere if isinstance(column, FileColumn) else not is_h5py_view
        )

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.is_readable_elsewhere:
            return _ColumnSlice, (as_column(self[:]), 0, len(self))
        return _ColumnSlice, (self._column, self._rows.start, self._rows.stop)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> Any:
        chosen = self._rows[rows]
        return self._column[chosen.start : chosen.stop]
