"""Values that go to another process through shared memory, and whose arrays are used in place.

A value is pickled into a *slab*, with its arrays out of band. What goes through the pipe is only
the slab's name. A slab is used again once nothing refers to its arrays. The parent names every
slab before it is made, and so can remove those of a worker that is killed.
"""

from __future__ import annotations

import contextlib
import mmap
import os
import pickle
import sys
import weakref
from collections import deque
from multiprocessing import resource_tracker
from multiprocessing.shared_memory import SharedMemory
from multiprocessing.util import Finalize
from typing import Any, NamedTuple

import numpy as np

from .._codec.buffers import ALIGNMENT, Array, new_buffer, padded_size

_LINUX_FOLDER = "/dev/shm"
_SPARE_BYTES = 2**16
_MOST_KEPT = 8  # Each slab that a caller keeps holds an open file, and Docker's room is small.
# A mapping holds two open files. On Windows it holds none, and a slab lasts only while it has one.
_MOST_MAPPED = sys.maxsize if os.name == "nt" else 40

_mapped: dict[str, _Mapping] = {}  # The one that was last used comes last.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _forks.append(None))


class Room(NamedTuple):
    """The slab for a value, if there is one, and the name for a new one if it does not fit."""

    slab: str | None
    spare: str


class Parcel(NamedTuple):
    """Where a value's table of contents lies."""

    slab: str
    start: int
    stop: int


class _Mapping:
    """`np.asarray` gives its bytes, which keep it mapped."""

    def __init__(self, memory: SharedMemory) -> None:
        self.memory = memory
        assert memory.buf is not None
        self.__array_interface__ = np.frombuffer(memory.buf, np.uint8).__array_interface__


def bytes_of(name: str) -> Array:
    _mapped[name] = mapping = _mapped.pop(name, None) or _Mapping(SharedMemory(name))
    for old in list(_mapped)[:-_MOST_MAPPED]:
        _mapped.pop(old, None)
    return np.asarray(mapping)


def unmap_all_but(names: list[str]) -> None:
    for name in _mapped.keys() - names:
        del _mapped[name]


def _created(name: str, size: int) -> SharedMemory:
    """Tell the tracker first. A worker ends with its parent, which may be killed just now."""
    if sys.platform == "win32":
        return SharedMemory(name, create=True, size=size)
    resource_tracker.register(f"/{name}", "shared_memory")
    try:
        return SharedMemory(name, create=True, size=size)
    except OSError:
        resource_tracker.unregister(f"/{name}", "shared_memory")
        raise


def _make(name: str, size: int) -> None:
    _mapped[name] = _Mapping(_created(name, size))
    if sys.platform == "linux":  # There a lack of room would later kill us, with SIGBUS.
        try:
            with open(f"{_LINUX_FOLDER}/{name}", "r+b") as file:
                os.posix_fallocate(file.fileno(), 0, size)
        except OSError as error:
            _remove(name)
            cause = f"{_LINUX_FOLDER} has no room for {size:,} more bytes (Docker's --shm-size)"
            raise OSError(error.errno, cause) from None


def _remove(name: str) -> None:
    with contextlib.suppress(OSError, ValueError):  # It was never made.
        mapping = _mapped.pop(name, None)
        (mapping.memory if mapping else SharedMemory(name)).unlink()


class Packer:
    """Puts one value into its room."""

    def __init__(self, room: Room) -> None:
        self._room, self._used = room, 0
        self._bytes = bytes_of(room.slab) if room.slab else np.empty(0, np.uint8)

    def allocate(self, size: int) -> Array:
        """Do as `new_buffer`. An array that is made in this buffer needs no copy to be packed."""
        start, stop = self._used, self._used + padded_size(size)
        self._used = stop + -stop % ALIGNMENT
        return self._bytes[start:stop] if stop <= len(self._bytes) else new_buffer(size)

    def pack(self, value: object) -> Parcel:
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(value, 5, buffer_callback=buffers.append)
        views = [memoryview(rest), *(buffer.raw() for buffer in buffers)]
        parts = [np.frombuffer(view, np.uint8) for view in views]
        if parcel := self._placed(parts):
            return parcel
        _make(larger := self._room.spare, self._used + self._used // 4 + _SPARE_BYTES)
        parcel = Packer(Room(larger, larger))._placed(parts)
        assert parcel is not None
        return parcel

    def _placed(self, parts: list[Array]) -> Parcel | None:
        origin, room = self._bytes.ctypes.data, len(self._bytes)
        starts = np.array([part.ctypes.data - origin for part in parts], np.int64)
        sizes = np.array([len(part) for part in parts], np.int64)
        outside = np.flatnonzero((starts < 0) | (starts >= room))
        taken = sizes + -sizes % ALIGNMENT
        starts[outside] = self._used + taken[outside].cumsum() - taken[outside]
        table = np.array([starts, starts + sizes])
        start = self._used + int(taken[outside].sum())
        if self._room.slab is None or start + table.nbytes > room:
            self._used = int(taken.sum()) + table.nbytes
            return None
        for number in outside.tolist():
            self._bytes[slice(*table[:, number])] = parts[number]
        self._bytes[start : start + table.nbytes] = table.view(np.uint8).ravel()
        return Parcel(self._room.slab, start, start + table.nbytes)


def unpacked(data: Array, parcel: Parcel) -> Any:
    """Load the value from its slab's bytes. Its arrays are views of them."""
    starts, stops = data[parcel.start : parcel.stop].view(np.int64).reshape(2, -1).tolist()
    rest, *buffers = (data[start:stop] for start, stop in zip(starts, stops, strict=True))
    return pickle.loads(rest.data, buffers=buffers)


class Slab:
    """A name. Any memory under it is removed by `remove()`, when this is dropped, or at exit."""

    def __init__(self) -> None:
        self.name = f"tfr_{os.urandom(8).hex()}"
        self.remove = Finalize(self, _remove, [self.name], exitpriority=0)


class Stock:
    """The slabs that one process owns. It keeps up to `most_free` that are not in use."""

    def __init__(self, most_free: int) -> None:
        self.slabs: weakref.WeakValueDictionary[str, Slab] = weakref.WeakValueDictionary()
        self.free: deque[Slab] = deque(maxlen=most_free)
        self.kept: weakref.WeakSet[Loan] = weakref.WeakSet()

    def in_use(self) -> list[Slab]:
        return [slab for each in self.slabs.valuerefs() if (slab := each())]

    def remove_all(self) -> None:
        """Remove their names. Arrays that are still in use stay whole."""
        for slab in self.in_use():
            slab.remove()
        self.slabs.clear()
        self.free.clear()


class Loan:
    """A room in a stock. Its slab goes back when the loan and all its arrays are dropped."""

    def __init__(self, stock: Stock) -> None:
        self._stock, self._forks = stock, len(_forks)
        self._slab: Slab | None = None
        with contextlib.suppress(IndexError):
            self._slab = stock.free.pop()
        spare = Slab()
        self._spare: Slab | None = stock.slabs.setdefault(spare.name, spare)
        self.room = Room(self._slab.name if self._slab else None, spare.name)

    def __del__(self, forks: list[None] = _forks) -> None:  # Globals may be gone at exit.
        is_private = self._forks == len(forks)  # A child that was forked has its arrays too.
        # If the garbage collector has found it with this loan, it is removed already.
        if self._slab and is_private and self._slab.name in self._stock.slabs:
            self._stock.free.append(self._slab)

    def settle(self, parcel: Parcel) -> None:
        """Keep the slab that the value was packed into, and give up the other."""
        if parcel.slab == self.room.spare:
            self._slab = self._spare
            if os.name == "nt":  # There it would go when the worker that made it lets go.
                bytes_of(parcel.slab)
        self._spare = None

    def value(self, parcel: Parcel) -> Any:
        """Unpack a value that is the caller's to keep. For a caller who keeps many, copy it."""
        if len(self._stock.kept) >= _MOST_KEPT:
            (copy := new_buffer(parcel.stop))[: parcel.stop] = bytes_of(parcel.slab)[: parcel.stop]
            return unpacked(copy, parcel)
        self._stock.kept.add(self)
        self._bytes = _own_bytes(parcel)
        self.__array_interface__ = self._bytes.__array_interface__
        return unpacked(np.asarray(self), parcel)


def _own_bytes(parcel: Parcel) -> Array:
    """Map a slab so that a forked child's changes stay its own, where the system can."""
    if sys.platform != "linux":
        return bytes_of(parcel.slab)
    with open(f"{_LINUX_FOLDER}/{parcel.slab}", "rb", buffering=0) as file:
        return np.frombuffer(mmap.mmap(file.fileno(), parcel.stop, access=mmap.ACCESS_COPY), "u1")
