"""The statistics that `standardize` needs: measured, or taken from an earlier dataset."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping

import numpy as np

from .._codec.buffers import Array
from .._dataset.dataset import Dataset
from .._errors import SchemaError, warn
from .._hints import hint, option
from .._schema.column import Column, cells_of, only_present, present_rows
from .._schema.errors import check_names
from .._schema.meaning import NO_MEANING, Meaning, Moments, Scaling
from .._schema.ragged import innermost
from .._schema.to_array import to_array
from .._source.any_data import as_source
from .._source.base import Source
from .._tools.stats import stats
from .earlier import ExistingDataset


def measured(
    data: Source | Dataset, names: list[str], per_channel: Container[str]
) -> dict[str, Moments]:
    """Take each feature's mean and deviation, leaving out NaN and missing values."""
    whole = [name for name in names if name not in per_channel]
    found = stats(data, whole) if whole else {}
    moments = {name: Moments(each["mean"], each["std"]) for name, each in found.items()}
    sums = {name: _ChannelSums() for name in names if name in per_channel}
    for chunk in as_source(data).with_only(list(sums)).chunks() if sums else ():
        for name in sums.keys() & chunk.keys():
            for values in _arrays(chunk[name]):
                sums[name].add(values)
    moments |= {name: each.moments() for name, each in sums.items()}
    for name, each in moments.items():
        if each.std is None or not np.isfinite(each.std).all():
            where = " in every channel" * (name in per_channel)
            cause = f"it has no finite mean and deviation{where} to standardise by."
            raise SchemaError(cause, feature=name)
    return moments


def _arrays(column: Column) -> Iterator[Array]:
    values = innermost(only_present(column, present_rows(column)))
    if isinstance(values, np.ndarray) and not values.dtype.hasobject:
        yield values
    else:
        yield from (to_array(innermost(cell)) for cell in cells_of(values))


class _ChannelSums:
    """Each channel's count, mean and sum of squared deviations, merged by Chan's formula."""

    def __init__(self) -> None:
        self._count = self._mean = self._squares = np.zeros(())

    def add(self, values: Array) -> None:
        if not values.size:
            return
        rows = np.ma.filled(values.astype(np.float64), np.nan).reshape(-1, values.shape[-1])
        with np.errstate(all="ignore"):  # Infinities give no finite result, which is refused.
            count = (rows == rows).sum(0)
            mean = np.nansum(rows, 0) / count.clip(1)
            total, shift = self._count + count, mean - self._mean
            between = shift**2 * self._count * count / total.clip(1)
            self._squares = self._squares + np.nansum((rows - mean) ** 2, 0) + between
            self._count, self._mean = total, self._mean + shift * count / total.clip(1)

    def moments(self) -> Moments:
        with np.errstate(all="ignore"):
            std = np.sqrt(self._squares / self._count)
        return Moments.of(self._mean, np.where(np.isfinite(self._mean), std, np.nan))


def as_in(
    origin: ExistingDataset,
    names: list[str],
    per_channel: Iterable[str],
    own: Mapping[str, Meaning],
) -> dict[str, tuple[Scaling, ...]]:
    """Return the scalings that standardise some features, or all, as they were in `origin`.

    `own` has the meaning of each feature of the new data.
    """
    wanted = origin.standardized(names, own)
    check_names(per_channel, wanted, origin.path)
    for name in per_channel:
        if not isinstance(wanted[name].arithmetic()["standardize"]["mean"], list):
            cause = "its saved statistics are not for each channel."
            raise SchemaError(cause, path=origin.path, feature=name)
    return {
        n: _still_to_apply(n, m, own.get(n, NO_MEANING), origin.path) for n, m in wanted.items()
    }


def _still_to_apply(name: str, wanted: Meaning, own: Meaning, origin: str) -> tuple[Scaling, ...]:
    """Return the scalings that standardise values of the meaning `own` as `wanted` ones were."""
    goal, done = _up_to_last_standardization(wanted.scalings), own.scalings
    if goal[: len(done)] == done[: len(goal)]:
        rest = goal[len(done) :]
        if rest and not isinstance(rest[0], Moments):
            cause = (
                f"it was scaled by {rest[0]} before it was standardised, which is repeated here."
            )
            more = f"Any {option('scale')} comes on top of that."
            warn(UserWarning(f"{origin}, feature {name!r}: {cause} {more}"))
        return rest
    if not own.standardizations:  # An older manifest does not say when its scale was applied.
        here, there = (each.arithmetic().get("scale", 1) for each in (own, wanted))
        if here != there:
            cause = f"its statistics are for values scaled by {there}, and these are by {here}."
            warn(UserWarning(f"{origin}, feature {name!r}: {cause}"))
        return wanted.standardizations
    if own.arithmetic()["standardize"] == wanted.arithmetic()["standardize"]:
        return ()
    raise SchemaError(
        f"it is standardised already, with other statistics than those of {origin}.",
        feature=name,
        hint=hint("Convert its raw values with {}.", option("stats_from")),
    )


def _up_to_last_standardization(scalings: Iterable[Scaling]) -> tuple[Scaling, ...]:
    kept = list(scalings)
    while kept and not isinstance(kept[-1], Moments):
        kept.pop()
    return tuple(kept)
