""".npy and .npz files. The first axis of each array runs over the records."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial, reduce
from typing import IO, Any

import numpy as np

from ..._codec.buffers import Array, view_of
from ..._errors import TFRecordError
from ..._hints import hint, option
from ..._schema.export_note import noted_feature
from ..._schema.inputs import field_name
from ..._schema.nested_objects import fields_of
from ..._source.base import Source
from ..._source.file_array import ArrayColumn, Field, OwnedFile, PerThread, Scratch, StoredArray
from ..._storage.fs.local import Location, PathLike, StorageOptions, fill
from .._common import Names, existing_file
from .common import MOST_METADATA_BYTES, Opener, array_source, opened, plain_value, refusal

_FORMAT_ERRORS = (
    *(ValueError, EOFError, SyntaxError, OverflowError, tokenize.TokenError),
    *(zipfile.BadZipFile, zlib.error, RuntimeError),  # The last is for a password or a codec.
)


def npy(
    path: PathLike,
    *,
    name: str | None = None,
    columns: Names = None,
    storage_options: StorageOptions = None,
) -> Source:
    """Read a .npy file as one feature, or a structured array as a feature for each field.

    Args:
        path: The file, which is memory-mapped if it is local.
        name: The feature's name. By default, the file's stem.
        columns: Read only these fields.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> np.save("y.npy", np.arange(3))
        >>> tfr.write("out", tfr.sources.npy("y.npy", name="label")).to_numpy()
        {'label': array([0, 1, 2])}
    """
    location = existing_file(path, storage_options)
    found = _columns_of(_NpyArray(location), name or os.path.splitext(location.name)[0], prefix="")
    return array_source(opened(found, {}, columns, location), {}, location)


def npz(path: PathLike, *, columns: Names = None, storage_options: StorageOptions = None) -> Source:
    """Read the arrays of a .npz file, compressed or not. Scalars go into the metadata.

    Args:
        path: The file.
        columns: Read only these.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> np.savez("run.npz", id=np.arange(3), rate=0.5)
        >>> tfr.write("out", tfr.sources.npz("run.npz")).metadata
        {'scalars': {'rate': 0.5}}
    """
    location = existing_file(path, storage_options)
    archive = _Archive(location)
    with _as_format_error(location):
        members = [each for each in archive.zip().infolist() if each.filename.endswith(".npy")]
    found: list[tuple[str, Opener]] = []
    scalars, noted = {}, {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        try:
            array = _NpyArray(location, archive, member.filename)
            found += _columns_of(array, name, prefix=f"{name}/")
            if not array.shape and array.is_plain_and_small():
                scalars[name] = plain_value(array.scalar())
        except TFRecordError as error:
            error.feature = name
            found.append((name, refusal(error)))
        if feature := noted_feature(member.comment):
            noted[name] = feature
    return array_source(opened(found, noted, columns, location), {"scalars": scalars}, location)


def _columns_of(array: _NpyArray, name: str, prefix: str) -> list[tuple[str, Opener]]:
    def column(name: str, field: Field) -> ArrayColumn:
        array.check(name)
        return ArrayColumn(array, field)

    fields = [field for field, _ in fields_of(array.dtype)]
    names = [(prefix + reduce(field_name, field) if field else name, field) for field in fields]
    return [(n, partial(column, n, field)) for n, field in names if array.shape]


@contextlib.contextmanager
def _as_format_error(location: Location) -> Iterator[None]:
    try:
        yield
    except TFRecordError:
        raise
    except _FORMAT_ERRORS as error:
        raise TFRecordError(f"not a readable NumPy file: {error}", path=str(location)) from None


def _read_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy_format: Any = np.lib.format
    version = npy_format.read_magic(file)
    read = (
        npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
    )
    shape, fortran, dtype = read(file)
    if version >= (3, 0) and dtype.names:  # The same header, in UTF-8.
        dtype.names = [name.encode("latin-1").decode() for name in dtype.names]
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {shape}")
    return shape, fortran, dtype


class _Archive:
    """A zip file that each thread opens once, to avoid rereading its directory for each member."""

    def __init__(self, location: Location) -> None:
        self._location, self._held = location, PerThread()

    def zip(self) -> zipfile.ZipFile:
        return self._held.get("zip", self._open).file

    def _open(self) -> OwnedFile[zipfile.ZipFile]:
        location = self._location
        return OwnedFile(zipfile.ZipFile(location.open() if location.is_remote else location.path))


class _NpyArray(StoredArray):
    """An array in a .npy file, or in a `member` of a .npz file."""

    def __init__(
        self, location: Location, archive: _Archive | None = None, member: str = ""
    ) -> None:
        self.location, self._archive, self._member = location, archive, member
        self._version: object = None
        with _as_format_error(location), self._open() as file:
            shape, fortran, dtype = _read_header(file)
            self._offset = file.tell()
            size = (
                archive.zip().getinfo(member).file_size if archive else location.stamp_of(file).size
            )
        super().__init__(location, shape, dtype)
        self._fortran, self._stored_bytes = fortran and len(shape) > 1, size - self._offset
        self._is_mapped = archive is None and not location.is_remote
        if shape and (archive or (self._fortran and not self._is_mapped)):
            self.seek_rows = shape[0]  # A member is read from its start.

    def _open(self) -> IO[bytes]:
        if self._archive:
            return self._archive.zip().open(self._member)
        file = self.location.open()
        stamp = self.location.stamp_of(file)
        version = stamp if self.location.is_remote else stamp[:2]  # Inodes may differ by machine.
        self._version = self._version or version
        if version != self._version:
            file.close()
            raise TFRecordError("the file changed after it was opened.", path=str(self.location))
        return file

    def is_plain_and_small(self) -> bool:
        return not self.dtype.hasobject and self.dtype.itemsize <= MOST_METADATA_BYTES

    def scalar(self) -> Array:
        with _as_format_error(self.location), self._open() as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
            return array

    def check(self, name: str) -> None:
        if self.dtype.hasobject:
            raise TFRecordError(
                "it holds pickled objects, and unpickling can run code.",
                hint=hint(
                    "If you trust it, use {}.",
                    option(
                        "allow_pickle", True, library="sources.pickled(path, allow_pickle=True)"
                    ),
                ),
                path=str(self.location),
            )
        with _as_format_error(self.location):
            if (size := math.prod(self.shape) * self.dtype.itemsize) > self._stored_bytes:
                raise EOFError(
                    f"{self.shape} needs {size:,} bytes, and it has {self._stored_bytes:,}"
                )
        self.check_header(name)

    def read(self, start: int, stop: int) -> Array:
        if start == stop or not self.row_bytes:
            return np.zeros((stop - start, *self.shape[1:]), self.dtype)
        with _as_format_error(self.location):
            if not self._is_mapped and not self._fortran:
                return self._read_on(self.held.get("file", self._open), start, stop)
            # Mapped anew for each slice, so that the pages do not pile up in this process.
            order: Any = "F" if self._fortran else "C"
            with contextlib.ExitStack() as stack:
                if self._is_mapped:
                    file: Any = stack.enter_context(self._open())
                else:
                    file = self.held.get("copy", self._copy).file
                mapped = np.memmap(file, self.dtype, "r", self._offset, self.shape, order)
            return np.asarray(mapped[start:stop])

    def _read_on(self, file: IO[bytes], start: int, stop: int) -> Array:
        rows = np.empty((stop - start, *self.shape[1:]), self.dtype)
        file.seek(self._offset + start * self.row_bytes)
        if fill(file, view_of(rows.reshape(-1).view(np.uint8))) != rows.nbytes:
            raise EOFError(f"it ends before row {stop} of {self.shape[0]}")
        if stop == self.shape[0]:
            file.read(1)  # A zip member's checksum is compared at its end.
        return rows

    def _copy(self) -> Scratch:
        """Copy the array to a temporary file to map, since Fortran order cannot be streamed."""
        copy = Scratch()
        with self._open() as file:
            shutil.copyfileobj(file, copy.file)
        copy.file.flush()
        return copy

    def fingerprint(self) -> str:
        return f"{self.location.fingerprint()} {self._member}"
