"""`export`: a dataset back to HDF5, NumPy, Parquet, CSV or JSON Lines."""

from __future__ import annotations

import contextlib
import csv
import io
import os
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from .._codec.buffers import Array
from .._columns.columns import Column, Columns, cells_of, object_array
from .._columns.feature import Feature, array_dtype, fixed_shape, has_ragged_steps, is_text
from .._columns.ragged import Ragged
from .._dataset.dataset import Dataset
from .._errors import SchemaError
from .._extras import require
from .._storage.records import AtomicFile
from .._storage.remote import locate
from .options import Limit, Out, Overwrite, Paths, SchemaFile, Select, Storage, access, open_dataset
from .terminal import json_line, jsonable

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def export(
    paths: Paths,
    out: Out,
    overwrite: Overwrite = False,
    schema: SchemaFile = None,
    select: Select = None,
    storage: Storage = None,
    limit: Limit = None,
) -> None:
    """Write the records to one .h5, .npz, .parquet, .csv or .jsonl file."""
    writers = {
        ".h5": _hdf5,
        ".hdf5": _hdf5,
        ".npz": _npz,
        ".parquet": _parquet,
        ".csv": _csv,
        ".jsonl": _jsonl,
    }
    suffix = os.path.splitext(out)[1].lower()
    if suffix not in writers:
        raise ValueError(f"--out must end in one of {', '.join(writers)}")
    dataset = open_dataset(paths, schema, select, storage, limit)
    with whole_or_nothing(out, overwrite, storage) as file:
        writers[suffix](dataset, file)


@contextlib.contextmanager
def whole_or_nothing(out: str, overwrite: bool, storage: Storage) -> Iterator[IO[bytes]]:
    output = AtomicFile(locate(out, access(storage, None)["storage_options"]), overwrite)
    try:
        yield output.file
        output.commit()
    finally:
        output.abort()


def _jsonl(dataset: Dataset, file: IO[bytes]) -> None:
    file.writelines(f"{json_line(row)}\n".encode() for row in dataset)


def _csv(dataset: Dataset, file: IO[bytes]) -> None:
    def line(cells: Any) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerow(cells)
        return text.getvalue().encode()

    file.write(line(map(_csv_cell, dataset.schema)))
    file.writelines(line(map(_csv_cell, row.values())) for row in dataset)


def _csv_cell(value: Any) -> Any:
    """Arrays go as JSON. An apostrophe keeps a spreadsheet from running text as a formula."""
    plain = jsonable(value)
    if isinstance(plain, list | dict):
        return json_line(value)
    risky = isinstance(value, str | bytes) and plain.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{plain}" if risky else plain


def _parquet(dataset: Dataset, file: IO[bytes]) -> None:
    pyarrow, parquet = require("pyarrow", "Parquet"), require("pyarrow.parquet", "Parquet")
    types = {name: _arrow_type(pyarrow, name, feature) for name, feature in dataset.schema.items()}
    with parquet.ParquetWriter(file, pyarrow.schema(types)) as writer:
        for batch in dataset._reading.chunks(dataset._view.pieces()):
            arrays = {n: _arrow_array(pyarrow, c, types[n]) for n, c in batch.items()}
            if arrays and len(table := pyarrow.table(arrays)):
                writer.write_table(table)


def _arrow_type(pyarrow: Any, name: str, feature: Feature) -> Any:
    try:
        text = {"str": pyarrow.string(), "bytes": pyarrow.binary()}.get(str(feature.dtype))
        kind = text or pyarrow.from_numpy_dtype(feature.dtype)
    except pyarrow.ArrowException:
        raise SchemaError(f"Parquet cannot hold {feature.dtype}.", feature=name) from None
    for size in reversed(feature.shape):
        # pyarrow cannot read back a fixed-size list that is null.
        fixed = isinstance(size, int) and size and not feature.optional
        kind = pyarrow.list_(kind, size if fixed else -1)
    return kind


def _arrow_array(pyarrow: Any, column: Column, kind: Any) -> Any:
    def nested(cell: Any) -> Any:
        deep = isinstance(cell, Ragged) or (isinstance(cell, np.ndarray) and cell.ndim > 1)
        return [nested(inner) for inner in cell] if deep else cell

    if isinstance(column, np.ndarray) and column.ndim == 1 and not column.dtype.hasobject:
        return pyarrow.array(np.ma.getdata(column), kind, mask=np.ma.getmaskarray(column))
    return pyarrow.array([nested(cell) for cell in cells_of(column)], kind)


def _rectangular(dataset: Dataset, batch: Columns) -> dict[str, Array]:
    """Arrays with a row for each record. A varying shape is flat, with `_shape` beside it."""
    arrays: dict[str, Array] = {}
    for name, feature in dataset.schema.items():
        if has_ragged_steps(feature):
            raise SchemaError("steps of varying length need .parquet or .jsonl.", feature=name)
        column, extra = batch[name], {}
        cells = cells_of(column) if feature.optional or fixed_shape(feature) is None else []
        if fixed_shape(feature) is None:
            nothing = np.empty((0,) * len(feature.shape), array_dtype(feature))
            filled = [nothing if cell is None else cell for cell in cells]
            column = object_array([cell.reshape(-1) for cell in filled])
            extra[f"{name}_shape"] = np.array([c.shape for c in filled], np.int64).reshape(
                -1, nothing.ndim
            )
        elif is_text(feature):
            column = column.copy()
            column[[cell is None for cell in cells] or slice(0)] = (
                "" if feature.dtype == "str" else b""
            )
        if feature.optional and feature.default is None:
            extra[f"{name}_missing"] = np.array([cell is None for cell in cells], bool)
        if taken := extra.keys() & dataset.schema.keys():
            raise SchemaError(
                f"its export needs the name {min(taken)!r}, which is taken.", feature=name
            )
        arrays.update({name: np.ma.getdata(column), **extra})
    return arrays


def _hdf5(dataset: Dataset, file: IO[bytes]) -> None:
    import h5py

    with (
        tempfile.TemporaryDirectory()
        if not hasattr(file, "raw")
        else contextlib.nullcontext() as folder
    ):
        path = os.path.join(folder, "export.h5") if folder else file.name  # HDF5 must seek.
        with h5py.File(path, "w") as output:
            for batch in dataset._reading.chunks(dataset._view.pieces()):
                for name, array in _rectangular(dataset, batch).items():
                    _append_hdf5(h5py, output, name, array, dataset)
        if folder:
            with open(path, "rb") as finished:
                shutil.copyfileobj(finished, file)


def _append_hdf5(h5py: Any, output: Any, name: str, array: Array, dataset: Dataset) -> None:
    try:
        if not len(array) and name not in output:
            dtype = _hdf5_dtype(h5py, dataset, name) if name in dataset.schema else array.dtype
            rest = array.shape[1:]
            rows = max(2**16 // max(int(np.prod(rest)) * array.itemsize, 1), 1)
            chunks = (rows, *(max(size, 1) for size in rest))
            output.create_dataset(
                name, (0, *rest), dtype, maxshape=(None, *(n or None for n in rest)), chunks=chunks
            )
        target = output[name]
        first = len(target)
        target.resize(first + len(array), axis=0)
        if h5py.check_vlen_dtype(target.dtype) in (None, str, bytes):
            target[first:] = array.astype(target.dtype)
            return
        for row, cell in enumerate(array, first):  # h5py would take equal lengths for a table.
            target[row] = np.frombuffer(cell, np.uint8) if isinstance(cell, bytes) else cell
    except (TypeError, ValueError) as error:
        raise SchemaError(f"HDF5 cannot hold it: {error}", feature=name) from None


def _hdf5_dtype(h5py: Any, dataset: Dataset, name: str) -> Any:
    feature = dataset.schema[name]
    dtype = array_dtype(feature)
    if is_text(feature) and fixed_shape(feature) is None:
        raise ValueError("lists of text need .parquet or .jsonl.")
    if fixed_shape(feature) is None:
        return h5py.vlen_dtype(dtype)
    if feature.dtype == "bytes" and not feature.shape:
        rows = dataset._with_columns([name])
        if any(b"\0" in (row[name] or b"") for row in rows):  # An HDF5 string ends at a NUL.
            return h5py.vlen_dtype(np.uint8)
    if is_text(feature):
        return h5py.string_dtype("utf-8" if feature.dtype == "str" else "ascii")
    return h5py.opaque_dtype(dtype) if dtype.kind in "Mm" else dtype


def _npz(dataset: Dataset, file: IO[bytes]) -> None:
    """One feature is in memory at a time. Nothing is pickled."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, feature in dataset.schema.items():
            one = dataset._with_columns([name])
            arrays = _rectangular(one, one.to_numpy())
            if taken := (arrays.keys() - {name}) & dataset.schema.keys():
                raise SchemaError(
                    f"its export needs the name {min(taken)!r}, which is taken.", feature=name
                )
            if fixed_shape(feature) is None:
                arrays[name] = np.concatenate([np.empty(0, array_dtype(feature)), *arrays[name]])
            if is_text(feature):
                arrays[name] = _fixed_width(name, feature, arrays[name])
            for member, array in arrays.items():
                with archive.open(f"{member}.npy", "w", force_zip64=True) as stored:
                    np.lib.format.write_array(stored, array, allow_pickle=False)


def _fixed_width(name: str, feature: Feature, text: Array) -> Array:
    array = text.astype("U" if feature.dtype == "str" else "S")
    if array.tolist() != text.tolist():
        raise SchemaError(
            "NumPy would drop the NUL at the end of a value. Use .h5 or .parquet.", feature=name
        )
    return array
