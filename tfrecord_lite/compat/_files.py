"""`tf.io.gfile`, on local paths and URLs."""

from __future__ import annotations

import errno
import os
from collections.abc import Iterator
from typing import IO, Any

from .._storage.fs.local import PathLike
from .._storage.fs.remote import locate

_MODES = ("r", "w", "a", "r+", "w+", "a+")


def as_bytes(bytes_or_text: Any, encoding: str = "utf-8") -> bytes:
    if isinstance(bytes_or_text, str):
        return bytes_or_text.encode(encoding)
    if not isinstance(bytes_or_text, bytes | bytearray):
        raise TypeError(f"expected text or bytes, not {bytes_or_text!r}")
    return bytes(bytes_or_text)


def as_str(bytes_or_text: Any, encoding: str = "utf-8") -> str:
    if isinstance(bytes_or_text, str):
        return bytes_or_text
    return as_bytes(bytes_or_text).decode(encoding)


class GFile:
    """Like TensorFlow's `GFile`: text is UTF-8, lines lose their CR, `write` takes str or bytes."""

    def __init__(self, name: PathLike, mode: str = "r") -> None:
        self.name, self.mode = name, mode
        access, location = mode.replace("b", ""), locate(name)
        allowed = _MODES[:2] if location.is_remote else _MODES
        if access not in allowed:
            raise ValueError(f"the mode for {location} must be one of {allowed}, not {mode!r}")
        self._file: IO[bytes]
        if location.is_remote:
            self._file = location.open() if access == "r" else location.create()
        else:
            self._file = open(location.path, f"{access}b")  # noqa: SIM115
        self.seek, self.tell, self.seekable = self._file.seek, self._file.tell, self._file.seekable
        self.flush, self.close = self._file.flush, self._file.close

    def _as_asked(self, content: bytes) -> Any:
        return content if "b" in self.mode else content.decode()

    def read(self, n: int = -1) -> Any:
        return self._as_asked(self._file.read(n))

    def readline(self) -> Any:
        return self._as_asked(self._file.readline().replace(b"\r", b""))

    def readlines(self) -> list[Any]:
        return list(self)

    def write(self, file_content: Any) -> None:
        self._file.write(file_content.encode() if isinstance(file_content, str) else file_content)

    def size(self) -> int:
        stamp = locate(self.name).stamp()
        return stamp.size if stamp else 0

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if line := self.readline():
            return line
        raise StopIteration

    def __enter__(self) -> GFile:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


def isdir(path: PathLike) -> bool:
    return bool(os.fspath(path)) and locate(path).is_folder()


def exists(path: PathLike) -> bool:
    return isdir(path) or bool(os.fspath(path) and locate(path).stamp())


def makedirs(path: PathLike) -> None:
    if not (folder := locate(path)).is_remote:  # A store's folders appear with their first file.
        os.makedirs(folder.path, exist_ok=True)


def glob(pattern: PathLike | list[PathLike]) -> list[str]:
    patterns = pattern if isinstance(pattern, list | tuple) else [pattern]
    return [path for each in patterns for path in sorted(m.given for m in locate(each).glob())]


def listdir(path: PathLike) -> list[str]:
    if not isdir(path):
        raise FileNotFoundError(errno.ENOENT, "there is no such folder", os.fspath(path))
    return sorted(locate(path).listing())
