"""Reading some features to select records by, for `filter` and for `split(by=...)`."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._encoding.deferred import Decoded
from .._errors import SchemaError
from .._schema.column import Columns, cells_of
from .._schema.inputs import as_column
from .decoding import Decoding
from .view import View


def passing(blocks: Iterable[Decoded], function: Callable[[Columns], Any]) -> Array:
    """Return the positions of the rows for which `function` gives true."""
    found, first = [np.empty(0, np.int64)], 0
    for block in blocks:
        found.append(first + np.flatnonzero(_verdicts(function(block.finished()), block.rows)))
        first += block.rows
    return np.concatenate(found)


def _verdicts(result: Any, rows: int) -> Array:
    verdicts: Any = as_column(result) if hasattr(result, "isna") else result  # From pandas.
    if isinstance(verdicts, list):
        verdicts = [False if each is None or each is np.ma.masked else each for each in verdicts]
    verdicts = np.asarray(np.ma.filled(verdicts, False))
    if verdicts.dtype != bool or verdicts.shape != (rows,):
        raise TypeError(
            f"filter's function gets a batch, and must return a bool for each of its {rows} rows. "
            f"It returned {verdicts.dtype} of shape {verdicts.shape}."
        )
    return np.asarray(verdicts)


def group_numbers(view: View, decoding: Decoding, name: str) -> Array:
    """Number the values of a scalar feature, and return each record's number."""
    decoding = decoding.with_columns([name])
    if decoding.schema[name].shape:
        raise SchemaError(f"by= needs a scalar, not {decoding.schema[name]}.", feature=name)
    numbers: dict[Any, int] = {}
    blocks = decoding.decode(view.pieces())
    keys = (None if key != key else key for b in blocks for key in cells_of(b.columns[name]))
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int64)
