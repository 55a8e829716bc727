"""A file's bytes as one uncompressed stream, with its faults reported where they occur."""

from __future__ import annotations

import io
import zlib
from collections.abc import Generator, Iterator
from enum import Enum, auto
from functools import cache
from typing import Any, Literal

from .._codec.frame import HEADER_BYTES, length_but_for_one_bit, valid_length
from .fs.local import fill

Compression = Literal["gzip", "zlib"] | None

WINDOW_BITS = {"gzip": 31, "zlib": 15}
_GZIP_MAGIC = b"\x1f\x8b\x08"
_INPUT_BYTES = 2**17
_OUTPUT_BYTES = 2**19
_CAREFUL_INPUT_BYTES = 2**12


@cache
def fast_zlib() -> Any:
    try:
        from isal import isal_zlib
    except ImportError:
        return zlib
    return isal_zlib


def parse_compression(name: object) -> Compression:
    known: dict[str, Compression] = {"": None, "none": None, "gzip": "gzip", "zlib": "zlib"}
    if name is not None and (not isinstance(name, str) or name.lower() not in known):
        raise ValueError(f"compression must be None, 'gzip' or 'zlib', not {name!r}")
    return known[str(name).lower()]


def detect_compression(start: bytes) -> Compression:
    """Detect a file's compression from its first bytes.

    A plain file can start with the gzip or zlib magic by chance, so a valid frame header wins.
    """
    whole_header = len(start) >= HEADER_BYTES
    if len(start) < 2 or (whole_header and valid_length(start) is not None):
        return None
    found: Compression = None
    if _GZIP_MAGIC.startswith(start[:3]):
        found = "gzip"
    elif start[0] & 0x0F == 8 and start[0] >> 4 <= 7 and int.from_bytes(start[:2], "big") % 31 == 0:
        # A frame length under 16 MiB has five zero bytes here, and no deflate stream starts so.
        found = "zlib" if start[3:8] != bytes(5) and not start[1] & 0x20 else None
    if found and whole_header and length_but_for_one_bit(start) is not None:
        return None
    return found


class StreamBreak(Enum):
    """Why compressed data breaks off."""

    TRUNCATED = auto()
    DAMAGED = auto()
    STRAY_BYTES = auto()


class StreamFault(Exception):
    """The compressed data breaks off here. `skipped` compressed bytes could not be inflated."""

    def __init__(self, kind: StreamBreak, cause: str) -> None:
        super().__init__(cause)
        self.kind, self.cause, self.skipped = kind, cause, 0


class _Input:
    """Reads a file from its current position on, and can push bytes back to be read again."""

    def __init__(self, file: Any) -> None:
        if isinstance(file, io.TextIOBase):
            raise TypeError("the file must be opened in binary mode")
        self._file, self._returned, self.position = file, b"", 0
        self.seekable = bool(getattr(file, "seekable", bool)())
        self._origin = file.tell() if self.seekable else 0

    def size(self) -> int | None:
        """Return the size of a raw file, or None for any other file object.

        A wrapper such as `GzipFile` might decompress everything to find its end.
        """
        if not self.seekable or not isinstance(self._file, io.RawIOBase | io.BytesIO):
            return None
        position = self._file.tell()
        size = self._file.seek(0, io.SEEK_END)
        self._file.seek(position)
        return int(size - self._origin)

    def read_into(self, view: memoryview) -> int:
        returned, self._returned = self._returned[: len(view)], self._returned[len(view) :]
        view[: len(returned)] = returned
        count = len(returned) + fill(self._file, view[len(returned) :])
        self.position += count
        return count

    def read(self, size: int) -> bytes:
        data = memoryview(bytearray(size))
        return data[: self.read_into(data)].tobytes()

    def put_back(self, data: bytes) -> None:
        self._returned = data + self._returned
        self.position -= len(data)

    def peek(self, size: int) -> bytes:
        data = self.read(size)
        self.put_back(data)
        return data

    def seek(self, position: int) -> None:
        self._file.seek(self._origin + position)
        self._returned, self.position = b"", position

    def skip_to(self, magic: bytes) -> None:
        """Go to the next `magic`, or to the end."""
        while len(data := self.read(_CAREFUL_INPUT_BYTES)) >= len(magic):
            found = data.find(magic)
            self.put_back(data[found:] if found >= 0 else data[1 - len(magic) :])
            if found >= 0:
                return


class Stream:
    """A file's uncompressed bytes. Call `read_into` until it returns 0.

    With `salvage`, reading can go on after a `StreamFault`.
    """

    def __init__(self, file: Any, compression: str | None, *, salvage: bool = False) -> None:
        self._input = _Input(file)
        self.compression = (
            detect_compression(self._input.peek(HEADER_BYTES))
            if compression == "auto"
            else parse_compression(compression)
        )
        self.stored_bytes = self._input.size()
        self._salvage = salvage
        self._pieces = self._inflate()
        self._piece = memoryview(b"")

    def read_into(self, view: memoryview) -> int:
        if self.compression is None:
            return self._input.read_into(view)
        while not self._piece:
            piece = next(self._pieces, None)
            if piece is None:
                return 0
            if isinstance(piece, StreamFault):
                raise piece
            self._piece = memoryview(piece)
        count = min(len(view), len(self._piece))
        view[:count], self._piece = self._piece[:count], self._piece[count:]
        return count

    def close(self) -> None:
        self._pieces.close()

    def _inflate(self) -> Generator[bytes | StreamFault]:
        """Inflate every gzip member or zlib stream in the file.

        TensorFlow, unlike this, stops at an empty member, or after the first zlib stream.
        """
        source, fault = self._input, None
        while source.peek(1):
            start = source.position
            try:
                for piece in self._inflate_member(start):
                    if piece and fault:
                        yield fault
                        fault = None
                    yield piece
            except StreamFault as new:
                failed_at = source.position
                if not self._salvage:
                    yield new
                    return
                self._skip_damage(start)
                # Look-alikes of a gzip header that fail at once belong to the same damage.
                fault = fault or new
                fault.skipped += max(source.position - failed_at, 0)
        if fault:
            yield fault

    def _skip_damage(self, member_start: int) -> None:
        source = self._input
        if self.compression != "gzip":
            while source.read(_INPUT_BYTES):
                pass
            return
        if source.seekable:  # The inflater may have run on into the next member.
            source.seek(member_start + 1)
        source.skip_to(_GZIP_MAGIC)

    def _inflate_member(self, start: int) -> Iterator[bytes]:
        """Inflate one gzip member or zlib stream.

        On an error the fast inflater loses its last output, so zlib then inflates the stream again.
        """
        source, delivered = self._input, 0
        if source.seekable:
            inflater = fast_zlib().decompressobj(WINDOW_BITS[str(self.compression)])
            try:
                while not inflater.eof:
                    data = inflater.unconsumed_tail or source.read(_INPUT_BYTES)
                    piece = inflater.decompress(data, _OUTPUT_BYTES)
                    if not data and not piece:
                        break
                    delivered += len(piece)
                    yield piece
            except fast_zlib().error:
                pass
            else:
                if inflater.eof:
                    source.put_back(inflater.unused_data)
                    return
            source.seek(start)
        for piece in self._inflate_with_care(start):
            yield piece[delivered:]
            delivered = max(delivered - len(piece), 0)

    def _inflate_with_care(self, start: int) -> Iterator[bytes]:
        source, name = self._input, self.compression
        inflater, step = zlib.decompressobj(WINDOW_BITS[str(name)]), _CAREFUL_INPUT_BYTES
        while not inflater.eof:
            data = source.read(step)
            if not data:
                raise StreamFault(
                    StreamBreak.TRUNCATED,
                    f"truncated {name} stream: the file ends before its trailer.",
                )
            before = inflater.copy() if step > 1 else inflater
            try:
                yield inflater.decompress(data)
            except zlib.error as error:
                if step == 1:
                    if start and source.position <= start + len(_GZIP_MAGIC):
                        raise StreamFault(
                            StreamBreak.STRAY_BYTES, f"stray bytes follow the {name} stream."
                        ) from None
                    reason = str(error).rpartition(": ")[2]
                    raise StreamFault(
                        StreamBreak.DAMAGED, f"damaged {name} stream: {reason}."
                    ) from None
                source.put_back(data)
                inflater, step = before, 1  # Byte by byte, right up to the fault.
        source.put_back(inflater.unused_data)
