"""A process pool that outlives an epoch, and passes arguments and results in shared memory."""

from __future__ import annotations

import os
import pickle
import threading
import uuid
import weakref
from collections.abc import Callable, Collection
from concurrent.futures import BrokenExecutor, Future
from functools import partial
from multiprocessing.util import Finalize
from typing import Any, NamedTuple

from .._codec.buffers import Allocate
from .shared_memory import (
    Destination,
    Lease,
    PackedValue,
    Packer,
    SegmentPool,
    bytes_of,
    unmap_all_but,
    unpacked,
)
from .spawning import Executor
from .threads import check_not_forked
from .user_code import KnownCode

WorkerFunction = Callable[
    [Any, Allocate], object
]  # It may make the arrays of its result with `Allocate`.

_DIED = "a worker process has died. The system may have killed it for lack of memory."
_JOBS_KEPT = _SPARE_SEGMENTS = 4
# Pools for each owner, since training, validation and test may differ in `workers`.
_POOLS_HELD = 3
_BEFORE_QUEUES_CLOSE = 20  # A priority among multiprocessing's finalizers.

_starting = threading.RLock()
_pools: weakref.WeakValueDictionary[tuple[int, int], Pool] = weakref.WeakValueDictionary()
_owners: weakref.WeakKeyDictionary[object, list[Pool]] = weakref.WeakKeyDictionary()
_jobs: dict[uuid.UUID, WorkerFunction] = {}  # In a worker.


class WorkerFailed(Exception):
    """A call failed, or could not be made.

    It holds only a message, since not every error pickles.
    """


class WorkerDied(RuntimeError):
    pass


class Sent(NamedTuple):
    """A value in shared memory. Its segment is not reused while this object exists."""

    lease: Lease
    packed: PackedValue


class Call(NamedTuple):
    reply: Future[Sent]
    process: int

    def result(self) -> Any:
        check_not_forked(self.process)
        lease, packed = self.reply.result()
        try:
            return lease.value(packed)
        except OSError as error:
            raise WorkerFailed(str(error)) from None

    def result_bytes(self) -> int:
        return self.reply.result().packed.stop


def pool_for(owner: object, count: int, *, runs_user_code: bool = False) -> Pool:
    """Return a pool of `count` processes. It lasts as long as any of its owners."""
    key = os.getpid(), count
    with _starting:
        pool = _pools.get(key)
        if pool is None or pool.executor.is_broken() or (runs_user_code and pool.is_stale()):
            try:
                pool = _pools[key] = Pool(count)
            except (OSError, NotImplementedError) as error:  # Its locks need shared memory too.
                raise WorkerFailed(f"the processes could not start: {error}") from None
            pool.is_stale()
        others = [each for each in _owners.get(owner, ()) if each.count != count]
        _owners[owner] = [pool, *others][:_POOLS_HELD]
        return pool


def release(owner: object) -> None:
    """Close the pools that have no other owner."""
    with _starting:
        own = _owners.pop(owner, [])
        held = [pool for pools in list(_owners.values()) for pool in pools]
        for pool in own:
            if pool not in held:
                pool.close()


class Pool:
    def __init__(self, count: int) -> None:
        self.count, self.executor, self._process = count, Executor(count), os.getpid()
        self.is_stale, self._sending = KnownCode().has_changed, threading.Lock()
        self._stocks = self._jobs, self._arguments, self._replies = [
            SegmentPool(count + _SPARE_SEGMENTS) for _ in range(3)
        ]
        closing = (self.executor, self._stocks)
        self.close = Finalize(self, _close, closing, exitpriority=_BEFORE_QUEUES_CLOSE)

    def caller(self, job: WorkerFunction) -> Callable[[Callable[[Allocate], object]], Call]:
        """Send a job to the workers once, and return a function that calls it.

        That function takes a callback, which builds the argument directly in shared memory.
        """
        pickled, sent = pickle.dumps(job), None

        def call(make_argument: Callable[[Allocate], object]) -> Call:
            nonlocal sent
            check_not_forked(self._process)
            try:
                sent = sent or _send(self._jobs, lambda _: pickled)
                argument = _send(self._arguments, make_argument)
            except OSError as error:
                raise WorkerFailed(str(error)) from None
            # So that no call carries an older list of live segments than the call before it.
            with self._sending:
                return self._start(key, sent, argument)

        key = uuid.uuid4()
        return call

    def _start(self, key: uuid.UUID, job: Sent, argument: Sent) -> Call:
        lease, reply = Lease(self._replies), Future[Sent]()
        live = [segment.name for stock in self._stocks for segment in stock.in_use()]
        running = self.executor.submit(_run, key, job.packed, argument.packed, lease.room, live)
        running.add_done_callback(partial(_receive, reply, [lease, job.lease, argument.lease]))
        return Call(reply, self._process)


def _send(stock: SegmentPool, make: Callable[[Allocate], object]) -> Sent:
    lease = Lease(stock)
    packer = Packer(lease.room)
    lease.settle(packed := packer.pack(make(packer.allocate)))
    return Sent(lease, packed)


def _receive(reply: Future[Sent], held: list[Lease], running: Future[PackedValue | str]) -> None:
    """Complete `reply` when a worker is done. Until then, `held` keeps its segments from reuse."""
    lease = held[0]
    held.clear()
    if running.cancelled() or isinstance(running.exception(), BrokenExecutor):
        reply.set_exception(WorkerDied(_DIED))
    elif isinstance(packed := running.exception() or running.result(), PackedValue):
        try:
            lease.settle(packed)
        except FileNotFoundError:  # On Windows, a new segment goes when its worker does.
            reply.set_exception(WorkerDied(_DIED))
        except Exception as error:  # Raised from a callback, it would leave `reply` open for ever.
            reply.set_exception(WorkerFailed(str(error)))
        else:
            reply.set_result(Sent(lease, packed))
    else:
        reply.set_exception(WorkerFailed(str(packed)))


def _close(executor: Executor, stocks: Collection[SegmentPool]) -> None:
    executor.close()
    for stock in stocks:
        stock.remove_all()


def _run(
    key: uuid.UUID, job: PackedValue, argument: PackedValue, room: Destination, live: list[str]
) -> PackedValue | str:
    """Run a call in a worker. Return where the result is packed, or an error message.

    The reply through the pipe is short, since a worker killed during a long one would hang the
    pool.
    """
    unmap_all_but(live)
    try:
        if key not in _jobs:
            _jobs[key] = pickle.loads(_value_of(job))
            for old in list(_jobs)[:-_JOBS_KEPT]:
                del _jobs[old]
        packer = Packer(room)
        return packer.pack(_jobs[key](_value_of(argument), packer.allocate))
    except BaseException as error:
        return f"{type(error).__name__}: {error}"[:300]


def _value_of(packed: PackedValue) -> Any:
    return unpacked(bytes_of(packed.segment), packed)
