"""`Location`: a local path, with the file-system calls that we use. `remote` does URLs."""

from __future__ import annotations

import contextlib
import errno
import fnmatch
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import repeat
from typing import IO, Any, NamedTuple

from ..._codec.buffers import Array, offsets_of
from ..._codec.spans import Spans

PathLike = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None

_SEPARATORS = os.sep + (os.altsep or "")
_WINDOWS_BAD_NAME = 123  # ERROR_INVALID_NAME, as for `*` or `?`, which no Windows name has.
_WINDOWS_PAUSES = (0.02, 0.05, 0.1, 0.2, 0.5)
# What FUSE mounts, CIFS and Cray's DVS (524) answer where they cannot sync.
_NO_SYNC = {errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EOPNOTSUPP, errno.EBADF, 524}


class Stamp(NamedTuple):
    """A file's size, modification time and identity. The stamp changes whenever the file does."""

    size: int
    modified: float
    identity: str


def _stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime, f"{status.st_ino}-{status.st_mtime_ns}")


class Location:
    """A local file or folder. It prints as it was given, and survives a change of directory."""

    is_remote = False

    @property
    def is_concurrent(self) -> bool:
        """Whether requests gain by being made in threads."""
        return False

    def __init__(self, given: str, path: str | None = None) -> None:
        self.given = given  # Reopens the location, unlike a URL's `str`, which hides its secrets.
        self.path = path or os.path.abspath(os.path.expanduser(given))

    def __str__(self) -> str:
        return self.given

    @cached_property
    def name(self) -> str:
        return os.path.basename(self.path)

    @cached_property
    def parent(self) -> Location:
        given, name = os.path.split(self.given.rstrip(_SEPARATORS))
        parent = os.path.dirname(self.path)
        return Location(given if name == self.name else parent, parent)

    def child(self, name: str) -> Location:
        return Location(os.path.join(self.given, name), os.path.join(self.path, name))

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def stamp(self) -> Stamp | None:
        """Return the file's size, time and identity, or None if there is no such file."""
        try:
            return _stamp(os.stat(self.path))
        except OSError as error:
            if _is_absence(error):
                return None
            raise

    def stamp_of(self, file: IO[bytes]) -> Stamp:
        """Return the stamp of an open file, even if its path now names another file."""
        return _stamp(os.fstat(file.fileno()))

    def fingerprint(self) -> str:
        return repr((self.path, self.stamp()))

    def listing(self) -> dict[str, bool]:
        """Return the names in this folder, and whether each is a folder. Empty if there is none."""
        try:
            with os.scandir(self.path) as entries:
                return {entry.name: entry.is_dir() for entry in entries}
        except OSError as error:
            if _is_absence(error):
                return {}
            raise

    @property
    def has_pattern(self) -> bool:
        return is_pattern(self.given)

    def glob(self) -> list[Location]:
        """Return the paths that match this pattern, by the same rules on every platform and store.

        Letter case counts, a wildcard passes over hidden names, and a leading folder that exists
        is no pattern: `run[1]/*` does not look in `run1`.
        """
        pattern = self if self.is_remote else Location(os.path.expanduser(self.given))
        only_folders = self.given.endswith(tuple(_SEPARATORS))
        return [match for match, is_folder in pattern._matches() if is_folder or not only_folders]

    def _matches(self) -> Iterator[tuple[Location, bool]]:
        if not self.has_pattern:
            if (is_folder := self.is_folder()) or self.stamp():
                yield self, is_folder
            return
        parent = self.parent
        is_literal = not parent.has_pattern or parent.is_folder()
        for folder, is_folder in [(parent, True)] if is_literal else parent._matches():
            if is_folder and self.name == "**":
                yield from folder._tree()
            elif is_folder:
                yield from folder._children(self.name)

    def _children(self, pattern: str) -> list[tuple[Location, bool]]:
        try:
            listing = self.listing()
        except PermissionError:
            if self.is_remote:
                raise
            return []  # Such as lost+found.
        return [
            (self.child(name), is_folder)
            for name, is_folder in listing.items()
            if fnmatch.fnmatchcase(name, pattern) and (name[0] != "." or pattern[0] == ".")
        ]

    def _tree(self) -> Iterator[tuple[Location, bool]]:
        yield self, True
        for child, is_folder in self._children("*"):
            yield from child._tree() if is_folder else [(child, False)]

    def open(self, stamp: Stamp | None = None) -> IO[bytes]:
        """Open the file for reading. Passing a fresh `stamp` saves a request to a remote store."""
        return open(self.path, "rb", buffering=0)

    def expect_whole(self, file: IO[bytes]) -> None:
        """Hint that the whole file will be read, so that a store can start sending it."""

    def expect_parts(self, file: IO[bytes], size: int) -> None:
        """Hint that reads will be of `size` bytes, so that nothing more is read ahead."""
        if hasattr(os, "posix_fadvise"):
            with contextlib.suppress(OSError):  # It is only advice.
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)

    def fetch_ahead(self, file: IO[bytes], size: int) -> bool:
        """Have the system read a local file's next bytes in the background, if it can."""
        if hasattr(os, "posix_fadvise"):
            with contextlib.suppress(OSError):
                os.posix_fadvise(file.fileno(), file.tell(), size, os.POSIX_FADV_WILLNEED)
                return True
        return False

    def read_range(self, file: IO[bytes], offset: int, target: memoryview) -> int:
        """Fill `target` from the open file, and return how many bytes there were."""
        file.seek(offset)
        return fill(file, target)

    def read_ranges(self, file: IO[bytes], offsets: Array, sizes: Array, target: Array) -> bool:
        """Read many ranges end to end into `target`. Return False if the file is too short."""
        parts, starts = Spans.between(target, offsets_of(sizes)), offsets.tolist()
        if hasattr(os, "preadv"):
            counts = list(map(os.preadv, repeat(file.fileno()), zip(parts.views()), starts))
            if counts == sizes.tolist():
                return True
        for start, part in zip(starts, parts.views(), strict=True):
            file.seek(start)
            if fill(file, part) != len(part):
                return False
        return True

    def read_start(self, size: int) -> bytes:
        start = bytearray(size)
        with self.open() as file:
            return bytes(start[: fill(file, memoryview(start))])

    def check_writable(self) -> None:
        """Raise, before anything is written, if a commit could not be made here."""

    def check_not_open(self) -> None:
        """Raise if an open handle would stop this file from being replaced, as on Windows only."""
        if os.name == "nt":
            with contextlib.suppress(FileNotFoundError):
                _when_closed(os.rename, self.path, self.path)

    def create(self) -> IO[bytes]:
        return open(self.path, "wb")

    def write_bytes(self, content: bytes, *, durable: bool = False) -> None:
        with self.create() as file:
            file.write(content)
            if durable:
                self.sync_file(file)

    def sync_file(self, file: IO[bytes]) -> None:
        file.flush()
        _sync(file.fileno())

    def sync_folder(self) -> None:
        if os.name == "posix":
            with contextlib.suppress(PermissionError):  # A folder that may be written and not read.
                descriptor = os.open(self.path, os.O_RDONLY)
                try:
                    _sync(descriptor)
                finally:
                    os.close(descriptor)

    def rename(self, target: Location) -> None:
        _when_closed(os.replace, self.path, target.path)

    def remove(self) -> None:
        """Remove this file, if it is there."""
        try:
            _when_closed(os.unlink, self.path)
        except FileNotFoundError:
            return

    def for_each(self, action: Callable[[Any], object], items: Iterable[Any]) -> list[object]:
        """Call `action` on each item: one by one for local files, and in threads for a store."""
        return [action(item) for item in items]

    def remove_children(self, listing: Mapping[str, bool]) -> None:
        def remove(name: str) -> None:
            (self.child(name).remove_tree if listing[name] else self.child(name).remove)()

        self.for_each(remove, listing)

    def remove_tree(self) -> None:
        import shutil  # Late: it is slow to import.

        shutil.rmtree(self.path)


def is_pattern(text: str) -> bool:
    return any(character in text for character in "*?[")


def _is_absence(error: OSError) -> bool:
    is_bad_name = getattr(error, "winerror", None) == _WINDOWS_BAD_NAME
    return is_bad_name or isinstance(error, FileNotFoundError | NotADirectoryError)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in _NO_SYNC:
            raise


def _when_closed(change: Callable[..., None], *paths: str) -> None:
    """Rename or remove, retrying briefly on Windows, where a virus scanner may hold the file."""
    if os.name != "nt":
        return change(*paths)
    for pause in _WINDOWS_PAUSES:
        with contextlib.suppress(PermissionError):
            return change(*paths)
        time.sleep(pause)
    try:
        return change(*paths)
    except PermissionError as error:
        why = f"{error.strerror}. Close whatever reads it, such as an iterator that is half used"
        raise PermissionError(errno.EACCES, why, paths[-1]) from None


def fill(file: Any, view: memoryview) -> int:
    """Read until `view` is full or the file ends: one read may stop short of both."""
    done = 0
    while done < len(view):
        if hasattr(file, "readinto"):
            count = file.readinto(view[done:])
        else:
            data = file.read(len(view) - done)
            count = len(data)
            view[done : done + count] = data
        if count is None:
            raise BlockingIOError("a non-blocking file has no data yet")
        if not count:
            break
        done += count
    return done
