"""HTTP, on fsspec's aiohttp session, since fsspec's methods hide the status and the headers."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
import threading
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ..local import Stamp
from .base import Store

_Result = TypeVar("_Result")

_CHUNK_BYTES, _SILENT_SECONDS = 2**20, 30
_gives_ranges: set[str] = set()  # Hosts.
_first_request = threading.Lock()


class Web(Store):
    """A file from a server that ignores `Range` is downloaded once, to a temporary folder."""

    def info(self, path: str) -> dict[str, Any]:
        async def described(response: Any) -> dict[str, Any]:
            return _described(response)

        from aiohttp import ClientResponseError, ServerDisconnectedError

        with contextlib.suppress(ClientResponseError, ServerDisconnectedError):
            if (info := self._request("HEAD", path, {}, described))["size"] is not None:
                return info
        # A signed URL may allow GET and refuse HEAD.
        return self._request("GET", path, {"Range": "bytes=0-0"}, described)

    def listing(self, path: str) -> dict[str, bool]:
        return {}

    def fetch(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[bytes, Stamp | None]:
        host = path.split("/")[2]
        if host in _gives_ranges:
            return self._fetch(path, host, start, stop, stamp)
        with _first_request:  # Or each thread would start a download.
            return self._fetch(path, host, start, stop, stamp)

    def _fetch(
        self, url: str, host: str, start: int, stop: int, stamp: Stamp
    ) -> tuple[bytes, Stamp]:
        async def content(response: Any) -> tuple[bytes | None, Stamp]:
            info = _described(response)
            found = stamp._replace(
                size=stamp.size if info["size"] is None else info["size"],
                identity=info["etag"] if info["etag"] and stamp.identity != "0" else stamp.identity,
            )
            if response.status == 206:
                _gives_ranges.add(host)
                if not response.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                    raise ConnectionError("the server sent another range than was asked for")
            elif found == stamp and stop - start < stamp.size:
                await _download(response, _copy_of(url, stamp), stamp.size)
                return None, found
            return await response.read() if found == stamp else b"", found

        if host in _gives_ranges or not _copy_of(url, stamp).exists():
            data, found = self._request("GET", url, {"Range": f"bytes={start}-{stop - 1}"}, content)
            if data is not None:
                return data, found
        with _copy_of(url, stamp).open("rb") as file:
            file.seek(start)
            return file.read(stop - start), stamp

    def _request(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str],
        read: Callable[[Any], Awaitable[_Result]],
    ) -> _Result:
        from aiohttp import ClientTimeout
        from fsspec.asyn import sync

        # aiohttp's default is a total timeout: too long for a stalled server, and too short for a
        # large download.
        patience = ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)
        timeout = self.fs.client_kwargs.get("timeout", patience)
        options = {"allow_redirects": True, "timeout": timeout, **self.fs.kwargs}
        options["headers"] = {
            **options.get("headers", {}),
            **headers,
            "Accept-Encoding": "identity",
        }

        async def request() -> _Result:
            session = await self.fs.set_session()
            async with session.request(method, self.fs.encode_url(url), **options) as response:
                if response.status != 416:  # A 416, as for an empty file, still gives the size.
                    response.raise_for_status()
                return await read(response)

        result: _Result = sync(self.fs.loop, request)
        return result

    def why_not_writable(self, path: str) -> str | None:
        return "a web server cannot be written to"


def _described(response: Any) -> dict[str, Any]:
    headers = response.headers
    size = headers.get("Content-Range", "").rpartition("/")[2]
    if response.status == 200 and headers.get("Content-Encoding", "identity") == "identity":
        size = headers.get("Content-Length", "")
    return {
        "type": "page" if headers.get("Content-Type", "").startswith("text/html") else "file",
        "size": int(size) if size.isdecimal() else None,
        "etag": headers.get("ETag", "").removeprefix("W/") or headers.get("Last-Modified"),
    }


def _copy_of(url: str, stamp: Stamp) -> Path:
    from multiprocessing.util import get_temp_dir  # It is removed at exit, by workers too.

    name = hashlib.sha256(repr((url, stamp)).encode()).hexdigest()
    return Path(get_temp_dir(), f"{name}.download")


async def _download(response: Any, path: Path, size: int) -> None:
    """Download a whole file, first deleting the oldest copies until `2 * size` bytes are free."""
    for old in sorted(path.parent.glob("*.download"), key=os.path.getmtime):
        if shutil.disk_usage(path.parent).free < 2 * size:
            old.unlink(missing_ok=True)
    partial = path.with_suffix(f".{os.getpid()}-{id(response)}")
    try:
        with partial.open("wb") as file:
            async for chunk in response.content.iter_chunked(_CHUNK_BYTES):
                file.write(chunk)
        if (received := partial.stat().st_size) != size:
            raise ConnectionError(f"got {received} of the file's {size} bytes")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _unlock_after_fork() -> None:
    global _first_request
    _first_request = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_after_fork)
