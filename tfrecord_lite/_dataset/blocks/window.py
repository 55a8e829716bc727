"""`Window`, and the buffers and threads that `tabled` and `streamed` use to read one."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ..._codec.buffers import PADDING, Array, new_buffer, padded_size
from ..._codec.frame import FOOTER_BYTES
from ..._codec.spans import Spans
from ..._cores.threads import for_each_number
from ..._limits import limits
from ..._storage.damage import Damage
from ..files.pieces import Piece

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Window(NamedTuple):
    """Records to be mixed with each other, and the damage that was met among them."""

    key: tuple[int, int]  # With the epoch's seed, this seeds the shuffle of the records.
    # The first record's position in the rank's order, or None if it follows the previous window.
    position: int | None
    records: Piece | None
    damage: list[Damage]


def window_bytes() -> int:
    """Return a window's target size: the limit, less room for a block or record that overshoots."""
    return limits.window_bytes - limits.window_bytes // 16


class Buffers:
    """A pool of window buffers. Reusing one once nothing refers to it halves the memory used."""

    def __init__(self) -> None:
        self._free: list[Array] = []

    def allocate(self, size: int) -> Array:
        memory = self._free.pop() if self._free else None
        if memory is None or len(memory) < padded_size(size):
            memory = new_buffer(size + size // 16)
        buffer = np.frombuffer(memory.data, np.uint8)  # Its views refer to it, and not to `memory`.
        weakref.finalize(buffer, self._free.append, memory)
        return buffer[: padded_size(size)]


class SharedBuffer:
    """A buffer into which several threads copy records, so that their read buffers can be freed."""

    def __init__(self, data: Array) -> None:
        self._data, self._used, self._lock = data, 0, threading.Lock()

    def moved(self, frames: Spans) -> Spans:
        """Copy adjacent frames in, and return the copy, or the originals if there is no room."""
        first, stop = int(frames.starts[0]), int(frames.ends[-1]) + FOOTER_BYTES
        with self._lock:
            start, self._used = self._used, self._used + stop - first
        if start + stop - first > len(self._data) - PADDING:
            return frames
        self._data[start : start + stop - first] = frames.data[first:stop]
        return Spans(self._data, frames.starts + (start - first), frames.ends + (start - first))


def in_threads(
    function: Callable[[_Item], _Result], items: Sequence[_Item], threads: int
) -> list[_Result]:
    results: dict[int, _Result] = {}
    for_each_number(lambda n: results.update({n: function(items[n])}), len(items), threads=threads)
    return [results[n] for n in range(len(items))]
