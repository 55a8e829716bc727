"""A batch's columns in the forms that PyTorch can pin and move."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from .._encoding.conform import conformed, exact_feature, is_value_of
from .._encoding.schema import checked_features
from .._limits import whole_number
from .._schema.column import Column, cells_of, full_column
from .._schema.feature import Feature
from .._schema.inputs import TypedRows, columns_of
from .._schema.ragged import Ragged, innermost, ragged_of


class Masked(NamedTuple):
    """An optional numeric feature in a batch.

    Attributes:
        values: A tensor, with zeros where a value is missing.
        missing: A tensor of bools, of the same shape.

    Examples:
        >>> from tfrecord_lite.torch import BatchDataset
        >>> next(iter(BatchDataset(tfr.write("out", {"x": [5, None]}), 2)))["x"]
        Masked(values=tensor([5, 0]), missing=tensor([False,  True]))
    """

    values: Any
    missing: Any

    def to(self, *args: Any, **kwargs: Any) -> Masked:
        """Move it to a device.

        Args:
            *args: As for `Tensor.to`. A dtype applies to the values.
            **kwargs: Likewise.

        Examples:
            >>> from tfrecord_lite.torch import collate
            >>> collate([{"x": 5}, {"x": None}])["x"].to("cpu").missing
            tensor([False,  True])
        """
        return Masked(*_moved(self.values, self.missing, args, kwargs))


@dataclass(frozen=True, eq=False)
class RaggedTensor:
    """A `Ragged` of tensors, which the `to(device)` of a `Ragged` in a batch gives.

    Attributes:
        values: A tensor of the items of all the rows. For lists of lists, another `RaggedTensor`.
        row_splits: A tensor. Row `i` is `values[row_splits[i]:row_splits[i + 1]]`.

    Examples:
        >>> from tfrecord_lite.torch import collate
        >>> tokens = collate([{"tokens": [1]}, {"tokens": [2, 3]}])["tokens"].to("cpu")
        >>> tokens.values, tokens.row_splits
        (tensor([1, 2, 3]), tensor([0, 1, 3]))
    """

    values: Any
    row_splits: Any

    def __len__(self) -> int:
        return len(self.row_splits) - 1

    @property
    def device(self) -> Any:
        """Where its tensors are."""
        return self.row_splits.device

    @property
    def lengths(self) -> Any:
        """The length of each row."""
        return self.row_splits.diff()

    def to(self, *args: Any, **kwargs: Any) -> RaggedTensor:
        """Move it to a device.

        Args:
            *args: As for `Tensor.to`. A dtype applies to the values.
            **kwargs: Likewise.

        Examples:
            >>> import torch, tfrecord_lite.torch
            >>> ragged = tfrecord_lite.torch.RaggedTensor(torch.ones(3), torch.tensor([0, 1, 3]))
            >>> ragged.to("meta").device
            device(type='meta')
        """
        return RaggedTensor(*_moved(self.values, self.row_splits, args, kwargs))

    def pin_memory(self) -> RaggedTensor:
        """Copy it to pinned memory, as a `DataLoader` does with `pin_memory=True`.

        Examples:
            >>> import torch, tfrecord_lite.torch
            >>> ragged = tfrecord_lite.torch.RaggedTensor(torch.ones(3), torch.tensor([0, 1, 3]))
            >>> len(ragged.pin_memory() if torch.cuda.is_available() else ragged)
            2
        """
        return RaggedTensor(self.values.pin_memory(), self.row_splits.pin_memory())

    def padded(self, fill: Any = 0, *, length: int | None = None) -> Any:
        """Return one tensor on the same device, as `Ragged.padded` does.

        Args:
            fill: The value for the added places.
            length: By default that of the longest row, for which the host must wait.

        Examples:
            >>> from tfrecord_lite.torch import collate
            >>> collate([{"x": [1]}, {"x": [2, 3]}])["x"].to("cpu").padded(length=3).tolist()
            [[1, 0, 0], [2, 3, 0]]
        """
        values = self.values.padded(fill) if isinstance(self.values, RaggedTensor) else self.values
        return self._spread(values, fill, length)

    def mask(self, length: int | None = None) -> Any:
        """Return bools that are true where `padded` has a value.

        Args:
            length: As for `padded`.

        Examples:
            >>> from tfrecord_lite.torch import collate
            >>> collate([{"x": [1]}, {"x": [2, 3]}])["x"].to("cpu").mask().tolist()
            [[True, False], [True, True]]
        """
        if isinstance(self.values, RaggedTensor):
            return self._spread(self.values.mask(), False, length)
        return self._places(length) < self.lengths[:, None]

    def _places(self, length: int | None) -> Any:
        if length is None:
            length = int(self.lengths.max()) if len(self) else 0
        return torch.arange(whole_number(length, "length", least=0), device=self.device)

    def _spread(self, values: Any, fill: Any, length: int | None) -> Any:
        """Pad the rows with `fill` in one gather, so that the host need not wait for the device."""
        is_whole = not (values.is_floating_point() or values.is_complex())
        if is_whole and torch.tensor(fill).to(values.dtype).item() != fill:
            raise ValueError(f"{values.dtype} cannot hold the fill {fill!r}")
        places = self._places(length)
        used = places < self.lengths[:, None]
        sources = torch.where(used, self.row_splits[:-1, None] + places, len(values))
        return torch.cat([values, values.new_full((1, *values.shape[1:]), fill)])[sources]


class _Movable(Ragged):
    """A `Ragged` of NumPy arrays, with the `pin_memory` and `to` methods that PyTorch calls."""

    __slots__ = ("_pinned",)

    def __init__(self, ragged: Ragged, pinned: RaggedTensor | None = None) -> None:
        self.values, self.row_splits, self._missing = (
            ragged.values,
            ragged.row_splits,
            ragged._missing,
        )
        self._pinned = pinned

    def __getitem__(self, index: Any) -> Any:
        rows = super().__getitem__(index)
        return _Movable(rows) if isinstance(rows, Ragged) else rows

    def pin_memory(self) -> _Movable:
        if innermost(self).dtype.hasobject:
            return self
        pinned = _as_tensors(self).pin_memory()
        return _Movable(_viewing(self, pinned), pinned)

    def to(self, *args: Any, **kwargs: Any) -> Any:
        if innermost(self).dtype.hasobject:  # Text stays on the host.
            return self
        return (_as_tensors(self) if self._pinned is None else self._pinned).to(*args, **kwargs)


def _moved(values: Any, other: Any, args: Any, kwargs: Any) -> tuple[Any, Any]:
    values = values.to(*args, **kwargs)
    return values, other.to(values.device, non_blocking=kwargs.get("non_blocking", False))


def _as_tensors(values: Any) -> Any:
    if isinstance(values, Ragged):
        return RaggedTensor(_as_tensors(values.values), torch.from_numpy(values.row_splits))
    if values.dtype.name == "bfloat16":
        return torch.from_numpy(values.view(np.int16).copy()).view(torch.bfloat16)
    return torch.from_numpy(values.view(np.int64) if values.dtype.kind in "Mm" else values)


def _viewing(like: Any, tensors: Any) -> Any:
    """Undo `_as_tensors` with no copy, so that a change to the arrays reaches the tensors."""
    if isinstance(like, Ragged):
        values = _viewing(like.values, tensors.values)
        return ragged_of(values, tensors.row_splits.numpy(), like._missing)
    plain = tensors.view(torch.int16) if tensors.dtype == torch.bfloat16 else tensors
    return plain.numpy().view(like.dtype)


def converted(column: Column) -> Any:
    if isinstance(column, Ragged):
        return _Movable(column)
    if np.ma.isMaskedArray(column):  # A DataLoader would drop the mask.
        return Masked(_as_tensors(column.data), _as_tensors(column.mask))
    if isinstance(column, list) or column.dtype.hasobject:
        return list(map(_converted_cell, cells_of(column)))
    return _as_tensors(column)


def _converted_cell(cell: Any) -> Any:
    """Convert the cells that a DataLoader cannot: `Ragged`s, and arrays of times or bfloat16."""
    if isinstance(cell, np.ndarray) and (cell.dtype.kind in "Mm" or cell.dtype.name == "bfloat16"):
        return _as_tensors(cell)
    return _Movable(cell) if isinstance(cell, Ragged) else cell


def collate(
    rows: Sequence[Mapping[str, Any]], schema: Mapping[str, Feature] | None = None
) -> dict[str, Any]:
    """Make rows into a batch like those of `BatchDataset`. It is a `DataLoader`'s `collate_fn`.

    Args:
        rows: A dict for each row.
        schema: Features for some or all names. Rows that a `DataLoader` takes from a `Dataset`
            bring their own. Others go by their values, so that lists which happen to be equally
            long make a tensor.

    Examples:
        >>> from torch.utils.data import DataLoader
        >>> from tfrecord_lite.torch import collate
        >>> ds = tfr.write("out", {"tokens": [[1], [2, 3]], "text": ["a", None]})
        >>> batch = next(iter(DataLoader(ds, 2, collate_fn=collate)))
        >>> batch["tokens"].tolist(), batch["text"]
        ([[1], [2, 3]], ['a', None])
    """
    declared, own = checked_features(schema), rows.features if isinstance(rows, TypedRows) else {}
    batch = {}
    for name, cells in columns_of(rows).items():
        if name in own and name not in declared and all(is_value_of(own[name], c) for c in cells):
            column = full_column(own[name], cells_of(cells))
        else:
            column = conformed(name, declared.get(name) or exact_feature(name, cells), cells)
        batch[name] = _listed_as_tensors(converted(column))
    return batch


def _listed_as_tensors(column: Any) -> Any:
    """Convert the numeric arrays in a list column to tensors, as a DataLoader does for a batch."""
    if not isinstance(column, list):
        return column
    return [
        _as_tensors(cell) if isinstance(cell, np.ndarray) and not cell.dtype.hasobject else cell
        for cell in column
    ]
