"""Text files as people save them: compressed or not, in UTF-8, UTF-16 or a Windows code page."""

from __future__ import annotations

import codecs
import contextlib
import gzip
import io
import zlib
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import IO, Any

from .._errors import TFRecordError, warn
from .._hints import hint, option
from .._storage.fs.local import Location

# With more candidates, chardet takes short Western text for Cyrillic or Thai.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_BLOCK_BYTES, _MOST_BLOCKS = 2**12, 2**8
# chardet would take a header such as "BMI" for a bitmap, and obey a charset in scraped HTML.
_ASCII_AS_LETTERS = bytes.maketrans(bytes(range(1, 128)), b"a" * 127)
_FIX = hint("Name its encoding with {}.", option("text_encoding", library="encoding="))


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
        except UnicodeError:
            cause = f"line {_first_bad_line(location, encoding)} is not {encoding} text."
            raise TFRecordError(cause, path=str(location), hint=_FIX) from None


def guess_encoding(excerpt: bytes) -> str:
    import chardet  # Late: it is slow to import.

    letters = excerpt.translate(_ASCII_AS_LETTERS) * 2  # It needs ten bytes to see UTF-16.
    found = chardet.detect(
        letters, max_bytes=len(letters) + 1, include_encodings=_ENCODINGS, compat_names=False
    )
    encoding = found["encoding"] or "utf-8"
    # One stray NUL can make a small file pass for UTF-16, which then has no line ends.
    return (
        "utf-8" if b"\n" in excerpt and "\n" not in excerpt.decode(encoding, "ignore") else encoding
    )


def find_encoding(location: Location, given: str | None) -> str:
    """Return the codec to read a file with: the `given` one, or else chardet's guess."""
    if given is not None:
        try:
            "".encode(given)  # Unlike `lookup`, this refuses such codecs as "hex".
            name = codecs.lookup(given).name
        except LookupError:
            raise ValueError(f"unknown text encoding {given!r}") from None
        return "utf-8-sig" if name == "utf-8" else name
    with open_bytes(location) as file:
        # ASCII tells nothing, so a megabyte of other blocks can stand for a file of any size.
        blocks = iter(partial(file.read, _BLOCK_BYTES), b"")
        first, telling = next(blocks, b""), (block for block in blocks if not block.isascii())
        excerpt = first + b"".join(islice(telling, _MOST_BLOCKS))
    encoding = guess_encoding(excerpt)
    if encoding != "cp1252":
        return encoding
    if excerpt.isascii():
        return "utf-8"
    cause = f"line {_first_bad_line(location, 'utf-8')} is not UTF-8"
    # Nearly any bytes pass for Windows-1252, but Western words have few accents in a row.
    if (
        "\ufffd" * 4 in excerpt.decode("ascii", "replace")
        or not excerpt.decode(errors="ignore").isascii()
    ):
        raise TFRecordError(f"{cause}, nor Western Windows text.", path=str(location), hint=_FIX)
    warn(UserWarning(f"{location}: {cause}, so it is read as Windows-1252. {_FIX}"))
    return encoding


def _first_bad_line(location: Location, encoding: str) -> int:
    decode, line = codecs.getincrementaldecoder(encoding)().decode, 1
    with open_bytes(location) as file, contextlib.suppress(UnicodeError):
        for piece in iter(partial(file.readline, _BLOCK_BYTES), b""):
            line += decode(piece).count("\n")
    return line
