"""The file that keeps the counts and block tables of a folder's shards. See `docs/format.md`.

It only saves a scan, so a damaged or stale one is a warning, and is then passed over.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..._codec.buffers import Array, offsets_of
from ..._codec.checksum import crc
from ..._codec.frame import FRAME_OVERHEAD
from ..._errors import CorruptionWarning, warn
from ..._storage.block_table import BYTES, DTYPE, FINEST_GRAIN, RECORDS, coarsened, finest_grain
from ..._storage.compression import Compression, parse_compression
from ..._storage.fs.local import Location
from ..._storage.limited_files import read_limited
from ..._storage.names import stamp_if_allowed
from .manifest import ShardEntry

_VERSION = 1
_CHECKSUM_BYTES = 4
REMAKE = "`tfrecord-lite index` or `tfr.index` makes it anew."


class Indexed(NamedTuple):
    """One shard's entry in a table file."""

    table: Array  # Empty if it is compressed.
    records: int
    bytes: int
    # From the manifest. A shard with no manifest has the fields below instead.
    checksum: int | None = None
    raw_bytes: int | None = None
    compression: Compression = None
    ends: int | None = None
    identity: str | None = None  # From its stamp, when it was scanned.

    @staticmethod
    def of(entry: ShardEntry, table: Array) -> Indexed:
        return Indexed(table, entry.records, entry.bytes, entry.checksum)

    def fits(self, entry: ShardEntry) -> bool:
        return self[1:] == Indexed.of(entry, self.table)[1:]


def needs_table(entry: ShardEntry) -> bool:
    """Return True for a plain shard whose blocks cannot be worked out from its manifest entry."""
    return entry.raw_bytes is None and not entry.frame_bytes and entry.bytes > FINEST_GRAIN


def table_file_bytes(by_name: Mapping[str, Indexed]) -> bytes:
    grain = finest_grain(sum(each.bytes for each in by_name.values()))
    tables = [coarsened(each.table, grain) for each in by_name.values()]
    described = {
        name: {key: value for key, value in each._asdict().items() if value is not None}
        | {"table": len(table)}
        for (name, each), table in zip(by_name.items(), tables, strict=True)
    }
    header = json.dumps({"version": _VERSION, "shards": described}).encode()
    content = b"".join([header, b"\n", *(table.tobytes() for table in tables)])
    return content + crc(content).to_bytes(_CHECKSUM_BYTES, "little")


def read_table_file(location: Location, *, quietly: bool = False) -> dict[str, Indexed]:
    """Return the table file's entries by shard name, or {} if it is missing or damaged."""
    if (stamp := stamp_if_allowed(location)) is None:
        return {}
    content = read_limited(location, stamp, "the table of blocks")
    try:
        return _parsed(content)
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError):
        if not quietly:
            cause = "the table of blocks is damaged or of a later version, so it is not used."
            warn(CorruptionWarning(f"{location}: {cause} {REMAKE}"))
        return {}


def _parsed(content: bytes) -> dict[str, Indexed]:
    body, header_bytes = memoryview(content)[:-_CHECKSUM_BYTES], content.index(b"\n") + 1
    header = json.loads(content[:header_bytes])
    is_sound = crc(body) == int.from_bytes(content[-_CHECKSUM_BYTES:], "little")
    if not is_sound or header["version"] != _VERSION:
        raise ValueError
    rows, shards = np.frombuffer(body[header_bytes:], DTYPE).reshape(-1, 2), header["shards"]
    cuts = offsets_of(np.array([fields["table"] for fields in shards.values()], np.int64))
    return {
        name: _checked(Indexed(rows[start:stop], *map(fields.get, Indexed._fields[1:])))
        for (name, fields), start, stop in zip(shards.items(), cuts, cuts[1:], strict=False)
    }


def _checked(shard: Indexed) -> Indexed:
    raw_bytes = shard.bytes if shard.raw_bytes is None else shard.raw_bytes
    if {type(shard.records), type(shard.bytes), type(raw_bytes)} != {int}:
        raise TypeError
    sums = [int(shard.table[:, column].sum(dtype=np.int64)) for column in (BYTES, RECORDS)]
    adds_up = parse_compression(shard.compression) or sums == [shard.bytes, shard.records]
    if not adds_up or not 0 <= shard.records * FRAME_OVERHEAD <= raw_bytes < 2**62:
        raise ValueError
    return shard
