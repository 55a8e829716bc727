"""Files at URLs, through fsspec.

Every read asks for a range of known size, so a short reply is never taken for the end of a file.
"""

from __future__ import annotations

import contextlib
import errno
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, partial
from typing import IO, TYPE_CHECKING, Any, TypeVar, cast
from urllib.parse import unquote

import numpy as np

from ..._codec.buffers import Array, offsets_of, view_of
from ..._secrets import secrets_in, shown_url
from .local import Location, PathLike, Stamp, StorageOptions, is_pattern
from .ranged_file import RangedFile
from .retrying import attempt
from .url import Url, is_url

if TYPE_CHECKING:
    from .stores.base import Store

_Result = TypeVar("_Result")

_REQUESTS_AT_ONCE = 32
_FOLDER_SIGNS = ("_manifest.json", "dataset_info.json")
_PUBLIC_OPTION = re.compile("endpoint|region|host|project|account_name", re.IGNORECASE)


def locate(path: PathLike, storage_options: StorageOptions = None) -> Location:
    text = os.fsdecode(path)
    if not text:
        raise ValueError("the path is empty")
    if text.startswith("file://"):
        return Location(_path_of_file_url(text))
    if is_url(text):
        return RemoteLocation(Url.parse(text), _Connection(dict(storage_options or {})))
    return Location(text)


def _path_of_file_url(url: str) -> str:
    """Return a `file://` URL's path. Percent escapes are decoded unless the literal path exists."""
    path = re.sub("^localhost(?=/)", "", url.removeprefix("file://"))
    if os.name == "nt":
        path = re.sub("^/(?=[A-Za-z]:)", "", path)
    return path if os.path.lexists(path) else unquote(path, errors="surrogateescape")


class _Connection:
    """The storage options that a URL shares with its parents and children, and any open archive."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._options = options
        self.is_concurrent: bool | None = None
        self._kept: tuple[int, Store] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Connection, (self._options,)

    def store(self, url: Url) -> tuple[Store, str]:
        from .stores import connect  # Late: only URLs need them.

        if self._kept and self._kept[0] == os.getpid():
            return self._kept[1], url.path.lstrip("/")
        store, path = connect(url, self._options)
        self._kept = (os.getpid(), store) if store.is_kept else None
        return store, path

    def reconnect(self, url: Url) -> None:
        if self._kept:
            self._kept = None
            return
        # The next attempt will hit the same error, and report it.
        with contextlib.suppress(Exception):
            self.store(url)[0].reconnect()

    def secrets(self, url: Url) -> list[str]:
        return [each for each in (*secrets_in(str(url)), *_texts(self._options)) if len(each) > 3]


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        value = [item for key, item in value.items() if not _PUBLIC_OPTION.search(str(key))]
    if isinstance(value, str):
        yield from (value, *value.split()[1:])  # As in "Bearer TOKEN".
    for item in value if isinstance(value, list | tuple) else ():
        yield from _texts(item)


class RemoteLocation(Location):
    """A URL, with the methods of a local path. It prints without its secrets."""

    is_remote = True

    def __init__(self, url: Url, connection: _Connection) -> None:
        self._url, self._connection = url, connection
        self.given = self.path = str(url)

    def __str__(self) -> str:
        return shown_url(self.given)

    def _ask(self, doing: str, request: Callable[[Store, str], _Result]) -> _Result:
        connection, url = self._connection, self._url
        return attempt(
            lambda: request(*connection.store(url)),
            str(self),
            doing,
            partial(connection.secrets, url),
            partial(connection.reconnect, url),
        )

    def _once(self, request: Callable[[], _Result]) -> _Result:
        secrets = partial(self._connection.secrets, self._url)
        return attempt(request, str(self), "writing", secrets, None)

    def _find(self, doing: str, request: Callable[[Store, str], _Result]) -> _Result | None:
        try:
            return self._ask(doing, request)
        except FileNotFoundError:
            return None

    @property
    def is_concurrent(self) -> bool:
        if self._connection.is_concurrent is None:
            self._connection.is_concurrent = self._ask("connecting", lambda s, _: s.is_concurrent)
        return bool(self._connection.is_concurrent)

    @cached_property
    def name(self) -> str:
        return self._url.name

    @cached_property
    def parent(self) -> Location:
        return RemoteLocation(self._url.parent, self._connection)

    def child(self, name: str) -> Location:
        return RemoteLocation(self._url.child(name), self._connection)

    @property
    def has_pattern(self) -> bool:
        url = self._url  # An IPv6 host has brackets.
        return is_pattern(url.path.partition("/")[2] if url.has_host else url.path)

    def fingerprint(self) -> str:
        stamp = self.stamp()
        # No ETag or time could show a change, so return a value that never matches.
        if stamp and stamp.identity == "0":
            return os.urandom(16).hex()
        return repr((str(self), stamp))  # A URL that is signed anew is the same file.

    def is_folder(self) -> bool:
        """Ask the store. On HTTP, or if refused, look for a manifest or a TFDS file inside."""
        refusal = None
        try:
            # fsspec's `isdir` would hide any failure.
            info = self._find("looking for it", lambda store, path: store.info(path))
            if not self._url.is_web or (info and info["type"] == "file"):
                return info is not None and info["type"] == "directory"
        except PermissionError as error:
            refusal = error
        for file in map(self.child, _FOLDER_SIGNS):
            try:
                if file.stamp():
                    return True
            except PermissionError as error:
                refusal = refusal or error
        if refusal:
            raise refusal
        return False

    def stamp(self) -> Stamp | None:
        return self._find("asking for its size", lambda store, path: store.stamp(path))

    def stamp_of(self, file: IO[bytes]) -> Stamp:
        return cast(RangedFile, file).stamp

    def listing(self) -> dict[str, bool]:
        return self._find("listing", lambda store, path: store.listing(path)) or {}

    def open(self, stamp: Stamp | None = None) -> IO[bytes]:
        if (stamp := stamp or self.stamp()) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), str(self))
        fetch = partial(self._fetch, stamp)
        return cast(IO[bytes], RangedFile(fetch, stamp, in_threads=self.is_concurrent))

    def expect_whole(self, file: IO[bytes]) -> None:
        cast(RangedFile, file).expect_whole()

    def expect_parts(self, file: IO[bytes], size: int) -> None:
        cast(RangedFile, file).part_bytes = size

    def _fetch(self, stamp: Stamp, start: int, stop: int, check: bool) -> bytes:
        data, found = self._exactly(stamp, start, stop)
        if check and found is None:
            self._check_unchanged(stamp, self.stamp())
        return data

    def _exactly(self, stamp: Stamp, start: int, stop: int) -> tuple[bytes, Stamp | None]:
        """Fetch exactly `start:stop`, or raise. Also return the stamp, if the reply has one."""

        def request(store: Store, path: str) -> tuple[bytes, Stamp | None]:
            data, found = store.fetch(path, start, stop, stamp)
            if len(data) != stop - start and (found := found or store.stamp(path)) == stamp:
                raise ConnectionError(f"got {len(data)} of the {stop - start} bytes asked for")
            return data, found

        data, found = self._ask(f"reading at offset {start}", request)
        self._check_unchanged(stamp, found or stamp)
        return data, found

    def _check_unchanged(self, stamp: Stamp, found: Stamp | None) -> None:
        """Raise if the object was replaced between reads. An open local file is safe from that."""
        if found != stamp:
            raise OSError(f"{self}: the file was replaced while it was being read")

    def read_range(self, file: IO[bytes], offset: int, target: memoryview) -> int:
        count = max(min(len(target), self.stamp_of(file).size - offset), 0)
        if count:
            where = np.array([[offset], [count]], np.int64)
            self.read_ranges(file, where[0], where[1], np.asarray(target))
        return count

    def read_ranges(self, file: IO[bytes], offsets: Array, sizes: Array, target: Array) -> bool:
        stamp, view = self.stamp_of(file), view_of(target)
        if (offsets + sizes).max(initial=0) > stamp.size:
            return False

        def read(where: tuple[int, int, int]) -> bool:
            start, size, position = where
            view[position : position + size], found = self._exactly(stamp, start, start + size)
            return found is not None

        ranges = zip(offsets.tolist(), sizes.tolist(), offsets_of(sizes).tolist(), strict=False)
        if not all(self.for_each(read, [each for each in ranges if each[1]])):
            self._check_unchanged(stamp, self.stamp())
        return True

    def check_writable(self) -> None:
        if why := self._ask("connecting", lambda store, path: store.why_not_writable(path)):
            raise OSError(errno.EROFS, why, str(self))

    def create(self) -> IO[bytes]:
        if self._ask("connecting", lambda store, _: store.resends_parts):
            file = self._ask("writing", lambda store, path: store.create(path))
            return cast(IO[bytes], _Upload(file, self._once, lambda: None))
        import tempfile  # Late: it is slow to import.

        file = tempfile.TemporaryFile()  # noqa: SIM115
        return cast(IO[bytes], _Upload(file, self._once, partial(self._put, file)))

    def write_bytes(self, content: bytes, *, durable: bool = False) -> None:
        self._put(io.BytesIO(content))

    def _put(self, file: IO[bytes]) -> None:
        self._ask("writing", lambda store, path: store.put(path, file))

    def sync_file(self, file: IO[bytes]) -> None:
        """Do nothing: an object is durable once its upload is complete."""

    def sync_folder(self) -> None:
        """Do nothing: a store has no folders to sync."""

    def check_not_open(self) -> None:
        """Do nothing: a reader holds nothing on a store."""

    def rename(self, target: Location) -> None:
        """Move the file, or copy and then remove it. The target appears whole or not at all."""
        new = cast(RemoteLocation, target)
        self._ask(
            "renaming", lambda store, path: store.rename(path, new._connection.store(new._url)[1])
        )
        # Each path may have a cache of its own.
        new._ask("renaming", lambda store, path: store.drop_copy(path))
        self.remove()

    def remove(self) -> None:
        self._find("removing", lambda store, path: store.remove(path))

    def for_each(self, action: Callable[[Any], object], items: Iterable[Any]) -> list[object]:
        from concurrent.futures import ThreadPoolExecutor

        if len(items := list(items)) < 2 or not self.is_concurrent:
            return super().for_each(action, items)
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(action, items))

    def remove_tree(self) -> None:
        """Remove file by file, because fsspec's `rm` takes a name for a pattern."""
        self.remove_children(self.listing())
        self._find("removing", lambda store, path: store.remove_folder(path))


class _Upload(io.RawIOBase):
    """Wraps an upload to translate its errors, with no retry: only the library can resend parts."""

    def __init__(
        self,
        file: IO[bytes],
        guarded: Callable[[Callable[[], Any]], Any],
        finish: Callable[[], None],
    ) -> None:
        self._file, self._guarded, self._finish = file, guarded, finish

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._guarded(lambda: self._file.write(data))
        return memoryview(data).nbytes

    def tell(self) -> int:
        return self._file.tell()

    def close(self) -> None:
        if not self.closed:
            super().close()
            try:
                self._finish()
            finally:
                self._guarded(self._file.close)
