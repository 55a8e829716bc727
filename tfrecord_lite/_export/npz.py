""".npz: a member is written in one piece, so the chunks of all wait in one temporary file."""

from __future__ import annotations

import os
import tempfile
import zipfile
from collections.abc import Iterator
from typing import IO

import numpy as np

from .._codec.buffers import Array
from .._codec.tensor import little_endian_bytes
from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._errors import SchemaError, located
from .._limits import check_limit
from .._schema.export_note import note_for
from .._schema.feature import Feature, is_text
from .._source.chunks import CHUNK_BYTES
from .common import as_arrays, check_array_names


def write_npz(dataset: Dataset, file: IO[bytes]) -> None:
    """Write an array for each feature. Nothing is pickled."""
    check_array_names(dataset.schema)
    members: dict[str, _Member] = {}
    # Beside the output where it can be, since that disk has room for it.
    folder = os.path.dirname(file.name) if hasattr(file, "raw") else None
    with tempfile.TemporaryFile(dir=folder) as spool:
        for batch in Internals(dataset).chunks():
            for name, feature in dataset.schema.items():
                try:
                    for key, array in as_arrays(name, feature, batch[name]).items():
                        if key not in members:
                            members[key] = _Member(spool, array, feature if key == name else None)
                        members[key].add(array)
                except SchemaError as error:
                    raise located(error, feature=name) from None
        with zipfile.ZipFile(file, "w") as archive:
            for key, member in members.items():
                member.write(archive, key)


class _Member:
    """One array of the archive.

    Text gets a fixed width, which is known only after the last chunk.
    """

    def __init__(self, spool: IO[bytes], example: Array, feature: Feature | None) -> None:
        self._spool, self._feature = spool, feature
        self._text = feature and is_text(feature) and ("U" if feature.dtype == "str" else "S")
        self._dtype = np.dtype(f"{self._text}1") if self._text else example.dtype
        self._tail, self._rows = example.shape[1:], 0
        self._pieces: list[tuple[int, int, np.dtype[np.generic]]] = []  # Offset, count and dtype.
        self._items = self._characters = self._width = 0

    def add(self, array: Array) -> None:
        self._rows += len(array)
        for piece in self._fixed_width(array.reshape(-1)) if self._text else [array]:
            self._pieces.append((self._spool.tell(), piece.size, piece.dtype))
            self._spool.write(little_endian_bytes(piece).data)

    def _fixed_width(self, text: Array) -> Iterator[Array]:
        items = text.tolist()
        if any(item[-1:] in ("\0", b"\0") for item in items):
            raise SchemaError(
                "NumPy would drop the NUL at the end of a value. Use .h5 or .parquet."
            )
        lengths = list(map(len, items))
        self._items, self._characters = self._items + len(items), self._characters + sum(lengths)
        self._width = max(self._width, *lengths, 1)
        self._dtype = np.dtype(f"{self._text}{self._width}")
        if self._items * self._width > 16 * self._characters:
            what = "NumPy pads all its text to the longest value, which takes {} bytes or more"
            fix = "Use .h5 or .parquet"
            check_limit("expanded_bytes", self._items * self._dtype.itemsize, what, fix)
        step = max(CHUNK_BYTES // self._dtype.itemsize, 1)
        for start in range(0, len(text), step):
            yield text[start : start + step].astype(str(self._text))

    def write(self, archive: zipfile.ZipFile, name: str) -> None:
        info = zipfile.ZipInfo(f"{name}.npy")
        info.comment = note_for(self._feature, 2**16 - 1).encode() if self._feature else b""
        header = {
            "descr": np.lib.format.dtype_to_descr(self._dtype),
            "fortran_order": False,
            "shape": (self._rows, *self._tail),
        }
        step = max(CHUNK_BYTES // self._dtype.itemsize, 1)
        with archive.open(info, "w", force_zip64=True) as stored:
            np.lib.format.write_array_header_1_0(stored, header)
            for offset, count, dtype in self._pieces:
                self._spool.seek(offset)
                for start in range(0, count, step):
                    content = self._spool.read(min(step, count - start) * dtype.itemsize)
                    if dtype != self._dtype:
                        content = np.frombuffer(content, dtype).astype(self._dtype).tobytes()
                    stored.write(content)
