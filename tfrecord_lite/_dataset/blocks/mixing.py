"""Read a `shuffle="blocks"` epoch: pick a reader, shuffle each window, and yield its rows."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..._cores.threads import one_ahead
from ..._errors import warn
from ..._limits import limits
from ..._storage.block_table import USUAL_GRAIN
from ..epoch import Epoch
from ..files.blocks import BlockMap
from ..files.pieces import Piece
from ..files.shard_set import ShardSet
from ..random_access import Selection
from ..shuffle import BLOCKS, MIXING, generator_for
from .order import BlockOrder
from .streamed import streamed_windows
from .tabled import TabledReader
from .window import Window

# The fewest blocks in a window. Remote blocks are fewer and larger, since each costs a request.
_LOCAL_BLOCKS, _STORE_BLOCKS = 128, 32
_LOCAL_THREADS, _STORE_THREADS = 8, 32

_FEW_STREAMS = 16


def shuffled_by_blocks(
    files: ShardSet, selection: Selection | None, epoch: Epoch
) -> Iterator[Piece]:
    seed = int.from_bytes(os.urandom(8), "little") if epoch.seed is None else epoch.seed
    generator, threads = generator_for(BLOCKS, seed, epoch.number), _thread_count(files, epoch)
    must_count = selection is not None or epoch.is_divided
    blocks = _block_map(files)
    if blocks and must_count and files.options.salvage:
        blocks = files.recounted(blocks)
    read: Callable[[BlockOrder, int], Iterator[Window]]
    if blocks is None:
        warn_of_few_streams(files)
        is_counted = must_count or files.is_counted()
        bounds = files.bounds if is_counted else np.arange(len(files.shards) + 1)
        read = partial(streamed_windows, files, threads=threads, is_counted=is_counted)
    else:
        bounds, is_counted = blocks.record_bounds, must_count or not files.options.salvage
        read = TabledReader(files, blocks, threads, is_counted=is_counted).windows
    order, first = BlockOrder(bounds, selection, generator), 0
    rows = epoch.rows(lambda: len(order))
    if epoch.is_divided:
        # DataLoader workers take slices of their rank's windows. With streamed files each forms its
        # own windows, or it would have to read all the records before its slice.
        share = epoch.share(len(order)) if blocks else epoch.part_share(len(order))
        order.keep(share)
        first, rows = share.start, slice(rows.start - share.start, rows.stop - share.start)
    if rows.stop is not None and rows.stop <= rows.start:
        return
    mixed = map(partial(_mixed, seed, epoch.number, first), read(order, rows.start))
    yield from _delivered(files, one_ahead(mixed) if threads > 1 else mixed, rows)


def _thread_count(files: ShardSet, epoch: Epoch) -> int:
    if not files.is_remote:
        return 1 if epoch.cores == 1 else _LOCAL_THREADS
    remote = (shard.location for shard in files.shards if shard.location.is_remote)
    return _STORE_THREADS if all(each.is_concurrent for each in remote) else 1


def _block_map(files: ShardSet) -> BlockMap | None:
    blocks = _STORE_BLOCKS if files.is_remote else _LOCAL_BLOCKS
    size = max(min(limits.window_bytes, USUAL_GRAIN * _LOCAL_BLOCKS) // blocks, 1)
    return files.block_map(1 << size.bit_length() - 1)


def block_facts(files: ShardSet) -> dict[str, int]:
    """Return the numbers, besides the seed, that fix the block order.

    `blocks` is 0 if the files are streamed, for lack of block tables.
    """
    blocks = _block_map(files)
    count = 0 if blocks is None else int(blocks.shard_bounds[-1])
    return {"blocks": count, "window_bytes": limits.window_bytes}


def _mixed(seed: int, epoch: int, first: int, window: Window) -> Window:
    if (records := window.records) is None:
        return window
    generator = generator_for(MIXING, seed, epoch, first, *window.key)
    return window._replace(records=records.take(generator.permutation(len(records.frames))))


def _delivered(files: ShardSet, windows: Iterator[Window], rows: slice) -> Iterator[Piece]:
    position = 0
    for _, known, piece, damage in windows:
        for each in damage:
            files.options.report(each)
        position = position if known is None else known
        if piece is not None:
            stop = None if rows.stop is None else rows.stop - position
            yield from piece.part(slice(max(rows.start - position, 0), stop)).in_blocks()
            position += len(piece.frames)
        del piece  # Free this window's buffer before another window is read.
        if rows.stop is not None and position > rows.stop:
            return


def warn_of_costly_permutation(files: ShardSet, selection: Selection | None) -> None:
    """Warn once if `shuffle=True` will be slow or mix badly, before any counting."""
    if True in files.warned_of:
        return
    part = 1.0 if selection is None else len(selection) / max(int(files.bounds[-1]), 1)
    if files.is_remote:
        why = "is slow on a store, where it fetches each record by itself or each byte many times"
    elif part * sum(shard.expected_bytes() for shard in files.shards) > _memory_bytes() / 2:
        why = "is slow on data that does not stay in memory, as this is over half of it"
    elif (
        files.is_compressed
        and part * sum(c.raw_bytes for c in files.contents) > limits.window_bytes
    ):
        why = "mixes compressed files only within a window, and these are larger than one"
    else:
        return
    _warn_once(files, True, f'shuffle=True {why}. Use shuffle="blocks".')


def warn_of_few_streams(files: ShardSet) -> None:
    if "blocks" in files.warned_of or len(files.shards) >= _FEW_STREAMS:
        return
    if any(shard.expected_bytes() > 2 * limits.window_bytes for shard in files.shards):
        _warn_once(
            files,
            "blocks",
            "with no table of blocks to go by, each file is read from its start, and these few "
            "large ones mix badly if they are sorted. `tfrecord-lite index` makes a table for "
            "plain files, and `tfrecord-lite convert` a copy of others that has one.",
        )


def _warn_once(files: ShardSet, shuffle: object, words: str) -> None:
    warn(UserWarning(f"{files.shards[0].location}: {words}"))
    files.warned_of.add(shuffle)


def _memory_bytes() -> float:
    """Return the physical memory in bytes, or infinity on Windows, which has no `sysconf`."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
