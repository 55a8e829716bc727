"""`Writer`: rows and batches, as they come, to a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from types import TracebackType
from typing import Any

from .._codec.framing import build_frames
from .._codec.spans import Spans
from .._columns.encode.batch import Encoder
from .._columns.encode.inferring import with_dimensions
from .._columns.encode.rounding import Rounding
from .._columns.feature import Feature, replace
from .._columns.forms import Columns, as_columns, columns_of, row_count
from .._columns.infer.values import UNTYPED, Survey
from .._columns.schema import checked_features
from .._errors import SchemaError, located
from .._limits import Size
from .._storage.fs.local import PathLike, StorageOptions
from .._storage.records import RecordBuffer, warn_if_dropped
from .commit import Output


class Writer:
    """Writes rows and batches. The dataset appears when the block ends, and not if it raises.

    Features that `schema` does not cover take their type and shape from the first call. A call
    that raises a `SchemaError` writes nothing, and the writer stays usable.

    >>> import tempfile, tfrecord_lite as tfr
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     with Writer(folder) as writer:
    ...         writer.write({"id": 1})
    ...         writer.write_batch({"id": [2, 3]})
    ...     len(tfr.Dataset(folder))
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
        fsync: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        self._declared = checked_features(schema)
        self._encoder = Encoder(with_dimensions(self._declared), Rounding())
        self._settled = False  # Whether every feature has its type.
        self._records = 0
        self._closed = False
        self._buffer = RecordBuffer()
        self._output = Output(
            path,
            shard_records=shard_records,
            shard_bytes=shard_bytes,
            shard_name=shard_name,
            compression=compression,
            metadata=metadata,
            overwrite=overwrite,
            fsync=fsync,
            storage_options=storage_options,
        )
        self._output.lock()
        self._output.begin()
        self._shards = self._output.shard_writer()
        self._finalizer = warn_if_dropped(self, self._output, str(self._output.location))

    def write(self, row: Mapping[str, Any]) -> None:
        """Add one record. The row's arrays may be changed as soon as this returns."""
        self._check_open()
        try:
            encoder = self._encoder if self._settled else self._encoder_for(columns_of([row]), 1)
            record = encoder.encode_row(row)
        except SchemaError as error:
            raise located(error, path=str(self._output.location), record=self._records) from None
        self._accept(encoder, 1)
        if self._buffer.add(record):
            self._put(self._buffer.take())

    def write_batch(self, columns: Any) -> None:
        """Add a record for each row of a mapping of columns, or of a DataFrame."""
        self._check_open()
        try:
            columns = as_columns(columns)
            count = row_count(columns)
            if not count:
                return
            encoder = self._encoder if self._settled else self._encoder_for(columns, count)
            frames = build_frames(encoder.build(columns, count, self._records))
        except SchemaError as error:
            raise located(error, path=str(self._output.location)) from None
        self._accept(encoder, count)
        self._put(self._buffer.take())
        self._put(frames)

    def close(self) -> None:
        """Commit the dataset."""
        if self._closed:
            return
        try:
            self._put(self._buffer.take())
            self._output.commit(self._shards.finish(), self._encoder.features)
        finally:
            self._abort()

    def __enter__(self) -> Writer:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._abort()

    def _check_open(self) -> None:
        if self._closed:
            raise ValueError("the writer is closed")

    def _encoder_for(self, columns: Columns, count: int) -> Encoder:
        """An encoder that types the features which have had no value before."""
        known = self._encoder.features
        new = {
            name: column
            for name, column in columns.items()
            if known.get(name) is UNTYPED or (name not in known and not self._records)
        }
        found = Survey().including(new, count, self._records).features()
        typed = {name: f for name, f in found.items() if not (f is UNTYPED and name in known)}
        if not typed:
            return self._encoder
        if self._records:
            typed = {name: replace(feature, optional=True) for name, feature in typed.items()}
        features = {**known, **typed}
        order = features if self._records else [*columns, *features]
        return Encoder({name: features[name] for name in order}, self._encoder.rounding)

    def _accept(self, encoder: Encoder, count: int) -> None:
        encoder.rounding.warn_once()
        if not self._settled:
            self._encoder = encoder
            self._settled = all(feature is not UNTYPED for feature in encoder.features.values())
        self._records += count

    def _put(self, frames: Spans) -> None:
        try:
            self._shards.write(frames, self._encoder.features)
        except BaseException:
            self._abort()  # A shard may hold half a frame.
            raise

    def _abort(self) -> None:
        self._closed = True
        if self._finalizer.detach():
            self._shards.abort()
            self._output.abort()
