"""The decoded engine: our decoder feeds stacks of batches, and the graph takes them apart.

Each tensor that crosses from Python costs about as much as decoding a thousand values, so it pays
to send many batches at once.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import tensorflow as tf

from .._columns.forms import Columns, row_count
from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch
from .._dataset.internals import Internals
from ._arrays import array_types, to_arrays, to_tensors
from ._calls import python_op
from ._seeds import seed_for_decoder

_BLOCK_BYTES = 2**23
_BLOCK_ROWS = 2**13
_OPEN_EPOCHS = 4  # An iterator that is dropped midway cannot tell us.


class _Stacks:
    """Stack `index` of epoch `epoch`, for any number of iterators at once.

    The batches of a stack are of one size, so a last, shorter batch is a stack by itself.

    This stands in for `from_generator`, which on Python 3.11 sets malloc, for the whole process,
    to take every large array from the system anew. That doubles the time of decoding.
    """

    def __init__(self, dataset: Dataset, epoch: Epoch, height: int) -> None:
        self._dataset, self._size, self._rows = dataset, epoch.size, epoch.size * height
        self._in_stacks = replace(epoch, size=self._rows, drop_remainder=False)
        self._epochs = itertools.count()
        self._open: dict[tuple[int, int], Iterator[Columns]] = {}

    def start_epoch(self) -> np.int64:
        return np.int64(next(self._epochs))

    def read(self, epoch: Any, index: Any) -> Columns:
        epoch, index = int(epoch), int(index)
        stacks = self._open.pop((epoch, index), None) or self._stacks_from(epoch, index)
        stack = next(stacks)
        if index * self._rows + row_count(stack) < len(self._dataset):
            self._open[epoch, index + 1] = stacks
            for abandoned in list(self._open)[:-_OPEN_EPOCHS]:
                self._open.pop(abandoned, None)
        return stack

    def _stacks_from(self, epoch: int, index: int) -> Iterator[Columns]:
        total, rows = len(self._dataset), self._rows
        start = min(index, total // rows)
        blocks = Internals(self._dataset).batches(
            replace(self._in_stacks, number=epoch, start=start)
        )
        for number, block in enumerate(blocks, start):
            count = row_count(block)
            if count < rows or (number + 1) * rows == total:
                next(blocks, None)  # Raises if a fault cut this block short, or follows the last.
            whole = count - count % self._size
            if whole in (0, count):
                yield block
                continue
            if number >= index:
                yield {name: column[:whole] for name, column in block.items()}
            yield {name: column[whole:] for name, column in block.items()}


def decoded_batches(dataset: Dataset, epoch: Epoch) -> Any:
    size, schema, steps = epoch.size, dict(dataset.schema), Internals(dataset).steps
    Internals(dataset).prepare(epoch)
    batch_bytes = size * int(Internals(dataset).files.frame_sizes.max())
    height = max(min(_BLOCK_BYTES // batch_bytes, _BLOCK_ROWS // size), 1)
    if any(step.expands for step in steps):
        height = 1  # The records do not tell how large a batch is, and `map` takes one at a time.
    if epoch.seed is None:  # Drawing one that is not needed would change TensorFlow's later values.
        is_random = epoch.shuffle or any(step.is_random for step in steps)
        epoch = replace(epoch, seed=seed_for_decoder() if is_random else 0)
    stacks = _Stacks(dataset, epoch, height)
    whole_batches, rest = divmod(len(dataset), size)
    count = -(-whole_batches // height) + bool(rest and not epoch.drop_remainder)

    def arrays(epoch: Any, index: Any) -> list[Any]:
        epoch = stacks.start_epoch() if index == 0 else epoch
        return [epoch, *to_arrays(schema, stacks.read(epoch, index), size)]

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def tensors(epoch: Any, index: Any) -> tuple[Any, dict[str, Any]]:
        epoch, *parts = python_op(arrays, [epoch, index], [tf.int64, *array_types(schema)])
        epoch.set_shape([])
        stack = to_tensors(schema, parts)
        return epoch, stack if height > 1 else {n: _only_batch(each) for n, each in stack.items()}

    # Each epoch pays for every op and every function when it starts, so there is one function.
    source = tf.data.Dataset.range(count).scan(np.int64(0), tensors)
    return source.prefetch(1).unbatch() if height > 1 else source


def _only_batch(stack: Any) -> Any:
    """Take the batch out of a stack of one. Unlike `unbatch`, this makes no copy."""
    return stack.values if isinstance(stack, tf.RaggedTensor) else tf.squeeze(stack, 0)
