"""`Store`, which uses fsspec's documented API, and its subclasses for caches and archives."""

from __future__ import annotations

import contextlib
import os
import posixpath
import shutil
import threading
import time
from typing import IO, Any, cast

from ..local import Stamp

_VERSION_KEYS = ("ETag", "etag", "blob_id", "xet_hash", "CRC")
_TIME_KEYS = ("LastModified", "last_modified", "mtime", "created")
_COPY_SECONDS = 3600


class Store:
    is_kept = False  # Whether we must cache this instance, since fsspec does not.
    # Whether the library retries a failed part of an upload. If not, a file is written to local
    # disk first, and then `put`.
    resends_parts = True

    def __init__(self, filesystem: Any) -> None:
        self.fs = filesystem

    @property
    def is_concurrent(self) -> bool:
        """Whether threads can share the connections. Otherwise each thread would have to log in."""
        return bool(self.fs.async_impl)

    @property
    def has_folders(self) -> bool:
        """False for an object store, which has only names with slashes in them."""
        return not hasattr(self.fs, "split_path")

    def reconnect(self) -> None:
        if not self.is_concurrent:
            type(self.fs).clear_instance_cache()

    def forget(self, path: str) -> None:
        """Clear fsspec's listings, since another process may have written."""
        self.fs.invalidate_cache()

    def info(self, path: str) -> dict[str, Any]:
        self.forget(path)
        return dict(self.fs.info(path))

    def stamp(self, path: str) -> Stamp:
        info = self.info(path)
        if info.get("size") is None and info["type"] != "directory":
            raise NotImplementedError("the server does not give its size. Download it first")
        changed: Any = next((info[key] for key in _TIME_KEYS if info.get(key)), 0)
        seconds = changed.timestamp() if hasattr(changed, "timestamp") else changed
        version = next((info[key] for key in _VERSION_KEYS if info.get(key)), changed)
        return Stamp(
            info["size"] or 0, seconds if isinstance(seconds, float) else 0.0, str(version)
        )

    def listing(self, path: str) -> dict[str, bool]:
        self.forget(path)
        return {
            posixpath.basename(entry["name"].rstrip("/")): entry["type"] == "directory"
            for entry in self.fs.ls(path, detail=True)
            if entry["name"].strip("/") != path.strip("/")
        }

    def fetch(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[bytes, Stamp | None]:
        """Return bytes `start:stop`, and the file's current stamp if the response includes it."""
        data = self.fs.cat_file(path, start=start, end=stop)
        return data[start:stop] if len(data) == stamp.size else data, None

    def why_not_writable(self, path: str) -> str | None:
        can_rename = self._can_copy() or self._has_own("mv")
        return None if can_rename else "this store cannot rename or copy a file, as a commit must"

    def _can_copy(self) -> bool:
        return self._has_own("cp_file") or self._has_own("_cp_file")

    def _has_own(self, method: str) -> bool:
        owners = (kind for kind in type(self.fs).__mro__ if method in vars(kind))
        return any(kind.__module__ not in ("fsspec.spec", "fsspec.asyn") for kind in owners)

    def create(self, path: str) -> IO[bytes]:
        if self.has_folders:
            self.fs.makedirs(posixpath.dirname(path), exist_ok=True)
        return cast(IO[bytes], self.fs.open(path, "wb"))

    def put(self, path: str, file: IO[bytes]) -> None:
        file.seek(0)
        with self.create(path) as upload:
            shutil.copyfileobj(file, upload)

    def rename(self, path: str, target: str) -> None:
        """Move or copy a file to `target`, atomically. After a copy, the caller removes `path`."""
        self.forget(path)
        if not self._can_copy():
            self.fs.mv(path, target)
            return
        size = self.stamp(path).size
        self.fs.cp_file(path, target)
        deadline, pause = time.monotonic() + _COPY_SECONDS, 0.02
        while not self._is_copied(target, size):
            if time.monotonic() > deadline:
                raise TimeoutError("the store has not finished a copy in an hour")
            time.sleep(pause := min(2 * pause, 2))

    def _is_copied(self, target: str, size: int) -> bool:
        """Tell whether a copy is done. A store may go on with one after the call has returned."""
        with contextlib.suppress(FileNotFoundError):
            return self.stamp(target).size == size
        return False

    def drop_copy(self, path: str) -> None:
        """Let go of any cached bytes of a file."""

    def remove(self, path: str) -> None:
        self.fs.rm_file(path)

    def remove_folder(self, path: str) -> None:
        if self.has_folders:
            self.forget(path)
            self.fs.rmdir(path)


class Cached(Store):
    """`simplecache::` and the like, whose local copy must be dropped when we replace a file."""

    def create(self, path: str) -> IO[bytes]:
        self.drop_copy(path)
        return super().create(path)

    def fetch(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[bytes, Stamp | None]:
        try:
            data, found = super().fetch(path, start, stop, stamp)
        except Exception:
            self.drop_copy(path)  # fsspec caches a broken download as if it were whole.
            raise
        if len(data) != stop - start:
            self.drop_copy(path)
        return data, found

    def why_not_writable(self, path: str) -> str | None:
        return Store(self.fs.fs).why_not_writable(path)

    def rename(self, path: str, target: str) -> None:
        Store(self.fs.fs).rename(path, target)

    def remove(self, path: str) -> None:
        self.fs.fs.rm_file(path)

    def drop_copy(self, path: str) -> None:
        if cached := self.fs._check_file(path):  # `pop_from_cache` misses a simple cache's files.
            os.remove(cached if isinstance(cached, str) else cached[1])


class Archive(Store):
    """The members of a zip or a tar. fsspec reads the whole directory for each new instance."""

    is_concurrent, is_kept = False, True

    def __init__(self, filesystem: Any) -> None:
        super().__init__(filesystem)
        self._lock = threading.Lock()
        self._last: tuple[str, IO[bytes]] | None = None

    def forget(self, path: str) -> None:
        """Do nothing: the archive stays open, so its listing cannot change."""

    def info(self, path: str) -> dict[str, Any]:
        return super().info(path) if path.strip("/") else {"type": "directory", "size": 0}

    def fetch(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[bytes, Stamp | None]:
        """Keep the member open, since a compressed one is inflated from its start."""
        with self._lock:
            if self._last is None or self._last[0] != path:
                self._last = path, self.fs.open(path, "rb")
            self._last[1].seek(start)
            return self._last[1].read(stop - start), stamp

    def why_not_writable(self, path: str) -> str | None:
        return "an archive cannot be written to. Write a folder, and pack it"
