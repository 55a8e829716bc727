"""Locate the blocks of some shards, and read and check a single block."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from typing import IO, NamedTuple

import numpy as np

from ..._codec.buffers import Array, new_buffer, offsets_of
from ..._storage.block_table import BYTES, RECORDS
from ..._storage.damage import Damage, ReadOptions, error_for
from ..._storage.frame_reader import Block, FrameReader
from ..._storage.frame_writer import MEMBER_BYTES
from .shard import Shard

_INFLATED_BYTES = MEMBER_BYTES + MEMBER_BYTES // 8  # One buffer then holds most members.
_MISFIT = "a block is not as its table says: the file changed, or the table is stale."


class Extent(NamedTuple):
    """A block's place in its shard, in stored bytes and in records."""

    offset: int
    size: int
    record: int
    records: int


class BlockMap(NamedTuple):
    """The blocks of some shards, numbered across all the shards. Each array ends with the total."""

    shard_bounds: Array  # The first block of each shard.
    byte_bounds: Array  # The start of each block, as if the shards were one file.
    record_bounds: Array

    @staticmethod
    def of(tables: Sequence[Array]) -> BlockMap:
        def bounds(column: int) -> Array:
            sizes = np.concatenate([[0], *(table[:, column] for table in tables)], dtype=np.int64)
            return np.cumsum(sizes, out=sizes)

        shard_bounds = offsets_of(np.array([len(table) for table in tables]))
        return BlockMap(shard_bounds, bounds(BYTES), bounds(RECORDS))

    def locate(self, blocks: Array) -> tuple[list[int], list[Extent]]:
        """Return the shard of each of these blocks, and its place there."""
        shards = self.shard_bounds.searchsorted(blocks, "right") - 1
        columns = []
        for bounds in (self.byte_bounds, self.record_bounds):
            starts = bounds[blocks]
            columns += [starts - bounds[self.shard_bounds[shards]], bounds[blocks + 1] - starts]
        return shards.tolist(), list(map(Extent._make, np.transpose(columns).tolist()))


def fetch(shard: Shard, file: IO[bytes], extents: Sequence[Extent], target: Array) -> None:
    """Read the stored bytes of some blocks, end to end."""
    offsets, sizes = np.array(extents, np.int64).T[:2]
    if not shard.present_location().read_ranges(file, offsets, sizes, target):
        raise error_for(shard.size_fault() or misfit(shard, extents[0]))


def unpack(
    shard: Shard, extent: Extent, stored: Array, options: ReadOptions
) -> Iterator[Block | Damage]:
    """Yield the checked frames of a block, and any damage among them."""
    is_member, record, is_damaged = shard.has_members, extent.record, False
    file, name = io.BytesIO(stored[: extent.size].data), str(shard.location)
    if is_member:
        reader = FrameReader(file, name, options, "gzip", _INFLATED_BYTES, at=(record, 0))
    else:
        reader = FrameReader(file, name, options, None, at=(record, extent.offset))
    for item in reader:
        if isinstance(item, Block):
            record += len(item.frames)
        elif is_member:
            cause = f"{item.cause} It is in the gzip member at byte {extent.offset} of the file."
            item = Damage(item.file, item.record, None, item.bytes_lost, cause)
        is_damaged |= isinstance(item, Damage)
        yield item
    if record != extent.record + extent.records and not is_damaged:
        yield misfit(shard, extent)


def valid_records(shard: Shard, extent: Extent, options: ReadOptions) -> int:
    with shard.open() as file:
        fetch(shard, file, [extent], stored := new_buffer(extent.size))
    items = unpack(shard, extent, stored, options)
    return sum(len(item.frames) for item in items if isinstance(item, Block))


def misfit(shard: Shard, extent: Extent) -> Damage:
    return Damage(str(shard.location), extent.record, None, 0, _MISFIT)
