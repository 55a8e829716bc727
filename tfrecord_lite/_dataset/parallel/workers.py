"""The owner of a pool of processes, and the measurement that decides whether to use it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..._cores.processes import Pool

_by_owner: weakref.WeakKeyDictionary[object, dict[Hashable, Workers]] = weakref.WeakKeyDictionary()

_WARM_UP, _SECONDS = 0.15, 0.4  # Seconds of reading to ignore at first, and then to measure.
_WORKERS_WARM_UP = 0.4  # Their first tasks are small, and have to make their shared memory.
# If decoding takes over this share of the time, it keeps the trainer waiting for the GIL.
_BUSY = 0.15
_GAIN = 1.05
_PATIENCE = 4  # Each failed trial multiplies the pause before the next by this.


class Workers:
    """Keeps a pool alive. It imports multiprocessing only when processes are needed."""

    def __init__(self) -> None:
        self.trial, self._has_pools = Trial(), False

    @staticmethod
    def of(owner: object, purpose: Hashable = None) -> Workers:
        """Return the `Workers` for this `owner` and `purpose`, kept as long as `owner` lives."""
        return _by_owner.setdefault(owner, {}).setdefault(purpose, Workers())

    def pool(self, count: int, runs_user_code: bool = False) -> Pool:
        from ..._cores.processes import pool_for

        self._has_pools = True
        return pool_for(self, count, runs_user_code=runs_user_code)

    def release(self) -> None:
        """End the processes, unless another `Workers` shares their pool."""
        if self._has_pools:
            from ..._cores.processes import release

            release(self)


class Trial:
    """Times the caller's loop without workers and then with them, and keeps the faster way.

    The time includes the caller's work on each batch. `are_wanted` means that the workers should be
    started, and `are_on` that they get the tasks.
    """

    def __init__(self) -> None:
        self.are_wanted = self.are_on = self._are_kept = False
        self._pace_alone, self._pause = 0.0, _WARM_UP + _SECONDS
        self._measure_after(_WARM_UP)

    def _measure_after(self, seconds: float) -> None:
        self._wait, self._rows, self._seconds, self._decoding = seconds, 0, 0.0, 0.0

    def note(self, rows: int, seconds: float, decoding: float) -> None:
        """Record the wall time and decoding CPU time of some rows. Once enough is timed, decide."""
        if self._are_kept or self.are_wanted != self.are_on:
            return
        if self._wait > 0:
            self._wait -= seconds
            return
        self._rows, self._seconds = self._rows + rows, self._seconds + seconds
        self._decoding += decoding
        if self._seconds < _SECONDS:
            return
        pace = self._rows / self._seconds
        if not self.are_on:
            self._pace_alone, self.are_wanted = pace, self._decoding > _BUSY * self._seconds
            self._measure_after(_WORKERS_WARM_UP * self.are_wanted)
        elif pace > _GAIN * self._pace_alone:
            self._are_kept = True
        else:
            self.fail()

    def fail(self, *, for_good: bool = False) -> None:
        self.are_wanted = self.are_on = self._are_kept = False
        self._pause *= math.inf if for_good else _PATIENCE
        self._measure_after(self._pause)
