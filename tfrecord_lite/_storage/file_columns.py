"""HDF5 datasets and memory maps as columns that pickle, so that each worker reads its own rows."""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import SchemaError, TFRecordError
from .location import Location

# Holds the chunks under a slice, so that none is inflated again for the next slice.
_CHUNK_CACHE_BYTES = 2**26


def open_hdf5(location: Location) -> Any:
    import h5py

    try:
        if location.is_remote:
            return h5py.File(location.open(), "r", rdcc_nbytes=_CHUNK_CACHE_BYTES)
        return h5py.File(location.path, "r", rdcc_nbytes=_CHUNK_CACHE_BYTES)
    except OSError as error:
        if error.errno:
            raise
        raise TFRecordError(f"not a readable HDF5 file: {error}", path=str(location)) from None


class Hdf5Column:
    """One dataset, or one field of a compound one. `opened` is used in this process, if given."""

    def __init__(
        self,
        location: Location,
        name: str,
        length: int,
        field: str | None = None,
        opened: Any = None,
    ) -> None:
        self._location, self._name, self._length, self._field = location, name, length, field
        self._opened, self._process = opened, os.getpid()

    def __reduce__(self) -> tuple[Any, ...]:
        return Hdf5Column, (self._location, self._name, self._length, self._field)

    def __len__(self) -> int:
        return self._length

    def fingerprint(self) -> str:
        return repr((self._location.path, self._name, self._field, self._location.stamp()))

    def _dataset(self) -> Any:
        if self._opened is None or self._process != os.getpid():
            self._opened, self._process = open_hdf5(self._location)[self._name], os.getpid()
        return self._opened

    def _dtype(self) -> Any:
        dtype = self._dataset().dtype
        return dtype if self._field is None else dtype[self._field]

    @property
    def is_uniform(self) -> bool:
        import h5py

        return h5py.check_vlen_dtype(self._dtype().base) in (None, str, bytes)

    def __getitem__(self, rows: slice) -> Any:
        import h5py

        dataset = self._dataset()
        try:
            values = dataset[rows] if self._field is None else dataset[self._field, rows]
        except OSError as error:
            raise TFRecordError(
                f"HDF5 cannot read it: {error}",
                path=str(self._location),
                record=rows.start,
                feature=self._name,
            ) from None
        text = h5py.check_string_dtype(self._dtype().base)
        if text is None or text.encoding != "utf-8":
            return values
        try:
            strings = values.astype(object)
            strings.flat = [item.decode() for item in values.flat]
        except UnicodeDecodeError as error:
            raise SchemaError(
                f"it is marked as UTF-8, but holds {error.object[:40]!r}.",
                path=str(self._location),
                feature=self._name,
            ) from None
        return strings


class MappedColumn:
    """A whole memory map. Another process maps the file for itself."""

    is_uniform = True

    def __init__(self, array: Any) -> None:
        self._array = array

    def __reduce__(self) -> tuple[Any, ...]:
        array = self._array
        order = "C" if array.flags.c_contiguous else "F"
        return _map_again, (array.filename, array.dtype, "r", array.offset, array.shape, order)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, rows: slice) -> Any:
        return self._array[rows]

    def fingerprint(self) -> str:
        return repr((self.__reduce__()[1], Location(str(self._array.filename)).stamp()))


def _map_again(*arguments: Any) -> MappedColumn:
    return MappedColumn(np.memmap(*arguments))


def reopenable(data: Any) -> Any:
    """`data`, with any open h5py datasets and memory maps among its columns wrapped."""
    if not isinstance(data, Mapping):
        return data
    return {name: _reopenable_column(column) for name, column in data.items()}


def _reopenable_column(column: Any) -> Any:
    h5py = sys.modules.get("h5py")
    if h5py is not None and isinstance(column, h5py.Dataset) and column.shape:
        return Hdf5Column(Location(column.file.filename), column.name, len(column), opened=column)
    # A view does not know its offset, and a copy-on-write map may differ from its file.
    whole_map = isinstance(column, np.memmap) and isinstance(column.base, mmap.mmap)
    if whole_map and column.ndim and column.mode != "c" and os.path.exists(column.filename or ""):
        return MappedColumn(column)
    return column
