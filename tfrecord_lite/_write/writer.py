"""`Writer`: rows and batches, as they come, to a dataset."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from types import TracebackType
from typing import Any

from .._codec.frame_blocks import build_frames
from .._codec.spans import Spans
from .._encoding.inferring_encoder import InferringEncoder, with_dimensions
from .._encoding.schema import checked_features
from .._errors import SchemaError, located
from .._limits import Size
from .._schema.column import row_count
from .._schema.feature import Feature
from .._schema.infer import without_empty_objects
from .._schema.inputs import as_columns
from .._schema.nested_objects import Nesting
from .._storage.fs.local import PathLike, StorageOptions
from .._storage.records import RecordBuffer, warn_if_dropped
from . import append as appending
from .commit import committing
from .meanings import with_source_meanings
from .output import Output, OutputOptions


class Writer:
    """Writes rows and batches as they come.

    The dataset appears when the `with` block ends, and not if it raises. A call that raises a
    `SchemaError` writes nothing, and the writer stays usable.

    Args:
        path: One file or a folder, as for `write`.
        schema: Features for some or all names. The rest take their type and shape from the first
            call, and do not widen.
        shard_records: The most records in a shard.
        shard_bytes: The most bytes in a shard, as for `write`.
        shard_name: A format string for the shards' names, as for `write`.
        compression: `"gzip"` or `"zlib"`.
        metadata: Anything that JSON can hold.
        overwrite: Replace an existing dataset.
        append: Add to the dataset in this folder, as for `write`.
        fsync: Sync a first write to disk.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> with tfr.Writer("out") as writer:
        ...     writer.write({"id": 1})
        ...     writer.write_batch({"id": [2, 3]})
        >>> len(tfr.Dataset("out"))
        3
    """

    def __init__(
        self,
        path: PathLike,
        *,
        schema: Mapping[str, Feature] | None = None,
        shard_records: int | None = None,
        shard_bytes: Size | None = None,
        shard_name: str | None = None,
        compression: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        overwrite: bool = False,
        append: bool = False,
        fsync: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        declared = with_dimensions(checked_features(schema))
        self._records = 0
        self._closed = False
        self._buffer = RecordBuffer()
        output = Output(path, OutputOptions.among(locals()))
        self._path = str(output.location)
        try:
            kept = appending.join(output, declared)
        except SchemaError as error:
            raise located(error, path=self._path) from None
        self._encoder = InferringEncoder(kept or declared, widening=False, appending=bool(kept))
        self._nesting = Nesting(kept or declared)
        self._declared, self._is_append = declared, bool(kept)
        self._open = contextlib.ExitStack()
        self._commit = self._open.enter_context(committing(output))
        self._shards = self._commit.shard_writer()
        self._finalizer = warn_if_dropped(self, self._open.close, self._path)

    def write(self, row: Mapping[str, Any]) -> None:
        """Add one record.

        Args:
            row: A value for each feature. Its arrays may be changed as soon as this returns.

        Examples:
            >>> with tfr.Writer("out") as writer:
            ...     writer.write({"id": 1, "grid": np.eye(2, dtype=np.float32)})
        """
        self._check_open()
        try:
            flat = self._nesting.flat_row(row)
            record = self._encoder.encode_row(*flat) if flat else self._encoder.encode_row(row)
        except SchemaError as error:
            raise located(error, path=self._path, record=self._records) from None
        self._encoder.rounding.warn_once()
        self._records += 1
        if self._buffer.add(record):
            self._put(self._buffer.take())

    def write_batch(self, columns: Any) -> None:
        """Add a record for each row.

        Args:
            columns: A mapping of names to columns, or a DataFrame.

        Examples:
            >>> with tfr.Writer("out") as writer:
            ...     writer.write_batch({"id": np.arange(100)})
        """
        self._check_open()
        try:
            columns = self._nesting.flat(as_columns(columns))
            count = row_count(columns)
            if not count:
                return
            frames = build_frames(self._encoder.build(columns, count, self._records))
        except SchemaError as error:
            raise located(error, path=self._path) from None
        self._encoder.rounding.warn_once()
        self._records += count
        self._put(self._buffer.take())
        self._put(frames)

    def close(self) -> None:
        """Commit the dataset, as the end of a `with` block does.

        Examples:
            >>> writer = tfr.Writer("out")
            >>> writer.write({"id": 1})
            >>> writer.close()
            >>> len(tfr.Dataset("out"))
            1
        """
        if self._closed:
            return
        try:
            self._commit.check_held()
            self._put(self._buffer.take())
            features = without_empty_objects(self._encoder.features)
            # In an append, a declared feature says how the new values were made.
            source = self._declared if self._is_append else {}
            meant = with_source_meanings(features, source, self._declared)
            self._commit.prepare(self._shards.finish(), meant)
        finally:
            self._end()

    def __enter__(self) -> Writer:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._end()

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the writer is closed")

    def _put(self, frames: Spans) -> None:
        try:
            self._shards.write(frames, self._encoder.features)
        except BaseException:
            self._end()  # A shard may hold half a frame.
            raise

    def _end(self) -> None:
        """Leave the `committing` block, which commits only if `close` has prepared the shards."""
        self._closed = True
        if self._finalizer.detach():
            self._open.close()
