"""Decode an `Epoch`'s records, in this process or on workers, and group them into batches."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import replace

import numpy as np

from .._cores.exiting import closed_at_exit
from .._encoding.deferred import Decoded
from .._encoding.rebatch import rebatch
from .._errors import SchemaError
from .._schema.column import Columns, row_count, take_rows
from .._schema.ragged import innermost
from .decoding import Decoding
from .epoch import Epoch
from .parallel.workers import Workers
from .steps.base import ReadContext
from .view import View


@closed_at_exit
def read_batches(
    view: View, decoding: Decoding, epoch: Epoch, workers: Workers | None = None
) -> Iterator[Columns]:
    """Yield an epoch's batches. Processes belong to `workers`, or else to the dataset."""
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
    context = ReadContext(first, epoch.size, epoch.seed, epoch.number, first_record, epoch.cores)
    # These imports are late, since multiprocessing is slow to import.
    if epoch.workers == "auto" and not decoding.runs_user_code:
        from .parallel.auto import decode_where_it_pays

        workers = workers or Workers.of(decoding, (epoch.size, epoch.shuffle))
        return decode_where_it_pays(view, decoding, epoch, context, workers)
    if (epoch.cores or 1) > 1:
        from .parallel.run import decode_on_workers

        return decode_on_workers(view, decoding, epoch, context, workers or Workers.of(view.files))
    return decoding.decode(view.epoch_pieces(epoch), context)


def in_batches(
    view: View, blocks: Iterator[Decoded], size: int, *, drop_remainder: bool = False
) -> Iterator[Columns]:
    if view.files.is_counted() and not drop_remainder:
        size = min(size, max(len(view.numbers), 1))  # So that no more room is reserved than needed.
    return rebatch(blocks, size, drop_remainder=drop_remainder)


def check_pad(epoch: Epoch, names: Container[str]) -> None:
    if epoch.pad and epoch.pad in names:
        raise SchemaError("pad= adds a feature, and this name is taken.", feature=epoch.pad)


def padded(
    batches: Iterable[Columns],
    epoch: Epoch,
    count: Callable[[], int],
    any_row: Callable[[], Columns],
) -> Iterator[Columns]:
    """Pad a short batch. A rank that is one record short may get a whole batch of padding."""
    for batch in batches:
        yield filled(batch, epoch, row_count(batch))
    if epoch.world_size > 1:
        last = epoch.batch_count(total := count()) - 1
        if epoch.start <= last and len(epoch.share(total)) <= last * epoch.size:
            yield filled(any_row(), epoch, 0)


def filled(batch: Columns, epoch: Epoch, real: int) -> Columns:
    """Repeat a batch's rows up to the full size, and mark only the first `real` as valid."""
    assert epoch.pad
    places = np.arange(epoch.size)
    if real < epoch.size:
        batch = take_rows(batch, places % row_count(batch))
        for values in map(innermost, batch.values()):
            if values.dtype.hasobject and values.ndim == 1:  # No two rows may share an array.
                for place, cell in enumerate(values):
                    values[place] = copy.deepcopy(cell)
    return batch | {epoch.pad: places < real}
