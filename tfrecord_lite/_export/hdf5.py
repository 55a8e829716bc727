"""HDF5: a dataset for each feature, which grows by a chunk of records at a time."""

from __future__ import annotations

import io
import math
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from .._codec.buffers import Array
from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._errors import SchemaError
from .._schema.column import object_array
from .._schema.export_note import NOTE_KEY, note_for, side_arrays
from .._schema.feature import Feature, array_dtype, fixed_shape, is_text
from .common import RENAME, as_arrays, check_array_names, flat_values, local_path

_CHUNK_BYTES = 2**16


def write_hdf5(dataset: Dataset, file: IO[bytes]) -> None:
    import h5py

    schema = dataset.schema
    check_array_names(schema)
    _check_groups(schema)
    with_nul = _text_with_nul(dataset)
    records = len(dataset) if Internals(dataset).files.is_counted() else None
    with local_path(file) as path, _UnfailingFile(path) as target:
        with h5py.File(target, "w") as output:
            datasets: dict[str, Any] = {}
            for batch in Internals(dataset).chunks():
                for name, feature in schema.items():
                    arrays = as_arrays(name, feature, batch[name])
                    arrays[name] = _stored(feature, name, arrays, name in with_nul)
                    try:
                        if name not in datasets:
                            datasets |= {
                                n: _create(output, n, a, records) for n, a in arrays.items()
                            }
                            datasets[name].attrs[NOTE_KEY] = note_for(feature)
                        for key, array in arrays.items():
                            _append(datasets[key], array)
                    except (TypeError, ValueError) as error:
                        raise SchemaError(f"HDF5 cannot hold it: {error}", feature=name) from None
                target.raise_fault()
        target.raise_fault()


def _check_groups(schema: Mapping[str, Feature]) -> None:
    names = {*schema, *(side for n, f in schema.items() for side in side_arrays(n, f).values())}
    for name in schema:
        group = name
        while group := group.rpartition("/")[0]:
            if group in names:
                cause = f"HDF5 needs a group {group!r} for it, and a dataset has that name."
                raise SchemaError(cause, hint=RENAME, feature=name)


def _text_with_nul(dataset: Dataset) -> set[str]:
    """Find the text features with a NUL, at which an HDF5 string would end. This takes a pass."""
    unsure = {name: feature for name, feature in dataset.schema.items() if is_text(feature)}
    text = set(unsure)
    for batch in Internals(dataset).chunks(list(unsure)) if unsure else ():
        for name, feature in list(unsure.items()):
            nul = "\0" if feature.dtype == "str" else b"\0"
            if any(nul in item for item in flat_values(batch[name], feature).tolist()):
                del unsure[name]
        if not unsure:
            break
    return text - unsure.keys()


def _stored(feature: Feature, name: str, arrays: dict[str, Array], with_nul: bool) -> Array:
    """Return the values with the dtype by which h5py knows how to store them."""
    import h5py

    values, dtype = arrays[name], array_dtype(feature)
    if with_nul:
        items = (item.encode() if isinstance(item, str) else item for item in values.flat)
        lists = object_array([np.frombuffer(item, np.uint8) for item in items])
        return lists.reshape(values.shape).astype(h5py.vlen_dtype(np.uint8))
    if is_text(feature):
        return values.astype(h5py.string_dtype("utf-8" if feature.dtype == "str" else "ascii"))
    if dtype.kind in "Mm":
        return values.astype(h5py.opaque_dtype(dtype))
    if fixed_shape(feature) is not None or dtype.kind == "V":
        return values
    ends = arrays[side_arrays(name, feature)["shape"]].prod(axis=1).cumsum()
    return object_array(np.split(values, ends)[:-1]).astype(h5py.vlen_dtype(dtype))


def _create(output: Any, name: str, array: Array, records: int | None) -> Any:
    rest = array.shape[1:]
    rows = max(_CHUNK_BYTES // max(math.prod(rest) * array.itemsize, 1), 1)
    rows = min(rows, max(records, 256)) if records is not None else rows
    return output.create_dataset(
        name,
        (0, *rest),
        array.dtype,
        maxshape=(None, *(size or None for size in rest)),
        chunks=(rows, *(max(size, 1) for size in rest)),
    )


def _append(dataset: Any, array: Array) -> None:
    first = len(dataset)
    dataset.resize(first + len(array), axis=0)
    if array.size:  # Assigning would take lists of equal lengths for a table.
        dataset.write_direct(np.ascontiguousarray(array), dest_sel=np.s_[first:])


class _UnfailingFile(io.FileIO):
    """A file that hides write errors from HDF5, which would crash on closing it.

    After an error, further writes are kept in memory until `raise_fault` reports it.
    """

    def __init__(self, path: str) -> None:
        super().__init__(path, "w+")
        self._fault: OSError | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def raise_fault(self) -> None:
        if self._fault:
            raise self._fault

    def write(self, data: Any) -> int:
        content, start = memoryview(data), self.tell()
        try:
            done = 0
            while not self._fault and done < len(content):
                done += super().write(content[done:])
        except OSError as error:
            self._fault = error
        if self._fault:
            self._unwritten.append((start, content.tobytes()))
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self._fault = self._fault or error
            return size or 0

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer), self.tell()
        count = super().readinto(view) or 0
        view[count:] = bytes(len(view) - count)
        for offset, content in self._unwritten:
            first, last = max(offset, start), min(offset + len(content), start + len(view))
            if first < last:
                view[first - start : last - start] = content[first - offset : last - offset]
        return len(view)
