"""`compare`: two datasets, record by record, in one streaming pass."""

from __future__ import annotations

import math
import numbers
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._dataset.files.split_expressions import ALL
from .._dataset.internals import Internals
from .._display.differences import Difference, difference_between
from .._display.printable import harmless
from .._schema.column import Columns, approximate_bytes, cells_of, join_batches, take_rows
from .._schema.errors import check_names
from .._schema.feature import Feature
from .._schema.inputs import as_columns, listed
from .._storage.fs.local import StorageOptions
from .changes import Change, change_between, unequal_rows
from .describe import split_sizes
from .opening import as_dataset, open_whole, splits_at
from .sampling import Sample
from .stats import summaries

_MOST_RECORDS = 10  # Whose differences are listed.
_SAMPLE_BYTES = 2**23  # Of each side, for its statistics.


@dataclass(frozen=True)
class Comparison:
    """What `compare` found. Its docstring describes the fields."""

    counts: tuple[int, int]
    splits: tuple[dict[str, int | None], dict[str, int | None]]
    added: list[str]
    removed: list[str]
    changed: dict[str, Change]
    differing: int
    differing_by_feature: dict[str, int]
    differences: list[Difference]
    stats: tuple[dict[str, dict[str, Any]], dict[str, dict[str, Any]]]
    stats_are_sampled: bool

    @property
    def same(self) -> bool:
        has_changed = self.added or self.removed or self.changed or self.differing
        return (
            not has_changed
            and self.counts[0] == self.counts[1]
            and self.splits[0] == self.splits[1]
        )

    @property
    def compatible(self) -> bool:
        has_all = not self.removed and self.splits[0].keys() <= self.splits[1].keys()
        return has_all and all(each.compatible for each in self.changed.values())

    def __bool__(self) -> bool:
        return self.same

    def __str__(self) -> str:
        return "\n".join(map(harmless, self._lines()))

    def _lines(self) -> Iterator[str]:
        first, second = self.counts
        if self.same:
            yield f"The same: {first:,} records."
            return
        yield f"Records: {first:,} and {second:,}."
        if has_other_splits := self.splits[0] != self.splits[1]:
            yield f"Splits: {self.splits[0]} and {self.splits[1]}."
        yield from (f"Added: {name!r}." for name in self.added)
        yield from (f"Removed: {name!r}." for name in self.removed)
        yield from (f"Changed: {name!r}, {each.how}." for name, each in self.changed.items())
        if self.added or self.removed or self.changed or has_other_splits:
            verdict = "can" if self.compatible else "cannot"
            yield f"Code that reads the first {verdict} read the second."
        where = ", ".join(f"{name!r} in {n:,}" for name, n in self.differing_by_feature.items())
        share = f"{self.differing:,} of {min(self.counts):,} records"
        yield f"Values differ in {share}: {where}." if where else f"Values differ in {share}."
        yield from (f"  {each.told()}" for each in self.differences)
        for name in dict.fromkeys([*self.changed, *self.differing_by_feature]):
            sides = (_figures(each.get(name, {})) for each in self.stats)
            yield f"{name!r}{', in a sample' * self.stats_are_sampled}: {'; then '.join(sides)}."


def _figures(summary: Mapping[str, Any]) -> str:
    known = {key: summary.get(key) for key in ("count", "missing", "min", "max", "mean", "std")}
    shown = {
        k: f"{v:.6g}" if isinstance(v, float) else v for k, v in known.items() if v is not None
    }
    return ", ".join(f"{key} {value}" for key, value in shown.items()) or "no values"


def compare(
    a: Dataset | Paths,
    b: Dataset | Paths,
    *,
    tolerance: float = 0,
    columns: Iterable[str] | None = None,
    split: str | None = None,
    storage_options: StorageOptions = None,
) -> Comparison:
    """Compare two datasets' features, and their records in order, whatever the files.

    Args:
        a: A `Dataset` or a view, or the paths of one.
        b: The other.
        tolerance: Floats are equal if they differ by at most this, or by this share of the larger.
            With 0, they must be the same value, and -0.0 is not 0.0. NaN always equals NaN.
        columns: Compare only these features.
        split: The split to open in both, if they are folders. By default, all.
        storage_options: Options for fsspec, if a path is a URL.

    Returns:
        A result that prints as a report, and is true if they are the `same`. It has the two
        `counts`, the sizes of the `splits` if both have any, and the names that `b` has `added` and
        `removed`. `changed` has each feature whose type or meaning differs, as its `first`,
        `second` and `how`. `compatible` says whether code that reads `a` can read `b`. `differing`
        counts the records whose values differ, and `differing_by_feature` does so for each feature.
        `differences` lists those of the first ten, each as its `record`, `feature`, `first`,
        `second` and `where`. `stats` has each side's statistics. Past 8 MiB they are of a sample of
        the records, and `stats_are_sampled`.

    Examples:
        >>> v1, v2 = tfr.write("v1", {"x": [1, 2]}), tfr.write("v2", {"x": [1, 3]})
        >>> result = tfr.compare("v1", "v2")
        >>> result.same, result.compatible, result.differences[0].record
        (False, True, 1)
    """
    if not isinstance(tolerance, numbers.Real) or not 0 <= tolerance < math.inf:
        raise ValueError(f"tolerance must be a number from 0 up, not {tolerance!r:.60}")
    one, other = (_opened(each, split, storage_options) for each in (a, b))
    if (names := listed(columns)) is not None:
        if not names:
            raise ValueError("columns= names no feature, so nothing would be compared")
        check_names(names, {**one.schema, **other.schema})
        one, other = (
            Internals(d).projected([n for n in names if n in d.schema]) for d in (one, other)
        )
    return Internals(one).fitted(
        lambda first: Internals(other).fitted(lambda second: _compared(first, second, tolerance))
    )


def _opened(data: Any, split: str | None, storage_options: StorageOptions) -> Dataset:
    if isinstance(data, Dataset | Mapping):
        return as_dataset(data, split, storage_options)
    return open_whole(data, split=split, storage_options=storage_options)


def _splits_of(dataset: Dataset) -> dict[str, int | None]:
    """Return the size of each split, if the dataset is all of a folder that has splits."""
    files, is_whole = Internals(dataset).files, Internals(dataset).selection is None
    found = (
        is_whole
        and len(files.named) == 1
        and files.split in (None, ALL)
        and splits_at(files.named[0])
    )
    return split_sizes(found, files.options) if found else {}


class _Side:
    """One dataset's rows, taken in any amounts, with their count and a sample of them."""

    def __init__(self, dataset: Dataset) -> None:
        self.schema: Mapping[str, Feature] = dataset.schema
        self._blocks = Internals(dataset).counted_chunks()
        self._chunk: Columns = {}
        self._start = self._stop = self.count = 0
        self.sample = Sample(_SAMPLE_BYTES, take_rows, approximate_bytes)

    def ready(self) -> int:
        """Return the number of rows that can be taken now. Only at the end is that 0."""
        while self._start == self._stop:
            self._chunk = {}  # Its buffer can serve the next read.
            if (block := next(self._blocks, None)) is None:
                return 0
            (self._chunk, self._stop), self._start = block, 0
            self.count += self._stop
            self.sample.add(self._chunk, self._stop)
        return self._stop - self._start

    def take(self, count: int) -> Columns:
        self._start += count
        if count == self._stop:
            return self._chunk
        return take_rows(self._chunk, slice(self._start - count, self._start))

    def stats(self) -> dict[str, dict[str, Any]]:
        parts = self.sample.parts
        return summaries([as_columns(join_batches(parts))] if parts else [], None, self.schema)


def _compared(one: Dataset, other: Dataset, tolerance: float) -> Comparison:
    first, second = _Side(one), _Side(other)
    shared = [name for name in first.schema if name in second.schema]
    done, differing, by_feature, differences = 0, 0, Counter[str](), list[Difference]()
    while count := min(first.ready(), second.ready()):
        left, right = first.take(count), second.take(count)
        masks = {name: unequal_rows(left[name], right[name], tolerance) for name in shared}
        masks = {name: mask for name, mask in masks.items() if mask.any()}
        by_feature.update({name: int(mask.sum()) for name, mask in masks.items()})
        rows = np.flatnonzero(np.any(list(masks.values()), 0)) if masks else np.empty(0, int)
        for row in rows[: max(_MOST_RECORDS - differing, 0)].tolist():
            for name in (name for name in masks if masks[name][row]):
                a, b = (cells_of(side[name][row : row + 1])[0] for side in (left, right))
                found = difference_between(done + row, name, a, b, tolerance)
                differences += [found] if found else []
        done, differing = done + count, differing + len(rows)
        del left, right
    for side in (first, second):
        while count := side.ready():
            side.take(count)
    changes = {name: change_between(first.schema[name], second.schema[name]) for name in shared}
    splits = _splits_of(one), _splits_of(other)
    return Comparison(
        counts=(first.count, second.count),
        splits=splits if all(splits) else ({}, {}),
        added=[name for name in second.schema if name not in first.schema],
        removed=[name for name in first.schema if name not in second.schema],
        changed={name: change for name, change in changes.items() if change},
        differing=differing,
        differing_by_feature=dict(by_feature),
        differences=differences,
        stats=(first.stats(), second.stats()),
        stats_are_sampled=min(first.sample.rate, second.sample.rate) < 1,
    )
