"""`Plan`: the batches of every epoch of a run."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from .._dataset.batching import check_pad
from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch, check_settings
from .._dataset.internals import Internals
from .._dataset.parallel.workers import Workers
from .._schema.column import Columns
from .bucketing import RUN, Buckets
from .mixture import check_alike, mixed, whole_weights

_OPTIONS = ("size", "shuffle", "seed", "drop_remainder", "pad", "world_size")


def _random_seed() -> int:
    return int.from_bytes(os.urandom(4), "little") >> 1


class Plan:
    """Checks a run's options without counting records, and yields batches from any position."""

    def __init__(
        self,
        data: Dataset | Sequence[Dataset],
        options: Epoch,
        *,
        repeat: bool,
        mix: Sequence[float] | None,
        bucket_by: str | None,
        draw_seed: Callable[[], int] = _random_seed,
    ) -> None:
        if repeat not in (False, True):
            raise TypeError(f"repeat is True or False, not {repeat!r:.60}. Count epochs in a loop.")
        self.datasets, self.repeat = as_datasets(data, is_mix=mix is not None), bool(repeat)
        self._weights = None if mix is None else whole_weights(mix, len(self.datasets))
        if self._weights and not repeat:
            raise ValueError("mix= needs repeat=True, since each dataset has epochs of its own")
        check_alike(self.datasets)
        check_pad(options, schema := self.datasets[0].schema)
        self._buckets = None if bucket_by is None else Buckets(bucket_by, schema)
        for dataset in self.datasets:
            Internals(dataset).advise(options)
        steps = [step for dataset in self.datasets for step in Internals(dataset).steps]
        self.runs_user_code = any(step.runs_user_code for step in steps)
        self._has_own_seed = options.seed is None
        if self._has_own_seed and (options.shuffle or any(step.is_random for step in steps)):
            options = replace(options, seed=draw_seed())
        self.options, self._workers = options, [Workers() for _ in self.datasets]

    @property
    def run_length(self) -> int:
        """The number of batches that are made together, which is over 1 only with bucketing."""
        return RUN if self._buckets else 1

    def batch_count(self) -> int:
        count = self.options.batch_count(sum(map(len, self.datasets)))
        return max(count, 1) if self._weights else count

    def epoch(self, number: int, start: int) -> Iterator[Columns]:
        epoch = replace(self.options, number=number, start=start)
        if self._buckets is None:
            batches = self._unsorted(epoch)
        else:
            unsorted = self._unsorted(replace(epoch, start=start - start % RUN))
            batches = self._buckets.sorted(unsorted, epoch)
        return _at_least_one(batches) if self.repeat and not start else batches

    def _unsorted(self, epoch: Epoch) -> Iterator[Columns]:
        if self._weights:
            return mixed(self.datasets, self._weights, epoch, self.batch_count(), self._workers)
        return Internals(self.datasets[0]).batches(epoch, self._workers[0])

    def one_pass(self, number: int, done: int) -> Iterator[tuple[int, int, Columns]]:
        """Yield `(epoch, batches done, batch)` for one pass, from a position."""
        while True:
            for batch in self.epoch(number, done):
                yield number, (done := done + 1), batch
                del batch  # Its buffer can serve the next one.
            if not self.repeat:
                return
            number, done = number + 1, 0

    def release_workers(self) -> None:
        used, self._workers[:] = self._workers[:], [Workers() for _ in self.datasets]
        for workers in used:
            workers.release()

    def settings(self) -> dict[str, Any]:
        """Return the settings that determine the batches, except the rank: ranks share a state."""
        return {
            **{name: getattr(self.options, name) for name in _OPTIONS},
            "mix": self._weights and list(self._weights),
            "bucket_by": self._buckets and self._buckets.name,
            **self._identities,
            **self._of_each([Internals(each).order_facts(self.options) for each in self.datasets]),
        }

    def resumed(self, saved: Mapping[str, Any]) -> Plan:
        """Return the plan for a saved state, after checking the state's settings.

        If the user gave no seed, the saved seed replaces the one that was drawn at random.
        """
        settings, plan = self.settings(), copy.copy(self)
        if self._has_own_seed:
            del settings["seed"]
        check_settings(saved, settings)
        if saved.get("seed") is not None:
            plan.options = replace(self.options, seed=saved["seed"])
        return plan

    @cached_property
    def _identities(self) -> dict[str, Any]:
        return self._of_each([Internals(each).identity(self.options) for each in self.datasets])

    def _of_each(self, facts: list[dict[str, Any]]) -> dict[str, Any]:
        if not self._weights:
            return facts[0]
        return {f"{key}_{n}": value for n, each in enumerate(facts) for key, value in each.items()}


def _at_least_one(batches: Iterator[Columns]) -> Iterator[Columns]:
    try:
        yield next(batches)
    except StopIteration:
        raise ValueError("an epoch has no batches, so repeat=True would never give one") from None
    yield from batches


def as_datasets(data: Any, *, is_mix: bool) -> list[Dataset]:
    datasets = list(data) if isinstance(data, list | tuple) else [data]
    for each in datasets:
        if not isinstance(each, Dataset):
            raise TypeError(f"expected a Dataset, not {each!r:.60}. Open files with tfr.Dataset")
    if is_mix == isinstance(data, Dataset):
        raise ValueError("a list of datasets and mix=, which has their weights, go together")
    return datasets
