"""Choose who reads the records: the workers, if they can, or else the caller's process."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

from ..._codec.wire import FLOATS
from ..._columns.feature import Feature, has_steps, list_kind
from ..blocks.advice import warn_of_costly_permutation
from ..decoding import Decoding
from ..epoch import Epoch
from ..files.pieces import Piece
from ..files.shard_set import ShardSet
from ..shuffle import permuted
from ..view import EVERY_ROW, View
from .feeds import ByNumber, Feed, InOrder, ReadHere

_BULK_BYTES = 2**10  # For each feature. From here, copying takes longer than decoding.
_MOST_OFFSETS = 2**23  # They take 8 bytes each, and are kept for the next epoch.


def feed_for(
    view: View, decoding: Decoding, epoch: Epoch, workers: int
) -> Feed[Any] | Iterator[Piece]:
    """Return a feed, or the records themselves if handing them over costs more than it saves."""
    files, rows = view.files, view.rows_of(epoch)
    is_whole = not epoch.shuffle and view.selection is None and rows == EVERY_ROW
    can_read = workers_may_read(files, epoch)
    if can_read and is_whole and all(shard.has_offsets() for shard in files.shards):
        return InOrder(files)
    if epoch.shuffle is True:
        warn_of_costly_permutation(files, view.selection)
    is_numbered = epoch.shuffle is True or (
        not (epoch.shuffle or is_whole) and files.look_up_counts()
    )
    if can_read and is_numbered and len(numbers := view.numbers) and not files.is_compressed:
        chosen = (permuted(numbers, epoch.seed, epoch.number) if epoch.shuffle else numbers)[rows]
        count = len(numbers if epoch.shuffle else chosen)
        return ByNumber(files, chosen, count, workers) if len(chosen) else iter(())
    pieces = view.epoch_pieces(epoch)
    if (first := next(pieces, None)) is None:
        return pieces
    pieces = chain([first], pieces)
    if can_read and is_whole and _is_worth_a_scan(files, first, is_bulk=_is_bulk(decoding, first)):
        return InOrder(files)
    return ReadHere(pieces) if is_worth_handing_over(decoding, first) else pieces


def workers_may_read(files: ShardSet, epoch: Epoch) -> bool:
    """Only the caller reports skipped damage, holds a store's connections, and mixes blocks."""
    return not (files.options.salvage or files.is_remote or epoch.shuffle == "blocks")


def is_worth_handing_over(decoding: Decoding, piece: Piece) -> bool:
    return decoding.expands or not _is_bulk(decoding, piece)


def _is_worth_a_scan(files: ShardSet, first: Piece, *, is_bulk: bool) -> bool:
    with contextlib.suppress(OSError):  # Reading will say what is wrong.
        records = sum(shard.expected_bytes() for shard in files.shards) / first.frame_bytes()
        is_plain = not any(shard.compression() for shard in (files.shards[0], files.shards[-1]))
        return is_plain and (is_bulk or records < _MOST_OFFSETS)
    return False


def _is_bulk(decoding: Decoding, piece: Piece) -> bool:
    def has_small_items(feature: Feature) -> bool:
        is_packed = feature.encoding in ("raw", "tensor") or list_kind(feature) == FLOATS
        return has_steps(feature) or (bool(feature.shape) and not is_packed)

    features = decoding.found.features.values()
    is_large = piece.frame_bytes() > _BULK_BYTES * len(features)
    return is_large and not any(map(has_small_items, features))
