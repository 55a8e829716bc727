"""Pass values to another process through shared memory, where their arrays are used in place.

A value is pickled into a segment, with its arrays out of band, and only the segment's name goes
through the pipe. A segment is used again once nothing refers to its arrays. The parent names every
segment before it is made, and so can remove those of a worker that is killed.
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
# Each segment that a caller keeps holds an open file, and Docker's /dev/shm is small.
_MOST_KEPT = 8
# A mapping holds two open files. On Windows it holds none, and a segment lasts only while mapped.
_MOST_MAPPED = sys.maxsize if os.name == "nt" else 40

_mapped: dict[str, _Mapping] = {}  # Least recently used first.
_forks: list[None] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: _forks.append(None))


class Destination(NamedTuple):
    """Where to pack a value: the free `segment` if it fits, or else a new one named `spare`."""

    segment: str | None
    spare: str


class PackedValue(NamedTuple):
    """A packed value's segment, and the byte range there of the table of its buffers' offsets."""

    segment: str
    start: int
    stop: int


class _Mapping:
    """An open segment. `np.asarray` gives its bytes, and such an array keeps it mapped."""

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
    """Create a segment, after registering it, so that it is removed even if we are killed now."""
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
    # Reserve the pages now, or a full /dev/shm would kill us later with SIGBUS.
    if sys.platform == "linux":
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
    """Pickles one value into its `Destination`."""

    def __init__(self, room: Destination) -> None:
        self._room, self._used = room, 0
        self._bytes = bytes_of(room.segment) if room.segment else np.empty(0, np.uint8)

    def allocate(self, size: int) -> Array:
        """Like `new_buffer`, but in the segment if there is room, so that `pack` need not copy."""
        start, stop = self._used, self._used + padded_size(size)
        self._used = stop + -stop % ALIGNMENT
        return self._bytes[start:stop] if stop <= len(self._bytes) else new_buffer(size)

    def pack(self, value: object) -> PackedValue:
        buffers: list[pickle.PickleBuffer] = []
        rest = pickle.dumps(value, 5, buffer_callback=buffers.append)
        views = [memoryview(rest), *(buffer.raw() for buffer in buffers)]
        parts = [np.frombuffer(view, np.uint8) for view in views]
        if packed := self._placed(parts):
            return packed
        _make(larger := self._room.spare, self._used + self._used // 4 + _SPARE_BYTES)
        packed = Packer(Destination(larger, larger))._placed(parts)
        assert packed is not None
        return packed

    def _placed(self, parts: list[Array]) -> PackedValue | None:
        origin, room = self._bytes.ctypes.data, len(self._bytes)
        starts = np.array([part.ctypes.data - origin for part in parts], np.int64)
        sizes = np.array([len(part) for part in parts], np.int64)
        outside = np.flatnonzero((starts < 0) | (starts >= room))
        taken = sizes + -sizes % ALIGNMENT
        starts[outside] = self._used + taken[outside].cumsum() - taken[outside]
        table = np.array([starts, starts + sizes])
        start = self._used + int(taken[outside].sum())
        if self._room.segment is None or start + table.nbytes > room:
            self._used = int(taken.sum()) + table.nbytes
            return None
        for number in outside.tolist():
            self._bytes[slice(*table[:, number])] = parts[number]
        self._bytes[start : start + table.nbytes] = table.view(np.uint8).ravel()
        return PackedValue(self._room.segment, start, start + table.nbytes)


def unpacked(data: Array, packed: PackedValue) -> Any:
    """Unpickle a value from its segment's bytes, `data`. The value's arrays are views of `data`."""
    starts, stops = data[packed.start : packed.stop].view(np.int64).reshape(2, -1).tolist()
    rest, *buffers = (data[start:stop] for start, stop in zip(starts, stops, strict=True))
    return pickle.loads(rest.data, buffers=buffers)


class Segment:
    """The name of a shared memory segment. It is unlinked by `remove()`, or when dropped."""

    def __init__(self) -> None:
        self.name = f"tfr_{os.urandom(8).hex()}"
        self.remove = Finalize(self, _remove, [self.name], exitpriority=0)


class SegmentPool:
    """The segments that one process owns. It keeps up to `most_free` that are not in use."""

    def __init__(self, most_free: int) -> None:
        self.segments: weakref.WeakValueDictionary[str, Segment] = weakref.WeakValueDictionary()
        self.free: deque[Segment] = deque(maxlen=most_free)
        self.kept: weakref.WeakSet[Lease] = weakref.WeakSet()

    def in_use(self) -> list[Segment]:
        return [segment for each in self.segments.valuerefs() if (segment := each())]

    def remove_all(self) -> None:
        """Unlink all the segments. Arrays that are still in use stay valid."""
        for segment in self.in_use():
            segment.remove()
        self.segments.clear()
        self.free.clear()


class Lease:
    """A segment borrowed from a pool, and returned once the lease and its arrays are dropped."""

    def __init__(self, stock: SegmentPool) -> None:
        self._stock, self._forks = stock, len(_forks)
        self._segment: Segment | None = None
        with contextlib.suppress(IndexError):
            self._segment = stock.free.pop()
        spare = Segment()
        self._spare: Segment | None = stock.segments.setdefault(spare.name, spare)
        self.room = Destination(self._segment.name if self._segment else None, spare.name)

    def __del__(self, forks: list[None] = _forks) -> None:  # Globals may be gone at exit.
        # After a fork, the child may still use the segment's arrays.
        is_private = self._forks == len(forks)
        # If the segment was garbage-collected along with this lease, it is already unlinked.
        if self._segment and is_private and self._segment.name in self._stock.segments:
            self._stock.free.append(self._segment)

    def settle(self, packed: PackedValue) -> None:
        """Keep the segment that the value was packed into, and give up the other."""
        if packed.segment == self.room.spare:
            self._segment = self._spare
            # Map it now: Windows frees a segment once the worker that made it unmaps it.
            # If that happens while Python opens it, we get a new segment of zeros.
            if os.name == "nt" and not bytes_of(packed.segment)[packed.start : packed.stop].any():
                raise FileNotFoundError(packed.segment)
        self._spare = None

    def value(self, packed: PackedValue) -> Any:
        """Unpack a value for the caller to keep, as a copy if many segments are kept already."""
        if len(self._stock.kept) >= _MOST_KEPT:
            (copy := new_buffer(packed.stop))[: packed.stop] = bytes_of(packed.segment)[
                : packed.stop
            ]
            return unpacked(copy, packed)
        self._stock.kept.add(self)
        self._bytes = _own_bytes(packed)
        self.__array_interface__ = self._bytes.__array_interface__
        return unpacked(np.asarray(self), packed)


def _own_bytes(packed: PackedValue) -> Array:
    """Map a segment copy-on-write where possible, so that a forked child's changes stay private."""
    if sys.platform != "linux":
        return bytes_of(packed.segment)
    with open(f"{_LINUX_FOLDER}/{packed.segment}", "rb", buffering=0) as file:
        return np.frombuffer(mmap.mmap(file.fileno(), packed.stop, access=mmap.ACCESS_COPY), "u1")
