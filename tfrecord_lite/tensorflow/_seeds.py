"""The seed of a pipeline: the user's, one that all workers share, or TensorFlow's global one."""

from __future__ import annotations

import secrets
from typing import Any

import tensorflow as tf

_DEFAULT_GRAPH_SEED = 87654321  # What TensorFlow pairs a seed with if it has no global one.


def is_one_of_several_workers() -> bool:
    """Tell whether a multi-worker strategy exists, in its scope or not.

    Making one gives this process's devices the name of its job.
    """
    device = tf.DeviceSpec.from_string(tf.config.list_logical_devices("CPU")[0].name)
    return device.job not in (None, "localhost")


def seed_for_decoder() -> int:
    """Draw a seed as TensorFlow's own ops do, which is repeatable after `tf.random.set_seed`."""
    whole, own = tf.compat.v1.get_seed(None)
    return secrets.randbits(64) if whole is None else int(whole) << 32 | int(own)


def shuffled(pipeline: Any, buffer: int, seed: int | None) -> Any:
    """Shuffle anew in each epoch.

    Each worker keeps a part of every batch, so all must have one order. `Dataset.shuffle` would
    mix in the global seed, which people set differently on each.
    """
    seed = None if seed is None else seed % 2**63
    if seed is None or not is_one_of_several_workers():
        return pipeline.shuffle(buffer, seed)
    specs = tf.nest.flatten(pipeline.element_spec)
    variant = tf.raw_ops.ShuffleDatasetV3(
        input_dataset=tf.data.experimental.to_variant(pipeline),
        buffer_size=buffer,
        seed=_DEFAULT_GRAPH_SEED,
        seed2=seed % (2**31 - 1),
        seed_generator=tf.raw_ops.DummySeedGenerator(),
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, pipeline.element_spec)
