"""HDF5, .npy and .npz files. The first axis of each array runs over the records."""

from __future__ import annotations

import contextlib
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from .._codec.buffers import Array, view_of
from .._columns.source import ColumnSource, Source
from .._errors import SchemaError, TFRecordError, located
from .._storage.file_columns import Hdf5Column, open_hdf5
from .._storage.location import Location, PathLike, StorageOptions, fill
from ._common import Names, chosen, existing_file, file_fingerprint


def hdf5(
    path: PathLike, *, columns: Names = None, storage_options: StorageOptions = None
) -> Source:
    """The datasets of an HDF5 file, named by their paths, such as `train/images`.

    A compound dataset gives a feature for each field. Scalar datasets go into the metadata.
    """
    location = existing_file(path, storage_options)
    found: dict[str, Any] = {}
    scalars = {}
    with open_hdf5(location) as file:
        for name, dataset in _datasets(file, "", location, (file.id,)):
            if not dataset.shape:
                scalars[name] = _plain(dataset[()] if dataset.shape == () else None)
                continue
            for field in dataset.dtype.names or [None]:
                column = Hdf5Column(location, name, len(dataset), field)
                found[name if field is None else f"{name}/{field}"] = column
    return _source(found, columns, scalars, location)


def _datasets(
    group: Any, prefix: str, location: Location, parents: tuple[Any, ...]
) -> Iterator[tuple[str, Any]]:
    """Unlike h5py's own walk, this follows links."""
    for name, item in group.items():
        if item is None:
            raise TFRecordError(f"the link {prefix + name!r} leads nowhere.", path=str(location))
        if hasattr(item, "shape"):
            yield prefix + name, item
        elif hasattr(item, "items") and item.id not in parents:
            yield from _datasets(item, f"{prefix}{name}/", location, (*parents, item.id))


def _plain(scalar: Any) -> Any:
    value = scalar.item() if isinstance(scalar, np.generic | np.ndarray) else scalar
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    finite = isinstance(value, float) and math.isfinite(value)
    return value if finite or isinstance(value, int | str | None) else str(value)


def _source(
    found: dict[str, Any], columns: Names, scalars: dict[str, Any], path: Location
) -> Source:
    if not found:
        raise SchemaError("it holds no array with a first axis to run over.", path=str(path))
    try:
        return ColumnSource(chosen(found, columns, path), {"scalars": scalars} if scalars else None)
    except SchemaError as error:
        if error.path is None:
            error.args = (f"{error.args[0]} Choose some with columns= (--select).",)
        raise located(error, path=str(path)) from None


def npy(
    path: PathLike,
    *,
    name: str | None = None,
    columns: Names = None,
    storage_options: StorageOptions = None,
) -> Source:
    """A memory-mapped .npy file as one feature, which is named after the file by default.

    A structured array gives a feature for each field.
    """
    location = existing_file(path, storage_options)
    array = _StoredArray(location, None)
    found = _columns_of(array, name or os.path.splitext(location.name)[0], prefix="")
    return _source(found, columns, {}, location)


def npz(path: PathLike, *, columns: Names = None, storage_options: StorageOptions = None) -> Source:
    """The arrays of a .npz file, compressed or not. Scalars go into the metadata."""
    location = existing_file(path, storage_options)
    with _as_format_error(location), location.open() as file, zipfile.ZipFile(file) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
    found: dict[str, Any] = {}
    scalars = {}
    for member in members:
        array, name = _StoredArray(location, member), member.removesuffix(".npy")
        found.update(_columns_of(array, name, prefix=f"{name}/"))
        if not array.shape and not array.dtype.hasobject:
            scalars[name] = _plain(array.whole())
    return _source(found, columns, scalars, location)


def _columns_of(array: _StoredArray, name: str, prefix: str) -> dict[str, _ArrayColumn]:
    if not array.shape:
        return {}
    fields = array.dtype.names or ()
    return {prefix + field: _ArrayColumn(array, field) for field in fields} or {
        name: _ArrayColumn(array, None)
    }


@contextlib.contextmanager
def _as_format_error(location: Location) -> Iterator[None]:
    try:
        yield
    except TFRecordError:
        raise
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error, tokenize.TokenError) as error:
        raise TFRecordError(f"not a readable NumPy file: {error}", path=str(location)) from None


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    npy_format: Any = np.lib.format
    version = npy_format.read_magic(file)
    read = (
        npy_format.read_array_header_1_0 if version == (1, 0) else npy_format.read_array_header_2_0
    )
    shape, fortran, dtype = read(file)
    if version >= (3, 0):  # The same header, in UTF-8.
        dtype.names = [name.encode("latin-1").decode() for name in dtype.names]
    return shape, fortran, dtype


class _StoredArray:
    """An array in a .npy file, or in a `member` of a .npz file."""

    def __init__(self, location: Location, member: str | None) -> None:
        self.location, self._member = location, member
        self._held: tuple[int, Any] | None = None  # This process's open file, or the whole array.
        with _as_format_error(location), self._open() as file:
            self.shape, self._fortran, self.dtype = read_npy_header(file)
            self._offset = file.tell()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": None}

    def _open(self) -> IO[bytes]:
        if self._member is None:
            return self.location.open()
        file = self.location.open() if self.location.is_remote else self.location.path
        with zipfile.ZipFile(file) as archive:
            return archive.open(self._member)

    def whole(self) -> Array:
        with _as_format_error(self.location), self._open() as file:
            array: Array = np.lib.format.read_array(file, allow_pickle=False)
            return array

    def rows(self, start: int, stop: int) -> Array:
        if self.dtype.hasobject:
            raise TFRecordError(
                "it holds pickled objects, and unpickling can run code. If you trust it, use "
                "sources.pickled(path, allow_pickle=True) (--allow-pickle).",
                path=str(self.location),
            )
        with _as_format_error(self.location):
            if self._member is None and not self.location.is_remote and 0 not in self.shape:
                # Mapped anew for each slice, so that the pages do not pile up in this process.
                return np.asarray(np.load(self.location.path, mmap_mode="r")[start:stop])
            if self._held is None or self._held[0] != os.getpid():
                self._held = os.getpid(), self.whole() if self._fortran else self._open()
            held: Any = self._held[1]
            return np.asarray(held[start:stop]) if self._fortran else self._read(held, start, stop)

    def _read(self, file: IO[bytes], start: int, stop: int) -> Array:
        rows = np.empty((stop - start, *self.shape[1:]), self.dtype)
        file.seek(self._offset + start * rows[:1].nbytes)
        if fill(file, view_of(rows.reshape(-1).view(np.uint8))) != rows.nbytes:
            raise EOFError(f"it ends before row {stop} of {self.shape[0]}")
        if stop == self.shape[0]:
            file.read(1)  # A zip member's checksum is compared at its end.
        return rows


class _ArrayColumn:
    is_uniform = True

    def __init__(self, array: _StoredArray, field: str | None) -> None:
        self._array, self._field = array, field

    def __len__(self) -> int:
        return self._array.shape[0]

    def __getitem__(self, rows: slice) -> Array:
        values = self._array.rows(*rows.indices(len(self))[:2])
        return values if self._field is None else values[self._field]

    def fingerprint(self) -> str:
        return file_fingerprint(self._array.location)
