"""HDF5 datasets as columns that pickle, so that each worker opens the file for itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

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


def reopenable(data: Any) -> Any:
    """`data`, with any open h5py datasets among its columns wrapped."""
    h5py = sys.modules.get("h5py")
    if h5py is None or not isinstance(data, Mapping):
        return data
    return {
        name: Hdf5Column(Location(column.file.filename), column.name, len(column), opened=column)
        if isinstance(column, h5py.Dataset) and column.shape
        else column
        for name, column in data.items()
    }
