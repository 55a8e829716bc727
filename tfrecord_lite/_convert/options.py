"""Checking `convert`'s arguments, and gathering them into frozen records."""

from __future__ import annotations

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from .._hints import option
from .._limits import whole_number
from .._schema.feature import LAYOUTS, Feature, Shape
from .._schema.inputs import check_name, listed
from .._tools.opening import read_schema
from .recipe import EVERY_FLOAT, Recipe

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
    layout = LAYOUTS.get(str(encoding))
    return Feature(
        "int64", (None, None) if layout and layout.is_nested else (None,), encoding=encoding
    ).encoding


def recipe_among(arguments: Mapping[str, Any]) -> Recipe:
    """Make the recipe of `convert`'s arguments, without any standardisation yet."""

    def checked(keyword: str, check: Callable[[Any], _Value]) -> dict[str, _Value]:
        return by_name(keyword, arguments[keyword], check)

    fills = arguments["fill_nan"]
    return Recipe(
        rename=checked("rename", check_name),
        constants=checked("constant", lambda value: value),
        reshape=checked("reshape", as_shape),
        scale=checked("scale", as_number),
        fill_nan=by_name(
            "fill_nan",
            {EVERY_FLOAT: fills} if isinstance(fills, numbers.Real) else fills,
            as_number,
        ),
        cast=checked("cast", lambda dtype: Feature(dtype).dtype),
        encodings=checked("encoding", as_encoding),
        declared=read_schema(arguments["schema"], arguments["storage_options"]),
    )


@dataclass(frozen=True)
class ReaderOptions:
    """The options that only some readers have, under the readers' names. None is not given."""

    separator: str | None
    encoding: str | None
    decimal: str | None
    date_order: str | None
    header_line: int | None
    names: list[str] | None
    allow_pickle: bool | None
    conventions: bool | None
    split: str | None

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> ReaderOptions:
        given = {f.name: arguments[keyword_for(f.name)] for f in dataclasses.fields(cls)}
        given |= {"names": listed(given["names"]), "allow_pickle": given["allow_pickle"] or None}
        return cls(**given)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}


def keyword_for(reader_option: str) -> str:
    """Return what `convert` calls a reader's option."""
    return {"encoding": "text_encoding", "split": "from_split"}.get(reader_option, reader_option)
