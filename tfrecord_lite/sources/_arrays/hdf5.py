"""HDF5 files, and so NetCDF-4 and MATLAB 7.3 files. The first axis runs over the records."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, partial, reduce
from typing import Any

import numpy as np

from ..._errors import SchemaError, located, warn
from ..._hints import SELECT, hint
from ..._schema.export_note import NOTE_KEY, noted_feature
from ..._schema.feature import Feature
from ..._schema.inputs import field_name
from ..._schema.nested_objects import fields_of
from ..._source.base import FileColumn, Source
from ..._source.file_array import ArrayColumn, Field
from ..._source.hdf5_array import Hdf5Array, open_hdf5
from ..._storage.fs.local import Location, PathLike, StorageOptions
from .._common import Choice, Names, existing_file
from . import conventions as _conventions
from .common import MOST_METADATA_BYTES, Opener, array_source, opened, plain_value, refusal

_Found = tuple[str, Opener]

_MOST_LINKS = 256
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
    """Read the datasets of an HDF5 file, named by their paths, such as `train/images`.

    The first axis runs over the records. A compound dataset gives a feature for each field, to any
    depth. Scalar datasets and attributes go into the metadata.

    Args:
        path: The file, which may be NetCDF-4 or MATLAB 7.3.
        columns: Read only these.
        conventions: True undoes NetCDF's packing and fill values, and MATLAB's reversed axes. False
            keeps the stored values, and so does None, with a warning.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> import h5py
        >>> with h5py.File("fields.h5", "w") as file:
        ...     file["run/depth"] = np.zeros((5, 4), np.float32)
        >>> tfr.write("out", tfr.sources.hdf5("fields.h5")).schema
        Schema({'run/depth': Feature('float32', (4,))})
    """
    location = existing_file(path, storage_options)
    with open_hdf5(location) as file:
        contents = _Contents(location, conventions, whole=Choice.of(columns).keep is None)
        chosen = opened(
            list(contents.in_group(file, "", (file.id,))), contents.noted, columns, location
        )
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
    """Lists a file's columns and scalars. A bad dataset raises an error only if it is chosen."""

    def __init__(self, location: Location, conventions: bool | None, *, whole: bool) -> None:
        self._location, self._conventions, self._whole = location, conventions, whole
        self._visits: Counter[Any] = Counter()
        self.noted: dict[str, Feature] = {}
        self.scalars: dict[str, Any] = {}
        self.used = {"": None}  # The chosen datasets, and the groups above them.

    def in_group(self, group: Any, prefix: str, parents: tuple[Any, ...]) -> Iterator[_Found]:
        """Yield every dataset under a group. Unlike h5py's own walk, follow links."""
        for key in group:
            name = prefix + (key.decode(errors="backslashreplace") if type(key) is bytes else key)
            try:
                item = group.get(key)
                if type(key) is bytes:
                    yield self._refuse(name, "its name is not UTF-8.")
                elif item is None:
                    yield self._refuse(name, "the link leads nowhere.")
                elif _is_hidden_by_pytables(key, item):
                    continue
                elif hasattr(item, "shape"):
                    yield from self._in_dataset(name, item)
                elif "MATLAB_sparse" in item.attrs:
                    yield self._refuse(name, "it is a sparse MATLAB matrix. Save it as full().")
                elif (
                    hasattr(item, "items") and item.id not in parents and name not in _MATLAB_GROUPS
                ):
                    yield from self._in_subgroup(item, f"{name}/", (*parents, item.id))
            except _READ_ERRORS as error:
                yield self._refuse(name, f"h5py cannot read it: {error}.")

    def _in_subgroup(self, group: Any, prefix: str, parents: tuple[Any, ...]) -> Iterator[_Found]:
        """Enter a group, up to a limit: links to links can give a small file endless paths."""
        self._visits[group.id] += 1
        if self._visits[group.id] > _MOST_LINKS:
            yield self._refuse(prefix[:-1], f"over {_MOST_LINKS} paths lead to this group.")
        else:
            yield from self.in_group(group, prefix, parents)

    def _refuse(self, name: str, cause: str) -> _Found:
        fix = hint("Choose the others with {}.", SELECT)
        error = SchemaError(cause, path=str(self._location), feature=name, hint=fix)
        return name, refusal(error)

    def _in_dataset(self, name: str, dataset: Any) -> Iterator[_Found]:
        import h5py

        matlab = plain_value(dataset.attrs.get("MATLAB_class"))
        reverse = bool(self._conventions and matlab)
        if not dataset.shape or (reverse and dataset.shape == (1, 1) and matlab != "cell"):
            self._add_scalar(name, dataset)
            return
        if self._whole and _conventions.is_bare_dimension(plain_value(dataset.attrs.get("NAME"))):
            return
        if matlab and "MATLAB_empty" in dataset.attrs:  # Its values are only its dimensions.
            yield self._refuse(name, "it is an empty MATLAB array.")
            return
        if "MATLAB_object_decode" in dataset.attrs:  # Its values are only handles.
            yield self._refuse(name, f"it is a MATLAB object, a {matlab}.")
            return
        if feature := noted_feature(dataset.attrs.get(NOTE_KEY)):
            self.noted[name] = feature
        array = cache(partial(Hdf5Array, self._location, name, dataset, reverse))

        def column(field: Field) -> FileColumn:
            self.used.update(dict.fromkeys(_with_groups_above(name)))
            _warn_of_absent_sources(dataset, name, self._location)
            stored, function = ArrayColumn(array(), field), self._interpreter(name, dataset)
            return stored if function is None else _conventions.Interpreted(stored, function)

        for field, dtype in fields_of(dataset.dtype):
            full_name = reduce(field_name, field, name)
            if h5py.check_ref_dtype(dtype):
                what = "is a MATLAB cell array" if matlab else "holds references to other objects"
                yield self._refuse(full_name, f"it {what}, which cannot be stored.")
            else:
                yield full_name, partial(column, field)

    def _interpreter(self, name: str, dataset: Any) -> Callable[[Any], Any] | None:
        if self._conventions is False or not len(dataset.attrs):
            return None
        try:
            return _conventions.interpreter(dataset, _attributes(dataset), bool(self._conventions))
        except SchemaError as error:
            raise located(error, path=str(self._location), feature=name) from None

    def _add_scalar(self, name: str, dataset: Any) -> None:
        try:
            if dataset.dtype.itemsize > MOST_METADATA_BYTES:
                raise ValueError("it is over a megabyte")
            values = np.asarray(None if dataset.shape is None else dataset[()]).reshape(1)
            if self._conventions and (function := self._interpreter(name, dataset)):
                values = function(values)
            value = None if values[0] is np.ma.masked else plain_value(values[0])
            if len(str(value)) > MOST_METADATA_BYTES:
                raise ValueError("it is over a megabyte")
            self.scalars[name], self.used[name] = value, None
        except _READ_ERRORS as error:
            warn(UserWarning(f"{self._location}: the scalar {name!r} is left out: {error}."))


def _is_hidden_by_pytables(key: str, item: Any) -> bool:
    """Return True for PyTables' own indexes and undo log."""
    return key.startswith(("_i_", "_p_")) and "PYTABLES_FORMAT_VERSION" in item.file.attrs


def _warn_of_absent_sources(dataset: Any, name: str, location: Location) -> None:
    """Warn of a virtual dataset's absent files, for which HDF5 silently gives the fill value."""
    folder = os.path.dirname(dataset.file.filename)
    for file in (
        {each.file_name for each in dataset.virtual_sources()} if dataset.is_virtual else ()
    ):
        places = (file, os.path.join(folder, file), os.path.join(folder, os.path.basename(file)))
        if "%b" not in file and not any(map(os.path.exists, places)):
            cause = (
                f"{name!r} takes its values from {file}, which is absent, so they are filled in."
            )
            warn(UserWarning(f"{location}: {cause}"))


def _with_groups_above(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition("/")[0]


def _attributes(item: Any) -> dict[str, Any]:
    """Return the attributes that are plain values. NetCDF stores one number as an array of one."""
    attributes = {}
    for key in [key for key in item.attrs if key not in _INTERNAL_ATTRIBUTES]:
        with contextlib.suppress(*_READ_ERRORS):
            value = np.asarray(item.attrs[key])
            plain = plain_value(value.flat[0] if value.size == 1 else value)
            if value.nbytes <= MOST_METADATA_BYTES and "<HDF5 " not in str(plain):
                attributes[plain_value(key)] = plain
    return attributes
