"""Sources one after another, and side by side."""

from __future__ import annotations

import copy
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from .._codec.buffers import offsets_of
from .._dataset.files.metadata import merged_metadata
from .._errors import SchemaError, caused_by, located
from .._hints import SELECT, hint
from .._schema.column import Columns, row_count
from .._schema.feature import Feature, renamed_features, with_meaning
from .._schema.infer import UNTYPED, Profile, merge_meanings, widened
from .._schema.inputs import field_name
from .._schema.nested_objects import Nesting
from .._source.any_data import as_source
from .._source.base import RowInfo, Source, infer_features, read_rows, rereadable
from .._source.open_files import reopenable
from ._pairing import check_pairing


def concat(sources: Iterable[Any]) -> Source:
    """Give the rows of each source in turn.

    Args:
        sources: Anything that `write` takes but iterators. All must have the same features.

    Examples:
        >>> len(tfr.write("out", tfr.sources.concat([{"id": [1, 2]}, {"id": [3]}])))
        3
    """
    parts = [as_source(reopenable(source)) for source in sources]
    if not parts:
        raise ValueError("there are no sources to concatenate")
    return parts[0] if len(parts) == 1 else _Concatenated(parts)


def join(sources: Mapping[str, Any]) -> Source:
    """Put equally long sources side by side.

    Args:
        sources: Anything that `write` takes but iterators, by name. One with a single feature gives
            it that name. One with more gives `name/feature`, or its own names if its name is empty.

    Examples:
        >>> joined = tfr.sources.join({"image": {"x": [1]}, "box": {"top": [2], "left": [3]}})
        >>> list(tfr.write("out", joined).schema)
        ['image', 'box/top', 'box/left']
    """
    if not sources:
        raise ValueError("there are no sources to join")
    return _Joined({name: as_source(reopenable(source)) for name, source in sources.items()})


class _Concatenated(Source):
    def __init__(self, parts: list[Source]) -> None:
        self._parts = list(map(rereadable, parts))
        lengths = [part.length for part in parts if part.length is not None]
        self._bounds = offsets_of(np.array(lengths, np.int64)).tolist()
        self.length = self._bounds[-1] if len(lengths) == len(parts) else None

    def _ranges(self, start: int, stop: int) -> list[tuple[Source, int, int]]:
        ranges = [
            (part, max(start, first) - first, min(stop, last) - first)
            for part, first, last in zip(self._parts, self._bounds, self._bounds[1:], strict=False)
            if max(start, first) < min(stop, last)
        ]
        return ranges or [(self._parts[0], 0, 0)]

    def chunks(self) -> Iterator[Columns]:
        for part in self._parts:
            yield from part.chunks()

    def part(self, start: int, stop: int) -> Source:
        return _Concatenated(
            [part.part(first, last) for part, first, last in self._ranges(start, stop)]
        )

    def nested_by(self, nesting: Nesting) -> Source:
        return _Concatenated([part.nested_by(nesting) for part in self._parts])

    def with_only(self, names: Sequence[str]) -> Source:
        shared = [set(names) <= set(part.names()) for part in self._parts]
        return _Concatenated([p.with_only(names) for p in self._parts]) if all(shared) else self

    def names(self) -> list[str]:
        return list(dict.fromkeys(name for part in self._parts for name in part.names()))

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        merged, *others = [infer_features(part, declared) for part in self._parts]
        meant = merge_meanings([merged, *others])
        for number, features in enumerate(others, 2):
            if differing := sorted(features.keys() ^ merged.keys()):
                raise SchemaError(
                    f"only one of sources 1 and {number} has it.",
                    hint=hint("Choose common features with {}.", SELECT),
                    feature=differing[0],
                )
            for name, feature in features.items():
                try:
                    merged[name] = _common_feature(merged[name], feature)
                except SchemaError as error:
                    mismatch = caused_by(error, f"source {number} does not match")
                    raise located(mismatch, feature=name) from None
        return {n: with_meaning(f, meant.get(n, f)._meaning) for n, f in merged.items()}

    def preferred_features(self) -> dict[str, Feature]:
        each = [part.preferred_features() for part in self._parts]
        merged = merge_meanings(each)
        # A feature that only some parts have, or have alike, matters only for its meaning.
        return {
            name: feature
            for name, feature in merged.items()
            if all(o.get(name) == feature for o in each) or feature._meaning.conflict
        }

    def row_info(self) -> RowInfo:
        counts, seeks, lists = zip(*(part.row_info() for part in self._parts), strict=True)
        names = None if None in lists else list(chain.from_iterable(lists))
        return RowInfo(None if None in counts else sum(counts), max(seeks), names)

    def metadata(self) -> dict[str, Any]:
        return merged_metadata([part.metadata() for part in self._parts])

    def fingerprint(self) -> object:
        return [part.fingerprint() for part in self._parts]


def _common_feature(first: Feature, second: Feature) -> Feature:
    if first == second or UNTYPED in (first, second) or not (first._inferred and second._inferred):
        return widened(first, second)
    # Nothing is written yet, so the encoding is still free to change.
    profiles = [Profile(each.dtype, each.shape, each.optional) for each in (first, second)]
    return profiles[0].merged(profiles[1]).feature()


class _Joined(Source):
    def __init__(self, parts: dict[str, Source]) -> None:
        self._parts = {name: rereadable(part) for name, part in parts.items()}
        self._names = self._new_names()
        counts = {
            n: count for n, part in parts.items() if (count := part.row_info().rows) is not None
        }
        if len(set(counts.values())) > 1:
            rows = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
            raise SchemaError(f"sources side by side must have equally many rows, but {rows}.")
        self._rows = next(iter(counts.values()), None)
        self.length = None if any(part.length is None for part in parts.values()) else self._rows
        check_pairing(parts)

    def _new_names(self) -> dict[str, dict[str, str]]:
        """Return, for each source, the new name of each of its features."""
        names: dict[str, dict[str, str]] = {}
        taken: set[str] = set()
        for prefix, part in self._parts.items():
            inner = part.names()
            names[prefix] = {
                n: n if not prefix else prefix if len(inner) == 1 else field_name(prefix, n)
                for n in inner
            }
            if twice := taken & set(names[prefix].values()):
                raise SchemaError(
                    "two of the sources have a feature of this name.", feature=min(twice)
                )
            taken.update(names[prefix].values())
        return names

    def _side_by_side(self, chunks: Mapping[str, Columns]) -> Columns:
        return {
            self._names[p][name]: column
            for p, chunk in chunks.items()
            for name, column in chunk.items()
        }

    def chunks(self) -> Iterator[Columns]:
        if self.length == 0:
            yield self._side_by_side({n: read_rows(p, 0, 0) for n, p in self._parts.items()})
            return
        streams = {name: filter(row_count, part.chunks()) for name, part in self._parts.items()}
        held: dict[str, Columns] = {name: {} for name in streams}
        while True:
            held = {
                n: chunk if row_count(chunk) else next(streams[n], {}) for n, chunk in held.items()
            }
            count = min(map(row_count, held.values()))
            if not count:
                break
            yield self._side_by_side(
                {p: {n: c[:count] for n, c in chunk.items()} for p, chunk in held.items()}
            )
            held = {p: {n: c[count:] for n, c in chunk.items()} for p, chunk in held.items()}
        if longer := [name for name, chunk in held.items() if chunk]:
            raise SchemaError(
                f"sources side by side must have equally many rows, but {longer[0]!r} has more."
            )

    def part(self, start: int, stop: int) -> Source:
        return self._of([each.part(start, stop) for each in self._parts.values()])

    def parts(self, bounds: Sequence[int]) -> Iterator[Source]:
        return map(self._of, zip(*(p.parts(bounds) for p in self._parts.values()), strict=True))

    def _of(self, parts: Sequence[Source]) -> _Joined:
        joined = copy.copy(self)
        joined._parts = dict(zip(self._parts, parts, strict=True))
        joined.length = joined._rows = parts[0].length
        return joined

    def nested_by(self, nesting: Nesting) -> Source:
        if not nesting.whole:
            return self
        other = self._of([part.nested_by(nesting) for part in self._parts.values()])
        other.length, other._rows, other._names = self.length, self._rows, other._new_names()
        return other

    def names(self) -> list[str]:
        return [name for names in self._names.values() for name in names.values()]

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        features = {}
        for prefix, part in self._parts.items():
            names = self._names[prefix]
            own = part.features({old for old, new in names.items() if new in declared})
            features.update(renamed_features(own, names))
        return features

    def preferred_features(self) -> dict[str, Feature]:
        each = (
            renamed_features(part.preferred_features(), self._names[p])
            for p, part in self._parts.items()
        )
        return {name: feature for preferred in each for name, feature in preferred.items()}

    def row_info(self) -> RowInfo:
        return RowInfo(self._rows, max(p.row_info().seek_rows for p in self._parts.values()))

    def metadata(self) -> dict[str, Any]:
        return merged_metadata([part.metadata() for part in self._parts.values()])

    def fingerprint(self) -> object:
        return {name: part.fingerprint() for name, part in self._parts.items()}
