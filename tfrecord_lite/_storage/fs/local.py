"""A path, and the few file-system calls that we make on one. `remote` has them for URLs."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from itertools import repeat
from typing import IO, Any, NamedTuple

from ..._codec.buffers import Array, offsets_of
from ..._codec.spans import Spans

PathLike = str | os.PathLike[str]
StorageOptions = Mapping[str, Any] | None


class Stamp(NamedTuple):
    """Changes whenever the file does."""

    size: int
    modified: float
    identity: str


def _stamp(status: os.stat_result) -> Stamp:
    return Stamp(status.st_size, status.st_mtime, f"{status.st_ino}-{status.st_mtime_ns}")


class Location:
    """A local file or folder. It prints as it was given, and survives a change of directory."""

    is_remote = False

    def __init__(self, shown: str, path: str | None = None) -> None:
        self.shown = shown
        self.path = path or os.path.abspath(os.path.expanduser(shown))

    def __str__(self) -> str:
        return self.shown

    @cached_property
    def name(self) -> str:
        return os.path.basename(self.path)

    @cached_property
    def parent(self) -> Location:
        shown, name = os.path.split(self.shown.rstrip(os.sep))
        parent = os.path.dirname(self.path)
        return Location(shown if name == self.name else parent, parent)

    def child(self, name: str) -> Location:
        return Location(os.path.join(self.shown, name), os.path.join(self.path, name))

    def is_folder(self) -> bool:
        return os.path.isdir(self.path)

    def stamp(self) -> Stamp | None:
        """Return the file's size, time and identity, or None if there is no such file."""
        try:
            return _stamp(os.stat(self.path))
        except (FileNotFoundError, NotADirectoryError):
            return None

    def stamp_of(self, file: IO[bytes]) -> Stamp:
        """Return the stamp of an open file, whatever has its name by now."""
        return _stamp(os.fstat(file.fileno()))

    def fingerprint(self) -> str:
        return repr((self.path, self.stamp()))

    def listing(self) -> dict[str, bool]:
        """Return the names in this folder, and whether each is a folder. Empty if there is none."""
        try:
            with os.scandir(self.path) as entries:
                return {entry.name: entry.is_dir() for entry in entries}
        except (FileNotFoundError, NotADirectoryError):
            return {}

    def glob(self) -> list[Location]:
        pattern = with_literal_folders(os.path.expanduser(self.shown), os.path.isdir)
        return [
            Location(match, os.path.abspath(match)) for match in glob.glob(pattern, recursive=True)
        ]

    def open(self) -> IO[bytes]:
        return open(self.path, "rb", buffering=0)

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

    def create(self) -> IO[bytes]:
        return open(self.path, "wb")

    def write_bytes(self, content: bytes, *, durable: bool = False) -> None:
        with self.create() as file:
            file.write(content)
            if durable:
                self.sync_file(file)

    def sync_file(self, file: IO[bytes]) -> None:
        file.flush()
        os.fsync(file.fileno())

    def sync_folder(self) -> None:
        if os.name == "posix":
            descriptor = os.open(self.path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def rename(self, target: Location) -> None:
        os.replace(self.path, target.path)

    def remove(self) -> None:
        """Remove this file, if it is there."""
        try:
            os.unlink(self.path)
        except FileNotFoundError:
            return

    def for_each(self, action: Callable[[Any], object], items: Iterable[Any]) -> list[object]:
        """Call `action` on each item: in turn here, and in threads on a store."""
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


def with_literal_folders(pattern: str, is_folder: Callable[[str], bool]) -> str:
    """Escape the leading folders that exist, so that `run[1]/*` does not look in `run1`."""
    folder = pattern
    while is_pattern(folder := folder.rpartition("/")[0]):
        if is_folder(folder):
            return glob.escape(folder) + pattern[len(folder) :]
    return pattern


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
