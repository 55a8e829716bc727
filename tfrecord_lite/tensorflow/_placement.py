"""Prefetching to a device, which must be a pipeline's last step."""

from __future__ import annotations

from typing import Any

import tensorflow as tf


def placed(pipeline: Any, device: Any) -> Any:
    name = _device_name(device, pipeline.element_spec)
    if name is None:
        return pipeline.prefetch(2)
    cardinality = pipeline.cardinality()
    pipeline = pipeline.apply(tf.data.experimental.prefetch_to_device(name, 2))
    # The copy erases the length in the graph. Keras and len() ask this method, and without it
    # `steps_per_epoch` silently skips every other epoch.
    pipeline.cardinality = lambda: cardinality
    return pipeline


def _device_name(device: Any, element_spec: Any) -> str | None:
    if device is None:
        return None
    ragged_strings = any(
        isinstance(spec, tf.RaggedTensorSpec) and spec.dtype == tf.string
        for spec in tf.nest.flatten(element_spec)
    )
    if isinstance(device, str) and device == "auto":
        gpus = tf.config.list_logical_devices("GPU")
        return (
            gpus[0].name
            if gpus and not tf.distribute.has_strategy() and not ragged_strings
            else None
        )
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
