"""The seed of a pipeline: the user's, one that all workers share, or TensorFlow's global one."""

from __future__ import annotations

import secrets
from typing import Any

import tensorflow as tf

_DEFAULT_GRAPH_SEED = 87654321  # What TensorFlow pairs a seed with if it has no global one.
_PHILOX = tf.random.Algorithm.PHILOX.value


def is_one_of_several_workers() -> bool:
    """Tell whether a multi-worker strategy exists, even outside its scope.

    Creating such a strategy puts the job's name in the names of this process's devices.
    """
    device = tf.DeviceSpec.from_string(tf.config.list_logical_devices("CPU")[0].name)
    return device.job not in (None, "localhost")


def has_global_seed() -> bool:
    return bool(tf.compat.v1.get_seed(1)[0] != _DEFAULT_GRAPH_SEED)


def seed_for_decoder() -> int:
    """Draw a seed as TensorFlow's own ops do, which is repeatable after `tf.random.set_seed`."""
    whole, own = tf.compat.v1.get_seed(None)
    return secrets.randbits(64) if whole is None else int(whole) << 32 | int(own)


def seeds_for_shuffle(seed: int | None) -> tuple[int, int]:
    """Return the pair of seeds that `tf.data.Dataset.shuffle` would derive from `seed`.

    The pair includes the global seed, except with several workers. Each worker keeps a part of
    every batch, so all must have one order, and people set the global seed differently on each.
    """
    seed = None if seed is None else seed % 2**63
    if seed is not None and is_one_of_several_workers():
        return _DEFAULT_GRAPH_SEED, seed % (2**31 - 1)
    whole, own = tf.compat.v1.get_seed(seed)
    return (secrets.randbits(63), secrets.randbits(63)) if whole is None else (whole, own)


def shuffled(pipeline: Any, buffer: int, seeds: Any, epoch: Any) -> Any:
    """Shuffle as `tf.data.Dataset.shuffle` does on pass `epoch`, without running earlier passes.

    TensorFlow seeds each pass with the next two words of a Philox stream, which yields four words
    for each counter value.
    """
    seeds = tf.cast(seeds, tf.uint64)
    counter = tf.stack([tf.cast(epoch // 2, tf.uint64), seeds[1]])
    words = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=[2, 2], key=seeds[:1], counter=counter, alg=_PHILOX, dtype=tf.uint32
    )
    first, second = tf.unstack(tf.cast(words, tf.int64)[epoch % 2])
    specs = tf.nest.flatten(pipeline.element_spec)
    variant = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(pipeline),
        buffer_size=buffer,
        seed=first,
        seed2=second,
        reshuffle_each_iteration=False,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(variant, pipeline.element_spec)
