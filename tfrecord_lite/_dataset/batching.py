"""An `Epoch`'s batches: its records, decoded here or on workers, and grouped."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .._columns.decode.assemble import Decoded
from .._columns.decode.rebatch import rebatch
from .._columns.forms import Columns
from .decoding import Decoding
from .epoch import Epoch
from .padding import check_pad, padded
from .parallel.workers import Workers
from .steps.base import Turn
from .view import View


def read_batches(
    view: View, decoding: Decoding, epoch: Epoch, workers: Workers | None = None
) -> Iterator[Columns]:
    """Any processes last as long as the given `workers`, or else as long as the dataset."""
    blocks = _blocks(view, decoding, epoch, workers)
    batches = in_batches(view, blocks, epoch.size, drop_remainder=epoch.drop_remainder)
    if not epoch.pad:
        return batches

    def first_row() -> Columns:
        alone = replace(epoch, shuffle=False, start=0, rank=0, world_size=1, pad=None, workers=1)
        return next(read_batches(view.chosen(slice(1)), decoding, alone))

    check_pad(epoch, decoding.schema)
    return padded(batches, epoch, lambda: len(view.numbers), first_row)


def _blocks(
    view: View, decoding: Decoding, epoch: Epoch, workers: Workers | None
) -> Iterator[Decoded]:
    first_record = 0 if view.selection is None else int(next(iter(view.selection), 0))
    first = view.rows_of(epoch).start
    turn = Turn(first, epoch.size, epoch.seed, epoch.number, first_record, epoch.cores)
    # These imports are late, since multiprocessing is slow to import.
    if epoch.workers == "auto" and not decoding.runs_users_code:
        from .parallel.auto import decode_where_it_pays

        workers = workers or Workers.of(decoding, (epoch.size, epoch.shuffle))
        return decode_where_it_pays(view, decoding, epoch, turn, workers)
    if (epoch.cores or 1) > 1:
        from .parallel.run import decode_on_workers

        return decode_on_workers(view, decoding, epoch, turn, workers or Workers.of(view.files))
    return decoding.decode(view.epoch_pieces(epoch), turn)


def in_batches(
    view: View, blocks: Iterator[Decoded], size: int, *, drop_remainder: bool = False
) -> Iterator[Columns]:
    if view.files.is_counted() and not drop_remainder:
        size = min(size, max(len(view.numbers), 1))  # So that no more room is reserved than needed.
    return rebatch(blocks, size, drop_remainder=drop_remainder)
