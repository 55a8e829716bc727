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

from .._codec.buffers import Array
from .._errors import SchemaError
from .._hints import SELECT, either, hint
from .._schema.column import Column, as_array, cells_of
from .._schema.export_note import side_arrays
from .._schema.feature import Feature, array_dtype, fixed_shape, is_nested, is_text
from .._schema.ragged import Ragged, innermost
from .._schema.to_array import to_array
from .._storage.names import is_harmless_name

RENAME = hint(
    "Leave it out with {}, or give it another name with {}.",
    SELECT,
    either("convert(rename=)", "`convert --rename`"),
)


def flat_values(column: Column, feature: Feature) -> Array:
    """Return all the values that are there, end to end."""
    if isinstance(column, Ragged):
        return np.ravel(column.values)
    if not as_array(column).dtype.hasobject:
        return np.ma.compressed(column)
    cells = (innermost(c) for c in cells_of(column) if c is not None)
    flat = [to_array(cell).reshape(-1) for cell in cells]
    return np.concatenate([np.empty(0, array_dtype(feature)), *flat])


@contextlib.contextmanager
def local_path(file: IO[bytes]) -> Iterator[str]:
    """Yield a path by which to fill `file` and reread it, which an upload does not allow."""
    if hasattr(file, "raw"):
        yield file.name
        return
    with tempfile.TemporaryDirectory() as folder:
        yield (path := os.path.join(folder, "export"))
        with open(path, "rb") as finished:
            shutil.copyfileobj(finished, file)


def check_array_names(schema: Mapping[str, Feature]) -> None:
    """Refuse a name that would mean something else as a path inside .h5 or .npz."""
    for name, feature in schema.items():
        if is_nested(feature):
            raise SchemaError(
                "nested lists and steps of varying length need .parquet or .jsonl.", feature=name
            )
        leads_out = ".." in re.split(r"[/\\]", name) or re.match(r"\\|[A-Za-z]:[/\\]", name)
        if leads_out or {"", "."} & set(name.split("/")) or not is_harmless_name(name):
            raise SchemaError("its name is no plain path inside a file.", hint=RENAME, feature=name)
        if taken := schema.keys() & side_arrays(name, feature).values():
            cause = f"its export needs the name {min(taken)!r}, which is taken."
            raise SchemaError(cause, hint=RENAME, feature=name)


def as_arrays(name: str, feature: Feature, column: Column) -> dict[str, Array]:
    """Return a column as an array with no gaps, and its side arrays.

    One of varying shape is flat.
    """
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
        column = as_array(column).copy()
        column[missing] = "" if feature.dtype == "str" else b""
    if "missing" in sides:
        arrays[sides["missing"]] = missing
    values = np.asarray(column)
    return {name: values.view("V2") if values.dtype.kind == "V" else values, **arrays}
