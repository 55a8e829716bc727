"""DataFrames, in memory or pickled."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from .._errors import SchemaError, TFRecordError, located
from .._hints import hint, option
from .._schema.inputs import dataframe_columns, is_pandas
from .._source.base import Source
from .._source.in_memory import ColumnSource
from .._storage.fs.local import PathLike, StorageOptions
from ._common import Names, chosen, existing_file


def dataframe(frame: Any, *, columns: Names = None) -> Source:
    """Read a pandas DataFrame.

    Cells may be arrays, and an index counts as a column if it is named. Nullable columns become
    optional, categories their values, and times UTC.

    Args:
        frame: The DataFrame.
        columns: Read only these.

    Examples:
        >>> import pandas as pd
        >>> table = pd.DataFrame({"a": [1], "b": [2]})
        >>> list(tfr.write("out", tfr.sources.dataframe(table, columns=["b"])).schema)
        ['b']
    """
    return ColumnSource(chosen(dataframe_columns(frame), columns, None))


def pickled(
    path: PathLike,
    *,
    allow_pickle: bool = False,
    columns: Names = None,
    storage_options: StorageOptions = None,
) -> Source:
    """Load a pickled DataFrame or dict of columns, or a NumPy file of objects, whole.

    Args:
        path: The file.
        allow_pickle: Must be true. Unpickling runs any code that the file asks for.
        columns: Read only these.
        storage_options: Options for fsspec, if the path is a URL.

    Examples:
        >>> import pandas as pd
        >>> pd.DataFrame({"id": [1, 2]}).to_pickle("table.pkl")
        >>> len(tfr.write("out", tfr.sources.pickled("table.pkl", allow_pickle=True)))
        2
    """
    location = existing_file(path, storage_options)
    if not allow_pickle:
        raise TFRecordError(
            "it is a pickle, and unpickling can run code.",
            hint=hint("If you trust it, pass {}.", option("allow_pickle", True)),
            path=str(location),
        )
    with io.BufferedReader(location.open()) as file:  # type: ignore[type-var]
        try:
            data = _load(file, location.name.rpartition(".")[0] or location.name)
        except Exception as error:  # A pickle is a program, and can raise anything.
            raise TFRecordError(f"it cannot be unpickled: {error!r}", path=str(location)) from None
    try:
        if is_pandas(data, "DataFrame"):
            return dataframe(data, columns=columns)
        if not isinstance(data, dict):
            raise SchemaError(f"expected a DataFrame or a dict, found {type(data).__name__}.")
        return ColumnSource(chosen(data, columns, None))
    except SchemaError as error:
        raise located(error, path=str(location)) from None


def _load(file: Any, name: str) -> Any:
    import pandas

    start = file.peek(6)[:6]
    if start.startswith(b"PK"):
        return dict(np.load(file, allow_pickle=True))
    if start != b"\x93NUMPY":
        return pandas.read_pickle(file, compression="gzip" if start[:2] == b"\x1f\x8b" else None)
    array = np.load(file, allow_pickle=True)
    return {name: array} if array.ndim else array.item()
