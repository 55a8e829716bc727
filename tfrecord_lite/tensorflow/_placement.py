"""Prefetching to a device, which must be a pipeline's last step."""

from __future__ import annotations

import sys
from typing import Any

import tensorflow as tf


class _Placed(tf.data.Dataset):  # type: ignore[misc]
    """A pipeline on the host, whose iterators prefetch to a device.

    The copy to a device cannot be serialized, which a strategy needs, and it erases the length,
    without which Keras skips every other epoch. So it is no part of this dataset's graph, and
    whatever is built on the dataset, by a strategy or by Keras's `class_weight`, never sees it.
    """

    def __init__(self, host: Any, device: str) -> None:
        self._host = host
        self._on_device = host.apply(tf.data.experimental.prefetch_to_device(device, 2))
        super().__init__(tf.data.experimental.to_variant(host))

    def __iter__(self) -> Any:
        return iter(self._on_device)

    def _inputs(self) -> list[Any]:
        return [self._host]

    @property
    def element_spec(self) -> Any:
        return self._host.element_spec


def placed(pipeline: Any, device: Any) -> Any:
    name, pipeline = _device_name(device, pipeline.element_spec), pipeline.prefetch(2)
    return pipeline if name is None else _Placed(pipeline, name)


def _keras_uses_tensorflow() -> bool:
    """With another back end, Keras takes each batch to NumPy, and so back to the host."""
    keras = sys.modules.get("keras")  # Importing TensorFlow imports it, if it is installed.
    return keras is None or keras.backend.backend() == "tensorflow"


def _device_name(device: Any, element_spec: Any) -> str | None:
    if device is None:
        return None
    ragged_strings = any(
        isinstance(spec, tf.RaggedTensorSpec) and spec.dtype == tf.string
        for spec in tf.nest.flatten(element_spec)
    )
    if isinstance(device, str) and device == "auto":
        if tf.distribute.has_strategy() or ragged_strings or not _keras_uses_tensorflow():
            return None
        return next((str(gpu.name) for gpu in tf.config.list_logical_devices("GPU")), None)
    if tf.distribute.has_strategy():
        raise ValueError("a distribution strategy places batches itself. Leave device as 'auto'.")
    found = _existing(getattr(device, "name", device))
    if ragged_strings and found.device_type != "CPU":
        raise ValueError(
            "ragged strings cannot be copied to a device. Leave them out with x= or map=."
        )
    return str(found.name)


def _existing(name: Any) -> Any:
    """Find a device by name. TensorFlow would silently use the CPU for one that does not exist."""
    devices = tf.config.list_logical_devices()
    try:
        spec = tf.DeviceSpec.from_string(str(name).replace("physical_device", "device"))
    except ValueError:
        spec = tf.DeviceSpec()
    for device in devices:
        have = tf.DeviceSpec.from_string(device.name)
        if (have.device_type, have.device_index) == (spec.device_type, spec.device_index or 0):
            return device
    raise ValueError(f"there is no device {name!r}. There are {[each.name for each in devices]}.")
