"""One HDF5 dataset, read a slice of rows at a time with each of its chunks inflated once."""

from __future__ import annotations

import contextlib
import importlib
import math
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._errors import SchemaError, TFRecordError
from .._storage.fs.local import Location, fill
from .file_array import Field, Scratch, StoredArray

# A band is all the chunks that one row passes through. HDF5's chunk cache holds two bands, so that
# reading slices in order decompresses each chunk only once.
_BAND_BYTES, _BAND_CHUNKS = 2**25, 1024
_CACHE = {"rdcc_nbytes": 2 * _BAND_BYTES, "rdcc_nslots": 4093}
_BLOCK_BYTES = 2**23
_BLOSC = 32001

Index = tuple[slice, ...]


def open_hdf5(location: Location) -> Any:
    import h5py

    try:
        return h5py.File(location.open() if location.is_remote else location.path, "r", **_CACHE)
    except OSError as error:
        if error.errno:
            raise
        raise TFRecordError(f"not a readable HDF5 file: {error}", path=str(location)) from None


class Hdf5Array(StoredArray):
    """An HDF5 dataset. `reverse` transposes it, since MATLAB stores the axes in reverse order."""

    def __init__(self, location: Location, name: str, dataset: Any, reverse: bool = False) -> None:
        self._name, self._step = name, -1 if reverse else 1
        super().__init__(location, dataset.shape[:: self._step], dataset.dtype)
        # A transposed dataset with no chunks has contiguous columns, so treat each as a chunk.
        tall = (self.shape[0], *[1] * (len(self.shape) - 1)) if reverse else None
        self._chunks = dataset.chunks[:: self._step] if dataset.chunks else tall
        self.seek_rows = min(self._chunks[0], self.shape[0]) if self._chunks else 1
        self._holds_its_data = not (dataset.is_virtual or dataset.external)
        self._is_in_named_file = location.is_remote or dataset.file.filename == location.path
        if _has_bare_blosc(dataset):
            cause = "its Blosc filter has no parameters, and hdf5plugin would crash on it."
            raise TFRecordError(cause, path=str(location), feature=name)
        self.check_header(name, _unwritten_bytes(dataset) if self._holds_its_data else 0)

    def _open(self) -> Any:
        return open_hdf5(self.location)[self._name]

    def _dataset(self) -> Any:
        def with_filters() -> Any:
            if not all(_plugin_filters(dataset := self._open()).values()):
                with contextlib.suppress(ImportError):
                    importlib.import_module("hdf5plugin")  # Importing it registers them.
            return dataset

        return self.held.get("dataset", with_filters)

    def _read_block(self, index: Index) -> Array:
        dataset = self._dataset()
        stored = index if self._step == 1 else (..., *index[::-1])
        try:
            block: Array = (dataset.fields(self.fields) if self.fields else dataset)[stored]
        except (OSError, TypeError, ValueError) as error:
            filters = _plugin_filters(dataset)
            missing = " and ".join(name for name, available in filters.items() if not available)
            through = f" through the filter {' and '.join(filters)}" if filters else ""
            raise TFRecordError(
                f"it needs the HDF5 filter {missing}: pip install hdf5plugin"
                if missing
                else f"HDF5 cannot read it{through}: {error}",
                path=str(self.location),
                record=index[0].start,
                feature=self._name,
            ) from None
        return block if self._step == 1 else block.T

    @property
    def row_bytes(self) -> int:
        dtypes = [self.dtype[field] for field in self.fields] or [self.dtype]
        return math.prod(self.shape[1:]) * sum(dtype.itemsize for dtype in dtypes)

    def read(self, start: int, stop: int) -> Array:
        height = self.seek_rows
        band_bytes = height * math.prod(self.shape[1:]) * self.dtype.itemsize
        chunks = math.prod(self.shape[1:]) // math.prod(self._chunks[1:]) if self._chunks else 1
        is_cached = band_bytes <= _BAND_BYTES and chunks <= _BAND_CHUNKS
        if is_cached or height == 1 or self.dtype.hasobject or start == stop or not band_bytes:
            return self._read_block((slice(start, stop),))
        pieces = [
            self._band(first).rows(max(start - first, 0), stop - first)
            for first in range(start - start % height, stop, height)
        ]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _band(self, first: int) -> _Band:
        assert self._chunks is not None
        rows = slice(first, min(first + self.seek_rows, self.shape[0]))
        blocks = _blocks(self.shape, (self.seek_rows, *self._chunks[1:]), self.dtype.itemsize)
        return self.held.get(
            "band",
            lambda: _Band(self.shape[1:], blocks, lambda i: self._read_block((rows, *i))),
            first,
        )

    def values(self, start: int, stop: int, field: Field) -> Array:
        import h5py

        values = super().values(start, stop, field)
        text = h5py.check_string_dtype(self.dtype_of(field).base)
        if text is None or text.encoding != "utf-8":
            return values
        try:
            strings: Any = values.astype(object)
            strings.flat = [item.decode() for item in values.flat]
        except UnicodeDecodeError as error:
            raise SchemaError(
                f"it is marked as UTF-8, but holds {error.object[:40]!r}.",
                path=str(self.location),
                feature=self._name,
            ) from None
        return np.asarray(strings)

    def varies(self, field: Field) -> bool:
        import h5py

        return isinstance(h5py.check_vlen_dtype(self.dtype_of(field).base), np.dtype)

    def fingerprint(self) -> str | None:
        if not (self.is_readable_elsewhere and self._holds_its_data and self._is_in_named_file):
            return None
        return f"{self.location.fingerprint()} {self._name} {self._step}"


def _unwritten_bytes(dataset: Any) -> int:
    written = dataset.id.get_storage_size()
    if dataset.chunks and written * 4 < dataset.nbytes:
        written = dataset.id.get_num_chunks() * math.prod(dataset.chunks) * dataset.dtype.itemsize
    return int(math.prod(dataset.shape) * dataset.dtype.itemsize - written)


def _filters(dataset: Any) -> list[tuple[int, int, tuple[int, ...], bytes]]:
    """List the number, flags, parameters and name of each of a dataset's filters."""
    properties = dataset.id.get_create_plist()
    return list(map(properties.get_filter, range(properties.get_nfilters())))


def _has_bare_blosc(dataset: Any) -> bool:
    """Tell whether Blosc has no parameters, as when chunks were written without the plugin."""
    return any(number == _BLOSC and not values for number, _, values, _ in _filters(dataset))


def _plugin_filters(dataset: Any) -> dict[str, bool]:
    """Return the dataset's filters that are not HDF5's own, and whether each is available."""
    import h5py

    return {
        f"{number} {name.decode(errors='replace')[:40]}".strip(): h5py.h5z.filter_avail(number)
        for number, _, _, name in _filters(dataset)
        if number >= h5py.h5z.FILTER_RESERVED
    }


def _blocks(shape: tuple[int, ...], chunks: tuple[int, ...], itemsize: int) -> Iterator[Index]:
    """Cut the axes after the first into blocks of whole chunks, a few megabytes each."""
    sizes = list(chunks)
    for axis in reversed(range(1, len(shape))):
        times = max(_BLOCK_BYTES // (math.prod(sizes) * itemsize), 1)
        sizes[axis] = min(sizes[axis] * times, shape[axis])
    axes = zip(shape[1:], sizes[1:], strict=True)
    yield from product(*([slice(n, n + size) for n in range(0, end, size)] for end, size in axes))


class _Band(Scratch):
    """A band that is too large for HDF5's chunk cache, decompressed into a temporary file."""

    def __init__(
        self, tail: tuple[int, ...], blocks: Iterator[Index], read: Callable[[Index], Array]
    ) -> None:
        super().__init__()
        self._tail = tail
        self._blocks: list[tuple[Index, int]] = []
        for index in blocks:
            block = np.ascontiguousarray(read(index))
            self._blocks.append((index, self.file.tell()))
            self.file.write(block.reshape(-1).view(np.uint8).data)
            self._height, self._dtype = len(block), block.dtype

    def rows(self, start: int, stop: int) -> Array:
        rows = np.empty((min(stop, self._height) - start, *self._tail), self._dtype)
        for index, offset in self._blocks:
            target = rows[(slice(None), *index)]
            piece = np.empty(target.shape, self._dtype)
            self.file.seek(offset + start * piece[:1].nbytes)
            fill(self.file, piece.reshape(-1).view(np.uint8).data)
            target[...] = piece
        return rows
