"""Whether workers pay is measured: the reader's pace without them, and then with them.

The pace includes the time that the caller takes with each batch. So workers are kept only if the
whole loop gets faster.
"""

from __future__ import annotations

import math

_WARM_UP, _SECONDS = 0.15, 0.4  # Of reading, before a measurement and in it.
_WORKERS_WARM_UP = 0.4  # Their first tasks are small, and have to make their shared memory.
_BUSY = 0.15  # From this share of the time, decoding keeps the trainer waiting for the GIL.
_GAIN = 1.05
_PATIENCE = 4  # After each trial that fails, the next waits so many times as long.


class Trial:
    """Workers are first wanted, then on, and at last kept or no longer wanted."""

    def __init__(self) -> None:
        self.are_wanted = self.are_on = self._are_kept = False
        self._pace_alone, self._pause = 0.0, _WARM_UP + _SECONDS
        self._measure_after(_WARM_UP)

    def _measure_after(self, seconds: float) -> None:
        self._wait, self._rows, self._seconds, self._decoding = seconds, 0, 0.0, 0.0

    def note(self, rows: int, seconds: float, decoding: float) -> None:
        """Count some rows, the time that they took in all, and the CPU time of decoding them."""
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
