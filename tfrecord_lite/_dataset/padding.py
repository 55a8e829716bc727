"""`pad=`: full batches, as many on every rank, with a feature that marks the real rows."""

from __future__ import annotations

import copy
from collections.abc import Callable, Container, Iterable, Iterator

import numpy as np

from .._columns.decode.rebatch import take_rows
from .._columns.forms import Columns, row_count
from .._columns.ragged import innermost
from .._errors import SchemaError
from .epoch import Epoch


def check_pad(epoch: Epoch, names: Container[str]) -> None:
    if epoch.pad and epoch.pad in names:
        raise SchemaError("pad= adds a feature, and this name is taken.", feature=epoch.pad)


def padded(
    batches: Iterable[Columns],
    epoch: Epoch,
    count: Callable[[], int],
    any_row: Callable[[], Columns],
) -> Iterator[Columns]:
    """Fill the short batch. A rank that has a record less than others may need a whole one more."""
    for batch in batches:
        yield filled(batch, epoch, row_count(batch))
    if epoch.world_size > 1:
        last = epoch.batch_count(total := count()) - 1
        if epoch.start <= last and len(epoch.share(total)) <= last * epoch.size:
            yield filled(any_row(), epoch, 0)


def filled(batch: Columns, epoch: Epoch, real: int) -> Columns:
    """Repeat its rows up to the size, and mark those after the first `real`."""
    assert epoch.pad
    places = np.arange(epoch.size)
    if real < epoch.size:
        batch = take_rows(batch, places % row_count(batch))
        for values in map(innermost, batch.values()):
            if values.dtype.hasobject and values.ndim == 1:  # No two rows may share an array.
                for place, cell in enumerate(values):
                    values[place] = copy.deepcopy(cell)
    return batch | {epoch.pad: places < real}
