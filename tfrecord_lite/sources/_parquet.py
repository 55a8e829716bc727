"""Parquet files, a batch of a row group at a time."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Container, Iterator
from typing import Any

import numpy as np

from .._codec.buffers import offsets_of
from .._columns.columns import Column, Columns
from .._columns.feature import Feature
from .._columns.infer_values import Survey
from .._columns.ragged import ragged_of
from .._columns.source import Source
from .._errors import TFRecordError
from .._extras import require
from .._storage.location import Location, PathLike, StorageOptions
from ._common import Names, chosen, existing_file, file_fingerprint

_BATCH_BYTES = 2**22


def parquet(
    path: PathLike, *, columns: Names = None, storage_options: StorageOptions = None
) -> Source:
    """A Parquet file. Lists become varying dimensions, and a struct's fields `outer/inner`."""
    return _Parquet(existing_file(path, storage_options), columns)


class _Parquet(Source):
    length: int

    def __init__(self, location: Location, columns: Names) -> None:
        self._location = location
        self._cursor: tuple[int, Iterator[Any], int, Any] | None = None
        with self._as_format_error():
            file = self._open()
            groups = [file.metadata.row_group(index) for index in range(file.num_row_groups)]
            self._empty = file.schema_arrow.empty_table()
        self._bounds = offsets_of(np.array([group.num_rows for group in groups], np.int64))
        self.length = int(self._bounds[-1])
        row_bytes = sum(group.total_byte_size for group in groups) // max(self.length, 1)
        self._batch_rows = min(_BATCH_BYTES // (row_bytes + 1) + 1, 2**15)
        tops = {
            name: top
            for top in self._empty.column_names
            if not top.startswith("__index_level_")  # An unnamed pandas index.
            for name in _flattened(top, self._empty[top].combine_chunks())
        }
        self._tops = chosen(tops, columns, location)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_cursor": None}

    def _open(self) -> Any:
        location = self._location
        reader = require("pyarrow.parquet", "Parquet").ParquetFile
        return reader(location.open() if location.is_remote else location.path, buffer_size=2**20)

    @contextlib.contextmanager
    def _as_format_error(self) -> Iterator[None]:
        try:
            yield
        except (require("pyarrow", "Parquet").ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            raise TFRecordError(
                f"not a readable Parquet file: {error}", path=str(self._location)
            ) from None

    def read(self, start: int, stop: int) -> Columns:
        import pyarrow

        with self._as_format_error():
            batches = list(self._batches(start, stop))
        table = pyarrow.Table.from_batches(batches) if batches else self._empty
        arrays: dict[str, Any] = {}
        for top in dict.fromkeys(self._tops.values()):
            arrays.update(_flattened(top, table[top].combine_chunks()))
        return {name: _to_column(arrays[name]) for name in self._tops}

    def _batches(self, start: int, stop: int) -> Iterator[Any]:
        """Goes on from the last read where it can, since a row group is read from its start."""
        group = int(np.searchsorted(self._bounds, start, side="right")) - 1
        cursor, self._cursor = self._cursor, None
        if (
            cursor
            and cursor[0] == os.getpid()
            and self._bounds[group] - self._batch_rows <= cursor[2] <= start
        ):
            _, batches, first, batch = cursor
        else:
            groups, tops = (
                range(group, len(self._bounds) - 1),
                list(dict.fromkeys(self._tops.values())),
            )
            batches = self._open().iter_batches(self._batch_rows, groups, tops, use_threads=False)
            first, batch = int(self._bounds[group]), ()
        while start < stop:
            while start >= first + len(batch):
                first, batch = first + len(batch), next(batches)
            piece = batch.slice(start - first, stop - start)
            start += len(piece)
            yield piece
        self._cursor = (os.getpid(), batches, first, batch) if stop < self.length else None

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        """Those of plain columns. What nested lists hold shows only as they are read."""
        columns = {n: c for n, c in self.read(0, 0).items() if n not in declared}
        metadata = self._open().metadata
        complete = {metadata.schema.column(index).path for index in range(metadata.num_columns)}
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                counted = chunk.is_stats_set and chunk.statistics.has_null_count
                if not counted or chunk.statistics.null_count:
                    complete.discard(chunk.path_in_schema)
        known = {n: c for n, c in columns.items() if n in complete and isinstance(c, np.ndarray)}
        return Survey().including(known, self.length).features()

    def fingerprint(self) -> str:
        return file_fingerprint(self._location) + repr(self._tops)


def _flattened(name: str, array: Any) -> dict[str, Any]:
    import pyarrow

    if not pyarrow.types.is_struct(array.type):
        return {name: array}
    fields = zip(array.type, array.flatten(), strict=True)
    return {
        n: a
        for field, inner in fields
        for n, a in _flattened(f"{name}/{field.name}", inner).items()
    }


def _to_column(array: Any) -> Column:
    import pyarrow

    types, kind = pyarrow.types, array.type
    if types.is_dictionary(kind):
        return _to_column(array.dictionary_decode())
    if types.is_decimal(kind):
        return _to_column(array.cast(pyarrow.float64()))
    missing = array.is_null().to_numpy(zero_copy_only=False)
    if types.is_fixed_size_list(kind) or types.is_list(kind) or types.is_large_list(kind):
        values = _to_column(array.flatten())
        if type(values) is not np.ndarray:
            return array.to_pylist()
        if types.is_fixed_size_list(kind) and not array.null_count:
            return values.reshape(len(array), kind.list_size, *values.shape[1:])
        lengths = array.value_lengths().fill_null(0).to_numpy()
        return ragged_of(values, offsets_of(lengths), missing if array.null_count else None)
    if not types.is_primitive(kind) or types.is_time(kind) or types.is_null(kind):
        return array.to_pylist()
    values = array.drop_null().to_numpy(zero_copy_only=False)
    if not array.null_count:
        return values
    spread = np.zeros(len(array), values.dtype)
    spread[~missing] = values
    return np.ma.MaskedArray(spread, missing)
