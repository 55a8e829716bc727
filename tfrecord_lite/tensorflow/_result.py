"""`Pipeline`: what `to_dataset` returns."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .._limits import whole_number
from ._epochs import Epochs
from ._placement import on_device


class Pipeline(tf.data.Dataset):  # type: ignore[misc]
    """A dataset on the host, whose iterators prefetch to a device.

    The copy to a device cannot be serialized, which a strategy needs, and it erases the length,
    without which Keras skips every other epoch. So it is no part of this dataset's graph.
    """

    def __init__(self, host: Any, epochs: Epochs, length: int, device: str | None) -> None:
        self._host, self._epochs, self._length, self._device = host, epochs, length, device
        self._on_device: Any = None
        super().__init__(tf.data.experimental.to_variant(host))

    def _inputs(self) -> list[Any]:
        return [self._host]

    @property
    def element_spec(self) -> Any:
        return self._host.element_spec

    def __iter__(self) -> Any:
        if self._device is None:
            return iter(self._host)
        if not tf.executing_eagerly():
            return iter(on_device(self._host, self._device))
        if self._on_device is None:
            self._on_device = on_device(self._host, self._device)
        return iter(self._on_device)

    def as_numpy_iterator(self) -> Any:
        return self._host.as_numpy_iterator()

    def cardinality(self) -> Any:
        """Return a whole epoch's length, which the graph cannot promise after a `start`."""
        return tf.constant(self._length, tf.int64)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass that is read."""
        self._epochs.set_next(whole_number(epoch, "epoch", least=0))

    # These keep the length, and are the ones that Keras adds for `class_weight`.

    def map(self, *arguments: Any, **options: Any) -> Pipeline:
        return self._like(self._host.map(*arguments, **options))

    def prefetch(self, *arguments: Any, **options: Any) -> Pipeline:
        return self._like(self._host.prefetch(*arguments, **options))

    def with_options(self, *arguments: Any, **options: Any) -> Pipeline:
        return self._like(self._host.with_options(*arguments, **options))

    def _like(self, host: Any) -> Pipeline:
        return Pipeline(host, self._epochs, self._length, self._device)
