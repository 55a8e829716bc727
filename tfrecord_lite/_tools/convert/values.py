"""Check the values that `convert` takes by feature name, and bring each to one form."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from ..._columns.feature import Feature, Shape
from ..._columns.forms import check_name
from ..._hints import option
from ..._limits import whole_number

_Value = TypeVar("_Value")


def by_name(keyword: str, given: Any, checked: Callable[[Any], _Value]) -> dict[str, _Value]:
    """Apply `checked` to each value of a mapping. An error names the option and the value."""
    if given is not None and not isinstance(given, Mapping):
        raise TypeError(f"{keyword} takes a mapping of names to values, not {given!r:.60}")
    values = {}
    for name, value in (given or {}).items():
        try:
            values[check_name(name)] = checked(value)
        except (ValueError, TypeError) as error:
            raise ValueError(f"{option(keyword, {name: value})!s:.200}: {error}") from None
    return values


def as_number(value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise ValueError("expected a finite number")
    return float(value)


def as_shape(sizes: Any) -> Shape:
    given = sizes if isinstance(sizes, Iterable) else [sizes]
    shape = [
        None if size is None or size == -1 else whole_number(size, "a size", least=0)
        for size in given
    ]
    if shape.count(None) > 1:
        raise ValueError("a shape has at most one -1")
    return tuple(shape)


def as_encoding(encoding: Any) -> str:
    return Feature(
        "int64", (None, None) if encoding == "ragged" else (None,), encoding=encoding
    ).encoding
