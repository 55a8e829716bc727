"""Read one Parquet file: its footer's metadata, and its rows as Arrow record batches."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np

from ..._arrow.leaves import is_list
from ..._codec.buffers import Array, offsets_of
from ..._errors import SchemaError, TFRecordError
from ..._extras import require
from ..._hints import SELECT, hint
from ..._source.chunks import MOST_CHUNK_ROWS, chunk_budget
from ..._storage.fs.local import Location

# Rows in a batch with strings or lists, which may take far more memory than their pages do.
_BLIND_ROWS = 256


class ParquetFile:
    """One Parquet file. It keeps no open handle and no footer, so it is small to pickle."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self.partition: dict[str, Any] = {}
        self.bounds = np.zeros(1, np.int64)  # Of its row groups.
        self.int96_columns: list[str] = []
        self._batch_rows = _BLIND_ROWS

    def __len__(self) -> int:
        return int(self.bounds[-1])

    @contextlib.contextmanager
    def opened(self, int96_unit: str = "ns") -> Iterator[Any]:
        """Open the file, and add its path to pyarrow's errors, even those in the `with` block."""
        location, pyarrow = self.location, require("pyarrow", "Parquet")
        try:
            with require("pyarrow.parquet", "Parquet").ParquetFile(
                location.open() if location.is_remote else location.path,
                buffer_size=2**20,
                pre_buffer=False,
                coerce_int96_timestamp_unit=int96_unit,
            ) as file:
                yield file
        except (pyarrow.ArrowException, OSError) as error:
            if getattr(error, "errno", None):
                raise
            cause = f"not a readable Parquet file: {error}"
            raise TFRecordError(cause, path=str(location)) from None

    def survey(self, file: Any, columns: list[str]) -> set[str]:
        """Set `bounds` and the batch size from the footer. Return the columns with no null."""
        metadata, wanted = file.metadata, set(columns)
        leaves = list(map(metadata.schema.column, range(metadata.num_columns)))
        owners = {
            n: top
            for n, leaf in enumerate(leaves)
            if (top := _owner(leaf.path, wanted)) is not None
        }
        groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
        self.bounds = offsets_of(np.array([group.num_rows for group in groups], np.int64))
        complete, row_bytes = set(owners.values()), 1
        for group in groups:
            chunks = list(map(group.column, owners))
            size = sum(max(each.total_uncompressed_size, 8 * each.num_values) for each in chunks)
            row_bytes = max(row_bytes, size // max(group.num_rows, 1))
            for chunk, column in zip(chunks, owners.values(), strict=True):
                counted = chunk.is_stats_set and chunk.statistics.has_null_count
                if not counted or chunk.statistics.null_count:
                    complete.discard(column)
        varies = any(
            leaves[n].max_repetition_level or leaves[n].physical_type == "BYTE_ARRAY"
            for n in owners
        )
        most = _BLIND_ROWS if varies else MOST_CHUNK_ROWS
        self._batch_rows = min(chunk_budget(len(columns)) // row_bytes + 1, most)
        old_times = (top for n, top in owners.items() if leaves[n].physical_type == "INT96")
        self.int96_columns = list(dict.fromkeys(old_times))
        return complete

    def batches(self, columns: list[str], int96_unit: str, first_group: int = 0) -> Iterator[Any]:
        """Yield record batches from `first_group` on, with those `columns` that the file has."""
        with self.opened(int96_unit) as file:
            if file.metadata.num_rows != len(self):
                raise TFRecordError(
                    "the file changed after it was opened.", path=str(self.location)
                )
            there = set(file.schema_arrow.names)
            names = [name for name in columns if name in there]
            # Arrow's threads must not call back into a Python file, and do not pay for few rows.
            use_threads = not self.location.is_remote and self._batch_rows != _BLIND_ROWS
            for group in range(first_group, len(self.bounds) - 1):
                yield from file.iter_batches(self._batch_rows, [group], names, use_threads)


def _owner(path: str, columns: set[str]) -> str | None:
    """Find the column that a dotted path starts with. A name may have dots of its own."""
    steps = path.split(".")
    starts = (".".join(steps[:count]) for count in range(len(steps), 0, -1))
    return next((start for start in starts if start in columns), None)


def unit_for_int96(files: list[ParquetFile]) -> str:
    """Choose "ns" or "us" for Spark's and Hive's INT96 times. "ns" wraps outside 1678 to 2262."""
    far = fine = False
    for file in [file for file in files if file.int96_columns]:
        readers = (file.batches(file.int96_columns, unit) for unit in ("ns", "us"))
        for batches in zip(*readers, strict=True):
            both = (chain.from_iterable(map(_times_in, batch.columns)) for batch in batches)
            for nanos, micros in zip(*both, strict=True):
                if nanos.dtype != micros.dtype:
                    nanos, micros = nanos.view(np.int64), micros.view(np.int64)
                    far |= bool((np.abs(micros) >= 2**63 // 1000).any())
                    fine |= bool((nanos != micros * 1000).any())  # Both wrap alike.
        if far and fine:
            raise SchemaError(
                "its INT96 times have both nanoseconds and years outside 1678 to 2262, and no "
                "unit holds both.",
                hint=hint("Choose other columns with {}.", SELECT),
                path=str(file.location),
            )
    return "us" if far else "ns"


def _times_in(array: Any) -> Iterator[Array]:
    from pyarrow import types

    if types.is_timestamp(array.type):
        yield array.drop_null().to_numpy(zero_copy_only=False)
    elif is_list(array.type):
        yield from _times_in(array.values)
    elif types.is_struct(array.type):
        yield from chain.from_iterable(map(_times_in, array.flatten()))


def range_indexes(file: Any) -> dict[str, range]:
    """Return each named pandas `RangeIndex`, which is stored as metadata and not as a column."""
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
