"""Arrow's tables and streams as sources, and the base of any source that reads through Arrow."""

from __future__ import annotations

import contextlib
import copy
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import Any

from .._arrow.leaves import ArrowLeaf, is_encoded
from .._arrow.notes import noted_metadata
from .._arrow.reader import ArrowReader, named_leaves
from .._arrow.sizes import in_chunks
from .._errors import SchemaError, located
from .._extras import require
from .._schema.column import Columns
from .._schema.feature import Feature, inheriting
from .._schema.infer import Profile, Survey
from .._schema.inputs import uniquely_named
from .._schema.nested_objects import Nesting
from .base import Source
from .chunks import MOST_CHUNK_ROWS, chunk_budget

_QUERY_ROWS = 2048


def is_arrow_table(data: object) -> bool:
    """Return True for an Arrow table or stream, and False for a single column."""
    return hasattr(data, "__arrow_c_stream__") and (
        hasattr(data, "columns") or hasattr(data, "schema")
    )


def arrow_source(data: Any) -> Source:
    """Wrap anything that has `__arrow_c_stream__`."""
    pyarrow, polars = require("pyarrow", "Arrow"), sys.modules.get("polars")
    in_memory = (pyarrow.Table, pyarrow.RecordBatch, *([polars.DataFrame] if polars else []))
    try:
        return ArrowTable(pyarrow.table(data)) if isinstance(data, in_memory) else ArrowStream(data)
    except pyarrow.ArrowInvalid as error:
        if "non-struct" in str(error):
            kind = type(data).__name__
            raise TypeError(f"a {kind} is one column. Name it, as in {{'x': column}}.") from None
        columns = f" Its columns are {data.schema!s:.500}." if hasattr(data, "schema") else ""
        raise SchemaError(f"pyarrow cannot take this table: {error}.{columns}") from None


class ArrowSource(Source):
    """The base of sources that read Arrow. A subclass gives `batches` and null counts."""

    complete: Container[str] = ()  # The columns that are known to hold no null.
    doubtful: Container[str] = ()  # Those that are known to hold some, or may well.
    even = False  # As for `ArrowReader`.
    unnamed_indexes: tuple[str, ...] = ("__index_level_",)  # What pandas adds.

    def __init__(self, schema: Any, path: str | None = None) -> None:
        self._path = path
        self._read_by(schema, Nesting())
        self.reader.warn_of_lost_types()

    def _read_by(self, schema: Any, nesting: Nesting) -> None:
        fields = [field for field in schema if not field.name.startswith(self.unnamed_indexes)]
        leaves = named_leaves(fields, whole=nesting.whole)
        # A column that has never had a value has no fields in its type.
        blank = {name for name, leaf in leaves if str(leaf.kind) == "null" and not nesting.whole}
        spread = [
            (each, leaf)
            for n, leaf in leaves
            for each in (nesting.fields(n) if n in blank else [n])
        ]
        self.reader = ArrowReader(
            schema, self.chosen(spread), nesting.anew(self._path), even=self.even
        )
        self._surveyed: dict[str, Feature] = {}

    def chosen(self, leaves: list[tuple[str, ArrowLeaf]]) -> dict[str, ArrowLeaf]:
        return uniquely_named(leaves)

    def batches(self, columns: list[str]) -> Iterable[Any]:
        """Yield all the rows of these columns."""
        raise NotImplementedError

    def tables(self, batches: Iterable[Any]) -> Iterator[Any]:
        return in_chunks(batches, chunk_budget(len(self.reader.leaves)), MOST_CHUNK_ROWS)

    def chunks(self) -> Iterator[Columns]:
        tables = self.tables(self.batches(self.reader.columns))
        yield self.reader.columns_of(next(tables, None))
        yield from map(self.reader.columns_of, tables)

    def nested_by(self, nesting: Nesting) -> Source:
        other = copy.copy(self)
        other._read_by(self.reader.schema, nesting)
        return other

    def with_only(self, names: Sequence[str]) -> Source:
        other = copy.copy(self)
        other.reader = self.reader.with_only(names)
        return other

    def names(self) -> list[str]:
        return list(self.reader.leaves)

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        deep = [] if self.is_iterator else self.reader.deep_lists()
        if unseen := [name for name in deep if name not in declared and name not in self._surveyed]:
            self._surveyed |= self._survey(unseen)
        features = self.reader.features(self.complete, self.doubtful)
        features |= {name: self._surveyed[name] for name in deep if name in self._surveyed}
        return inheriting(features, self.preferred_features())

    def _survey(self, names: list[str]) -> dict[str, Feature]:
        reader, survey = self.reader, Survey()
        columns = list(dict.fromkeys(reader.leaves[name].column for name in names))
        try:
            for table in self.tables(self.batches(columns)):
                survey = survey.including(reader.columns_of(table, names), len(table), survey.rows)
        except SchemaError as error:
            raise located(error, path=self._path) from None
        return {n: reader.deep_feature(n, survey.profiles.get(n, Profile())) for n in names}

    def preferred_features(self) -> dict[str, Feature]:
        return self.reader.labels() | self.reader.features((), self.doubtful)

    def profiles(self) -> dict[str, Profile | None]:
        return self.reader.profiles(self.complete) | super().profiles()

    def metadata(self) -> dict[str, Any]:
        return noted_metadata(self.reader.schema)


class _Rows:
    """Some rows of a table, or of anything whose slices are tables."""

    def __init__(self, table: Any, rows: range, step: int) -> None:
        self._table, self._rows, self._step = table, rows, step

    def __reduce__(self) -> tuple[Any, ...]:
        """Send only these rows. Pickle would send all of the buffers that they are a slice of."""
        import pyarrow

        sink = pyarrow.BufferOutputStream()
        with pyarrow.ipc.new_stream(sink, self._table[:0].schema) as stream:
            for table in self.tables():
                stream.write_table(table)
        return _Rows.received, (sink.getvalue(),)

    @staticmethod
    def received(stream: Any) -> _Rows:
        import pyarrow

        table = pyarrow.ipc.open_stream(stream).read_all()
        return _Rows(table, range(len(table)), MOST_CHUNK_ROWS)

    def between(self, start: int, stop: int) -> _Rows:
        return _Rows(self._table, self._rows[start:stop], self._step)

    def tables(self) -> Iterator[Any]:
        rows, step = self._rows, self._step
        return (self._table[start : min(start + step, rows.stop)] for start in rows[::step])


class ArrowTable(ArrowSource):
    """A table in memory. Each worker is sent its own rows."""

    length: int

    def __init__(self, table: Any, step: int = MOST_CHUNK_ROWS) -> None:
        super().__init__(table[:0].schema)
        self._rows, self.length = _Rows(table, range(len(table)), step), len(table)
        columns = zip(table.column_names, table.columns, strict=True)
        self.doubtful = {name for name, column in columns if column.null_count}
        # Nulls inside a struct or a dictionary are not counted as the column's.
        leaves = self.reader.leaves.values()
        plain = {each.column for each in leaves if not (each.path or is_encoded(each.field.type))}
        self.complete = plain - self.doubtful

    def batches(self, columns: list[str]) -> Iterator[Any]:
        for table in self._rows.tables():
            yield from table.select(columns).to_batches()

    def part(self, start: int, stop: int) -> Source:
        part = copy.copy(self)
        part._rows, part.length = self._rows.between(start, stop), stop - start
        return part


class ArrowStream(ArrowSource):
    """An Arrow stream. One with a length, such as a DuckDB relation, can be read more than once."""

    def __init__(self, data: Any) -> None:
        self.is_iterator = not hasattr(data, "__len__")
        self._data = _opened(data) if self.is_iterator else data
        with self._stream(data.limit(0) if _is_query(data) else self._data) as stream:
            super().__init__(stream.schema)

    def _stream(self, data: Any) -> contextlib.AbstractContextManager[Any]:
        """Close what is opened here, since a database's connection serves one stream at a time."""
        if self.is_iterator:
            return contextlib.nullcontext(data)
        return contextlib.closing(_opened(data))

    def batches(self, columns: list[str]) -> Iterator[Any]:
        with self._stream(self._data) as stream:
            yield from (batch.select(columns) for batch in stream)


def _is_query(data: object) -> bool:
    """Return True for a DuckDB relation, whose default batches of a million rows are too large."""
    return type(data).__name__ == "DuckDBPyRelation"


def _opened(data: Any) -> Any:
    import pyarrow

    if _is_query(data):  # The method has had two names.
        return (getattr(data, "to_arrow_reader", None) or data.fetch_arrow_reader)(_QUERY_ROWS)
    if isinstance(data, pyarrow.RecordBatchReader):  # Its errors stay as they were raised.
        return data
    return pyarrow.RecordBatchReader.from_stream(data)
