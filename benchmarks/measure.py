"""Timing, checksums of decoded values, and peers that each run in a process of their own."""

from __future__ import annotations

import importlib
import itertools
import math
import multiprocessing
import os
import statistics
import sys
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1
LEAST_SECONDS = 1.0  # A shorter run would charge tf.data too much for starting.
_SETTLING_SECONDS, _BUSY_SECONDS, _STEP_SECONDS = 3, 5, 0.0005
_MARGIN = 1.4  # A long epoch takes less for each record than the short one that is timed first.


class Case(NamedTuple):
    """Something to time, a checksum of the values that it gives, and untimed set-up."""

    action: Callable[[], object]
    digest: dict[str, int] | None = None
    before: Callable[[], object] = lambda: None
    passes: float = 1  # How often the action goes over the data. A time is that of one pass.

    def seconds(self) -> float:
        self.before()
        start = time.perf_counter()
        spent = self.action()
        seconds = time.perf_counter() - start
        del spent  # Dropping an iterator of tf.data can sleep for as long as its epoch took.
        return seconds / self.passes

    def median(self, runs: int = 3) -> float:
        return statistics.median(self.seconds() for _ in range(runs))


def paced(epoch_of: Callable[[list[str]], Callable[[], object]], shards: list[str]) -> Case:
    """Give an epoch enough shards to last `LEAST_SECONDS`, by linking to those that there are."""
    short = Case(epoch_of(shards))
    passes = math.ceil(_MARGIN * LEAST_SECONDS / min(short.seconds(), short.seconds()))
    links = {f"{path}-again{number}": path for number in range(passes) for path in shards}
    for link, path in links.items():
        if not os.path.exists(link):
            os.link(path, link)
    return Case(epoch_of(list(links)), passes=passes)


def settled(case: Case) -> Case:
    """Run it until `workers="auto"` has made its choice, as in any run of over a few seconds."""
    seconds = 0.0
    while seconds < _SETTLING_SECONDS:
        seconds += case.seconds() * case.passes
    return case


def busy_share(batches: Iterable[object], pause: float) -> float:
    """Return a training loop's time with no data, divided by its time with these batches."""

    def step(_: object) -> None:
        for _ in range(turns):  # It counts, since a loop on the clock would hide a lost GIL.
            pass
        time.sleep(pause)

    turns = 10**5
    turns = round(turns * _STEP_SECONDS / Case(lambda: [0 for _ in range(turns) if False]).median())
    steps = math.ceil(_BUSY_SECONDS / (_STEP_SECONDS + pause))
    idle = Case(lambda: drain(map(step, range(steps // 5)))).seconds() / (steps // 5)
    next(batches := iter(batches))
    return idle * steps / Case(lambda: drain(map(step, itertools.islice(batches, steps)))).seconds()


def drain(items: Iterable[object]) -> Iterator[object]:
    """Take every item. Return the spent iterator, so that a timer can drop it afterwards."""
    deque(iterator := iter(items), maxlen=0)
    return iterator


class Digest:
    """A checksum of each feature's values in record order, however they are batched."""

    def __init__(self) -> None:
        self.sums: dict[str, int] = {}

    def add(self, name: str, values: Any) -> None:
        values = np.asarray(values, object if isinstance(values, bytes) else None)
        content = b"\n".join([*values.flat, b""]) if values.dtype == object else values.tobytes()
        self.sums[name] = zlib.crc32(content, self.sums.get(name, 0))


def megabytes(field: str = "VmHWM", process: object = "self") -> float:
    """A process's memory: by default its peak, mapped files included. Linux only."""
    with open(f"/proc/{process}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024 / 1e6


_cases: list[Case] = []  # Those of this process, if it is a peer.


def _call(module: str, function: str, arguments: tuple[Any, ...]) -> Any:
    result = getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)
    if not isinstance(result, Case):
        return result
    _cases.append(result)
    return len(_cases) - 1, result.digest


def _time(number: int) -> float:
    """Time a case, as often as it takes to fill `LEAST_SECONDS`."""
    case, times = _cases[number], []
    while sum(times) * case.passes < LEAST_SECONDS:
        times.append(case.seconds())
    return statistics.fmean(times)


def _forget() -> None:
    _cases.clear()


def _start(one_core: bool, package: str | None) -> None:
    if one_core:
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    if package:
        sys.path.insert(0, package)


class Timer(NamedTuple):
    seconds: Callable[[], float]
    digest: dict[str, int] | None


class Peer(ProcessPoolExecutor):
    """Sides cannot share a process: `tfrecord` and TensorFlow clash, and memory is measured.

    `package` is a folder with another release of tfrecord_lite.
    """

    def __init__(self, module: str, *, one_core: bool = False, package: str | None = None) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"), _start, (one_core, package))
        self._module = module

    def call(self, function: str, *arguments: Any) -> Any:
        return self.submit(_call, self._module, function, arguments).result()

    def forget(self) -> None:
        """Drop its cases, and their data."""
        self.submit(_forget).result()

    def timer(self, function: str, *arguments: Any) -> Timer:
        number, digest = self.call(function, *arguments)
        return Timer(lambda: self.submit(_time, number).result(), digest)


def call_alone(module: str, function: str, *arguments: Any) -> Any:
    with Peer(module) as peer:
        return peer.call(function, *arguments)


class Ratio(NamedTuple):
    """How many times as fast we are: the median and the extremes of the rounds."""

    median: float
    least: float
    most: float
    theirs: float  # Median seconds.
    ours: float

    def __str__(self) -> str:
        spread = f" ({self.least:.2f}–{self.most:.2f})" if self.least < self.most else ""
        return f"{self.median:.2f}{spread}"


def ratio_of(theirs: list[float], ours: list[float]) -> Ratio:
    ratios = [first / second for first, second in zip(theirs, ours, strict=True)]
    medians = map(statistics.median, (theirs, ours))
    return Ratio(statistics.median(ratios), min(ratios), max(ratios), *medians)


def in_turns(timers: dict[str, Timer], rounds: int) -> dict[str, list[float]]:
    """The sides take turns, so that a change in the machine's speed hits them all."""
    digests = {name: timer.digest for name, timer in timers.items() if timer.digest}
    if any(digest != next(iter(digests.values())) for digest in digests.values()):
        raise AssertionError(f"the sides have different values: {digests}")
    times = [[timer.seconds() for timer in timers.values()] for _ in range(rounds)]
    return dict(zip(timers, map(list, zip(*times, strict=True)), strict=True))


def compare(theirs: Timer, ours: Timer, rounds: int) -> Ratio:
    return ratio_of(*in_turns({"theirs": theirs, "ours": ours}, rounds).values())
