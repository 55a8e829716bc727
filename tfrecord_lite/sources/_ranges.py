"""Some ranges of a source's rows, as a split expression chooses them."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from typing import Any

from .._schema.column import Columns
from .._schema.feature import Feature
from .._schema.infer import Profile
from .._schema.nested_objects import Nesting
from .._source.base import RowInfo, Source
from ._combine import concat


class Ranges(Source):
    """The rows of `whole` in each of the `ranges` in turn. It has the features of the whole."""

    def __init__(self, whole: Source, ranges: Sequence[range]) -> None:
        self._whole, self._ranges, self.length = whole, list(ranges), sum(map(len, ranges))

    def _parts(self) -> Source:
        return concat(self._whole.part(each.start, each.stop) for each in self._ranges)

    def chunks(self) -> Iterator[Columns]:
        return self._parts().chunks()

    def part(self, start: int, stop: int) -> Source:
        return self._parts().part(start, stop)

    def row_info(self) -> RowInfo:
        return RowInfo(self.length, self._whole.row_info().seek_rows)

    def nested_by(self, nesting: Nesting) -> Source:
        return Ranges(self._whole.nested_by(nesting), self._ranges)

    def with_only(self, names: Sequence[str]) -> Source:
        return Ranges(self._whole.with_only(names), self._ranges)

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return self._whole.features(declared)

    def preferred_features(self) -> dict[str, Feature]:
        return self._whole.preferred_features()

    def profiles(self) -> dict[str, Profile | None]:
        return self._whole.profiles()

    def names(self) -> list[str]:
        return self._whole.names()

    def metadata(self) -> dict[str, Any]:
        return self._whole.metadata()

    def fingerprint(self) -> object:
        return [self._whole.fingerprint(), repr(self._ranges)]
