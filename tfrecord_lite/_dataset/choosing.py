"""`Dataset.filter`: the positions of the records that pass a test."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._encoding.deferred import Decoded
from .._schema.column import Columns
from .._schema.inputs import as_column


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
