"""Warnings that a shuffle will be slow or will mix badly. A dataset and its views get each once."""

from __future__ import annotations

import os

from ..._errors import warn
from ..._limits import limits
from ..files.shard_set import ShardSet
from ..random_access import Selection

_FEW_STREAMS = 16


def warn_of_costly_permutation(files: ShardSet, selection: Selection | None) -> None:
    """Judge `shuffle=True`. What can be told without a count is said before that long scan."""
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
    """Windows does not say, without a call into its own libraries."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
