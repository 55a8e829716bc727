"""Give each pass over a pipeline its epoch number, for both engines.

The counter is a TensorFlow variable that the graph finds by name. So it needs no Python, and a copy
of the graph on another machine counts separately. The counter advances when an epoch's first batch
is requested, since Keras also makes iterators that it never reads.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ._calls import graph_function


class Epochs:
    def __init__(self, first: int, start: int, *, repeat: bool) -> None:
        self._first, self._start, self._repeat = first, start, repeat
        self._name = f"tfrecord_lite_epoch_{uuid.uuid4().hex}"

    def _variable(self) -> Any:
        return tf.raw_ops.VarHandleOp(dtype=tf.int64, shape=[], shared_name=self._name)

    def set_next(self, number: Any) -> None:
        with tf.device("CPU:0"):
            number = tf.convert_to_tensor(number, tf.int64)
            tf.raw_ops.AssignVariableOp(resource=self._variable(), value=number)

    def _next(self) -> Any:
        variable = self._variable()
        return tf.cond(
            tf.raw_ops.VarIsInitializedOp(resource=variable),
            lambda: tf.raw_ops.ReadVariableOp(resource=variable, dtype=tf.int64),
            lambda: tf.constant(self._first, tf.int64),
        )

    def flat_map(self, function: Callable[[Any, Any, Any], Any], seeds: Any) -> Any:
        """Chain the datasets `function(seeds, epoch, start)` of a pass.

        The seeds travel with the epoch's number, so that a checkpoint of an iterator holds both.
        """

        @graph_function
        def numbers(seeds: Any) -> Any:
            following = tf.data.Dataset.range(self._next(), tf.int64.max)
            following = following if self._repeat else following.take(1)
            return tf.data.Dataset.zip(tf.data.Dataset.from_tensors(seeds).repeat(), following)

        @graph_function
        def one_epoch(seeds: Any, number: Any) -> Any:
            self.set_next(number + 1)
            return function(seeds, number, tf.cast(number == self._first, tf.int64) * self._start)

        return tf.data.Dataset.from_tensors(seeds).flat_map(numbers).flat_map(one_epoch)


def checked_on_restore(pipeline: Any, settings: Mapping[str, Any]) -> Any:
    """Make restoring a checkpoint with other settings fail, before its buffered batches come out.

    `flat_map` saves its current input element, and calls its function on that element on restore.
    """
    here = [f"{name}={value!r}" for name, value in settings.items()]

    @graph_function
    def checked(saved: Any) -> Any:
        differing = (tf.boolean_mask(each, saved != here) for each in (saved, here))
        words = ["this checkpoint has", next(differing), "and here it is", next(differing)]
        with tf.control_dependencies([tf.debugging.Assert(tf.reduce_all(saved == here), words)]):
            return pipeline.take(tf.identity(tf.constant(-1, tf.int64)))

    return tf.data.Dataset.from_tensors(here).flat_map(checked)
