"""The shards of a dataset, numbered through as one run of records."""

from __future__ import annotations

import contextlib
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice, pairwise
from typing import IO, Any, TypeVar

import numpy as np

from ..._codec.buffers import Array, offsets_of
from ..._cores.counting import core_count
from ..._cores.threads import chained_ahead
from ..._progress import progress_bar
from ..._storage.block_table import RECORDS
from ..._storage.damage import Damage, ReadOptions
from ..._storage.fs.local import Location
from .blocks import BlockMap, valid_records
from .indexing import block_tables, look_up
from .manifest import Manifest
from .metadata import merged_metadata
from .pieces import Piece, piece_or_damage
from .shard import Contents, Shard

_SHARDS_AHEAD = 3
_DAMAGE_BYTES = 2**16  # What a report counts for among the pieces that wait for a reader.
_INFLATERS, _WORTH_A_THREAD = 2, 2**20

_Result = TypeVar("_Result")

_QUIET_SECONDS = 3
_NOTICE = (
    "Scanning {:,} file{} to find the records. To do this only once, run `tfrecord-lite index` or "
    "`tfr.index`, which keeps the result."
)


class ShardSet:
    """The shards of a dataset, shared with its views.

    Caches are set at once, so it is thread-safe.
    """

    def __init__(self, shards: list[Shard], options: ReadOptions) -> None:
        self.shards, self.options = shards, options
        # How it was opened, and what a TFDS folder says of itself.
        self.named: list[Location] = []
        self.split: str | None = None
        self.own_metadata: dict[str, Any] = {}
        self.warned_of: set[object] = set()  # Values of `shuffle`.
        self._block_map: tuple[int, BlockMap | None] = 0, None  # With its grain.

    def metadata(self) -> dict[str, Any]:
        """Return the metadata of all the manifests, and TFDS's."""
        return merged_metadata([*(each.metadata for each in self.manifests), self.own_metadata])

    @property
    def manifests(self) -> list[Manifest]:
        found = (shard.manifest for shard in self.shards)
        return list({id(manifest): manifest for manifest in found if manifest}.values())

    def is_counted(self) -> bool:
        return "bounds" in vars(self) or all(s.known_contents(self.options) for s in self.shards)

    @cached_property
    def _kept_tables(self) -> dict[Shard, Array]:
        return look_up(self.shards)

    def look_up_counts(self) -> bool:
        """Take any counts that `index` has kept, and tell whether all are then known."""
        if not (self.options.salvage or self.is_counted()):
            _ = self._kept_tables
        return self.is_counted()

    @cached_property
    def contents(self) -> list[Contents]:
        self.look_up_counts()
        return self.count(self.shards)

    def count(self, shards: Sequence[Shard]) -> list[Contents]:
        """Return what these shards hold, and scan those of which that is not known."""
        unknown = [shard for shard in shards if not shard.known_contents(self.options)]
        scan_each(unknown, lambda shard, reached: shard.scan(self.options, reached))
        return [shard.contents(self.options) for shard in shards]

    def find_offsets(self, indexes: Iterable[int]) -> None:
        """Scan those of these shards that are plain, ahead of reading their records by number."""
        plain = (self.shards[n] for n in indexes if not self.contents[n].compression)
        unscanned = [shard for shard in plain if not shard.has_offsets()]
        scan_each(unscanned, lambda shard, reached: shard.scan(self.options, reached))

    @cached_property
    def bounds(self) -> Array:
        """The number of each shard's first record, and the total."""
        return offsets_of(np.array([contents.records for contents in self.contents], np.int64))

    @cached_property
    def frame_sizes(self) -> Array:
        """The mean size of a frame in each shard."""
        return np.array(
            [each.raw_bytes // max(each.records, 1) for each in self.contents], np.int64
        )

    @cached_property
    def is_remote(self) -> bool:
        return any(shard.location.is_remote for shard in self.shards)

    @cached_property
    def is_compressed(self) -> bool:
        return any(contents.compression for contents in self.contents)

    def is_seekable(self) -> bool:
        """Tell whether a record can be reached without inflating its file from the start."""
        return all(
            not contents.compression or shard.has_members
            for shard, contents in zip(self.shards, self.contents, strict=True)
        )

    def shard_numbers(self, records: Array) -> Array:
        if len(self.shards) == 1:
            return np.zeros(len(records), np.int64)
        numbers: Array = np.searchsorted(self.bounds, records, side="right") - 1
        return numbers

    def by_shard(self, records: Array) -> list[tuple[int, Array]]:
        """Divide sorted records among the shards that hold any, numbered as in each."""
        cuts = np.searchsorted(records, self.bounds)
        touched = np.flatnonzero(np.diff(cuts)).tolist()
        return [(n, records[cuts[n] : cuts[n + 1]] - self.bounds[n]) for n in touched]

    def find(self, record: int) -> tuple[Shard, int]:
        number = int(self.bounds.searchsorted(record, side="right")) - 1
        return self.shards[number], record - int(self.bounds[number])

    def place(self, record: int) -> tuple[str, int]:
        shard, number = self.find(record)
        return str(shard.location), number

    def member_bounds(self) -> Array:
        """Return the first record of each gzip member or else of each file, and the total."""
        tables = [shard.members(self.options) for shard in self.shards]
        pairs = zip(tables, self.contents, strict=True)
        counts = [[whole.records] if t is None else t[:, RECORDS] for t, whole in pairs]
        return offsets_of(np.concatenate(counts))

    def block_map(self, grain: int) -> BlockMap | None:
        """Return the blocks at about this grain, or None if some shard has no table."""
        known = self._block_map
        if known[0] != grain:
            tables = block_tables(self.shards, self._kept_tables, self.options, grain)
            known = self._block_map = grain, None if tables is None else BlockMap.of(tables)
            if tables is not None:
                vars(self).pop("_kept_tables", None)  # The map has all that they say.
        return known[1]

    def raw_bounds(self, blocks: BlockMap) -> Array:
        """Return the blocks' bounds when inflated. A shard's gzip members are about equal."""
        entries = [shard.entry for shard in self.shards]
        if not any(entry and entry.raw_bytes for entry in entries):
            return blocks.byte_bounds
        sizes = np.diff(blocks.byte_bounds)
        for entry, (first, stop) in zip(entries, pairwise(blocks.shard_bounds), strict=True):
            if entry and entry.raw_bytes:
                sizes[first:stop] = entry.raw_bytes // (stop - first)
        return offsets_of(sizes)

    def recounted(self, blocks: BlockMap) -> BlockMap | None:
        """Return the blocks, counting only sound records, or None if those cannot be placed."""
        counts = np.diff(blocks.record_bounds)
        for shard, contents, (first, stop) in zip(
            self.shards, self.contents, pairwise(blocks.shard_bounds), strict=True
        ):
            if counts[first:stop].sum() != contents.records:
                _, extents = blocks.locate(np.arange(first, stop))
                counts[first:stop] = [valid_records(shard, each, self.options) for each in extents]
            if counts[first:stop].sum() != contents.records:
                return None
        return blocks._replace(record_bounds=offsets_of(counts))

    def valid_pieces(self, first: int = 0, threads: int | None = 1) -> Iterator[Piece]:
        """Read through, and raise or warn of any damage."""
        for item in self._read_through(first, threads):
            if isinstance(item, Damage):
                self.options.report(item)
            else:
                yield item
            del item  # Its buffer can serve the next read.

    def _read_through(self, first: int = 0, threads: int | None = 1) -> Iterator[Piece | Damage]:
        """Read the shards from the `first` on.

        With `threads=None`, large gzip files get threads.
        """
        shards = self.shards[first:]
        streams = (
            map(partial(piece_or_damage, shard), shard.read(self.options, file=file))
            for shard, file in zip(shards, _opened_ahead(shards), strict=False)
        )
        if threads == 1 or not (threads or core_count() > 1) or not _is_slow_to_inflate(shards):
            return chain.from_iterable(streams)
        return chained_ahead(streams, threads or _INFLATERS, _bytes_held)


def _is_slow_to_inflate(shards: list[Shard]) -> bool:
    """Return True if the first shard is local, compressed and large enough to deserve a thread."""
    if not shards or any(shard.location.is_remote for shard in shards):
        return False
    with contextlib.suppress(OSError):  # Reading will say what is wrong.
        return shards[0].stored_bytes() > _WORTH_A_THREAD and bool(shards[0].compression())
    return False


def _bytes_held(item: Piece | Damage) -> int:
    return _DAMAGE_BYTES if isinstance(item, Damage) else len(item.frames.data)


def _opened_ahead(shards: list[Shard]) -> Iterator[IO[bytes] | None]:
    """Yield each shard's file, or None for one that is to open itself.

    On a store, opening takes several requests. A reader who has finished the first shard is likely
    to want them all, so from there on a few are opened while it reads.
    """
    if len(shards) < 2 or not all(shard.location.is_concurrent for shard in shards):
        yield from [None] * len(shards)
        return
    from concurrent.futures import ThreadPoolExecutor

    yield None
    threads = ThreadPoolExecutor(_SHARDS_AHEAD)
    opening = (threads.submit(shard.open_ahead) for shard in shards[1:])
    waiting = deque(islice(opening, _SHARDS_AHEAD))
    try:
        while waiting:
            waiting.extend(islice(opening, 1))
            yield waiting.popleft().result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # A file closes when it is dropped.


def scan_each(
    shards: Sequence[Shard],
    scan: Callable[[Shard, Callable[[int], None]], _Result],
    *,
    is_kept: bool = False,
) -> list[_Result]:
    """Call `scan` with each shard, and with a function to tell how many of its bytes are done."""
    results: list[_Result] = []
    show_from, shown = time.monotonic() + _QUIET_SECONDS, 0
    advance: Callable[[int], None] | None = None

    def reached(offset: int) -> None:
        nonlocal advance, shown
        if advance is None and time.monotonic() >= show_from:
            if not is_kept:
                print(_NOTICE.format(len(shards), "s" * (len(shards) > 1)), file=sys.stderr)
            sizes = [shard.expected_bytes() for shard in shards]
            advance = bar.enter_context(progress_bar(True, "scanning", sum(sizes), of_bytes=True))
            advance(sum(sizes[: len(results)]))
        if advance:
            advance(offset - shown)
            shown = offset

    with contextlib.ExitStack() as bar:
        for shard in shards:
            result = scan(shard, reached)
            reached(shard.expected_bytes() if advance else 0)
            results.append(result)
            shown = 0
    return results
