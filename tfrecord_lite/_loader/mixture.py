"""`mix=`: batches with a fixed share of rows from each of several datasets."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace
from fractions import Fraction
from itertools import count, islice

import numpy as np

from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch
from .._dataset.internals import Internals
from .._dataset.parallel.workers import Workers
from .._errors import SchemaError, caused_by
from .._schema.column import Columns, join_batches, row_count, take_rows
from .._schema.errors import check_meanings
from .._schema.feature import (
    Feature,
    is_nested,
    may_be_missing,
    type_text,
    without_dimensions,
)
from .._schema.infer import merge_meanings


def whole_weights(weights: Sequence[float], count: int) -> list[int]:
    """Return the smallest integers in the proportions of the weights, read as decimals."""
    try:
        is_ordered = not isinstance(weights, Mapping | Set | str | bytes)
        exact = [Fraction(str(weight)) for weight in weights if is_ordered]
    except (TypeError, ValueError):
        exact = []
    if len(exact) != count or not any(exact) or min(exact) < 0:
        raise ValueError(
            f"mix must list a weight for each of the {count} datasets, none below 0 and one above, "
            f"not {weights!r:.100}"
        )
    shares = [weight / sum(exact) for weight in exact]
    total = math.lcm(*(share.denominator for share in shares))
    return [int(share * total) for share in shares]


def check_alike(datasets: Sequence[Dataset]) -> None:
    first = datasets[0].schema
    for number, schema in enumerate(each.schema for each in datasets):
        for name in {**first, **schema}:
            there, here = _form(first.get(name)), _form(schema.get(name))
            if there != here:
                cause = f"it is {there} in dataset 0 of the mix, and {here} in dataset {number}."
                raise SchemaError(cause, feature=name, hint="Use columns=, schema= or map.")
    try:
        check_meanings(merge_meanings(each.schema for each in datasets))
    except SchemaError as error:
        raise caused_by(error, "a dataset of the mix has other classes") from None


def _form(feature: Feature | None) -> str:
    """Describe a feature's dtype, shape and optionality, which the datasets of a mix must share."""
    if feature is None:
        return "absent"
    kinds = "optional " * may_be_missing(feature) + "nested " * is_nested(feature)
    return kinds + type_text(feature.dtype, without_dimensions(feature).shape)


def rows_given(weights: Sequence[int], size: int, start: int) -> Iterator[list[int]]:
    """Yield each source's total of rows after `start` batches, and after each further one.

    Each total is its exact share, rounded up or down. Those that are rounded down are the ones
    whose next row falls due last, which keeps every total from ever having to shrink. No row waits
    for longer than the rarest source's interval, so that is all the history that matters.
    """
    total, common = sum(weights), math.lcm(*weights)
    first = max(start - total // (size * min(weights)) - 2, 0)
    given, intervals = [0] * len(weights), [common // weight for weight in weights]
    for batch in count(first):
        rows = batch * size
        before, given = given, [-(-rows * weight // total) for weight in weights]
        may_wait = [
            (given[source] * intervals[source], source)
            for source, weight in enumerate(weights)
            if given[source] > before[source] and rows * weight % total
        ]
        for _, source in sorted(may_wait, reverse=True)[: sum(given) - rows]:
            given[source] -= 1
        if batch >= start:
            yield given


def mixed(
    datasets: Sequence[Dataset],
    weights: Sequence[int],
    epoch: Epoch,
    length: int,
    workers: Sequence[Workers],
) -> Iterator[Columns]:
    """Yield the rest of an epoch of `length` batches. The sources' own epochs run on across it."""
    used = [number for number, weight in enumerate(weights) if weight]
    totals = rows_given([weights[n] for n in used], epoch.size, epoch.number * length + epoch.start)
    before, sources = next(totals), []
    for number, given in zip(used, before, strict=True):
        size = -(-epoch.size * weights[number] // sum(weights))
        # With one seed, datasets of one size would be shuffled alike, and their rows paired.
        seed = None if epoch.seed is None else epoch.seed + (number << 64)
        own = replace(epoch, size=size, seed=seed, pad=None)
        own = replace(own, drop_remainder=False, equal_batches=False)
        if not len(own.share(total := len(datasets[number]))):
            whose = f" for rank {epoch.rank}" if total else ""
            raise ValueError(f"dataset {number} of the mix has no records{whose}")
        sources.append(_Source(datasets[number], own, given, workers[number]))
    for after in islice(totals, max(length - epoch.start, 0)):
        counts, before = np.subtract(after, before).tolist(), after
        parts = [p for each, rows in zip(sources, counts, strict=True) for p in each.take(rows)]
        # Spread out, so that each device's slice of a batch has the same shares.
        places = np.concatenate([np.arange(0.5, rows) / rows for rows in counts if rows])
        batch = take_rows(join_batches(parts), places.argsort(kind="stable"))
        yield batch | ({epoch.pad: np.ones(epoch.size, bool)} if epoch.pad else {})


class _Source:
    """An endless stream of one dataset's rows, starting after the `given` number."""

    def __init__(self, dataset: Dataset, epoch: Epoch, given: int, workers: Workers) -> None:
        number, place = divmod(given, len(epoch.share(len(dataset))))
        start, self._used = divmod(place, epoch.size)
        self._batches = _epochs(dataset, replace(epoch, number=number, start=start), workers)
        self._batch: Columns = {}

    def take(self, rows: int) -> Iterator[Columns]:
        while rows:
            self._batch = batch = self._batch or next(self._batches)
            stop = min(self._used + rows, row_count(batch))
            yield take_rows(batch, slice(self._used, stop))
            rows, self._used = rows - (stop - self._used), stop
            if stop == row_count(batch):
                self._batch, self._used = {}, 0


def _epochs(dataset: Dataset, epoch: Epoch, workers: Workers) -> Iterator[Columns]:
    while True:
        yield from Internals(dataset).batches(epoch, workers)
        epoch = replace(epoch, number=epoch.number + 1, start=0)
