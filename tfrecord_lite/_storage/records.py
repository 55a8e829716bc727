"""Raw records in one file: `read_records` and `RecordWriter`."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Iterator
from types import TracebackType
from typing import IO, Any

from .._codec.buffers import Buffer
from .._codec.builder import Builder
from .._codec.example import as_bytes
from .._codec.frame import FRAME_OVERHEAD
from .._codec.frame_blocks import build_frames
from .._codec.spans import Spans
from .._cores.exiting import closed_at_exit
from .._errors import SchemaError, warn
from .._limits import MAX_MESSAGE_BYTES, Size
from .atomic_file import AtomicFile
from .compression import Compression, parse_compression
from .damage import Damage, ReadOptions
from .frame_reader import FrameReader
from .frame_writer import FrameWriter
from .fs.local import Location, PathLike, StorageOptions
from .fs.remote import locate

_BUFFER_BYTES = 2**20


def read_records(
    source: PathLike | IO[bytes],
    *,
    compression: str | None = "auto",
    verify: bool = True,
    on_corrupt: str = "raise",
    max_record_bytes: Size = MAX_MESSAGE_BYTES,
    storage_options: StorageOptions = None,
) -> Iterator[bytes]:
    """Iterate over the records of one file, as bytes. Those before a fault come first.

    Args:
        source: A path, a URL or a binary file object.
        compression: `"auto"`, None, `"gzip"` or `"zlib"`.
        verify: Check both checksums of every record.
        on_corrupt: `"raise"`, or `"skip"` to go on after damage with a `CorruptionWarning`.
        max_record_bytes: Treat a larger record as damage.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> with tfr.RecordWriter("raw.tfrecord") as writer:
        ...     writer.write(b"hello")
        >>> list(tfr.read_records("raw.tfrecord"))
        [b'hello']
    """
    options = ReadOptions.parse(verify, on_corrupt, max_record_bytes)
    codec = "auto" if str(compression).lower() == "auto" else parse_compression(compression)
    place = locate(source, storage_options) if isinstance(source, str | os.PathLike) else source
    if not isinstance(place, Location) and not hasattr(place, "read"):
        raise TypeError(f"expected a path, a URL or a binary file, not {type(source).__name__}")
    return _read(place, options, codec)


@closed_at_exit
def _read(place: Location | IO[bytes], options: ReadOptions, codec: str | None) -> Iterator[bytes]:
    owned = isinstance(place, Location)
    name = str(place if owned else getattr(place, "name", "<stream>"))
    with place.open() if isinstance(place, Location) else contextlib.nullcontext(place) as file:
        for item in FrameReader(file, name, options, codec):
            if isinstance(item, Damage):
                options.report(item)
            else:
                yield from item.frames.tolist()


def compression_for(name: str, compression: str | None) -> Compression:
    implied = compression is None and name.lower().endswith(".gz")
    return "gzip" if implied else parse_compression(compression)


class RecordBuffer:
    """Buffers records to frame them together, which is several times as fast as one by one."""

    def __init__(self) -> None:
        self._records: list[bytes] = []
        self._size = 0

    def add(self, record: bytes) -> bool:
        """Add a record. Return True once it is time to `take` them."""
        self._records.append(record)
        self._size += len(record) + 4 * FRAME_OVERHEAD
        return self._size >= _BUFFER_BYTES

    def take(self) -> Spans:
        records, self._records, self._size = self._records, [], 0
        return build_frames(Builder.of(Spans.of(records)))


def warn_if_dropped(writer: object, abort: Callable[[], object], name: str) -> Any:
    """Return a finalizer that calls `abort` and warns if `writer` is dropped without closing."""
    process = os.getpid()

    def dropped() -> None:
        if os.getpid() == process:
            abort()
            warn(UserWarning(f"{name}: the writer was never closed, so nothing was written."))

    return weakref.finalize(writer, dropped)


class RecordWriter:
    """Writes records of any bytes to one file.

    A path's file appears when the `with` block ends, and not at all if the block raises.

    Args:
        target: A path, a URL or a binary file object.
        compression: `"gzip"` or `"zlib"`. A name that ends in `.gz` implies gzip.
        overwrite: Replace an existing file.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> import io
        >>> with tfr.RecordWriter(file := io.BytesIO()) as writer:
        ...     writer.write(b"hello")
        >>> len(file.getvalue())
        21
    """

    def __init__(
        self,
        target: PathLike | IO[bytes],
        *,
        compression: str | None = None,
        overwrite: bool = False,
        storage_options: StorageOptions = None,
    ) -> None:
        self._atomic: AtomicFile | None = None
        if isinstance(target, str | os.PathLike):
            location = locate(target, storage_options)
            codec = compression_for(location.name, compression)
            self._atomic = AtomicFile(location, overwrite)
            self._finalizer = warn_if_dropped(self, self._atomic.abort, str(location))
            target = self._atomic.file
        else:
            codec = parse_compression(compression)
        self._frames: FrameWriter | None = FrameWriter(target, codec)
        self._buffer = RecordBuffer()

    def write(self, record: Buffer) -> None:
        """Add one record.

        Args:
            record: Its bytes, up to 2 GiB.

        Examples:
            >>> with tfr.RecordWriter("one.tfrecord") as writer:
            ...     writer.write(tfr.encode_example({"id": 7}))
        """
        self._open_frames()
        record = as_bytes(record)
        if len(record) > MAX_MESSAGE_BYTES:
            raise SchemaError(f"a record of {len(record):,} bytes is over the limit of 2 GiB.")
        if self._buffer.add(record):
            self._drain()

    def flush(self) -> None:
        """Hand the records so far to the file. A path's file still appears only on `close`.

        Examples:
            >>> import io
            >>> writer = tfr.RecordWriter(file := io.BytesIO())
            >>> writer.write(b"hello")
            >>> writer.flush()
            >>> len(file.getvalue())
            21
        """
        self._drain()
        self._open_frames().flush()

    def close(self) -> None:
        """Finish the file, as the end of a `with` block does. A file object stays open.

        Examples:
            >>> writer = tfr.RecordWriter("empty.tfrecord")
            >>> writer.close()
            >>> list(tfr.read_records("empty.tfrecord"))
            []
        """
        if self._frames is None:
            return
        try:
            self._drain()
            self._frames.finish()
            if self._atomic:
                self._atomic.commit()
        finally:
            self._abort()

    def __enter__(self) -> RecordWriter:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, trace: TracebackType | None
    ) -> None:
        if kind is None:
            self.close()
        else:
            self._abort()

    def _open_frames(self) -> FrameWriter:
        if self._frames is None:
            raise ValueError("the writer is closed")
        return self._frames

    def _drain(self) -> None:
        try:
            self._open_frames().write(self._buffer.take())
        except BaseException:
            self._abort()  # The file may hold half a frame.
            raise

    def _abort(self) -> None:
        self._frames = None
        if self._atomic and self._finalizer.detach():
            self._atomic.abort()
