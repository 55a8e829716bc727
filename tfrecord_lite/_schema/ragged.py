"""Rows of different lengths in one array."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, SupportsIndex, overload

import numpy as np

from .._codec.buffers import Array, concatenated, offsets_of
from .._errors import SchemaError
from .._limits import whole_number
from .to_array import to_array


class Ragged:
    """Rows of different lengths in one array, as in `tf.RaggedTensor`.

    Indexing gives one row as an array. A slice, a mask or an array of row numbers gives a `Ragged`.

    Args:
        values: The items of all the rows, end to end. For lists of lists, another `Ragged`.
        row_splits: Row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    Examples:
        >>> ragged = tfr.Ragged([1, 2, 3], [0, 1, 3])
        >>> ragged[1], ragged.lengths
        (array([2, 3]), array([1, 2]))
    """

    __slots__ = ("_missing", "row_splits", "values")

    values: Any
    row_splits: Array
    _missing: Array | None  # Empty rows that stand for missing values, and are written as such.

    def __init__(self, values: Any, row_splits: Any) -> None:
        values = values if isinstance(values, Ragged) else to_array(values)
        splits = np.asarray(row_splits)
        if (
            getattr(values, "ndim", 1) == 0
            or splits.ndim != 1
            or not len(splits)
            or splits.dtype.kind not in "iu"
        ):
            raise SchemaError("a Ragged takes an array of values and a list of integer row_splits.")
        splits = splits.astype(np.int64, copy=False)
        if splits[0] != 0 or splits[-1] != len(values) or (np.diff(splits) < 0).any():
            raise SchemaError(f"row_splits must rise from 0 to len(values), {len(values)}.")
        self.values, self.row_splits, self._missing = values, splits, None

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    @overload
    def __getitem__(self, index: slice) -> Ragged: ...
    @overload
    def __getitem__(self, index: SupportsIndex) -> Array: ...
    def __getitem__(self, index: Any) -> Any:
        """Return one row as an array, or several as a `Ragged`."""
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            splits = self.row_splits[start : max(start, stop) + 1]
            values, splits = self.values[splits[0] : splits[-1]], splits - splits[0]
        elif isinstance(index, slice) or np.ndim(index):
            lengths = self.lengths[index]
            splits = offsets_of(lengths)
            shifts = np.repeat(self.row_splits[:-1][index] - splits[:-1], lengths)
            values = self.values[shifts + np.arange(len(shifts))]
        else:
            row = range(len(self))[operator.index(index)]
            return self.values[self.row_splits[row] : self.row_splits[row + 1]]
        return ragged_of(values, splits, None if self._missing is None else self._missing[index])

    def __iter__(self) -> Iterator[Array]:
        values = self.values
        return (values[start:stop] for start, stop in pairwise(self.row_splits.tolist()))

    def __repr__(self) -> str:
        return f"Ragged({self.values!r}, {self.row_splits!r})"

    @property
    def lengths(self) -> Array:
        """The length of each row."""
        return np.diff(self.row_splits)

    def padded(self, fill: Any = 0, *, length: int | None = None) -> Array:
        """Return one array, with each row filled out or cut to one length.

        Args:
            fill: The value for the added places. For text, 0 stands for an empty one.
            length: By default, that of the longest row. Lists within the rows get their longest.

        Examples:
            >>> tfr.Ragged([1, 2, 3], [0, 1, 3]).padded(-1).tolist()
            [[1, -1], [2, 3]]
            >>> tfr.Ragged([1, 2, 3], [0, 1, 3]).padded(length=1).tolist()
            [[1], [2]]
        """
        used, values = self._kept(length)
        return _spread(values.padded(fill) if isinstance(values, Ragged) else values, used, fill)

    def mask(self, length: int | None = None) -> Array:
        """Return bools that are true where `padded` has a value, and false where it has its fill.

        Args:
            length: As for `padded`.

        Examples:
            >>> tfr.Ragged([1, 2, 3], [0, 1, 3]).mask(3).tolist()
            [[True, False, False], [True, True, False]]
        """
        used, values = self._kept(length)
        return _spread(values.mask(), used, False) if isinstance(values, Ragged) else used

    def _kept(self, length: int | None) -> tuple[Array, Any]:
        """Return the mask of real items in rows padded or cut to `length`, and those items."""
        lengths = self.lengths
        longest = lengths.max(initial=0)
        places = np.arange(longest if length is None else whole_number(length, "length", least=0))
        used = places < lengths[:, None]
        if len(places) >= longest:
            return used, self.values
        return used, self.values[(self.row_splits[:-1, None] + places)[used]]

    def tolist(self) -> list[Any]:
        """Return the rows as Python lists.

        Examples:
            >>> tfr.Ragged([1, 2, 3], [0, 1, 3]).tolist()
            [[1], [2, 3]]
        """
        return [row.tolist() for row in self]


def _spread(values: Array, used: Array, fill: Any) -> Array:
    dtype = values.dtype
    if dtype.kind in "OSU" and type(fill) is int and not fill:
        fill = b"" if isinstance(next(values.flat, ""), bytes) or dtype.kind == "S" else ""
    if dtype.kind in "SU":
        dtype = np.promote_types(dtype, np.array(fill, dtype.kind).dtype)
    if dtype.kind in "biu" and np.any(np.array(fill, dtype) != fill):
        raise ValueError(f"{dtype} cannot hold the fill {fill!r}")
    spread = np.empty(used.shape + values.shape[1:], dtype)
    spread[...] = fill
    spread[used] = values
    return spread


def ragged_of(values: Array | Ragged, row_splits: Array, missing: Array | None = None) -> Ragged:
    """Make a `Ragged` without checks, from parts that are known to fit."""
    ragged = Ragged.__new__(Ragged)
    ragged.values, ragged.row_splits, ragged._missing = values, row_splits, missing
    return ragged


def missing_rows(ragged: Ragged) -> Array:
    return np.zeros(len(ragged), bool) if ragged._missing is None else ragged._missing


def join_ragged(pieces: Sequence[Ragged]) -> Ragged:
    splits = offsets_of(np.concatenate([piece.lengths for piece in pieces]))
    missing = None
    if any(piece._missing is not None for piece in pieces):
        missing = np.concatenate([missing_rows(piece) for piece in pieces])
    return ragged_of(concatenated([piece.values for piece in pieces]), splits, missing)


def innermost(value: Any) -> Any:
    """Return the array under any levels of `Ragged`."""
    while isinstance(value, Ragged):
        value = value.values
    return value


def unnest(value: Any, levels: int) -> tuple[list[Any], list[Array]]:
    """Return the innermost of nested lists, and the lengths at each level under the first."""
    rows, lengths = [value], []
    for _ in range(levels - 1):
        if not all(_is_list(row) for row in rows):
            raise SchemaError(f"expected lists that nest {levels} deep.")
        rows = [item for row in rows for item in row]
        lengths.append(np.array([len(row) if _is_list(row) else 0 for row in rows], np.int64))
    return rows, lengths


def nest(values: Any, lengths: Sequence[Array]) -> Any:
    """Undo `unnest`, given the innermost lists end to end. Raise if the lengths do not fit."""
    for each in reversed(lengths):
        if each.ndim != 1 or each.min(initial=0) < 0 or sum(each.tolist()) != len(values):
            raise SchemaError(f"its row lengths do not add up to its {len(values)} items.")
        values = ragged_of(values, offsets_of(each))
    return values


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | Ragged) or bool(getattr(value, "ndim", 0))
