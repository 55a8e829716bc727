"""The decoded engine: a `Loader`'s batches, passed into the graph.

Passing a tensor from Python costs about as much as decoding a thousand values. So several small
batches are passed as one *stack*, which the graph unbatches. The position in the epoch is kept in
the graph, so that a checkpoint saves it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import numpy as np
import tensorflow as tf

from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._loader.plan import Plan
from .._schema.column import Columns, join_batches, row_count
from .._schema.feature import Feature
from ._arrays import array_types, to_arrays, to_tensors
from ._calls import graph_function, python_op
from ._epochs import Epochs

# The limits of a stack. A larger batch is passed alone, without a copy.
_BLOCK_BYTES, _BLOCK_ROWS = 2**22, 2**13
# The most epochs kept open, since TensorFlow does not tell us when an iterator is dropped.
_OPEN_EPOCHS = 4


def decoded_batches(plan: Plan, epochs: Epochs) -> Any:
    schema = dict(plan.datasets[0].schema)
    if plan.options.pad:
        schema[plan.options.pad] = Feature("bool")
    height = min(_stack_height(dataset, plan.options.size) for dataset in plan.datasets)
    stacks, types = _Stacks(plan, height), array_types(schema)

    def arrays(settings: bytes, number: Any, done: Any) -> list[Any]:
        if not (stack := stacks.read(settings, int(number), int(done))):
            return [np.int64(0), *(np.empty(0, each.as_numpy_dtype) for each in types)]
        return [np.int64(len(stack)), *to_arrays(schema, join_batches(stack))]

    def one_epoch(settings: Any, number: Any, start: Any) -> Any:
        @graph_function
        def read(done: Any, _: Any) -> tuple[Any, tuple[Any, ...]]:
            count, *parts = python_op(arrays, [settings, number, done], [tf.int64, *types])
            count.set_shape([])
            return done + count, (count, *parts)

        calls = tf.data.Dataset.range(tf.int64.max).scan(start, read)
        return calls.take_while(graph_function(lambda count, *_: count > 0))

    @graph_function
    def tensors(count: Any, *parts: Any) -> dict[str, Any]:
        return to_tensors(schema, parts, count if height > 1 else None)

    source = epochs.flat_map(one_epoch, json.dumps(plan.settings())).map(tensors)
    return source.prefetch(1).unbatch() if height > 1 else source


def _stack_height(dataset: Dataset, size: int) -> int:
    inside = Internals(dataset)
    if any(step.expands for step in inside.steps):
        return 1  # The size of the records does not predict that of a batch.
    return max(min(_BLOCK_BYTES // inside.record_bytes(), _BLOCK_ROWS) // size, 1)


class _Stacks:
    """Gives the stack of batches at any position, for any number of iterators at once.

    This replaces `from_generator`, which cannot be checkpointed. On Python 3.11, `from_generator`
    also makes malloc map fresh memory for every large array, which doubles the time of decoding.
    """

    def __init__(self, plan: Plan, height: int) -> None:
        self._plan, self._height = plan, height
        self._open: dict[tuple[bytes, int, int], Iterator[list[Columns]]] = {}

    def read(self, settings: bytes, number: int, done: int) -> list[Columns]:
        """Return a stack of equal-sized batches from batch `done` on, or [] at the epoch's end."""
        stacks = self._open.pop((settings, number, done), None)
        if stacks is None:
            plan = self._plan.resumed(json.loads(settings))
            stacks = _stacked(plan.epoch(number, done), self._height)
        if stack := next(stacks, []):
            self._open[settings, number, done + len(stack)] = stacks
            for abandoned in list(self._open)[:-_OPEN_EPOCHS]:
                self._open.pop(abandoned, None)
        return stack


def _stacked(batches: Iterator[Columns], height: int) -> Iterator[list[Columns]]:
    for _, alike in groupby(batches, row_count):
        stack: list[Columns] = []
        try:
            for batch in alike:
                stack.append(batch)
                if len(stack) == height:
                    yield stack
                    stack = []
        except Exception:
            if stack:
                yield stack  # The batches before a fault come first.
            raise
        if stack:
            yield stack
