"""Turn the named arrays of an HDF5 or NumPy file into a source, opening only the chosen ones."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import numpy as np

from ..._errors import SchemaError, TFRecordError, located, with_hint
from ..._hints import SELECT, hint
from ..._schema.export_note import side_arrays
from ..._schema.feature import Feature
from ..._source.base import FileColumn, Source
from ..._source.in_memory import ColumnSource
from ..._storage.fs.local import Location
from .._common import Names, chosen
from .restored import Restored

MOST_METADATA_BYTES = 2**20  # Of one scalar or attribute.

Opener = Callable[[], FileColumn]


def refusal(error: TFRecordError) -> Opener:
    """Return an opener that raises, so that a bad column is an error only if it is chosen."""

    def refuse() -> NoReturn:
        raise error

    return refuse


def opened(
    found: list[tuple[str, Opener]], noted: dict[str, Feature], columns: Names, path: Location
) -> dict[str, FileColumn]:
    """Open the chosen columns. Features `noted` by `export` absorb their `side_arrays`."""
    if not found:
        raise SchemaError("it holds no array with a first axis to run over.", path=str(path))
    openers, used = dict(found), set[str]()
    restored: dict[str, Opener] = {}
    for name, feature in noted.items():
        sides = side_arrays(name, feature)
        if openers.keys() >= {name, *sides.values()}:
            used.update(sides.values())
            parts = {purpose: openers[side] for purpose, side in sides.items()}
            restored[name] = partial(Restored, feature, openers[name], parts)
    found = [(name, restored.get(name, opener)) for name, opener in found if name not in used]
    return {name: opener() for name, opener in chosen(found, columns, path).items()}


def array_source(
    columns: dict[str, FileColumn], metadata: dict[str, Any], path: Location
) -> Source:
    features = {name: each.feature for name, each in columns.items() if isinstance(each, Restored)}
    try:
        return ColumnSource(columns, {k: v for k, v in metadata.items() if v}, features)
    except SchemaError as error:
        if error.path is None:
            with_hint(error, hint("Choose some with {}.", SELECT))
        raise located(error, path=str(path)) from None


def plain_value(value: Any) -> Any:
    """Convert a scalar or an attribute to what JSON can hold."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.astype(str).tolist() if value.dtype.kind in "Mm" else value.tolist()
    if isinstance(value, list):
        return list(map(plain_value, value))
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    finite = isinstance(value, float) and math.isfinite(value)
    return value if finite or isinstance(value, int | str | None) else str(value)
