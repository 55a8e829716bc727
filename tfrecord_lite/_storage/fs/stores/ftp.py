"""FTP, through ftplib.

fsspec lists a whole folder to get one file's size, and takes a transient failure for an empty
folder.
"""

from __future__ import annotations

import contextlib
import ftplib
import posixpath
from typing import IO, Any

from ..local import Stamp
from .base import Store

_BLOCK_BYTES = 2**20
_UNKNOWN_COMMAND = ("500", "502")


class Ftp(Store):
    resends_parts = False

    def info(self, path: str) -> dict[str, Any]:
        try:
            answer = self.fs.ftp.sendcmd(f"MLST {path}")
        except ftplib.error_perm as error:
            if not str(error).startswith(_UNKNOWN_COMMAND):
                raise
            return super().info(path)
        pairs = (fact.partition("=") for fact in answer.splitlines()[1].split()[0].split(";"))
        facts = {key.lower(): value for key, _, value in pairs}
        return {
            "type": "file" if facts["type"].lower() == "file" else "directory",
            "size": int(facts.get("size", 0)),
            "etag": f"{facts.get('unique')} {facts.get('modify')}",
        }

    def _is_folder(self, path: str) -> bool:
        return bool(self.info(path)["type"] == "directory")

    def listing(self, path: str) -> dict[str, bool]:
        if not self._is_folder(path):
            return {}
        try:
            kinds = {name: facts["type"].lower() for name, facts in self.fs.ftp.mlsd(path)}
        except ftplib.error_perm as error:
            if not str(error).startswith(_UNKNOWN_COMMAND):
                # The folder exists, as `_is_folder` has just shown.
                raise PermissionError(str(error)) from None
            return super().listing(path)
        return {name: kind == "dir" for name, kind in kinds.items() if kind not in ("cdir", "pdir")}

    def fetch(self, path: str, start: int, stop: int, stamp: Stamp) -> tuple[bytes, Stamp | None]:
        control = self.fs.ftp
        control.voidcmd("TYPE I")
        with (
            control.transfercmd(f"RETR {path}", start or None) as link,
            link.makefile("rb") as file,
        ):
            data = file.read(stop - start)
        # The server complains that we stopped before the file's end.
        with contextlib.suppress(ftplib.error_temp):
            control.voidresp()
        return data, None

    def put(self, path: str, file: IO[bytes]) -> None:
        self._make_folder(posixpath.dirname(path))
        file.seek(0)
        self.fs.ftp.storbinary(f"STOR {path}", file, _BLOCK_BYTES)

    def rename(self, path: str, target: str) -> None:
        self.info(path)  # Raise now if the file is missing, so that a "550" below means a refusal.
        try:
            self.fs.ftp.rename(path, target)
        except ftplib.error_perm as error:
            raise PermissionError(f"renaming: {error}") from None

    def _make_folder(self, path: str) -> None:
        with contextlib.suppress(ftplib.error_perm, FileNotFoundError):
            if path == "/" or self._is_folder(path):
                return
        self._make_folder(posixpath.dirname(path))
        try:
            self.fs.ftp.mkd(path)
        except ftplib.error_perm as error:
            raise PermissionError(str(error)) from None
