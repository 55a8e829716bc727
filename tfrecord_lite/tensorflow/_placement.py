"""Prefetching to a device, which must be a pipeline's last step."""

from __future__ import annotations

import sys
from typing import Any

import tensorflow as tf

from .._limits import whole_number
from ._calls import graph_function
from ._epochs import Epochs

_AHEAD = 2


def on_device(host: Any, device: str) -> Any:
    """Return the same elements, prefetched to the device, if TensorFlow can copy them.

    TensorFlow packs a ragged or sparse tensor into one variant, which only the CPU can open. So the
    component tensors are copied instead, and the iterator puts them together again.
    """
    leaves = [spec for spec in tf.nest.flatten(host.element_spec, True) if spec is not None]
    if any(getattr(spec, "dtype", tf.variant) in (tf.variant, tf.resource) for spec in leaves):
        return host  # Such as a dataset within an element.

    @graph_function
    def components(*element: Any) -> tuple[Any, ...]:
        return tuple(_components(element))

    def in_transit(spec: Any) -> Any:
        is_plain = spec is None or (isinstance(spec, tf.TensorSpec) and spec.dtype != tf.int32)
        return spec if is_plain or not _specs_of(spec) else _ByComponents(spec)

    copied = host.map(components).apply(tf.data.experimental.prefetch_to_device(device, _AHEAD))
    specs = tf.nest.map_structure(in_transit, host.element_spec)
    result = tf.data.experimental.from_variant(tf.data.experimental.to_variant(copied), specs)
    result.source = copied  # Keep `copied` alive, or its traced functions would be deleted.
    return result


def _components(value: Any) -> list[Any]:
    """Flatten a value into the tensors to copy to the device.

    An int32 tensor is wrapped in a variant. A bare one would go to the device, back to the host,
    and to the device again.
    """
    parts = (part for part in tf.nest.flatten(value, True) if part is not None)
    return [
        tf.raw_ops.OptionalFromValue(components=[p]) if p.dtype == tf.int32 else p for p in parts
    ]


def _unwrapped(part: Any, spec: Any) -> Any:
    if spec.dtype != tf.int32:
        return part
    described = {"output_types": [spec.dtype], "output_shapes": [spec.shape]}
    with tf.device(part.device):
        return tf.raw_ops.OptionalGetValue(optional=part, **described)[0]


def _specs_of(spec: Any) -> list[Any]:
    parts = (part for part in tf.nest.flatten(spec, True) if part is not None)
    return [tf.TensorSpec([], tf.variant) if part.dtype == tf.int32 else part for part in parts]


class _ByComponents(tf.TypeSpec):  # type: ignore[misc]
    """Describes a value that a dataset holds as its `_components`."""

    def __init__(self, spec: Any) -> None:
        self._spec = spec

    @property
    def value_type(self) -> Any:
        return self._spec.value_type

    @property
    def _component_specs(self) -> Any:
        return _specs_of(self._spec)

    def _serialize(self) -> tuple[Any]:
        return (self._spec,)

    def _to_components(self, value: Any) -> Any:
        return _components(value)

    def _from_components(self, components: Any) -> Any:
        parts = map(_unwrapped, components, tf.nest.flatten(self._spec, True))
        return tf.nest.pack_sequence_as(self._spec, list(parts), expand_composites=True)


def gpu_for_keras() -> str | None:
    """Return the first GPU's name, or None under a strategy or with another Keras back end."""
    keras = sys.modules.get("keras")  # Importing TensorFlow imports it, if it is installed.
    if tf.distribute.has_strategy() or (keras and keras.backend.backend() != "tensorflow"):
        return None
    return next((str(gpu.name) for gpu in tf.config.list_logical_devices("GPU")), None)


def device_name(device: Any) -> str | None:
    if device is None:
        return None
    if isinstance(device, str) and device == "auto":
        return gpu_for_keras()
    if tf.distribute.has_strategy():
        raise ValueError("a distribution strategy places batches itself. Leave device as 'auto'.")
    return str(_existing(getattr(device, "name", device)).name)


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


class Pipeline(tf.data.Dataset):  # type: ignore[misc]
    """A dataset on the host, whose iterators prefetch to a device.

    The copy to a device cannot be serialized, which a strategy needs, and it erases the length,
    without which Keras skips every other epoch. So only `__iter__` adds that copy.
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

    # Keras calls these three for `class_weight`. They return a `Pipeline`, to keep the length.

    def map(self, *arguments: Any, **options: Any) -> Pipeline:
        return self._like(self._host.map(*arguments, **options))

    def prefetch(self, *arguments: Any, **options: Any) -> Pipeline:
        return self._like(self._host.prefetch(*arguments, **options))

    def with_options(self, *arguments: Any, **options: Any) -> Pipeline:
        return self._like(self._host.with_options(*arguments, **options))

    def _like(self, host: Any) -> Pipeline:
        return Pipeline(host, self._epochs, self._length, self._device)
