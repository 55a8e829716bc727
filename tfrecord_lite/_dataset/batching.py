"""An `Epoch`'s batches: its records, decoded here or on workers, and grouped."""

from __future__ import annotations

from collections.abc import Iterator

from .._columns.decode.assemble import Decoded
from .._columns.decode.rebatch import rebatch
from .._columns.forms import Columns
from .decoding import Decoding
from .epoch import Epoch
from .steps.base import Turn
from .view import View


def read_batches(view: View, decoding: Decoding, epoch: Epoch) -> Iterator[Columns]:
    first_record = 0 if view.selection is None else int(next(iter(view.selection), 0))
    first = view.rows_of(epoch).start
    turn = Turn(first, epoch.size, epoch.seed, epoch.number, first_record, epoch.workers)
    if (epoch.workers or 1) > 1:
        from .parallel.run import decode_on_workers  # Late: multiprocessing is slow to import.

        blocks = decode_on_workers(view, decoding, epoch, turn)
    else:
        blocks = decoding.decode(view.epoch_pieces(epoch), turn)
    return in_batches(view, blocks, epoch.size, drop_remainder=epoch.drop_remainder)


def in_batches(
    view: View, blocks: Iterator[Decoded], size: int, *, drop_remainder: bool = False
) -> Iterator[Columns]:
    if view.files.is_counted() and not drop_remainder:
        size = min(size, max(len(view.numbers), 1))  # So that no more room is reserved than needed.
    return rebatch(blocks, size, drop_remainder=drop_remainder)
