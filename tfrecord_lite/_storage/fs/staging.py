"""A private folder in which output is built, held by one writer at a time."""

from __future__ import annotations

import contextlib
import errno
import os

from .local import Location

LOCK = "lock"
# Some network file systems have no locks, and writing must still work there.
_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


def unique_name() -> str:
    return os.urandom(8).hex()


class Staging:
    """Makes the folder and takes its lock, or raises if another writer has it.

    A local lock is the kernel's, and ends with the process however that dies. An object store has
    no locks. There the newest writer's token wins, and an earlier writer fails at its commit.
    """

    def __init__(self, folder: Location, output: Location) -> None:
        self.folder, self._output = folder, output
        self._lock_file = folder.child(LOCK)
        self._token = unique_name().encode()
        self._made: list[str] = []
        self._process = os.getpid()
        if folder.is_remote:
            self._lock_file.write_bytes(self._token)
            return
        try:
            self._lock_locally()
        except BaseException:
            self._remove_empty_folders()
            raise
        self._is_released = False

    def _lock_locally(self) -> None:
        import filelock  # Late: it is slow to import.

        path = self.folder.path
        while not os.path.lexists(path):
            self._made.append(path)
            path = os.path.dirname(path)
        with contextlib.suppress(
            FileExistsError
        ):  # Even with `exist_ok`, if it is removed at once.
            os.makedirs(self.folder.path)
        # A soft lock is only a file, which would outlive a writer that is killed.
        self._lock = filelock.FileLock(
            self._lock_file.path, thread_local=False, fallback_to_soft=False
        )
        try:
            self._lock.acquire(blocking=False)
        except (filelock.Timeout, FileNotFoundError):  # Its holder may be removing the folder.
            raise OSError(
                errno.EBUSY, "another writer is at work here", str(self._output)
            ) from None
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise

    def _is_held(self) -> bool:
        if self._process != os.getpid():  # A forked child must not clear up its parent's files.
            return False
        if not self.folder.is_remote:
            return not self._is_released
        try:
            return self._lock_file.read_start(64) == self._token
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
            self._lock_file.remove()
            if self.folder.is_remote and not keep_files:
                self.folder.remove_tree()
        finally:
            self._unlock()
            self._remove_empty_folders()

    def _unlock(self) -> None:
        if not self.folder.is_remote:
            self._is_released = True
            self._lock.release()

    def _remove_empty_folders(self) -> None:
        for path in [] if self.folder.is_remote else [self.folder.path, *self._made]:
            with contextlib.suppress(OSError):
                os.rmdir(path)
