"""Enough of an eager tensor for a script that writes records."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np


class Shape(tuple[int, ...]):
    def as_list(self) -> list[int]:
        return list(self)


class Tensor(np.lib.mixins.NDArrayOperatorsMixin):
    """Imitates an eager tensor, with `numpy()`, `dtype` and `shape`. Acts as a number or list."""

    __hash__ = object.__hash__

    def __init__(self, values: Any) -> None:
        values = np.asarray(values, object if isinstance(values, bytes) else None)
        self._values, self.dtype, self.shape = values, values.dtype, Shape(values.shape)

    def numpy(self) -> Any:
        return self._values.copy()[()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self._values, dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        options.pop("out", None)  # A tensor never changes, so `+=` makes a new one.
        arrays = [each._values if isinstance(each, Tensor) else each for each in inputs]
        arrays = [each.encode() if isinstance(each, str) else each for each in arrays]
        result = getattr(ufunc, method)(*arrays, **options)
        if not isinstance(inputs[0], Tensor | int | float | bytes) or method != "__call__":
            return result
        return tuple(map(Tensor, result)) if isinstance(result, tuple) else Tensor(result)

    def __index__(self) -> int:
        return int(self._values.__index__())

    def __int__(self) -> int:
        return int(self._values)

    def __float__(self) -> float:
        return float(self._values)

    def __bool__(self) -> bool:
        return bool(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Tensor:
        return Tensor(self._values[key])

    def __iter__(self) -> Iterator[Tensor]:
        return map(Tensor, self._values)

    def __format__(self, spec: str) -> str:
        return format(self.numpy(), spec)

    def __repr__(self) -> str:
        return f"constant({self._values!r})"
