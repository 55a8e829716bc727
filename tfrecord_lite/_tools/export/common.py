"""What the writers of several formats share."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from ..._codec.buffers import Array
from ..._columns.export_note import side_arrays
from ..._columns.feature import Feature, array_dtype, fixed_shape, has_ragged_steps, is_text
from ..._columns.forms import Column, Columns, cells_of
from ..._columns.ragged import Ragged
from ..._columns.to_array import to_array
from ..._dataset.dataset import Dataset
from ..._errors import SchemaError
from ..._storage.names import is_harmless_name

RENAME = "Leave it out with --select, or give it another name with `convert --rename`."


def chunks_of(dataset: Dataset) -> Iterator[Columns]:
    """The first is empty, and gives the types."""
    return dataset._decoding.chunks(dataset._view.pieces())


def flat_values(column: Column, feature: Feature) -> Array:
    """All the values that are there, end to end."""
    if isinstance(column, Ragged):
        return column.values.reshape(-1)
    if not column.dtype.hasobject:
        return np.ma.compressed(column)
    cells = (c.values if isinstance(c, Ragged) else c for c in cells_of(column) if c is not None)
    flat = [to_array(cell).reshape(-1) for cell in cells]
    return np.concatenate([np.empty(0, array_dtype(feature)), *flat])


@contextlib.contextmanager
def local_path(file: IO[bytes]) -> Iterator[str]:
    """A path through which to fill `file` and read it again, which an upload does not allow."""
    if hasattr(file, "raw"):
        yield file.name
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (path := os.path.join(folder, "export"))
        with open(path, "rb") as finished:
            shutil.copyfileobj(finished, file)


def check_array_names(schema: Mapping[str, Feature]) -> None:
    """In .h5 and .npz a name is a path, so it must be one that means nothing else."""
    for name, feature in schema.items():
        if has_ragged_steps(feature):
            raise SchemaError("steps of varying length need .parquet or .jsonl.", feature=name)
        leads_out = ".." in re.split(r"[/\\]", name) or re.match(r"\\|[A-Za-z]:[/\\]", name)
        if leads_out or {"", "."} & set(name.split("/")) or not is_harmless_name(name):
            raise SchemaError(f"its name is no plain path inside a file. {RENAME}", feature=name)
        if taken := schema.keys() & side_arrays(name, feature).values():
            cause = f"its export needs the name {min(taken)!r}, which is taken."
            raise SchemaError(f"{cause} {RENAME}", feature=name)


def as_arrays(name: str, feature: Feature, column: Column) -> dict[str, Array]:
    """A feature with no gaps, and its side arrays. One of varying shape is flat."""
    sides = side_arrays(name, feature)
    cells: list[Any] = cells_of(column) if sides else []
    missing = np.array([cell is None for cell in cells], bool)
    arrays = {}
    if fixed_shape(feature) is None:
        rank = len(feature.shape)
        shapes = [(0,) * rank if cell is None else cell.shape for cell in cells]
        arrays[sides["shape"]] = np.array(shapes, np.int64).reshape(-1, rank)
        column = flat_values(column, feature)
    elif is_text(feature) and missing.any():
        column = column.copy()
        column[missing] = "" if feature.dtype == "str" else b""
    if "missing" in sides:
        arrays[sides["missing"]] = missing
    values = np.asarray(column)
    return {name: values.view("V2") if values.dtype.kind == "V" else values, **arrays}
