"""A private folder in which output is built, held by one writer at a time."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import weakref

from .local import Location

LOCK = "lock"
_HELD: weakref.WeakSet[Staging] = weakref.WeakSet()


def unique_name() -> str:
    return os.urandom(8).hex()


class Staging:
    """Locally, the lock is the kernel's and ends with the process, however that dies.

    An object store has no locks. There the newest writer's token wins, and an earlier writer
    fails when it comes to commit.
    """

    def __init__(self, folder: Location, output: Location) -> None:
        self._descriptor: int | None = None
        self.folder, self._output = folder, output
        self._lock = folder.child(LOCK)
        self._token = unique_name().encode()
        self._made: list[str] = []
        self._process = os.getpid()
        if folder.is_remote:
            self._lock.write_bytes(self._token)
            return
        try:
            while self._descriptor is None:
                self._try_to_lock()
        except BaseException:
            self._remove_empty_folders()
            raise
        _HELD.add(self)

    def __del__(self) -> None:
        self._unlock()  # An interrupt may strike before anyone is ready to release it.

    def _try_to_lock(self) -> None:
        path = self.folder.path
        while not os.path.lexists(path):
            self._made.append(path)
            path = os.path.dirname(path)
        os.makedirs(self.folder.path, exist_ok=True)
        try:
            descriptor = os.open(self._lock.path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:
            return  # The last holder has just removed the folder.
        try:
            if not _lock(descriptor):
                raise OSError(errno.EBUSY, "another writer is at work here", str(self._output))
            with contextlib.suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(descriptor), os.stat(self._lock.path)):
                    self._descriptor = descriptor
        finally:
            if self._descriptor is None:
                os.close(descriptor)

    def _is_held(self) -> bool:
        if not self.folder.is_remote:
            return self._descriptor is not None
        try:
            return self._process == os.getpid() and self._lock.read_start(64) == self._token
        except FileNotFoundError:
            return False

    def check_held(self) -> None:
        if not self._is_held():
            raise OSError(errno.EBUSY, "another writer has taken over", str(self._output))

    def clear(self) -> None:
        listing = self.folder.listing()
        listing.pop(LOCK, None)
        self.folder.remove_children(listing)

    def release(self, *, keep_files: bool = False) -> None:
        """Remove the folder unless it has files to keep, and any empty folder made for it."""
        if not self._is_held():
            return
        try:
            if not keep_files:
                self.clear()
            if os.name != "posix":
                self._unlock()  # Windows cannot remove an open file.
            self._lock.remove()
            if self.folder.is_remote and not keep_files:
                self.folder.remove_tree()
        finally:
            self._unlock()
            self._remove_empty_folders()

    def _unlock(self) -> None:
        if self._descriptor is not None:
            descriptor, self._descriptor = self._descriptor, None
            os.close(descriptor)

    def _remove_empty_folders(self) -> None:
        for path in [] if self.folder.is_remote else [self.folder.path, *self._made]:
            with contextlib.suppress(OSError):
                os.rmdir(path)


def _lock(descriptor: int) -> bool:
    try:
        if sys.platform == "win32":
            import msvcrt

            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Some network file systems have no locks, and writing must still work there.
        return error.errno in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)
    return True


def _forget_locks() -> None:
    """A forked child must not keep its parent's locks alive, or clear up its parent's files."""
    for staging in _HELD:
        staging._unlock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_locks)
