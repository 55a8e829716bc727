"""`to_dataset`: the steps of a pipeline, in the one order that works."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from .._columns.misfits import check_names
from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch
from .._dataset.internals import Internals
from .._dataset.steps.images import DecodeImages
from .._errors import warn
from .._limits import whole_number
from ._decoded import decoded_batches
from ._native import native_batches
from ._placement import placed
from ._seeds import is_one_of_several_workers

_REMOTE_STRATEGIES = (
    tf.distribute.TPUStrategy,
    tf.distribute.experimental.TPUStrategy,
    tf.distribute.experimental.ParameterServerStrategy,
)


def to_dataset(
    ds: Dataset,
    batch_size: int,
    *,
    x: Any = None,
    y: Any = None,
    shuffle: bool | str = False,
    seed: int | None = None,
    repeat: bool = False,
    drop_remainder: bool = False,
    map: Callable[..., Any] | None = None,
    device: Any = "auto",
    engine: str = "decoded",
    workers: int | None = None,
) -> Any:
    """Return a `tf.data.Dataset` of batches, with static shapes and a known length.

    An element is a dict of all the features, or `x`, or `(x, y)`. A step that is added after this
    one gets the batches on the host.

    Args:
        ds: A dataset or a view.
        batch_size: The rows in each batch.
        x: A feature's name, or names nested in tuples and dicts. With `y` alone, all the rest.
        y: The labels, in the same form.
        shuffle: True or `"blocks"`, as in `Dataset.batches`. Each epoch has a new order.
        seed: Fixes those orders, and the values of a random `Dataset.map`. By default they follow
            TensorFlow's or Keras's global seed, but with several workers it is 0.
        repeat: Go on for ever.
        drop_remainder: Leave out a last batch that is short, so that the batch size is static.
        map: A function of tensors, applied to each element before it goes to the device.
        device: Where to prefetch to. `"auto"` is the first GPU, if there is one, and None the host.
        engine: `"decoded"` uses our decoder. `"native"` has no Python in its graph, which
            TPUs and parameter servers need.
        workers: The cores that our decoder uses, as in `Dataset.batches`.

    Examples:
        >>> from tfrecord_lite.tensorflow import to_dataset
        >>> ds = tfr.write("out", {"image": np.zeros((6, 8, 8), np.uint8), "label": range(6)})
        >>> pipeline = to_dataset(ds, 2, x="image", y="label")
        >>> len(pipeline), pipeline.element_spec[0].shape
        (3, TensorShape([None, 8, 8]))
    """
    size = whole_number(batch_size, "batch_size", least=1)
    if seed is None and is_one_of_several_workers():
        seed = 0  # Each worker keeps a part of every batch, so all must have one order.
    epoch = Epoch(size, shuffle, seed, drop_remainder=drop_remainder, workers=workers)
    if engine not in ("decoded", "native"):
        raise ValueError(f"engine must be 'decoded' or 'native', not {engine!r}")
    if workers and engine == "native":
        raise ValueError("workers= is for engine='decoded'. TensorFlow's reader uses all cores.")
    if engine == "decoded" and isinstance(tf.distribute.get_strategy(), _REMOTE_STRATEGIES):
        raise ValueError(
            "this strategy runs the pipeline elsewhere, without Python. Use engine='native'."
        )
    steps = epoch.batch_count(len(ds))
    if not steps or not ds.schema:
        raise ValueError(f"{len(ds)} records of {len(ds.schema)} features make no batch of {size}")
    if x is None and y is not None:
        x = {name: name for name in ds.schema if name not in tf.nest.flatten(y)}
    structure = _as_tuples({n: n for n in ds.schema} if x is None else x if y is None else (x, y))
    names = list(dict.fromkeys(tf.nest.flatten(structure)))
    check_names(names, ds.schema)
    chosen = ds if len(names) == len(ds.schema) else Internals(ds).projected(names)

    @tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
    def arrange(batch: dict[str, Any]) -> Any:
        if drop_remainder:
            batch = {name: _with_batch_size(tensor, size) for name, tensor in batch.items()}
        return tf.nest.map_structure(batch.__getitem__, structure)

    pipeline = (native_batches if engine == "native" else decoded_batches)(chosen, epoch)
    if map is None:
        _warn_of_varying_images(chosen)
    if drop_remainder or x is not None:
        pipeline = pipeline.map(arrange)
    pipeline = pipeline.apply(tf.data.experimental.assert_cardinality(steps))
    if map is not None:
        pipeline = pipeline.map(map, tf.data.AUTOTUNE)
    options = tf.data.Options()
    # Sharding by file would break the count, and give some workers nothing.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    return placed((pipeline.repeat() if repeat else pipeline).with_options(options), device)


def _warn_of_varying_images(ds: Dataset) -> None:
    decoded = [step.forms for step in Internals(ds).steps if isinstance(step, DecodeImages)]
    for name, feature in ds.schema.items():
        if any(name in forms for forms in decoded) and None in feature.shape[-3:]:
            cause = f"the images of {name!r} may differ in shape, so they come as ragged tensors."
            warn(UserWarning(f"{cause} For a static shape, give decode_images a size."))


def _as_tuples(names: Any) -> Any:
    """Turn lists into tuples, since tf.data would stack the items of a list into one tensor."""
    if isinstance(names, Mapping):
        return {key: _as_tuples(inner) for key, inner in names.items()}
    return tuple(_as_tuples(inner) for inner in names) if isinstance(names, list | tuple) else names


def _with_batch_size(tensor: Any, size: int) -> Any:
    if isinstance(tensor, tf.RaggedTensor):
        splits = tf.ensure_shape(tensor.row_splits, [size + 1])
        return tf.RaggedTensor.from_row_splits(tensor.values, splits, validate=False)
    return tf.ensure_shape(tensor, [size, *tensor.shape[1:]])
