"""Parquet files, a batch of a row group at a time."""

from __future__ import annotations

import contextlib
from collections import Counter
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._codec.buffers import offsets_of
from .._columns.export_note import NOTE_KEY, noted_feature
from .._columns.feature import Feature, replace
from .._columns.forms import Columns, row_count
from .._columns.infer.values import Profile, Survey
from .._columns.source.base import Source
from .._columns.source.in_memory import CHUNK_BYTES
from .._errors import SchemaError, TFRecordError, located, warn
from .._extras import require
from .._hints import SELECT, hint
from .._storage.arrays.base import PerThread
from .._storage.fs.local import Location, PathLike, StorageOptions
from ._arrow import (
    decoded,
    extension_name,
    flattened,
    is_wide_decimal,
    leaf_fields,
    shape_of,
    times_in,
    to_column,
)
from ._common import Names, chosen, existing_file

_MOST_ROWS = 2**15
_BLIND_ROWS = 256  # Strings and lists may take far more room than their pages do.


def parquet(
    path: PathLike, *, columns: Names = None, storage_options: StorageOptions = None
) -> Source:
    """Read a Parquet file. Lists become varying dimensions, and a struct's fields `outer/inner`.

    Args:
        path: The file.
        columns: Read only these.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> import pyarrow, pyarrow.parquet
        >>> pyarrow.parquet.write_table(pyarrow.table({"x": [[1], [2, 3]]}), "table.parquet")
        >>> tfr.write("out", tfr.sources.parquet("table.parquet")).to_numpy()["x"].tolist()
        [[1], [2, 3]]
    """
    return _Parquet(existing_file(path, storage_options), columns)


class _Parquet(Source):
    length: int

    def __init__(self, location: Location, columns: Names) -> None:
        self._location, self._held = location, PerThread()
        self._int96_unit = "ns"
        with self._as_format_error():
            file = self._open()
            fields = [f for f in file.schema_arrow if not f.name.startswith("__index_level_")]
            found = [(name, top.name) for top in fields for name, _ in leaf_fields(top.name, top)]
            ranges = _range_indexes(file)
            every = chosen([*ranges.items(), *found], columns, location)
            self._names = list(every)
            self._ranges = {name: each for name, each in every.items() if isinstance(each, range)}
            self._tops = {name: each for name, each in every.items() if isinstance(each, str)}
            self._top_names = list(dict.fromkeys(self._tops.values()))
            for name, count in Counter(field.name for field in fields).items():
                if count > 1 and name in self._top_names:
                    raise SchemaError(
                        "two columns have this name.", path=str(location), feature=name
                    )
            self._survey_groups(file.metadata)
            if self._has_int96:
                self._int96_unit = self._unit_for_int96()
                file = self._open()  # The unit is part of the schema.
            schema = file.schema_arrow
        self._fields = {
            name: field
            for top in self._top_names
            for name, field in leaf_fields(top, schema.field(top))
        }

        for name in self._tops:
            if kind := extension_name(self._fields[name]):
                cause = f"{name!r} is of the type {kind}, and only its stored values are kept."
                warn(UserWarning(f"{location}: {cause}"))

    def _survey_groups(self, metadata: Any) -> None:
        """Find the row groups' bounds, the columns with no nulls, and the rows for a batch."""
        tops = set(self._top_names)
        leaves = {
            index: leaf
            for index, leaf in enumerate(map(metadata.schema.column, range(metadata.num_columns)))
            if any(
                ".".join(leaf.path.split(".")[:n]) in tops
                for n in range(1, leaf.path.count(".") + 2)
            )
        }
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self._bounds = offsets_of(np.array([group.num_rows for group in groups], np.int64))
        self.length = int(self._bounds[-1])
        self._complete, row_bytes = {leaf.path for leaf in leaves.values()}, 1
        for group in groups:
            chunks = list(map(group.column, leaves))
            size = sum(max(each.total_uncompressed_size, 8 * each.num_values) for each in chunks)
            row_bytes = max(row_bytes, size // max(group.num_rows, 1))
            for chunk in chunks:
                counted = chunk.is_stats_set and chunk.statistics.has_null_count
                if not counted or chunk.statistics.null_count:
                    self._complete.discard(chunk.path_in_schema)
        varies = any(
            leaf.max_repetition_level or leaf.physical_type.endswith("BYTE_ARRAY")
            for leaf in leaves.values()
        )
        self._batch_rows = min(CHUNK_BYTES // row_bytes + 1, _BLIND_ROWS if varies else _MOST_ROWS)
        self._has_int96 = any(leaf.physical_type == "INT96" for leaf in leaves.values())

    def _unit_for_int96(self) -> str:
        """Choose a unit for Spark's and Hive's old times. Nanoseconds wrap outside 1678 to 2262."""
        far = fine = False
        readers = (
            self._open(unit).iter_batches(self._batch_rows, columns=self._top_names)
            for unit in ("ns", "us")
        )
        for batches in zip(*readers, strict=True):
            for columns in zip(*(batch.columns for batch in batches), strict=True):
                for nanos, micros in zip(*map(times_in, columns), strict=True):
                    if nanos.dtype != micros.dtype:
                        nanos, micros = nanos.view(np.int64), micros.view(np.int64)
                        far |= bool((np.abs(micros) >= 2**63 // 1000).any())
                        fine |= bool((nanos != micros * 1000).any())  # Both wrap alike.
        if far and fine:
            raise SchemaError(
                "its INT96 times have both nanoseconds and years outside 1678 to 2262, and no "
                "unit holds both.",
                hint=hint("Choose other columns with {}.", SELECT),
                path=str(self._location),
            )
        return "us" if far else "ns"

    def _open(self, int96_unit: str | None = None) -> Any:
        location = self._location
        return require("pyarrow.parquet", "Parquet").ParquetFile(
            location.open() if location.is_remote else location.path,
            buffer_size=2**20,
            pre_buffer=False,
            coerce_int96_timestamp_unit=int96_unit or self._int96_unit,
        )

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

    def read_some(self, start: int, stop: int) -> Columns:
        import pyarrow

        stop = min(stop, start + _MOST_ROWS)
        with self._as_format_error():
            batches = self._batches(start, stop) if start < stop and self._tops else []
        arrays = {name: pyarrow.nulls(0, field.type) for name, field in self._fields.items()}
        for top in self._top_names if batches else ():
            arrays.update(flattened(top, pyarrow.concat_arrays([each[top] for each in batches])))
        columns = {}
        for name in self._tops:
            try:
                columns[name] = to_column(arrays[name], nat=name in self._noted)
            except pyarrow.ArrowException as error:
                cause = f"its type, {arrays[name].type}, cannot be read: {error}"
                raise SchemaError(cause, path=str(self._location), feature=name) from None
            except SchemaError as error:
                raise located(error, path=str(self._location), feature=name) from None
        stop = start + row_count(columns) if columns else stop
        for name, numbers in self._ranges.items():
            columns[name] = np.array(numbers[start:stop], np.int64)
        return {name: columns[name] for name in self._names}

    def _batches(self, start: int, stop: int) -> list[Any]:
        """Read on from the last read if possible, since a row group is read from its start."""
        group = int(np.searchsorted(self._bounds, start, side="right")) - 1
        cursor = self._held.values.pop("cursor", None)
        if cursor and self._bounds[group] - self._batch_rows <= cursor[1] <= start:
            batches, first, batch = cursor
        else:
            groups = range(group, len(self._bounds) - 1)
            batches = self._open().iter_batches(
                self._batch_rows, groups, self._top_names, use_threads=False
            )
            first, batch = int(self._bounds[group]), ()
        pieces, size = [], 0
        while start < stop and size < CHUNK_BYTES:
            while start >= first + len(batch):
                first, batch = first + len(batch), next(batches)
            piece = batch.slice(start - first, stop - start)
            pieces.append({top: decoded(piece.column(top)) for top in self._top_names})
            size += sum(array.nbytes for array in pieces[-1].values())
            start += len(piece)
        if start < self.length:
            self._held.values["cursor"] = batches, first, batch
        return pieces

    def seek_rows(self) -> int:
        return int(np.diff(self._bounds).max(initial=1))

    @cached_property
    def _noted(self) -> dict[str, Feature]:
        """The features that `export` noted. It writes NaT as null, which makes a time optional."""
        notes = {n: (self._fields[n].metadata or {}).get(NOTE_KEY.encode()) for n in self._tops}
        noted = {name: feature for name, note in notes.items() if (feature := noted_feature(note))}
        return {
            name: feature
            if feature.shape or name in self._complete
            else replace(feature, optional=True)
            for name, feature in noted.items()
        }

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        """Return the features of plain columns.

        What nested lists hold shows only as they are read.
        """
        known = {
            name: column
            for name, column in self.read(0, 0).items()
            if name not in declared and isinstance(column, np.ndarray)
            if name in self._ranges
            or (name in self._complete and not is_wide_decimal(self._fields[name].type))
        }
        return {**Survey().including(known, self.length).features(), **self._noted}

    def preferred_features(self) -> dict[str, Feature]:
        return self._noted

    def profiles(self) -> dict[str, Profile | None]:
        """Take each column's form from its type, whatever lengths and nulls a chunk has."""
        by_type = {
            name: Profile(
                shape=shape_of(self._fields[name].type) or None,
                optional=name.replace("/", ".") not in self._complete
                and name not in self._complete
                and not shape_of(self._fields[name].type),
            )
            for name in self._tops
        }
        return {**by_type, **super().profiles()}

    def fingerprint(self) -> object:
        return [self._location.fingerprint(), self._names]


def _range_indexes(file: Any) -> dict[str, range]:
    """Return the evenly spaced indexes that pandas keeps in the file's metadata alone."""
    try:
        indexes = [
            each
            for each in file.schema_arrow.pandas_metadata["index_columns"]
            if isinstance(each, dict)
        ]
        ranges = {
            each["name"]: range(each["start"], each["stop"], each["step"]) for each in indexes
        }
        return {
            name: numbers
            for name, numbers in ranges.items()
            if isinstance(name, str) and name not in file.schema_arrow.names
            if len(numbers) == file.metadata.num_rows  # Otherwise the rows have changed since.
        }
    except (TypeError, ValueError, KeyError, OverflowError):  # It is absent, or not pandas's.
        return {}
