"""A private folder in which output is built, held by one writer at a time."""

from __future__ import annotations

import contextlib
import errno
import os
from typing import TYPE_CHECKING

from .local import Location

if TYPE_CHECKING:
    from filelock import BaseFileLock as FileLock

LOCK = "lock"
PLAN = "plan.json"


def unique_name() -> str:
    return os.urandom(8).hex()


class Staging:
    """Makes the folder and takes its lock, or raises if another writer has it.

    A local lock is the kernel's, and ends with the process however that dies. Object stores and
    some network file systems have no locks. There the newest writer's token wins, and an earlier
    writer fails at its commit.
    """

    def __init__(self, folder: Location, output: Location) -> None:
        output.check_writable()
        self.folder, self._output = folder, output
        self._lock_file = folder.child(LOCK)
        self._token = unique_name().encode()
        self._made: list[str] = []
        self._process, self._is_released = os.getpid(), False
        try:
            self._lock = None if folder.is_remote else self._local_lock()
            if self._lock is None:
                self._lock_file.write_bytes(self._token)
        except BaseException:
            self._remove_empty_folders()
            raise

    def _local_lock(self) -> FileLock | None:
        """Take the lock, or return None if the file system has none."""
        import filelock  # Late: it is slow to import.

        path = self.folder.path
        while not os.path.lexists(path) and path not in self._made:  # A drive may be missing too.
            self._made.append(path)
            path = os.path.dirname(path)
        # `makedirs` raises this even with `exist_ok`, if another writer removes the folder.
        with contextlib.suppress(FileExistsError):
            os.makedirs(self.folder.path)
        if os.path.isfile(self.folder.path):
            raise FileExistsError(errno.EEXIST, "a file is in the way", str(self.folder))
        # A soft lock is only a file, which would outlive a writer that is killed.
        lock = filelock.FileLock(self._lock_file.path, thread_local=False, fallback_to_soft=False)
        try:
            lock.acquire(blocking=False)
        except (filelock.Timeout, FileNotFoundError, FileExistsError):
            # The last two come from making the folder while its holder removes it.
            raise OSError(
                errno.EBUSY, "another writer is at work here", str(self._output)
            ) from None
        except (OSError, NotImplementedError):
            # File systems without locks differ in their errno. After a real fault, writing the
            # token fails too.
            return None
        return lock

    def is_held(self) -> bool:
        # A forked child must not clear up its parent's files.
        if self._process != os.getpid() or self._is_released:
            return False
        try:
            return self._lock is not None or self._lock_file.read_start(64) == self._token
        except FileNotFoundError:
            return False

    def check_held(self) -> None:
        if not self.is_held():
            raise OSError(errno.EBUSY, "another writer has taken over", str(self._output))

    def clear(self) -> None:
        listing = self.folder.listing()
        listing.pop(LOCK, None)
        if listing.pop(PLAN, None) is not None:
            # First, since a plan marks the other files as resumable.
            self.folder.child(PLAN).remove()
        self.folder.remove_children(listing)

    def release(self, *, keep_files: bool = False) -> None:
        """Unlock, delete the files unless `keep_files`, and remove any folders left empty."""
        if not self.is_held():
            return
        try:
            if not keep_files:
                self.clear()
            if os.name != "posix":
                self._unlock()  # Windows cannot remove an open file.
            self._lock_file.remove()
            if self.folder.is_remote and not keep_files:
                self.folder.remove_tree()
        except PermissionError:
            if self.folder.is_remote or os.name == "posix":
                raise
            # A staged file is still open, as after Ctrl-C. The next write clears it away.
        finally:
            self._unlock()
            self._remove_empty_folders()

    def _unlock(self) -> None:
        self._is_released = True
        if self._lock is not None:
            self._lock.release()

    def _remove_empty_folders(self) -> None:
        for path in [] if self.folder.is_remote else [self.folder.path, *self._made]:
            with contextlib.suppress(OSError):
                os.rmdir(path)
