"""The one form in which the writer sees its input: something that gives chunks of columns."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from .._errors import SchemaError, located
from .chunks import (
    VALUE_OVERHEAD,
    chunks_of_rows,
    one_after_another,
    row_sizes,
    snapshot,
)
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
from .infer_values import UNTYPED, Profile, Survey
from .ragged import Ragged

CHUNK_BYTES = 2**22
_MOST_CHUNK_ROWS = 2**15
_BLIND_ROWS = 64  # The most that are read at once where only reading tells their size.


class OnDemand(NamedTuple):
    """A part of a fingerprint that is costly, and so is taken only if resuming was asked for."""

    items: Callable[[], Iterable[object]]


class Source:
    """Rows for `write`, read a chunk at a time.

    A source with a `length` can `read` any range of rows, so its work can be divided. It has
    `read_some`, or else overrides `chunks` and `part`. One without a length overrides `chunks`.
    """

    length: int | None = None
    is_iterator = False  # Whether it can be read only once.

    def read_some(self, start: int, stop: int) -> Columns:
        """The first rows of a range that make up a few megabytes, and at least one."""
        raise NotImplementedError

    def read(self, start: int, stop: int) -> Columns:
        chunks = list(self.part(start, stop).chunks())
        return {name: one_after_another([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def chunks(self) -> Iterator[Columns]:
        """All the rows, a few megabytes at a time. With no rows, one empty chunk."""
        assert self.length is not None
        start = 0
        while True:
            chunk = self.read_some(start, self.length)
            start += row_count(chunk) if chunk else self.length
            yield chunk
            if start >= self.length:
                return

    def part(self, start: int, stop: int) -> Source:
        """A range of the rows, to be pickled and read in another process."""
        return _Part(self, start, stop)

    def parts(self, bounds: Sequence[int]) -> Iterator[Source]:
        """The ranges between `bounds`, to be read in turn and in one process."""
        return (self.part(start, stop) for start, stop in pairwise(bounds))

    def seek_rows(self) -> int:
        """How many rows may have to be gone through to start at any one of them."""
        return 1

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        """The features that are known before the rows are streamed. `declared` ones need not be."""
        return {}

    def profiles(self) -> dict[str, Profile | None]:
        """What is known of the columns, with None for one that no feature could hold as it is."""
        unfit: dict[str, Profile | None] = {}
        while True:
            try:
                features = self.features(unfit)
            except SchemaError as error:
                if error.feature is None or error.feature in unfit:
                    raise
                unfit[error.feature] = None
                continue
            return unfit | {
                name: Profile(f.dtype, f.shape, f.optional and f.default is None)
                for name, f in features.items()
                if f is not UNTYPED
            }

    def names(self) -> list[str]:
        """The names of the columns."""
        if self.length is not None:
            return list(self.read(0, 0))
        return list(dict.fromkeys(name for chunk in self.chunks() for name in chunk))

    def file_names(self) -> list[str] | None:
        """The file that each row is made from, if there is one for each."""
        return None

    def hints(self) -> dict[str, Feature]:
        """The features that say more than inference could, and so should outlive a transform."""
        return {}

    def expected_rows(self) -> int | None:
        return self.length

    def metadata(self) -> dict[str, Any]:
        return {}

    def fingerprint(self) -> object:
        """Values that change when the rows do. They are gathered here, and hashed elsewhere."""
        return OnDemand(self.chunks)


class _Part(Source):
    def __init__(self, whole: Source, start: int, stop: int) -> None:
        self._whole, self._start, self.length = whole, start, stop - start

    def read_some(self, start: int, stop: int) -> Columns:
        return self._whole.read_some(self._start + start, self._start + stop)


class Wrapper(Source):
    """Another source, with each of its chunks `changed`."""

    def __init__(self, source: Source) -> None:
        self.source, self.length = source, source.length

    def changed(self, chunk: Columns) -> Columns:
        raise NotImplementedError

    def chunks(self) -> Iterator[Columns]:
        return map(self.changed, self.source.chunks())

    def part(self, start: int, stop: int) -> Source:
        return self._around(self.source.part(start, stop))

    def parts(self, bounds: Sequence[int]) -> Iterator[Source]:
        return map(self._around, self.source.parts(bounds))

    def _around(self, source: Source) -> Source:
        other = copy.copy(self)
        other.source, other.length = source, source.length
        return other

    def seek_rows(self) -> int:
        return self.source.seek_rows()

    def expected_rows(self) -> int | None:
        return self.source.expected_rows()

    def metadata(self) -> dict[str, Any]:
        return self.source.metadata()


class FileColumn:
    """A column of ours that is read as it is sliced."""

    row_bytes: int | None = None  # None if the rows differ in size.
    is_uniform = True  # Whether one row tells the type of all.
    seek_rows = 1
    blind_rows = _BLIND_ROWS
    travels = True  # Whether another process can read it for itself.

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rows: slice) -> Any:
        raise NotImplementedError

    def fingerprint(self) -> object:
        """Values that change when the rows do, or None if only the rows can tell."""
        return None


def chunk_budget(columns: int) -> int:
    """Each column of a chunk has a fixed cost, so more columns call for more bytes."""
    return CHUNK_BYTES * min(max(columns // 2, 1), 4)


class ColumnSource(Source):
    """A mapping of columns. Those that are not in memory are read only as they are sliced."""

    length: int

    def __init__(
        self,
        data: Any,
        metadata: dict[str, Any] | None = None,
        features: Mapping[str, Feature] | None = None,
    ) -> None:
        self._metadata, self._features = metadata or {}, dict(features or {})
        self.columns = {
            name: _as_column(name, column) if _is_in_memory(column) else _with_text(column)
            for name, column in named_columns(data).items()
        }
        self.length = row_count(self.columns)
        self._row_bytes = {name: _row_bytes(column) for name, column in self.columns.items()}

    def read_some(self, start: int, stop: int) -> Columns:
        budget = chunk_budget(len(self.columns))
        varying = [name for name, size in self._row_bytes.items() if size is None]
        fixed = sum(size + VALUE_OVERHEAD for size in self._row_bytes.values() if size is not None)
        stop = min(stop, start + min(max(budget // max(fixed, 1), 1), _MOST_CHUNK_ROWS))
        fetched: Columns = {}
        if varying and start < stop:
            stop, fetched = self._read_varying(varying, start, stop, budget, fixed)
        return named_columns(
            {
                name: fetched[name] if name in fetched else _as_column(name, column[start:stop])
                for name, column in self.columns.items()
            }
        )

    def _read_varying(
        self, names: list[str], start: int, stop: int, budget: int, fixed: int
    ) -> tuple[int, Columns]:
        """Measure rows in growing steps until they fill the budget. Returns where they end, and
        the values of the columns that had to be read for it."""
        pieces: dict[str, list[Any]] = {n: [] for n in names if not _is_in_memory(self.columns[n])}
        most = max((_blind_rows(self.columns[name]) for name in pieces), default=_MOST_CHUNK_ROWS)
        step = 1 if pieces else _BLIND_ROWS
        while start < stop and budget > 0:
            rows = slice(start, min(start + step, stop))
            sizes = np.full(rows.stop - start, fixed)
            for name in names:
                piece = _as_column(name, self.columns[name][rows])
                if len(piece) != len(sizes):
                    cause = f"a slice of {len(sizes)} rows gave {len(piece)}."
                    raise SchemaError(cause, record=start, feature=name)
                sizes += row_sizes(piece)
                pieces.get(name, []).append(piece)
            if not pieces:  # Rows in memory can be put back.
                sizes = sizes[: np.searchsorted(sizes.cumsum(), budget) + 1]
            start, budget = start + len(sizes), budget - int(sizes.sum())
            step = min(4 * step, most, budget // int(sizes.mean()) + 1)
        return start, {name: one_after_another(each) for name, each in pieces.items()}

    def part(self, start: int, stop: int) -> Source:
        part = copy.copy(self)
        part.length = stop - start
        part.columns = {
            name: column[start:stop] if _is_in_memory(column) else _Window(column, start, stop)
            for name, column in self.columns.items()
        }
        return part

    def seek_rows(self) -> int:
        own = (each.seek_rows for each in self.columns.values() if isinstance(each, FileColumn))
        return max(own, default=1)

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        known = {
            name: column if _is_in_memory(column) else as_column(column[:1])
            for name, column in self.columns.items()
            if name not in declared and name not in self._features
            if _is_in_memory(column) or _is_uniform(column)
        }
        found = {**Survey().including(known, self.length).features(), **self._features}
        return {name: found[name] for name in self.columns if name in found}

    def hints(self) -> dict[str, Feature]:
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


def _as_column(name: str, column: Any) -> Any:
    try:
        return as_column(column)
    except SchemaError as error:
        raise located(error, feature=name) from None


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


def _blind_rows(column: Any) -> int:
    """A store such as Zarr decodes a whole chunk for any slice of it."""
    if isinstance(column, FileColumn):
        return column.blind_rows
    chunks = getattr(column, "chunks", None)
    return int(max(_BLIND_ROWS, np.max(chunks[0]))) if type(chunks) is tuple else _BLIND_ROWS


class _Window(FileColumn):
    """Some rows of a column that is not in memory."""

    def __init__(self, column: Any, start: int, stop: int) -> None:
        self._column, self._rows = column, range(start, stop)
        self.blind_rows, self.is_uniform = _blind_rows(column), _is_uniform(column)
        self.travels = not isinstance(column, FileColumn) or column.travels

    def __reduce__(self) -> tuple[Any, ...]:
        if not self.travels:
            return as_column, (self[:],)
        return _Window, (self._column, self._rows.start, self._rows.stop)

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
        return chunks_of_rows(map(_kept, self._rows), CHUNK_BYTES, _MOST_CHUNK_ROWS)


def _kept(row: Any) -> tuple[Any, int]:
    """A copy and its size. A generator may fill the same dict or array again for its next row."""
    if not isinstance(row, Mapping):
        return row, 0
    row = {name: snapshot(value) for name, value in row.items()}
    return row, sum(map(approximate_bytes, row.values())) + VALUE_OVERHEAD * len(row)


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
