"""URLs, through fsspec. Every read is a range of known size, so a short one is never an end."""

from __future__ import annotations

import contextlib
import errno
import io
import os
import posixpath
import re
import time
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import IO, Any, cast

import numpy as np

from ..._codec.buffers import Array, view_of
from ..._extras import require
from .local import Location, PathLike, Stamp, StorageOptions, with_literal_folders

_URL = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]+(://|::)")
_FIRST_READ_BYTES = 2**16  # A look at a file's start should not fetch megabytes.
_LARGEST_READ_BYTES = 2**24
_RANGES_AT_ONCE = 256
_REQUESTS_AT_ONCE = 32
_RETRY_SECONDS = (0.1, 0.5, 2.0)


def is_url(text: str) -> bool:
    return bool(_URL.match(text))


def locate(path: PathLike, storage_options: StorageOptions = None) -> Location:
    text = os.fsdecode(path)
    if not text:
        raise ValueError("the path is empty")
    if text.startswith("file://"):
        return Location(text.removeprefix("file://"))
    return RemoteLocation(text, dict(storage_options or {})) if is_url(text) else Location(text)


class RemoteLocation(Location):
    """A URL, with the methods of a local path."""

    is_remote = True

    def __init__(self, url: str, options: dict[str, Any]) -> None:
        self.shown = self.path = url.rstrip("/")
        self._options = options

    def _resolve(self) -> tuple[Any, str]:
        # fsspec keeps one instance for each process, which is what makes a fork safe.
        fsspec = require("fsspec", "A URL")
        filesystem, path = fsspec.core.url_to_fs(self.path, **self._options)
        return filesystem, path

    def _fresh(self) -> tuple[Any, str]:
        """Resolve the URL with fsspec's cache cleared, since another process may have written."""
        filesystem, path = self._resolve()
        filesystem.invalidate_cache()
        return filesystem, path

    @property
    def _is_web(self) -> bool:
        return self.path.startswith(("http://", "https://"))

    @cached_property
    def name(self) -> str:
        return posixpath.basename(self.path.partition("?")[0] if self._is_web else self.path)

    @cached_property
    def parent(self) -> Location:
        path = self.path.partition("?")[0] if self._is_web else self.path
        parent = RemoteLocation(path, self._options)
        parent.shown = parent.path = path.rpartition("/")[0]
        return parent

    def child(self, name: str) -> Location:
        return RemoteLocation(f"{self.path}/{name}", self._options)

    def is_folder(self) -> bool:
        if self._is_web:  # A web server has no folders, but ours and TFDS's have a known file.
            known = map(self.child, ("_manifest.json", "dataset_info.json"))
            return "?" not in self.path and any(file.stamp() for file in known)
        filesystem, path = self._fresh()
        return bool(filesystem.isdir(path))

    def stamp(self) -> Stamp | None:
        filesystem, path = self._fresh()
        try:
            info = filesystem.info(path)
        except FileNotFoundError as error:
            if isinstance(error.__cause__, OSError):  # fsspec says this of a failed connection too.
                raise error.__cause__ from None
            return None
        if info.get("size") is None:
            raise OSError(f"{self}: the server does not give the file's size")
        changed = info.get("LastModified", info.get("mtime", info.get("created", 0)))
        seconds = changed.timestamp() if hasattr(changed, "timestamp") else changed
        version = info.get("ETag") or info.get("etag") or changed
        return Stamp(info["size"], seconds if isinstance(seconds, float) else 0.0, str(version))

    def stamp_of(self, file: IO[bytes]) -> Stamp:
        return cast(_RangedFile, file).stamp

    def listing(self) -> dict[str, bool]:
        if self._is_web:
            return {}
        filesystem, path = self._fresh()
        try:
            entries = filesystem.ls(path, detail=True)
        except FileNotFoundError:
            return {}
        return {
            posixpath.basename(entry["name"].rstrip("/")): entry["type"] == "directory"
            for entry in entries
            if entry["name"].rstrip("/") != path.rstrip("/")
        }

    def glob(self) -> list[Location]:
        filesystem, path = self._fresh()
        if self._is_web:
            return []
        matches = filesystem.glob(with_literal_folders(path, filesystem.isdir))
        return [
            RemoteLocation(filesystem.unstrip_protocol(each), self._options) for each in matches
        ]

    def open(self) -> IO[bytes]:
        stamp = self.stamp()
        if stamp is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.shown)
        return cast(IO[bytes], _RangedFile(self, stamp))

    def fetch(self, start: int, stop: int, stamp: Stamp) -> bytes:
        """Fetch exactly these bytes, with retries, or raise."""
        filesystem, path = self._resolve()
        for pause in (*_RETRY_SECONDS, None):
            try:
                data: bytes = filesystem.cat_file(path, start=start, end=stop)
                if len(data) == stamp.size:  # A web server may ignore the range.
                    return data[start:stop]
                if len(data) == stop - start:
                    return data
                raise ConnectionError(f"got {len(data)} of the {stop - start} bytes asked for")
            except (FileNotFoundError, PermissionError):
                raise
            except Exception as error:  # Each backend has exception types of its own.
                if pause is None:
                    raise OSError(f"{self}: reading at offset {start} failed: {error!r}") from error
                time.sleep(pause)
        raise AssertionError("unreachable")

    def read_range(self, file: IO[bytes], offset: int, target: memoryview) -> int:
        count = max(min(len(target), self.stamp_of(file).size - offset), 0)
        if count:
            self.read_ranges(file, np.array([offset]), np.array([count]), np.asarray(target))
        return count

    def read_ranges(self, file: IO[bytes], offsets: Array, sizes: Array, target: Array) -> bool:
        stamp = self.stamp_of(file)
        if (offsets + sizes).max(initial=0) > stamp.size:
            return False
        (filesystem, path), view, position = self._resolve(), view_of(target), 0
        for first in range(0, len(offsets), _RANGES_AT_ONCE):
            some = slice(first, first + _RANGES_AT_ONCE)
            starts, stops = offsets[some].tolist(), (offsets[some] + sizes[some]).tolist()
            results = filesystem.cat_ranges([path] * len(starts), starts, stops, on_error="return")
            for start, stop, data in zip(starts, stops, results, strict=True):
                whole = isinstance(data, bytes) and len(data) == stop - start
                data = data if whole else self.fetch(start, stop, stamp)
                view[position : (position := position + len(data))] = data
        self.check_unchanged(stamp)
        return True

    def check_unchanged(self, stamp: Stamp) -> None:
        """Raise if the object was replaced between two reads, as an open local file cannot be."""
        if self.stamp() != stamp:
            raise OSError(f"{self}: the file was replaced while it was being read")

    def create(self) -> IO[bytes]:
        filesystem, path = self._resolve()
        if _has_folders(filesystem):
            filesystem.makedirs(posixpath.dirname(path), exist_ok=True)
        return cast(IO[bytes], filesystem.open(path, "wb"))

    def sync_file(self, file: IO[bytes]) -> None:
        """Do nothing: an object is durable once its upload is complete."""

    def sync_folder(self) -> None:
        """Do nothing: a store has no folders to sync."""

    def rename(self, target: Location) -> None:
        """Copy and then remove. The target still appears whole or not at all."""
        filesystem, path = self._fresh()
        filesystem.cp_file(path, cast(RemoteLocation, target)._resolve()[1])
        filesystem.rm_file(path)

    def remove(self) -> None:
        filesystem, path = self._resolve()
        try:
            filesystem.rm_file(path)
        except FileNotFoundError:
            return

    def for_each(self, action: Callable[[Any], object], items: Iterable[Any]) -> list[object]:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(action, items))

    def remove_tree(self) -> None:
        """Remove file by file, because fsspec's `rm` takes a name for a pattern."""
        self.remove_children(self.listing())
        filesystem, path = self._fresh()
        if _has_folders(filesystem):
            with contextlib.suppress(FileNotFoundError):
                filesystem.rmdir(path)


def _has_folders(filesystem: Any) -> bool:
    """Tell a file system from an object store, which has only names with slashes in them."""
    return not hasattr(filesystem, "split_path")


class _RangedFile(io.RawIOBase):
    """Reads ahead by more and more, for as long as the reads follow one another."""

    def __init__(self, location: RemoteLocation, stamp: Stamp) -> None:
        self._location, self.stamp = location, stamp
        self._position = self._held_start = 0
        self._held = b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.stamp.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        inside = self._position - self._held_start
        if not 0 <= inside < len(self._held):
            if self._position >= self.stamp.size:
                return 0
            ahead = 4 * len(self._held) if inside == len(self._held) else 0
            size = min(max(len(buffer), ahead, _FIRST_READ_BYTES), _LARGEST_READ_BYTES)
            stop = min(self._position + size, self.stamp.size)
            held = self._location.fetch(self._position, stop, self.stamp)
            if self._held:
                self._location.check_unchanged(self.stamp)
            self._held, self._held_start, inside = held, self._position, 0
        data = memoryview(self._held)[inside : inside + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
