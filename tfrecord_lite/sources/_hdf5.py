"""HDF5 files, and so NetCDF-4 and MATLAB 7.3 files. The first axis runs over the records."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from .._columns.export_note import NOTE_KEY, noted_feature
from .._columns.feature import Feature
from .._columns.source import FileColumn, Source
from .._errors import SchemaError, warn
from .._storage.hdf5_array import Hdf5Array, open_hdf5
from .._storage.location import Location, PathLike, StorageOptions
from .._storage.stored_array import ArrayColumn
from . import _conventions
from ._arrays import MOST_METADATA_BYTES, Opener, array_source, opened, plain_value, refusal
from ._common import Names, existing_file

_READ_ERRORS = (OSError, TypeError, ValueError, KeyError, RuntimeError)  # What h5py raises.
_MATLAB_GROUPS = ("#refs#", "#subsystem#")
# The bookkeeping of HDF5's dimension scales and of the NetCDF library.
_INTERNAL_ATTRIBUTES = {
    *("CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST", NOTE_KEY),
    *("_Netcdf4Dimid", "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict"),
}


def hdf5(
    path: PathLike,
    *,
    columns: Names = None,
    conventions: bool | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    """The datasets of an HDF5 file, named by their paths, such as `train/images`.

    A compound dataset gives a feature for each field. Scalar datasets and attributes go into the
    metadata. `conventions=True` undoes NetCDF's packing and fill values and MATLAB's reversed axes.
    `False` keeps the values as they are stored, and so does `None`, with a warning.
    """
    location = existing_file(path, storage_options)
    with open_hdf5(location) as file:
        contents = _Contents(location, conventions, whole=columns is None)
        contents.add_group(file, "", (file.id,))
        chosen = opened(contents.found, contents.noted, columns, location)
        attributes = {name or "/": _attributes(file[name or "/"]) for name in contents.used}
    if conventions is None:
        _conventions.warn_of(attributes, location)
    metadata = {
        "scalars": contents.scalars,
        "attributes": {name: each for name, each in attributes.items() if each},
        "conventions_applied": bool(conventions),
    }
    return array_source(chosen, metadata, location)


class _Contents:
    """What a file offers. A fault in a dataset is raised only if that one is chosen."""

    def __init__(self, location: Location, conventions: bool | None, *, whole: bool) -> None:
        self._location, self._conventions, self._whole = location, conventions, whole
        self.found: list[tuple[str, Opener]] = []
        self.noted: dict[str, Feature] = {}
        self.scalars: dict[str, Any] = {}
        self.used = {"": None}  # The chosen datasets, and the groups above them.

    def add_group(self, group: Any, prefix: str, parents: tuple[Any, ...]) -> None:
        """Unlike h5py's own walk, this follows links."""
        for key in group:
            name = prefix + (key.decode(errors="backslashreplace") if type(key) is bytes else key)
            try:
                item = group.get(key)
                if item is None:
                    self._refuse(name, "the link leads nowhere.")
                elif hasattr(item, "shape"):
                    self._add_dataset(name, item)
                elif "MATLAB_sparse" in item.attrs:
                    self._refuse(name, "it is a sparse MATLAB matrix. Save it as full().")
                elif (
                    hasattr(item, "items") and item.id not in parents and name not in _MATLAB_GROUPS
                ):
                    self.add_group(item, f"{name}/", (*parents, item.id))
            except _READ_ERRORS as error:
                self._refuse(name, f"h5py cannot read it: {error}.")

    def _refuse(self, name: str, cause: str) -> None:
        fix = "Choose the others with columns= (--select)."
        error = SchemaError(f"{cause} {fix}", path=str(self._location), feature=name)
        self.found.append((name, refusal(error)))

    def _add_dataset(self, name: str, dataset: Any) -> None:
        import h5py

        matlab = plain_value(dataset.attrs.get("MATLAB_class"))
        reverse = bool(self._conventions and matlab)
        if not dataset.shape or (reverse and dataset.shape == (1, 1) and matlab != "cell"):
            return self._add_scalar(name, dataset)
        if self._whole and _conventions.is_bare_dimension(plain_value(dataset.attrs.get("NAME"))):
            return None
        if matlab and "MATLAB_empty" in dataset.attrs:  # Its values are only its dimensions.
            return self._refuse(name, "it is an empty MATLAB array.")
        if feature := noted_feature(dataset.attrs.get(NOTE_KEY)):
            self.noted[name] = feature
        array = cache(partial(Hdf5Array, self._location, name, dataset, reverse))

        def column(field: str | None) -> FileColumn:
            self.used.update(dict.fromkeys(_with_groups_above(name)))
            stored = ArrayColumn(array(), field)
            return (
                _conventions.applied(stored, _attributes(dataset)) if self._conventions else stored
            )

        for field in dataset.dtype.names or [None]:
            full_name = name if field is None else f"{name}/{field}"
            if h5py.check_ref_dtype(dataset.dtype if field is None else dataset.dtype[field]):
                what = "is a MATLAB cell array" if matlab else "holds references to other objects"
                self._refuse(full_name, f"it {what}, which cannot be stored.")
            else:
                self.found.append((full_name, partial(column, field)))
        return None

    def _add_scalar(self, name: str, dataset: Any) -> None:
        try:
            if dataset.dtype.itemsize > MOST_METADATA_BYTES:
                raise ValueError("it is over a megabyte")
            value = plain_value(None if dataset.shape is None else np.asarray(dataset[()]).flat[0])
            if len(str(value)) > MOST_METADATA_BYTES:
                raise ValueError("it is over a megabyte")
            self.scalars[name] = value
        except _READ_ERRORS as error:
            warn(UserWarning(f"{self._location}: the scalar {name!r} is left out: {error}."))


def _with_groups_above(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition("/")[0]


def _attributes(item: Any) -> dict[str, Any]:
    """Those that are plain values. NetCDF stores a single number as an array of one."""
    attributes = {}
    for key in [key for key in item.attrs if key not in _INTERNAL_ATTRIBUTES]:
        with contextlib.suppress(*_READ_ERRORS):
            value = np.asarray(item.attrs[key])
            plain = plain_value(value.flat[0] if value.size == 1 else value)
            if value.nbytes <= MOST_METADATA_BYTES and "<HDF5 " not in str(plain):
                attributes[plain_value(key)] = plain
    return attributes
