"""Sources one after another, and side by side."""

from __future__ import annotations

import copy
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from .._codec.buffers import offsets_of
from .._columns.columns import Column, Columns, cells_of, row_count
from .._columns.feature import Feature, renamed_features
from .._columns.infer_values import UNTYPED, Profile, widened
from .._columns.schema import infer_features
from .._columns.source import Source, as_source
from .._errors import SchemaError, located
from .._storage.file_columns import reopenable


def concat(sources: Iterable[Any]) -> Source:
    """The rows of each source in turn. All must have the same features."""
    parts = [as_source(reopenable(source)) for source in sources]
    if not parts:
        raise ValueError("there are no sources to concatenate")
    return parts[0] if len(parts) == 1 else _Concatenated(parts)


def join(sources: Mapping[str, Any]) -> Source:
    """Equally long sources side by side.

    A source with one feature gives it the source's name. One with more gives `name/feature`,
    or keeps its own names if its name is empty.
    """
    if not sources:
        raise ValueError("there are no sources to join")
    return _Joined({name: as_source(reopenable(source)) for name, source in sources.items()})


def _merged_metadata(sources: Iterable[Source]) -> dict[str, Any]:
    """An entry on which the sources differ becomes the list of their values."""
    values: dict[str, list[Any]] = {}
    for source in sources:
        for key, value in source.metadata().items():
            values.setdefault(key, []).append(value)
    agreed = {key for key, each in values.items() if each.count(each[0]) == len(each)}
    if "class_names" in values.keys() - agreed:
        raise SchemaError(
            f"the sources number different classes: {values['class_names']}.", feature="label"
        )
    return {key: each[0] if key in agreed else each for key, each in values.items()}


def _fingerprints(sources: Iterable[Source]) -> str | None:
    prints = [source.fingerprint() for source in sources]
    return None if None in prints else repr(prints)


def _rereadable(source: Source) -> Source:
    if source.is_iterator:
        raise TypeError("an iterator of rows can be read only once. Chain such iterators instead.")
    return source


class _Concatenated(Source):
    def __init__(self, parts: list[Source]) -> None:
        self._parts = list(map(_rereadable, parts))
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

    def read(self, start: int, stop: int) -> Columns:
        chunks = [part.read(first, last) for part, first, last in self._ranges(start, stop)]
        return {name: _one_after_another([chunk[name] for chunk in chunks]) for name in chunks[0]}

    def chunks(self) -> Iterator[Columns]:
        for part in self._parts:
            yield from part.chunks()

    def part(self, start: int, stop: int) -> Source:
        return _Concatenated(
            [part.part(first, last) for part, first, last in self._ranges(start, stop)]
        )

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        merged, *others = [infer_features(part, declared) for part in self._parts]
        for number, features in enumerate(others, 2):
            if differing := sorted(features.keys() ^ merged.keys()):
                raise SchemaError(
                    f"only one of sources 1 and {number} has it. "
                    "Choose common features with columns= (--select).",
                    feature=differing[0],
                )
            for name, feature in features.items():
                try:
                    merged[name] = _common_feature(merged[name], feature)
                except SchemaError as error:
                    error.args = (f"source {number} does not match: {error.args[0]}",)
                    raise located(error, feature=name) from None
        return merged

    def hints(self) -> dict[str, Feature]:
        first, *others = [part.hints() for part in self._parts]
        return {
            name: hint for name, hint in first.items() if all(o.get(name) == hint for o in others)
        }

    def expected_rows(self) -> int | None:
        counts = [count for part in self._parts if (count := part.expected_rows()) is not None]
        return sum(counts) if len(counts) == len(self._parts) else None

    def metadata(self) -> dict[str, Any]:
        return _merged_metadata(self._parts)

    def fingerprint(self) -> str | None:
        return _fingerprints(self._parts)


def _common_feature(first: Feature, second: Feature) -> Feature:
    if first == second or UNTYPED in (first, second) or not (first._inferred and second._inferred):
        return widened(first, second)
    # Nothing is written yet, so the encoding is still free to change.
    profiles = [Profile(each.dtype, each.shape, each.optional) for each in (first, second)]
    return profiles[0].merged(profiles[1]).feature()


def _one_after_another(pieces: list[Column]) -> Column:
    if len(pieces) == 1:
        return pieces[0]
    forms = {(p.dtype, p.shape[1:]) if type(p) is np.ndarray else None for p in pieces}
    if len(forms) == 1 and None not in forms:
        return np.concatenate(pieces)
    return [cell for piece in pieces for cell in cells_of(piece)]


class _Joined(Source):
    def __init__(self, parts: dict[str, Source]) -> None:
        self._parts = {name: _rereadable(part) for name, part in parts.items()}
        self._names = self._new_names()
        counts = {
            n: count for n, part in parts.items() if (count := part.expected_rows()) is not None
        }
        if len(set(counts.values())) > 1:
            rows = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
            raise SchemaError(f"sources side by side must have equally many rows, but {rows}.")
        self._rows = next(iter(counts.values()), None)
        self.length = None if any(part.length is None for part in parts.values()) else self._rows

    def _new_names(self) -> dict[str, dict[str, str]]:
        """For each source, the new name of each of its features."""
        names: dict[str, dict[str, str]] = {}
        taken: set[str] = set()
        for prefix, part in self._parts.items():
            inner = part.names()
            names[prefix] = {
                n: n if not prefix else prefix if len(inner) == 1 else f"{prefix}/{n}"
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

    def read(self, start: int, stop: int) -> Columns:
        return self._side_by_side(
            {name: part.read(start, stop) for name, part in self._parts.items()}
        )

    def chunks(self) -> Iterator[Columns]:
        if self.length is not None:
            yield from super().chunks()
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
        part = copy.copy(self)
        part._parts = {name: each.part(start, stop) for name, each in self._parts.items()}
        part.length = part._rows = stop - start
        return part

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        features = {}
        for prefix, part in self._parts.items():
            names = self._names[prefix]
            own = part.features({old for old, new in names.items() if new in declared})
            features.update(renamed_features(own, names))
        return features

    def hints(self) -> dict[str, Feature]:
        each = (renamed_features(part.hints(), self._names[p]) for p, part in self._parts.items())
        return {name: hint for hints in each for name, hint in hints.items()}

    def expected_rows(self) -> int | None:
        return self._rows

    def metadata(self) -> dict[str, Any]:
        return _merged_metadata(self._parts.values())

    def fingerprint(self) -> str | None:
        return _fingerprints(self._parts.values())
