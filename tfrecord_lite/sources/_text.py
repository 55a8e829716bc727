"""Text files as people save them: compressed or not, in UTF-8, UTF-16 or a Windows code page."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from typing import IO, Any

from .._errors import TFRecordError, warn
from .._storage.fs.local import Location

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_PIECE_BYTES = 2**20
_UTF8_SEQUENCE = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")
# Western words have few accented letters in a row, no symbols inside, and none of these bytes.
_NOT_WESTERN = re.compile(
    rb"[\x80-\xff]{4}|[\x81\x8d\x8f\x90\x9d]|[a-z][\x80\x82-\x89\x8a-\x8c\x8e\xa1-\xac\xb1-\xb3\xb5\xb9-\xbf][a-z]"
)
_FIX = "Name its encoding with encoding= (--text-encoding)."


@contextlib.contextmanager
def open_bytes(location: Location) -> Iterator[IO[bytes]]:
    raw: Any = location.open()
    with io.BufferedReader(raw) as file:
        try:
            zipped: Any = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else None
            yield zipped or file
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise TFRecordError(f"damaged gzip data: {error}", path=str(location)) from None


@contextlib.contextmanager
def open_text(location: Location, encoding: str) -> Iterator[IO[str]]:
    with open_bytes(location) as file:
        try:
            yield io.TextIOWrapper(file, encoding, newline="")
        except UnicodeError as error:
            raise TFRecordError(
                f"it is not {encoding} text: {error}. {_FIX}", path=str(location)
            ) from None


def marked_encoding(start: bytes) -> str | None:
    """The encoding that a byte-order mark, or the zeros of UTF-16, give away."""
    for mark, encoding in _BOMS.items():
        if start.startswith(mark):
            return encoding
    for first, encoding in ((1, "utf-16-le"), (0, "utf-16-be")):
        if start[first:64:2].count(0) > len(start[:64]) / 3 and 0 not in start[1 - first : 64 : 2]:
            return encoding
    return None


def find_encoding(location: Location, given: str | None) -> str:
    if given is not None:
        try:
            "".encode(given)  # Unlike `lookup`, this refuses such codecs as "hex".
            name = codecs.lookup(given).name
        except LookupError:
            raise ValueError(f"unknown text encoding {given!r}") from None
        return "utf-8-sig" if name == "utf-8" else name
    bad_line, western, line = None, True, 1
    with open_bytes(location) as file:
        if marked := marked_encoding(file.read(64)):
            return marked
        file.seek(0)
        while piece := file.read(_PIECE_BYTES) + file.readline():
            if not piece.isascii():
                western &= not (_NOT_WESTERN.search(piece) or _UTF8_SEQUENCE.search(piece))
                try:
                    piece.decode()
                except UnicodeDecodeError as error:
                    bad_line = bad_line or line + piece.count(b"\n", 0, error.start)
            line += piece.count(b"\n")
    if bad_line is None:
        return "utf-8"
    if not western:
        raise TFRecordError(
            f"line {bad_line} is not UTF-8, nor Western Windows text. {_FIX}", path=str(location)
        )
    warn(
        UserWarning(
            f"{location}: line {bad_line} is not UTF-8, so it is read as Windows-1252. {_FIX}"
        )
    )
    return "cp1252"
