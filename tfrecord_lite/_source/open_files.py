"""The user's open h5py datasets and memory maps, as columns that a worker can open for itself.

A worker reopens a file by path only if that path still names the file that the user has open.
Otherwise the rows are sent to the worker.
"""

from __future__ import annotations

import mmap
import os
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._errors import TFRecordError
from .._storage.fs.local import Location, Stamp
from .any_data import refuse_splits
from .base import FileColumn
from .file_array import ArrayColumn
from .hdf5_array import Hdf5Array

_SAMPLED_PLACES = 64


def reopenable(data: Any) -> Any:
    """Wrap any open h5py datasets and memory maps among the columns of `data`."""
    if not isinstance(data, Mapping):
        return data
    refuse_splits(data)
    return {name: _reopenable_column(column) for name, column in data.items()}


def _reopenable_column(column: Any) -> Any:
    h5py = sys.modules.get("h5py")
    if h5py is not None and isinstance(column, h5py.Dataset) and column.shape:
        return ArrayColumn(_OpenHdf5Array(column))
    # A view does not know its offset, and a copy-on-write map may differ from its file.
    whole_map = isinstance(column, np.memmap) and isinstance(column.base, mmap.mmap)
    if whole_map and column.ndim and column.mode != "c" and _is_named_file(column):
        return _MappedColumn(column, Location(str(column.filename)).stamp())
    return column


def _check_unchanged(location: Location, then: Stamp | None) -> None:
    """Compare a file by size and time, since another machine may give it another inode."""
    now = location.stamp()
    if now is None or then is None or now[:2] != then[:2]:
        cause = "a worker found another file under this name than the one that is open."
        raise TFRecordError(cause, path=str(location))


class _OpenHdf5Array(Hdf5Array):
    def __init__(self, dataset: Any) -> None:
        file = dataset.file
        super().__init__(Location(file.filename), dataset.name or "", dataset)
        self._opened, self._is_in_named_file = dataset, True
        # What is written to an open file may not have reached the disk.
        is_on_disk = (file.mode, file.driver) == ("r", "sec2")
        self._stamp = self.location.stamp() if is_on_disk else None
        self.is_readable_elsewhere = (
            self._stamp is not None
            and os.path.samestat(os.fstat(file.id.get_vfd_handle()), os.stat(self.location.path))
            and file.get(self._name or "/") == dataset
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_opened": None}

    def _open(self) -> Any:
        if self._opened is not None:
            return self._opened
        _check_unchanged(self.location, self._stamp)
        return super()._open()


def _mapping_of(array: Any) -> tuple[Any, ...]:
    order = "C" if array.flags.c_contiguous else "F"
    return array.filename, array.dtype, "r", array.offset, array.shape, order


def _is_named_file(array: Any) -> bool:
    """Return True if a memory map matches the file now at its path, judging by some samples."""
    try:
        again = np.memmap(*_mapping_of(array))
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    ours, theirs = (np.ravel(each, "K").view(np.uint8) for each in (array, again))
    starts = np.linspace(0, max(len(ours) - 512, 0), _SAMPLED_PLACES).astype(np.int64).tolist()
    return all(np.array_equal(ours[n : n + 512], theirs[n : n + 512]) for n in starts)


class _MappedColumn(FileColumn):
    def __init__(self, array: Any, stamp: Stamp | None) -> None:
        self._array, self._stamp, self.row_bytes = array, stamp, array[:1].nbytes

    def __reduce__(self) -> tuple[Any, ...]:
        # Writes through a map change the file's time whenever the kernel sees fit.
        return _map_again, (_mapping_of(self._array), self._array.mode == "r" and self._stamp)

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, rows: slice) -> Any:
        return self._array[rows]

    def fingerprint(self) -> object:
        return self._array.mode == "r" and repr((_mapping_of(self._array), self._stamp))


def _map_again(mapping: tuple[Any, ...], stamp: Stamp | None) -> _MappedColumn:
    if stamp:
        _check_unchanged(Location(str(mapping[0])), stamp)
    return _MappedColumn(np.memmap(*mapping), stamp)
