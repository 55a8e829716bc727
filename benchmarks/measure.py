"""Timing, checksums of decoded values, and peers that each run in a process of their own."""

from __future__ import annotations

import importlib
import multiprocessing
import statistics
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    """Something to time, a checksum of the values that it gives, and untimed set-up."""

    action: Callable[[], object]
    digest: dict[str, int] | None = None
    before: Callable[[], object] = lambda: None

    def seconds(self) -> float:
        self.before()
        start = time.perf_counter()
        self.action()
        return time.perf_counter() - start

    def median(self, runs: int = 3) -> float:
        return statistics.median(self.seconds() for _ in range(runs))


def drain(items: Iterable[object]) -> None:
    deque(items, maxlen=0)


class Digest:
    """A checksum of each feature's values in record order, however they are batched."""

    def __init__(self) -> None:
        self.sums: dict[str, int] = {}

    def add(self, name: str, values: Any) -> None:
        values = np.asarray(values, object if isinstance(values, bytes) else None)
        content = b"\n".join([*values.flat, b""]) if values.dtype == object else values.tobytes()
        self.sums[name] = zlib.crc32(content, self.sums.get(name, 0))


def megabytes(field: str = "VmHWM") -> float:
    """This process's memory: by default its peak, mapped files included. Linux only."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024 / 1e6


_cases: list[Case] = []  # Those of this process, if it is a peer.


def _call(module: str, function: str, arguments: tuple[Any, ...]) -> Any:
    result = getattr(importlib.import_module(f"benchmarks.{module}"), function)(*arguments)
    if not isinstance(result, Case):
        return result
    _cases.append(result)
    return len(_cases) - 1, result.digest


def _time(number: int) -> float:
    return _cases[number].seconds()


class Timer(NamedTuple):
    seconds: Callable[[], float]
    digest: dict[str, int] | None


class Peer(ProcessPoolExecutor):
    """Sides cannot share a process: `tfrecord` and TensorFlow clash, and memory is measured."""

    def __init__(self, module: str) -> None:
        super().__init__(1, multiprocessing.get_context("spawn"))
        self._module = module

    def call(self, function: str, *arguments: Any) -> Any:
        return self.submit(_call, self._module, function, arguments).result()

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
        return f"{self.median:.2f} ({self.least:.2f}–{self.most:.2f})"


def compare(theirs: Timer, ours: Timer, rounds: int) -> Ratio:
    """The sides take turns, so that a change in the machine's speed hits both."""
    if theirs.digest and ours.digest and theirs.digest != ours.digest:
        raise AssertionError(f"the sides decoded different values: {theirs.digest}, {ours.digest}")
    pairs = [(theirs.seconds(), ours.seconds()) for _ in range(rounds)]
    ratios = [first / second for first, second in pairs]
    medians = map(statistics.median, zip(*pairs, strict=True))
    return Ratio(statistics.median(ratios), min(ratios), max(ratios), *medians)
