"""Drawing one row: which values are missing, their shapes, and then their items."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from hypothesis import strategies as st

from .._limits import whole_number
from .._schema.casting import integer_range
from .._schema.column import Row
from .._schema.errors import check_dimensions, check_names
from .._schema.feature import (
    Feature,
    array_dtype,
    is_nested,
    is_text,
    may_be_missing,
    named_dimensions,
    nested_levels,
)
from ._items import ANY_LENGTH, MOST_SHORT, Bounds, Items, draw_length, rolls

Values = Mapping[str, st.SearchStrategy[Any]] | None
Sizes = Mapping[str, tuple[int, int]] | None

_ROOM = 2**18  # The most items in a value, or characters in its text, unless sizes ask for more.
_DRAWN_IN_A_ROW = 24  # The arrays share this many items that are drawn one by one.
_FIRST_MISSING = 176  # Among the 256 rolls.


class RowDrawer:
    """Draws rows of a schema. All that needs no draw is done once, here."""

    def __init__(self, schema: Mapping[str, Feature], values: Values, sizes: Sizes) -> None:
        values, self._schema = values or {}, dict(schema)
        check_dimensions(schema)
        check_names([*values, *(sizes or ())], schema)
        for name in (name for name in values if not isinstance(values[name], st.SearchStrategy)):
            raise TypeError(f"values[{name!r}] must be a strategy, not {values[name]!r:.60}")
        # For each feature that is a dimension, the features that have it.
        self._users: dict[str, list[str]] = {}
        for name, feature in schema.items():
            for size in named_dimensions(feature):
                self._users.setdefault(size, []).append(name)
        self._bounds = {
            name: self._checked(name, each, name in values) for name, each in (sizes or {}).items()
        }
        self._items = {
            name: Items(name, feature, values.get(name), self._text_bounds(name))
            for name, feature in schema.items()
        }
        arrays = sum(bool(feature.shape) for feature in schema.values())
        self._drawn = min(max(_DRAWN_IN_A_ROW // max(arrays, 1), 1), MOST_SHORT)
        self._rolls = rolls(2 * len(schema))

    def _checked(self, name: str, bounds: Any, has_values: bool) -> Bounds:
        feature, where = self._schema[name], f"sizes[{name!r}]"
        if not isinstance(bounds, tuple | list) or len(bounds) != 2:
            raise TypeError(f"{where} must be (least, most), not {bounds!r:.60}")
        least = whole_number(bounds[0], where, least=0)
        is_sized = _varies(feature) or (
            (is_text(feature) or name in self._users) and not has_values
        )
        if not is_sized:
            why = (
                "comes from values=" if has_values else "has no dimension that varies, and no text"
            )
            raise ValueError(f"{where} has nothing to bound: {feature} {why}")
        return least, whole_number(bounds[1], f"the most of {where}", least=least)

    def _text_bounds(self, name: str) -> Bounds:
        return ANY_LENGTH if _varies(self._schema[name]) else self._bounds.get(name, ANY_LENGTH)

    def draw(self, draw: st.DrawFn) -> Row:
        rolled = draw(self._rolls)
        kinds = dict(zip(self._schema, rolled[::2], strict=True))
        named: dict[str, int] = {}
        for name in self._users:
            named[name] = self._named_size(draw, name, kinds[name], named)
        row: Row = {}
        for (name, feature), gap in zip(self._schema.items(), rolled[1::2], strict=True):
            if name in named:
                row[name] = array_dtype(feature).type(named[name])
            elif gap >= _FIRST_MISSING and may_be_missing(feature):
                row[name] = None
            elif feature.shape:
                row[name] = self._array(draw, name, kinds[name], named)
            else:
                row[name] = self._items[name].one(draw, kinds[name])
        return row

    def _named_size(self, draw: st.DrawFn, name: str, roll: int, known: Mapping[str, int]) -> int:
        if self._items[name].is_given:
            return whole_number(
                self._items[name].one(draw, roll), f"the dimension {name!r}", least=0
            )
        users = [self._schema[each] for each in self._users[name]]
        every = [self._bounds.get(each, ANY_LENGTH) for each in (name, *self._users[name])]
        least, most = max(low for low, _ in every), min(high for _, high in every)
        most = min(most, integer_range(array_dtype(self._schema[name]))[1])
        if least > most:
            raise ValueError(
                f"the sizes of the features with the dimension {name!r} do not overlap"
            )
        # In a list or in raw bytes, no size can be told from the others if one of them is 0.
        least = max(least, min(most, any(None in each.shape for each in users)))
        room = min(_room(each, known) ** (1 / each.shape.count(name)) for each in users)
        is_bounded = any(each != ANY_LENGTH for each in every) or most < _ROOM
        return draw_length(draw, roll, (least, most if is_bounded else ANY_LENGTH[1]), room)

    def _array(self, draw: st.DrawFn, name: str, roll: int, named: Mapping[str, int]) -> Any:
        feature, items = self._schema[name], self._items[name]
        bounds = (0, 0) if 0 in feature.shape else self._bounds.get(name, ANY_LENGTH)
        axes = [axis for axis, size in enumerate(feature.shape) if size is None]
        # Only one axis may be long, so that the value stays quick to make.
        long_axis, room = axes[roll % len(axes)] if axes else None, _room(feature, named)

        def size_of(axis: int) -> int:
            if (size := feature.shape[axis]) is not None:
                return named[size] if isinstance(size, str) else size
            return draw_length(draw, roll * (axis == long_axis), bounds, room)

        def block(first_axis: int) -> Any:
            shape = list(map(size_of, range(first_axis, len(feature.shape))))
            count = math.prod(shape)
            return items.many(draw, count, _ROOM / max(count, 1) / scale, self._drawn).reshape(
                shape
            )

        def lists(axis: int) -> Any:
            if axis == nested_levels(feature) - 1:
                return block(axis)
            count = size_of(axis)
            drawn = [lists(axis + 1) for _ in range(min(count, MOST_SHORT))]
            return [drawn[n % MOST_SHORT] for n in range(count)]

        scale = 1024 if is_nested(feature) else 1  # Its rows may be repeated that often.
        room = min(room, 1100) if is_nested(feature) and long_axis != axes[-1] else room
        return lists(0) if is_nested(feature) else block(0)


def _varies(feature: Feature) -> bool:
    return not all(isinstance(size, int) for size in feature.shape)


def _room(feature: Feature, named: Mapping[str, int]) -> float:
    """Return how long one dimension may be, if the others that are still open are short."""
    sizes = [named.get(size) if isinstance(size, str) else size for size in feature.shape]
    others = math.prod(size or 1 for size in sizes) * MOST_SHORT ** max(sizes.count(None) - 1, 0)
    return float(_ROOM / others)
