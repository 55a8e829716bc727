"""The numbers and strings of a feature: drawn one by one, or in bulk from a seed.

Hypothesis pays for every draw, and gives up on an example with too many. So only an array's first
items are drawn, and shrink. The rest come from one drawn seed.

A *roll* is a random byte that chooses what kind of value comes: an ordinary one, an edge case or a
long one. One draw gives many rolls. Each shrinks to 0, which is always the ordinary kind.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np
from hypothesis import strategies as st

from .._codec.buffers import Array
from .._errors import SchemaError, located
from .._schema.casting import cast, integer_range, kind_of, to_bytes_items, to_strings
from .._schema.column import object_array
from .._schema.feature import Feature, array_dtype, is_text, meaning_of, stored_dtype
from .._schema.to_array import to_array

Bounds = tuple[int, int]

ANY_LENGTH = (0, 2**31)
MOST_SHORT = 4
# The sizes at which code tends to break, each as often as it is to be chosen.
_LIMITS = (8, 128, 256, 512, 512, 1024, 1024, 1024, 16384)
# Among the 256 rolls. Hypothesis draws zeros far more often than that suggests, and follows each
# new example with several that are nearly the same. So rarer cases would often be missed.
_FIRST_EDGE, _FIRST_LONG = 88, 148
_TEXT_EDGES = ("", "\0", "a\0", "\u00e9", " a ", "\U0001f600", "\n")
_BYTES_EDGES = (b"", b"\0", b"a\0", b"\xff", b"\0a", b"\xc3\xa9", b"\x80\0\0")
_SEEDS = st.integers(0, 2**32 - 1)


@cache
def rolls(count: int) -> st.SearchStrategy[bytes]:
    return st.binary(min_size=count, max_size=count)


def draw_length(draw: st.DrawFn, roll: int, bounds: Bounds, room: float = np.inf) -> int:
    """Draw a length: mostly a short one, and otherwise about one of the limits or the bound.

    It is at most `room`, unless the lower bound asks for more.
    """
    least, most = bounds[0], int(max(min(bounds[1], room), bounds[0]))
    more = draw(st.integers(0, MOST_SHORT))
    if roll < _FIRST_LONG:
        return min(least + more, most)
    limits = [limit for limit in _LIMITS if least <= limit < most]
    limits += [most] * 2 * (most == bounds[1] < ANY_LENGTH[1] or not limits)
    limit = limits[(roll - _FIRST_LONG) * len(limits) // (256 - _FIRST_LONG)]
    if limit == ANY_LENGTH[1]:  # The lower bound is past all the limits.
        return least + more
    return min(max(limit + (1, 0, 2, 7, limit // 2)[more], least), most)


class Items:
    """Draws a feature's items: those of `strategy` if there is one, and otherwise any that fit."""

    def __init__(
        self, name: str, feature: Feature, strategy: st.SearchStrategy[Any] | None, text: Bounds
    ) -> None:
        self._name, self._feature, self._text = name, feature, text
        self._dtype, stored = array_dtype(feature), stored_dtype(feature)
        self._stored = stored if stored.itemsize < self._dtype.itemsize else self._dtype
        if strategy is None and self._dtype.kind in "iu" and meaning_of(feature).class_names:
            strategy = st.integers(0, len(meaning_of(feature).class_names) - 1)
        self.is_given = strategy is not None
        self._edges: Any = ()
        self._strategy = self._any_item() if strategy is None else strategy

    def _any_item(self) -> st.SearchStrategy[Any]:
        """Return the strategy for ordinary items, and set the edge cases."""
        kind, stored = kind_of(self._dtype), self._stored
        if is_text(self._feature):
            is_str = self._feature.dtype == "str"
            self._edges = _TEXT_EDGES if is_str else _BYTES_EDGES
            return st.text(max_size=8) if is_str else st.binary(max_size=8)
        if kind in "biuMm":
            least, most = integer_range(np.dtype(np.int64) if kind in "Mm" else self._dtype)
            most = min(most, int(np.iinfo(np.int64).max)) if self._is_in_an_int64_list() else most
            self._range = least, most
            middles = [each for each in (-1, 128, 2**31, 2**53 + 1) if least < each < most]
            self._edges = self._numbers([*[most, least] * 3, *middles])
            return st.integers(least, most)
        part = np.dtype(np.float32) if stored.kind == "V" else np.zeros(0, stored).real.dtype
        largest = float(np.finfo(part).max) * (0.99 if stored.kind == "V" else 1)
        tiniest = float(np.finfo(part).smallest_subnormal)
        self._edges = self._numbers(
            [np.nan, -0.0, 0.1, np.nan, np.inf, -0.0, np.nan, -largest, tiniest]
        )
        floats = st.floats(width=8 * part.itemsize)  # type: ignore[arg-type]
        return st.builds(complex, floats, floats) if kind == "c" else floats

    def _is_in_an_int64_list(self) -> bool:
        return stored_dtype(self._feature) == np.int64

    def _numbers(self, items: Any) -> Array:
        """Make an array of the feature's dtype, rounded as it will be stored."""
        if self._dtype.kind in "Mm":
            return np.array(items, np.int64).view(self._dtype)
        with np.errstate(all="ignore"):
            return np.array(items, self._stored).astype(self._dtype, copy=False)

    def one(self, draw: st.DrawFn, roll: int, room: float = np.inf) -> Any:
        """Draw an item. It takes the same draws whatever the roll, so that the roll can shrink."""
        item = draw(self._strategy)
        if self.is_given:
            return None if item is None and self._feature.optional else self._checked(item)
        is_edge = roll >= _FIRST_EDGE and not (is_text(self._feature) and roll >= _FIRST_LONG)
        item = self._edges[(roll - _FIRST_EDGE) % len(self._edges)] if is_edge else item
        if is_text(self._feature):
            return self._sized(item, draw_length(draw, roll, self._text, room), roll >= _FIRST_LONG)
        return item if is_edge else self._numbers(item)[()]

    def _checked(self, item: Any) -> Any:
        try:
            if (values := to_array(item)).ndim:
                raise SchemaError(f"values= gives single items, and drew {item!r:.60}.")
            if isinstance(dtype := self._feature.dtype, str):
                items = to_bytes_items(values, dtype)
                return (to_strings(items) if dtype == "str" else items)[0]
            return cast(cast(values, self._stored), self._dtype)[()]
        except SchemaError as error:
            raise located(error, feature=self._name) from None

    def _sized(self, text: Any, length: int, is_long: bool) -> Any:
        """Repeat or cut text. It gets the least characters and the most bytes that are allowed."""
        least, most = self._text
        if is_long or len(text) < least:
            unit = text or ("a" if isinstance(text, str) else b"a")
            text = (unit * (length // len(unit) + 1))[:length]
        if isinstance(text, bytes):
            return text[:most]
        cut = text.encode()[:most].decode(errors="ignore")
        return cut if len(cut) >= least else text.encode("ascii", "replace")[:most].decode()

    def many(self, draw: st.DrawFn, count: int, room: float, most: int) -> Array:
        """Draw a flat array, with `most` items one by one. `room` is how long its text may be."""
        most *= 2 if self.is_given else 1  # No seed can make more of those.
        first = [self.one(draw, roll, room) for roll in draw(rolls(most))[:count]]
        if any(item is None for item in first):
            raise SchemaError("values= drew None, which no list can hold.", feature=self._name)
        drawn = object_array(first) if is_text(self._feature) else np.array(first, self._dtype)
        if count <= most:
            return drawn
        if not (seed := draw(_SEEDS)):
            return np.concatenate([drawn, drawn[:1].repeat(count - most)])
        random = np.random.default_rng(seed)
        rest = drawn[random.integers(most, size=count - most)]
        kinds = random.integers(8, size=len(rest))
        if not self.is_given and self._text == ANY_LENGTH:
            edges = np.array(self._edges, rest.dtype)
            rest[kinds == 0] = random.choice(edges, np.count_nonzero(kinds == 0))
        if not (self.is_given or is_text(self._feature)):
            rest[kinds > 2] = self._random(random, int((kinds > 2).sum()))
        return np.concatenate([drawn, rest])

    def _random(self, random: np.random.Generator, count: int) -> Array:
        """Make numbers of every magnitude."""
        if kind_of(self._dtype) in "fc":
            return self._numbers(random.normal(size=count) * 10.0 ** random.integers(-3, 4, count))
        wide = np.uint64 if self._range[0] == 0 else np.int64
        numbers = random.integers(*self._range, count, wide, endpoint=True)
        return self._numbers(
            numbers >> random.integers(8 * self._dtype.itemsize, size=count, dtype=wide)
        )
