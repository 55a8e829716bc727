"""`to_dataset`: builds a `tf.data` pipeline, whose stages work only in the order given here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from .._dataset.batching import check_pad
from .._dataset.dataset import Dataset
from .._dataset.epoch import Epoch
from .._dataset.internals import Internals
from .._dataset.steps.images import DecodeImages
from .._errors import warn
from .._limits import whole_number
from .._loader.plan import Plan, as_datasets
from .._schema.errors import check_names
from .._schema.feature import fixed_shape
from ._calls import graph_function
from ._decoded import decoded_batches
from ._epochs import Epochs, checked_on_restore
from ._native import can_go_uncounted, check_native, native_batches
from ._placement import Pipeline, device_name, gpu_for_keras
from ._seeds import has_global_seed, is_one_of_several_workers, seed_for_decoder

_REMOTE_STRATEGIES = (
    tf.distribute.TPUStrategy,
    tf.distribute.experimental.TPUStrategy,
    tf.distribute.experimental.ParameterServerStrategy,
)


def to_dataset(
    ds: Dataset | Sequence[Dataset],
    batch_size: int,
    *,
    x: Any = None,
    y: Any = None,
    sample_weight: str | None = None,
    shuffle: bool | str = False,
    seed: int | None = None,
    epoch: int = 0,
    start: int = 0,
    repeat: bool = False,
    drop_remainder: bool = False,
    pad: str | None = None,
    mix: Sequence[float] | None = None,
    bucket_by: str | None = None,
    map: Callable[..., Any] | None = None,
    device: Any = "auto",
    engine: str = "decoded",
    workers: int | str | None = "auto",
) -> Any:
    """Return a `tf.data.Dataset` of batches, with static shapes and a known length.

    An element is a dict of all the features, or `x`, or `(x, y)`, or `(x, y, weight)`. Each pass is
    the next epoch, unless the result's `set_epoch(n)` chooses another.

    Args:
        ds: A dataset or a view. With `mix`, a list of them.
        batch_size: The rows in each batch.
        x: A feature's name, or names nested in tuples and dicts. With `y` alone, all the rest.
        y: The labels, in the same form.
        sample_weight: The feature that weighs each row, as float32 if it is bool. It needs `y`.
        shuffle: True or `"blocks"`, as in `Dataset.batches`. Each epoch has a new order.
        seed: Fixes those orders, and the values of a random `Dataset.map`. By default they follow
            TensorFlow's or Keras's global seed, but with several workers it is 0.
        epoch: The epoch of the first pass.
        start: How many of that epoch's batches to leave out. A shuffle then needs a seed.
        repeat: Go on for ever.
        drop_remainder: Leave out a last batch that is short, so that the batch size is static.
        pad: Fill a short batch, and add a bool feature of this name that marks the real rows.
        mix: The datasets' weights, as in `Loader`. It needs `repeat`.
        bucket_by: Put rows together by this feature's length, as in `Loader`.
        map: A function of tensors, applied to each element before it goes to the device.
        device: Where to prefetch to. `"auto"` is the first GPU, if there is one, and None the host.
            A device that you name must exist.
        engine: `"decoded"` uses our decoder. `"native"` has no Python in its graph, which
            TPUs and parameter servers need.
        workers: The cores that our decoder uses, as in `Loader`.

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
    options = Epoch(size, shuffle, seed, epoch, 0, None, drop_remainder, pad=pad, workers=workers)
    repeat, start, placed_on = (
        bool(repeat),
        whole_number(start, "start", least=0),
        device_name(device),
    )
    if start and shuffle and seed is None and not has_global_seed():
        raise ValueError("start= resumes a shuffle only if seed= or a global seed fixes its order")
    _check_engine(engine, options, mix=mix, bucket_by=bucket_by)
    datasets = as_datasets(ds, is_mix=mix is not None)
    structure = _structure([*datasets[0].schema, *([pad] if pad else [])], x, y, sample_weight)
    used = [name for name in tf.nest.flatten(structure) if name != pad]
    datasets = [_projected(each, [*used, bucket_by], options) for each in datasets]
    epochs = Epochs(options.number, start, repeat=repeat)
    if engine == "native":
        check_native(datasets[0])
    must_count = not repeat or (engine == "native" and not can_go_uncounted(datasets[0], options))
    if mix is None and (must_count or Internals(datasets[0]).files.is_counted()):
        _check_length(datasets[0], options, start)
    length = int(tf.data.INFINITE_CARDINALITY) if repeat else options.batch_count(len(datasets[0]))
    if engine == "native":
        pipeline = native_batches(datasets[0], options, epochs)
    else:
        data = datasets[0] if mix is None else datasets
        plan = Plan(
            data, options, repeat=repeat, mix=mix, bucket_by=bucket_by, draw_seed=seed_for_decoder
        )
        pipeline = decoded_batches(plan, epochs)

    @graph_function
    def arrange(batch: dict[str, Any]) -> Any:
        if drop_remainder or pad or mix is not None:
            batch = {name: _with_batch_size(tensor, size) for name, tensor in batch.items()}
        element = tf.nest.map_structure(batch.__getitem__, structure)
        # Under a strategy, Keras sums the weights, which needs floats.
        if sample_weight and element[2].dtype == tf.bool:
            return (*element[:2], tf.cast(element[2], tf.float32))
        return element

    if (
        drop_remainder
        or pad
        or mix is not None
        or structure != {n: n for n in pipeline.element_spec}
    ):
        pipeline = pipeline.map(arrange)
    pipeline = checked_on_restore(pipeline, _settings(datasets, options, mix, bucket_by))
    if repeat or not start:
        pipeline = pipeline.apply(tf.data.experimental.assert_cardinality(length))
    if map is not None:
        pipeline = pipeline.map(map, tf.data.AUTOTUNE)
    else:
        _warn_of_varying_images(datasets[0])
        if y is not None:
            _warn_of_optional_features(datasets[0], tf.nest.flatten(structure))
    if x is None and y is not None:
        _warn_of_text_inputs(pipeline.element_spec)
    return Pipeline(pipeline.with_options(_data_options()).prefetch(2), epochs, length, placed_on)


def _check_engine(engine: str, options: Epoch, **decoded_only: Any) -> None:
    if engine not in ("decoded", "native"):
        raise ValueError(f"engine must be 'decoded' or 'native', not {engine!r}")
    if engine == "native":
        for name, value in (decoded_only | {"workers": options.cores}).items():
            if value is not None:
                raise ValueError(f"{name}= is for engine='decoded'. TensorFlow's reader lacks it.")
    elif isinstance(tf.distribute.get_strategy(), _REMOTE_STRATEGIES):
        raise ValueError(
            "this strategy runs the pipeline elsewhere, without Python. Use engine='native'."
        )


def _structure(names: list[str], x: Any, y: Any, weight: str | None) -> Any:
    """Return an element, with a feature's name in place of each tensor."""
    if weight is not None and y is None:
        raise ValueError("sample_weight= makes the element (x, y, weight), so it needs y=")
    if not isinstance(weight, str | None):
        raise TypeError(f"sample_weight must name one feature, not {weight!r:.60}")
    others = [each for each in (y, weight) if each is not None]
    if x is None:
        x = {name: name for name in names if name not in tf.nest.flatten(others)}
    structure = _as_tuples((x, *others) if others else x)
    check_names(tf.nest.flatten(structure), dict.fromkeys(names))
    return structure


def _projected(ds: Dataset, names: list[Any], options: Epoch) -> Dataset:
    """Leave out the features that are not used, so that they are not decoded."""
    check_pad(options, ds.schema)
    names = list(dict.fromkeys(name for name in names if name is not None))
    check_names(names, ds.schema)
    return Internals(ds).projected(names) if 0 < len(names) < len(ds.schema) else ds


def _check_length(ds: Dataset, options: Epoch, start: int) -> None:
    if start > (count := options.batch_count(len(ds))):
        raise ValueError(f"start counts within one epoch, of {count} batches, and is {start}")
    if not (count and ds.schema):
        what = f"{len(ds)} records of {len(ds.schema)} features"
        raise ValueError(f"{what} make no batch of {options.size}")


def _settings(datasets: list[Dataset], options: Epoch, mix: Any, bucket_by: Any) -> dict[str, Any]:
    """Return the settings that a checkpoint must match to be restored."""
    given = {name: getattr(options, name) for name in ("size", "shuffle", "drop_remainder", "pad")}
    data = [each.identity(options) | each.order_facts(options) for each in map(Internals, datasets)]
    weights = None if mix is None else [float(weight) for weight in mix]
    return given | {"seed": options.seed, "mix": weights, "bucket_by": bucket_by, "data": data}


def _data_options() -> Any:
    options = tf.data.Options()
    # Sharding by file would break the count, and give some workers nothing.
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.DATA
    # Our ops that TensorFlow calls stateful depend only on what a checkpoint holds.
    options.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    return options


def _warn_of_text_inputs(element_spec: Any) -> None:
    inputs = element_spec[0] if isinstance(element_spec, tuple) else None
    if isinstance(inputs, dict) and gpu_for_keras():
        texts = [n for n, spec in inputs.items() if getattr(spec, "dtype", None) == tf.string]
        if texts:
            cause = f"y= alone makes inputs of all other features, and {texts} are text."
            advice = (
                "On a GPU, Keras compiles with XLA, which refuses text. Name the inputs with x=."
            )
            warn(UserWarning(f"{cause} {advice}"))


def _warn_of_varying_images(ds: Dataset) -> None:
    decoded = [step.forms for step in Internals(ds).steps if isinstance(step, DecodeImages)]
    for name, feature in ds.schema.items():
        if any(name in forms for forms in decoded) and None in feature.shape[-3:]:
            cause = f"the images of {name!r} may differ in shape, so they come as ragged tensors."
            warn(UserWarning(f"{cause} For a static shape, give decode_images a size."))


def _warn_of_optional_features(ds: Dataset, used: list[str]) -> None:
    """Keras fails on these with errors that name no feature."""
    fixed = {n: f for n, f in ds.schema.items() if fixed_shape(f) is not None}
    if names := [name for name, feature in fixed.items() if feature.optional and name in used]:
        cause = f"{names} may be missing, so they come as ragged tensors, which few models take."
        warn(UserWarning(f"{cause} Fill them in a Dataset.map, or give their Features a default."))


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
