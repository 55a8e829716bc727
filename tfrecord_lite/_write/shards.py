"""Frames to staged shards of a set size, and the names that those shards will get."""

from __future__ import annotations

import contextlib
import re
import string
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import IO, Any, NamedTuple

import numpy as np

from .._codec.frame import FRAME_OVERHEAD
from .._codec.spans import Spans
from .._dataset.files.manifest import ShardEntry
from .._dataset.files.table_file import needs_table
from .._encoding.decoder import Decoder
from .._errors import SchemaError
from .._schema.feature import Feature
from .._storage.compression import Compression
from .._storage.frame_writer import FrameWriter
from .._storage.fs.local import Location
from .._storage.fs.staging import unique_name
from .._storage.names import is_harmless_name, is_hidden, is_plain_name

DEFAULT_SHARD_BYTES = 256 * 10**6
DEFAULT_NAME = re.compile(r"part-\d{5,}(-of-\d{5,})?\.tfrecord(\.gz|\.zlib)?")
_MOST_NAME_BYTES = 255
SUFFIXES = {None: "", "gzip": ".gz", "zlib": ".zlib"}


@dataclass(frozen=True)
class ShardOptions:
    """How shards are cut, named and stored. A limit of None is no limit."""

    records: int | None
    bytes: int | None
    name: str | None
    compression: Compression
    bounds: tuple[int, ...] = field(default=(), repr=False)  # Each shard's first row, and the end.

    def name_fields(self) -> list[str]:
        """Return the features that the name is made from."""
        try:
            parsed = list(string.Formatter().parse(self.name or ""))
        except ValueError as error:
            raise ValueError(f"shard_name {self.name!r} is not a format string: {error}") from None
        fields, specs = [each[1] for each in parsed], " ".join(each[2] or "" for each in parsed)
        if "{" in specs or any(float(n) > _MOST_NAME_BYTES for n in re.findall(r"\d+", specs)):
            raise ValueError(
                f"shard_name {self.name!r} needs widths that are numbers up to {_MOST_NAME_BYTES}"
            )
        if any(each is not None and re.search(r"^\d*$|[.\[]", each) for each in fields):
            raise ValueError(f"shard_name {self.name!r} may hold only names, such as {{index}}")
        return [each for each in fields if each not in (None, "index", "count") and each]

    def name_for(self, index: int, count: int, values: Mapping[str, Any]) -> str:
        template = (
            self.name or "part-{index:05d}-of-{count:05d}.tfrecord" + SUFFIXES[self.compression]
        )
        try:
            name = template.format_map({**values, "index": index, "count": count})
        except (KeyError, ValueError, TypeError, OverflowError) as error:
            raise SchemaError(
                f"shard_name {template!r} fails for shard {index}: {error!r}"
            ) from None
        usable = is_plain_name(name) and is_harmless_name(name) and not is_hidden(name)
        if not usable or len(name.encode()) > _MOST_NAME_BYTES:
            raise SchemaError(
                f"shard_name gives {name[:300]!r}. A shard needs a plain file name inside its "
                f"folder, of at most {_MOST_NAME_BYTES} bytes, that has no control character and "
                "does not look like a hidden or side file."
            )
        return name


def even_bounds(rows: int, shards: int) -> tuple[int, ...]:
    """Divide rows among shards. The first ones take a row more, so any empty ones come last."""
    return tuple(n * (rows // shards) + min(n, rows % shards) for n in range(shards + 1))


class StagedShard(NamedTuple):
    """A finished shard under its temporary name, and the values for its real one."""

    entry: ShardEntry
    name_values: dict[str, Any]
    table: bytes = b""  # Of its blocks, if it needs one.


class ShardWriter:
    """Writes frames to the staging folder, and starts a new file at each shard's limit.

    `first` is the number of its first record in the whole write.
    """

    def __init__(
        self, staging: Location, options: ShardOptions, *, durable: bool, first: int = 0
    ) -> None:
        self._first = first  # Of the shard that is open.
        self._staging, self._options, self._durable = staging, options, durable
        self._finished: list[StagedShard] = []
        self._open: tuple[Location, IO[bytes], FrameWriter] | None = None
        self._name_values: dict[str, Any] = {}

    def write(self, frames: Spans, features: Mapping[str, Feature] | None) -> None:
        """Append adjacent frames, and start a new shard whenever one is full.

        `features` serve only to decode each shard's first record, for the fields in `shard_name`.
        """
        while len(frames):
            if self._open is None:
                self._name_values = self._values_for_name(frames, features or {})
                self._options.name_for(0, 1, self._name_values)  # Fail now, not at the end.
            file_writer = self._frame_writer()
            count = max(self._room(file_writer, frames), 0 if file_writer.records else 1)
            file_writer.write(frames[:count])
            frames = frames[count:]
            if len(frames):
                self._finish_shard()

    def _room(self, file_writer: FrameWriter, frames: Spans) -> int:
        options, count = self._options, len(frames)
        if (after := bisect_right(options.bounds, self._first)) < len(options.bounds):
            count = min(count, options.bounds[after] - self._first - file_writer.records)
        if options.records is not None:
            count = min(count, options.records - file_writer.records)
        if options.bytes is not None:
            sizes = frames.ends - frames.starts[0] + FRAME_OVERHEAD
            count = min(
                count, int(np.searchsorted(sizes, options.bytes - file_writer.raw_bytes, "right"))
            )
        return count

    def _values_for_name(self, frames: Spans, features: Mapping[str, Feature]) -> dict[str, Any]:
        fields = self._options.name_fields()
        if not fields:
            return {}
        for name in fields:
            if name not in features or features[name].shape:
                raise SchemaError("shard_name needs a scalar feature of this name.", feature=name)
        row = Decoder(features, fields, other_keys="skip").decode_row(frames[:1].tolist()[0])
        return {name: _for_name(name, value) for name, value in row.items()}

    def _frame_writer(self) -> FrameWriter:
        if self._open is None:
            location = self._staging.child(unique_name())
            file = location.create()
            self._open = location, file, FrameWriter(file, self._options.compression)
        return self._open[2]

    def _finish_shard(self) -> None:
        assert self._open is not None
        location, file, file_writer = self._open
        file_writer.finish()
        if self._durable:
            location.sync_file(file)
        file.close()
        self._open, compressed = None, self._options.compression is not None
        entry = ShardEntry(
            name=location.name,
            records=file_writer.records,
            bytes=file_writer.stored_bytes,
            checksum=file_writer.checksum,
            ends=file_writer.ends_checksum(),
            raw_bytes=file_writer.raw_bytes if compressed else None,
            frame_bytes=None if compressed else file_writer.frame_bytes,
            members=" ".join(f"{size}:{records}" for size, records in file_writer.members) or None,
        )
        table = file_writer.blocks.table().tobytes() if needs_table(entry) else b""
        self._first += entry.records
        self._finished.append(StagedShard(entry, self._name_values, table))

    def finish(self, *, even_if_empty: bool = False) -> list[StagedShard]:
        if even_if_empty and not self._finished:
            self._frame_writer()
        if self._open is not None:
            self._finish_shard()
        return self._finished

    def abort(self) -> None:
        if self._open is not None:
            with contextlib.suppress(OSError):  # A full disk fails the close too.
                self._open[1].close()
            self._open = None


def _for_name(name: str, value: Any) -> Any:
    if value is None:
        raise SchemaError("shard_name needs it, and a shard's first record lacks it.", feature=name)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, np.floating):
        return float(str(value))  # 0.1, not 0.10000000149011612.
    return value.item() if isinstance(value, np.integer | np.bool_) else str(value)
