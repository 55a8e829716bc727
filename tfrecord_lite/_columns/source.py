"""The one form in which the writer sees its input: something that gives chunks of columns."""

from __future__ import annotations

import copy
import io
import pickle
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._codec.checksum import crc
from .._codec.tensor import little_endian_bytes
from .columns import (
    Columns,
    approximate_bytes,
    as_column,
    columns_of,
    is_pandas,
    named_columns,
    row_count,
)
from .feature import Feature
from .infer_values import Survey
from .ragged import Ragged

CHUNK_BYTES = 2**22
_MOST_CHUNK_ROWS = 2**15
_ROW_OVERHEAD = 16  # What each value adds on the wire, roughly.


class Source:
    """Rows for `write`, read a chunk at a time.

    A source with a `length` can `read` any range of rows, so its work can be divided. One
    without overrides `chunks`.
    """

    length: int | None = None
    is_iterator = False  # Whether it can be read only once.

    def read(self, start: int, stop: int) -> Columns:
        raise NotImplementedError

    def chunks(self) -> Iterator[Columns]:
        """All the rows, a few megabytes at a time. With no rows, one empty chunk."""
        assert self.length is not None
        start, chunk = 0, self.read(0, min(self.length, 1))
        if self.length <= 1:
            yield chunk
            return
        while start < self.length:
            rows = max(row_count(chunk), 1)
            # Each column of a chunk has a fixed cost, so more columns call for more bytes.
            budget = CHUNK_BYTES * min(max(len(chunk) // 2, 1), 4)
            fitting = min(budget * rows // max(chunk_bytes(chunk), 1), _MOST_CHUNK_ROWS)
            stop = min(start + max(fitting, 1), self.length)
            chunk = self.read(start, stop)
            yield chunk
            start = stop

    def part(self, start: int, stop: int) -> Source:
        """A range of the rows, to be pickled and read in another process."""
        return Part(self, start, stop)

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        """The features that are known before the rows are streamed. `declared` ones need not be."""
        return {}

    def names(self) -> list[str]:
        """The names of the columns."""
        if self.length is not None:
            return list(self.read(0, 0))
        return list(dict.fromkeys(name for chunk in self.chunks() for name in chunk))

    def hints(self) -> dict[str, Feature]:
        """The features that say more than inference could, and so should outlive a transform."""
        return {}

    def expected_rows(self) -> int | None:
        return self.length

    def metadata(self) -> dict[str, Any]:
        return {}

    def fingerprint(self) -> str | None:
        """Text that changes when the rows do, or None if there is no telling."""
        return None


def chunk_bytes(chunk: Columns) -> int:
    return sum(approximate_bytes(column) + _ROW_OVERHEAD * len(column) for column in chunk.values())


class Part(Source):
    def __init__(self, whole: Source, start: int, stop: int) -> None:
        self._whole, self._start, self.length = whole, start, stop - start

    def read(self, start: int, stop: int) -> Columns:
        return self._whole.read(self._start + start, self._start + stop)


def digest(value: Any) -> str:
    """A checksum of data in memory."""
    if isinstance(value, Ragged):
        return digest(value.values) + digest(value.row_splits)
    if np.ma.isMaskedArray(value):
        return digest(value.data) + digest(np.ma.getmaskarray(value))
    if isinstance(value, np.ndarray) and not value.dtype.hasobject and value.ndim:
        running, rows = 0, max(CHUNK_BYTES // max(value[:1].nbytes, 1), 1)
        for start in range(0, len(value), rows):
            running = crc(little_endian_bytes(value[start : start + rows]), running)
        return f"{value.dtype}{value.shape}{running:08x}"
    sink = _ChecksumFile()
    pickler = pickle.Pickler(sink, protocol=4)
    pickler.fast = True  # No memo: equal values give equal bytes, whichever objects they are.
    pickler.dump(value)
    return f"{sink.running:08x}"


class _ChecksumFile(io.RawIOBase):
    running = 0

    def write(self, data: Any) -> int:
        self.running = crc(data, self.running)
        return len(data)


class ColumnSource(Source):
    """A mapping of columns. Those that are not in memory are read only as they are sliced."""

    length: int

    def __init__(self, data: Any, metadata: dict[str, Any] | None = None) -> None:
        self._metadata = metadata or {}
        self.columns = {
            name: as_column(column) if _is_in_memory(column) else _with_text(column)
            for name, column in named_columns(data).items()
        }
        self.length = row_count(self.columns)

    def read(self, start: int, stop: int) -> Columns:
        sliced = {name: as_column(column[start:stop]) for name, column in self.columns.items()}
        return named_columns(sliced)

    def part(self, start: int, stop: int) -> Source:
        part = copy.copy(self)
        part.length = stop - start
        part.columns = {
            name: column[start:stop] if _is_in_memory(column) else _Window(column, start, stop)
            for name, column in self.columns.items()
        }
        return part

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        known = {
            name: column if _is_in_memory(column) else as_column(column[:1])
            for name, column in self.columns.items()
            if name not in declared and (_is_in_memory(column) or _is_uniform(column))
        }
        return Survey().including(known, self.length).features()

    def metadata(self) -> dict[str, Any]:
        return self._metadata

    def fingerprint(self) -> str | None:
        return repr({name: self._fingerprint(column) for name, column in self.columns.items()})

    def _fingerprint(self, column: Any) -> str:
        if _is_in_memory(column):
            return digest(column)
        if hasattr(column, "fingerprint"):
            return str(column.fingerprint())
        # Reading it all would cost as much as writing it again, so rows across it stand for it.
        rows = range(0, self.length, self.length // 64 + 1)
        return digest([as_column(column[row : row + 1]) for row in [*rows, self.length - 1]])


def _is_in_memory(column: object) -> bool:
    return isinstance(column, np.ndarray | list | tuple | range | Ragged) or is_pandas(
        column, "Series", "Index", "Categorical"
    )


def _with_text(column: Any) -> Any:
    """h5py gives the strings of a text dataset as bytes unless it is asked."""
    is_text = hasattr(column, "asstr") and (column.dtype.metadata or {}).get("vlen") is str
    return column.asstr() if is_text else column


def _is_uniform(column: Any) -> bool:
    """Whether one row tells the type of all."""
    dtype = getattr(column, "dtype", None)
    return getattr(column, "is_uniform", isinstance(dtype, np.dtype) and not dtype.hasobject)


class _Window:
    """Some rows of a column that is not in memory."""

    def __init__(self, column: Any, start: int, stop: int) -> None:
        self._column, self._rows = column, range(start, stop)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, rows: slice) -> Any:
        chosen = self._rows[rows]
        return self._column[chosen.start : chosen.stop]


class RowSource(Source):
    """Rows from an iterator, which can be read only once."""

    is_iterator = True

    def __init__(self, rows: Iterable[Any]) -> None:
        self._rows = rows

    def chunks(self) -> Iterator[Columns]:
        rows: list[Any] = []
        done = size = 0
        for row in self._rows:
            if isinstance(row, Mapping):
                # A generator may fill the same dict or array again for its next row.
                row = {name: _snapshot(value) for name, value in row.items()}
                size += sum(map(approximate_bytes, row.values())) + _ROW_OVERHEAD * len(row)
            rows.append(row)
            if size >= CHUNK_BYTES or len(rows) == _MOST_CHUNK_ROWS:
                yield table_of(rows, done)
                done, rows, size = done + len(rows), [], 0
        yield table_of(rows, done)


def _snapshot(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.copy()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, list) and not (value and isinstance(value[0], list | np.ndarray)):
        return value.copy()
    plain = value is None or isinstance(value, int | float | str | bytes | np.generic)
    return value if plain else copy.deepcopy(value)


class RowsWithoutValues(dict[str, Any]):
    """A chunk of rows that are all `{}`, and so have no column to count them by."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count


def chunk_rows(chunk: Columns) -> int:
    return chunk.count if isinstance(chunk, RowsWithoutValues) else row_count(chunk)


def table_of(rows: Sequence[Any], first_record: int) -> Columns:
    return columns_of(rows, first_record) or RowsWithoutValues(len(rows))


def as_source(data: Any) -> Source:
    if isinstance(data, Source):
        return data
    if hasattr(data, "_as_source"):
        source: Source = data._as_source()
        return source
    structured = isinstance(data, np.ndarray) and data.dtype.names
    if isinstance(data, Mapping) or is_pandas(data, "DataFrame") or structured:
        return ColumnSource(data)
    if isinstance(data, list | tuple) and (columns := columns_of(data)):
        return ColumnSource(columns)
    if isinstance(data, Iterable) and not isinstance(data, str | bytes | np.ndarray):
        return RowSource(data)
    raise TypeError(
        "data must be a mapping of columns, a DataFrame, an iterable of row dicts, a source or a "
        f"Dataset, not {type(data).__name__}. Name a lone array, as in {{'x': array}}."
    )
