"""Load shards' counts and block tables from their table files, and detect stale entries."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..._codec.buffers import Array
from ..._errors import CorruptionWarning, warn
from ..._storage.block_table import DTYPE, coarsened, finest_grain, table_of_equal_frames
from ..._storage.damage import ReadOptions
from ..._storage.fs.local import Location
from ..._storage.names import FOLDER_TABLE
from .shard import Shard
from .table_file import REMAKE, Indexed, needs_table, read_table_file


def by_table_file(shards: Iterable[Shard]) -> list[tuple[Location, list[Shard]]]:
    """Group shards by where their tables are kept: with their manifest, or else in their folder."""
    groups: dict[object, list[Shard]] = defaultdict(list)
    for shard in shards:
        groups[id(shard.manifest) if shard.manifest else shard.location.parent.path].append(shard)
    return [(_table_file_of(group[0]), group) for group in groups.values()]


def _table_file_of(shard: Shard) -> Location:
    manifest = shard.manifest
    return manifest.table_file() if manifest else shard.location.parent.child(FOLDER_TABLE)


def look_up(shards: Sequence[Shard]) -> dict[Shard, Array]:
    """Return the shards' stored block tables. A shard with no manifest also adopts its counts."""
    tables = {}
    for location, group in by_table_file(s for s in shards if not s.entry or needs_table(s.entry)):
        kept = read_table_file(location)
        listed = [(shard, kept[shard.name]) for shard in group if shard.name in kept]
        fitting, stale = location.for_each(lambda pair: _fits(*pair), listed), []
        for (shard, indexed), fits in zip(listed, fitting, strict=True):
            if not fits:
                stale.append(shard)
            elif not indexed.compression:
                tables[shard] = indexed.table
        if stale:
            _warn_of_stale(location, stale)
    return tables


def block_tables(
    shards: Sequence[Shard], kept: Mapping[Shard, Array], options: ReadOptions, grain: int
) -> list[Array] | None:
    """Return each shard's table of blocks of at least `grain` bytes, or None if one lacks it."""
    if not all(shard in kept or _follows_from_manifest(shard) for shard in shards):
        return None
    if options.salvage and any(shard.size_fault() for shard in shards):
        return None  # Bytes were lost or added, so the blocks after them have moved.
    grain = max(grain, finest_grain(sum(shard.stored_bytes() for shard in shards)))
    tables = []
    for shard in shards:
        entry = shard.entry
        if shard in kept:
            tables.append(coarsened(kept[shard], grain))
        elif shard.has_members:
            tables.append(shard.listed_members())
        elif entry and entry.frame_bytes:
            tables.append(table_of_equal_frames(entry.records, entry.frame_bytes, grain))
        elif entry:
            tables.append(np.array([[entry.bytes, entry.records]], DTYPE))
    return tables


def _follows_from_manifest(shard: Shard) -> bool:
    if shard.entry is None or shard.entry.raw_bytes is not None:
        return shard.has_members
    return not needs_table(shard.entry)


def _fits(shard: Shard, indexed: Indexed) -> bool:
    return indexed.fits(shard.entry) if shard.entry else shard.adopt(indexed)


def _warn_of_stale(location: Location, stale: list[Shard]) -> None:
    if manifest := stale[0].manifest:
        manifest.check_current()
    others = f" and {len(stale) - 1:,} more" * (len(stale) > 1)
    cause = f"the table of blocks is stale for {stale[0].name!r}{others}, so it is not used."
    warn(CorruptionWarning(f"{location}: {cause} {REMAKE}"))
