"""Write a file so that it appears whole or not at all. `_write.commit` does so for a dataset."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import IO

from .._hints import option
from .fs.local import Location
from .fs.staging import Staging, unique_name
from .names import forget_file, staging_name


def already_there(output: Location) -> FileExistsError:
    return FileExistsError(
        errno.EEXIST, f"it exists; pass {option('overwrite', True)} to replace it", str(output)
    )


class AtomicFile:
    """A file that appears at `target`, whole, on `commit`, and otherwise not at all."""

    def __init__(self, target: Location, overwrite: bool) -> None:
        if target.is_folder():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(target))
        self._target = target
        self._staging = Staging(target.parent.child(staging_name(target.name)), target)
        try:
            self._replacing = target.stamp() is not None
            if self._replacing and not overwrite:
                raise already_there(target)
            self.temporary = self._staging.folder.child(unique_name())
            self.file = self.temporary.create()
        except BaseException:
            self._staging.release(keep_files=True)
            raise

    def commit(self) -> None:
        try:
            if self._replacing:
                self.temporary.sync_file(self.file)
            self.file.close()
            self._staging.check_held()
            self.temporary.rename(self._target)
            forget_file(self._target)
        finally:
            self.abort()

    def abort(self) -> None:
        with contextlib.suppress(OSError):  # A full disk fails the close too.
            self.file.close()
        self._staging.release()


@contextlib.contextmanager
def whole_or_nothing(target: Location, overwrite: bool) -> Iterator[IO[bytes]]:
    """Yield a file to fill, which appears at `target` unless the block raises."""
    atomic = AtomicFile(target, overwrite)
    try:
        yield atomic.file
        atomic.commit()
    finally:
        atomic.abort()
