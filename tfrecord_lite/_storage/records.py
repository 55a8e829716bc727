"""Raw records in one file: `read_records` and `RecordWriter`."""

from __future__ import annotations

import contextlib
import errno
import os
import weakref
from collections.abc import Iterator
from types import TracebackType
from typing import IO, Any

from .._codec.buffers import Buffer
from .._codec.builder import Builder
from .._codec.example import as_bytes
from .._codec.framing import FRAME_OVERHEAD, build_frames
from .._codec.spans import Spans
from .._errors import SchemaError, warn
from .._limits import MAX_MESSAGE_BYTES, Size
from .compression import Compression, parse_compression
from .frame_reader import Damage, FrameReader, ReadOptions
from .frame_writer import FrameWriter
from .fs.local import Location, PathLike, StorageOptions
from .fs.remote import locate
from .fs.staging import Staging, unique_name
from .names import forget_file, staging_name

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
    """The payloads in one file: a path, a URL or a binary file object.

    The records before a fault are delivered first. With `on_corrupt="skip"`, so are the sound
    ones after it, and a `CorruptionWarning` says what was lost.

    >>> import io
    >>> list(read_records(io.BytesIO(bytes.fromhex("000000000000000029039807d8ea82a2"))))
    [b'']
    """
    options = ReadOptions.parse(verify, on_corrupt, max_record_bytes)
    codec = "auto" if str(compression).lower() == "auto" else parse_compression(compression)
    place = locate(source, storage_options) if isinstance(source, str | os.PathLike) else source
    if not isinstance(place, Location) and not hasattr(place, "read"):
        raise TypeError(f"expected a path, a URL or a binary file, not {type(source).__name__}")
    return _read(place, options, codec)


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


def already_there(output: Location) -> FileExistsError:
    return FileExistsError(
        errno.EEXIST, "it exists; pass overwrite=True to replace it", str(output)
    )


class RecordBuffer:
    """Records that wait to be framed together, which is several times as fast."""

    def __init__(self) -> None:
        self._records: list[bytes] = []
        self._size = 0

    def add(self, record: bytes) -> bool:
        """True once it is time to `take` them."""
        self._records.append(record)
        self._size += len(record) + 4 * FRAME_OVERHEAD
        return self._size >= _BUFFER_BYTES

    def take(self) -> Spans:
        records, self._records, self._size = self._records, [], 0
        return build_frames(Builder.of(Spans.of(records)))


class AtomicFile:
    """A file that appears at `target`, whole, on `commit`, and otherwise not at all."""

    def __init__(self, target: Location, overwrite: bool) -> None:
        if target.is_folder():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
        self._target = target
        self._staging = Staging(target.parent.child(staging_name(target.name)), target)
        try:
            self._replacing = target.stamp() is not None
            if self._replacing and not overwrite:
                raise already_there(target)
            self.temporary = self._staging.folder.child(unique_name())
            self.file = self.temporary.create()
        except BaseException:
            self._staging.release(keep_files=True)
            raise

    def commit(self) -> None:
        try:
            if self._replacing:
                self.temporary.sync_file(self.file)
            self.file.close()
            self._staging.check_held()
            self.temporary.rename(self._target)
            forget_file(self._target)
        finally:
            self.abort()

    def abort(self) -> None:
        with contextlib.suppress(OSError):  # A full disk fails the close too.
            self.file.close()
        self._staging.release()


def warn_if_dropped(writer: object, output: Any, name: str) -> Any:
    """Arrange that a writer which is never closed clears up and says so. Returns the finalizer."""
    process = os.getpid()

    def dropped() -> None:
        if os.getpid() == process:
            output.abort()
            warn(UserWarning(f"{name}: the writer was never closed, so nothing was written."))

    return weakref.finalize(writer, dropped)


class RecordWriter:
    """Writes raw records to a path, a URL or a binary file object.

    A path's file appears when the block ends, and not at all if the block raises.

    >>> import io
    >>> with RecordWriter(file := io.BytesIO()) as writer:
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
            self._finalizer = warn_if_dropped(self, self._atomic, str(location))
            target = self._atomic.file
        else:
            codec = parse_compression(compression)
        self._frames: FrameWriter | None = FrameWriter(target, codec)
        self._buffer = RecordBuffer()

    def write(self, record: Buffer) -> None:
        self._open_frames()
        record = as_bytes(record)
        if len(record) > MAX_MESSAGE_BYTES:
            raise SchemaError(f"a record of {len(record):,} bytes is over the limit of 2 GiB.")
        if self._buffer.add(record):
            self._drain()

    def flush(self) -> None:
        """Hand the records so far to the file. A path's file still appears only on `close`."""
        self._drain()
        self._open_frames().flush()

    def close(self) -> None:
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
