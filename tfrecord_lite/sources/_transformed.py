"""`Transformed`: the one way to change a source's rows."""

from __future__ import annotations

import copy
import math
from bisect import bisect_left
from collections.abc import Container, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from .._dataset.steps.base import ReadContext, Step
from .._dataset.steps.chain import Chain, LocatedRows
from .._errors import TFRecordError
from .._schema.column import Columns, row_count
from .._schema.feature import Feature
from .._schema.infer import Profile
from .._schema.inputs import as_columns
from .._schema.nested_objects import Nesting
from .._source.base import RowInfo, Source, rereadable
from .._source.chunks import chunk_rows
from ._images import ImageSource


class Transformed(Source):
    """A source without its `skipped` rows, which are sorted, and after a `step`.

    `given` are features that the step needs and the source may not know. `path` is for errors.
    """

    def __init__(
        self,
        source: Source,
        step: Step | None,
        *,
        path: str | None = None,
        skipped: Sequence[int] = (),
        given: Mapping[str, Feature] | None = None,
    ) -> None:
        self.source, self._step, self._path = rereadable(source), step, path
        self._skipped, self._changed = list(skipped), step.features(given) if step and given else {}
        self._first = 0  # A part's first row in the whole source, for errors.
        self.length = None if source.length is None else source.length - len(skipped)

    def chunks(self) -> Iterator[Columns]:
        step = self._step
        if step and not (step.expands or self._skipped):
            first = self._first
            for chunk in self.source.chunks():
                yield from step.apply_in_parts(chunk, ReadContext(first))
                first += chunk_rows(chunk)
            return
        is_empty = True
        try:
            for result in Chain([(step, self._changed)] if step else []).run(
                self._kept(), ReadContext()
            ):
                is_empty = False
                yield as_columns(result.columns)
        except TFRecordError as error:
            if isinstance(self.source, ImageSource) and error.path is None:
                file = self.source.files.file(str(error.feature), (error.record or 0) - self._first)
                error.path, error.record = str(file), None
            raise
        if is_empty:
            yield {name: [] for name in self.names()}

    def _kept(self) -> Iterator[LocatedRows]:
        start, skipped = 0, self._skipped
        for chunk in self.source.chunks():
            block = LocatedRows(chunk, row_count(chunk), partial(self._place, self._first + start))
            stop = start + block.rows
            gaps = skipped[bisect_left(skipped, start) : bisect_left(skipped, stop)]
            for before, after in pairwise([start - 1, *gaps, stop]):
                if before + 1 < after:
                    yield block.between(before + 1 - start, after - start)
            start = stop

    def _place(self, start: int, row: int) -> tuple[str | None, int]:
        return self._path, start + row

    def part(self, start: int, stop: int) -> Source:
        start, stop = self._rows_in_source([start, stop])
        return self._around(self.source.part(start, stop), start)

    def parts(self, bounds: Sequence[int]) -> Iterator[Source]:
        inner = self._rows_in_source(bounds)
        return map(self._around, self.source.parts(inner), inner)

    def _rows_in_source(self, rows: Sequence[int]) -> list[int]:
        kept_before = np.array(self._skipped, np.int64) - np.arange(len(self._skipped))
        return [int(row + kept_before.searchsorted(row, "right")) for row in rows]

    def _around(self, source: Source, start: int = 0) -> Transformed:
        """Return the same change, of the rows of its source from `start` on."""
        other, stop = copy.copy(self), math.inf if source.length is None else start + source.length
        other._skipped = [row - start for row in self._skipped if start <= row < stop]
        other.source, other._first = source, self._first + start
        other.length = None if source.length is None else source.length - len(other._skipped)
        return other

    def row_info(self) -> RowInfo:
        info = self.source.row_info()
        return info._replace(rows=info.rows and info.rows - len(self._skipped))

    def nested_by(self, nesting: Nesting) -> Source:
        is_free = self._step and self._step.takes_nested_objects
        return self._around(self.source.nested_by(nesting)) if is_free else self

    def with_only(self, names: Sequence[str]) -> Source:
        if self._step and not self._step.leaves_unchanged(names):
            return self
        fewer = self.source.with_only(names)
        return Transformed(fewer, None, skipped=self._skipped) if self._skipped else fewer

    def names(self) -> list[str]:
        return self._step.source_names(self.source) if self._step else self.source.names()

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        if self._step is None or self._changed:
            return self.source.features(declared) | self._changed
        return self._step.source_features(self.source, declared)

    def preferred_features(self) -> dict[str, Feature]:
        given = self.source.preferred_features()
        if self._step is None or self._changed:
            return given | self._changed
        return self._step.preferred_features(given)

    def profiles(self) -> dict[str, Profile | None]:
        if not (self._step and self._step.takes_nested_objects):
            return super().profiles()
        added = self._step.features({})
        return self.source.profiles() | {n: Profile(f.dtype, f.shape) for n, f in added.items()}

    def metadata(self) -> dict[str, Any]:
        given = self.source.metadata()
        return self._step.metadata(given) if self._step else given

    def fingerprint(self) -> object:
        own = self._step and self._step.fingerprint()
        return [self.source.fingerprint(), *([own] if own else [self._skipped, repr(self._step)])]
