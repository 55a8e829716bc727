"""Where batches are, and how often they are copied, by TensorFlow's own rules for a GPU."""

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import flipped, recorded_warnings
from tests.tensorflow.gpu.pretend import Copies

ENGINES = ["decoded", "native"]
DTYPES = [
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64", "complex64", "complex128"),
]
BATCH_BYTES = 4 * 25_000 * 4


def to_dataset(*arguments, **options):
    from tfrecord_lite.tensorflow import to_dataset

    return to_dataset(*arguments, **options)


def device_of(tensor):
    return tensor.backing_device[-5:]


@pytest.fixture
def dataset(tmp_path):
    columns = {"id": np.arange(32), "x": np.ones((32, 25_000), "f4"), "s": ["é"] * 32}
    return tfr.write(tmp_path / "data", columns, shard_records=20)


@pytest.mark.parametrize("engine", ENGINES)
def test_placement_on_a_gpu(dataset, engine):
    pipeline = to_dataset(dataset, 8, engine=engine)
    batch = next(iter(pipeline))
    assert (device_of(batch["x"]), batch["s"].numpy()[0]) == ("GPU:0", "é".encode())
    assert (device_of(batch["s"]), len(pipeline)) == ("CPU:0", 4)
    assert device_of(next(iter(to_dataset(dataset, 8, engine=engine, device=None)))["x"]) == "CPU:0"


@pytest.mark.parametrize("engine", ENGINES)
def test_every_dense_dtype_arrives_with_its_values(tmp_path, engine):
    columns = {dtype: np.arange(12).reshape(6, 2).astype(dtype) for dtype in DTYPES}
    dataset = tfr.write(tmp_path, columns, schema={n: tfr.Feature(n, (2,)) for n in DTYPES})
    batches = list(to_dataset(dataset, 4, engine=engine))
    for name, expected in columns.items():
        assert {device_of(batch[name]) for batch in batches} == {"GPU:0"}, name
        found = np.concatenate([batch[name].numpy() for batch in batches])
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_batches_are_copied_before_they_are_asked_for_and_once(dataset, engine):
    pipeline = to_dataset(dataset, 4, x="x", shuffle=True, engine=engine)
    copies = Copies(BATCH_BYTES)
    next(batches := iter(pipeline))
    copies.wait_for(3)
    assert copies.to_device == 3
    assert sum(1 for _ in batches) == 7
    assert (copies.to_device, copies.to_host) == (8, 0)


def test_what_is_built_on_a_pipeline_gets_batches_on_the_host(dataset):
    pipeline, copies = to_dataset(dataset, 4, x="x"), Copies(BATCH_BYTES)
    assert [device_of(batch) for batch in pipeline.take(2)] == ["CPU:0"] * 2
    assert (len(list(pipeline.as_numpy_iterator())), copies.to_device) == (8, 0)
    assert device_of(next(iter(pipeline.map(lambda x: x + 1).prefetch(1)))) == "GPU:0"


@pytest.mark.parametrize("class_weight", [None, dict.fromkeys(range(32), 2.0)])
def test_keras_keeps_the_prefetch(dataset, class_weight):
    import keras
    import tensorflow as tf

    devices = []

    class Watching(keras.Model):
        def train_step(self, batch):
            if tf.executing_eagerly():
                devices.append(device_of(batch[0]))
            return {"loss": 0.0}

    with tf.device("CPU:0"):  # The pretend GPU computes nothing.
        model = Watching()
        model.compile("sgd", run_eagerly=True, jit_compile=False)
    batches = to_dataset(dataset, 4, x="x", y="id")
    model.fit(batches, epochs=2, verbose=0, shuffle=False, class_weight=class_weight)
    assert devices == ["GPU:0"] * 16


def sparse(batch):
    return batch.to_sparse()


ROW = np.arange(25_000, dtype="f4")
KINDS = {  # A column with about BATCH_BYTES of values in any four rows, its feature, and a map.
    "int32": ([ROW.astype("i4") + n for n in range(32)], tfr.Feature("int32", (25_000,)), None),
    "ragged": ([ROW + n for n in range(32)], tfr.Feature("float32", (None,)), None),
    "ragged int32": (
        [ROW.astype("i4") + n for n in range(32)],
        tfr.Feature("int32", (None,)),
        None,
    ),
    "nested": (
        [tfr.Ragged(ROW + n, [0, n, n, len(ROW)]) for n in range(32)],
        tfr.Feature("float32", (None, None), encoding="steps"),
        None,
    ),
    "optional": (
        [np.tile(ROW + n, 2) if n % 2 else None for n in range(32)],
        tfr.Feature("float32", (50_000,), optional=True),
        None,
    ),
    "sparse": ([ROW[:5000] + n for n in range(32)], tfr.Feature("float32", (None,)), sparse),
}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_goes_ahead_once_and_stays(tmp_path, kind, engine):
    import tensorflow as tf

    column, feature, function = KINDS[kind]
    dataset = tfr.write(tmp_path, {"x": column}, schema={"x": feature})
    options = {"x": "x", "map": function, "engine": engine}
    pipeline, copies = to_dataset(dataset, 4, **options), Copies(BATCH_BYTES)
    batches = [next(iterator := iter(pipeline))]
    copies.wait_for(3)
    assert copies.to_device == 3
    batches += iterator
    assert (copies.to_device, copies.to_host) == (8, 0)
    for batch, on_host in zip(batches, to_dataset(dataset, 4, device=None, **options), strict=True):
        assert pipeline.element_spec.is_compatible_with(batch)
        parts = [tf.nest.flatten(each, expand_composites=True) for each in (batch, on_host)]
        for found, expected in zip(*parts, strict=True):
            assert device_of(found) == "GPU:0"
            np.testing.assert_array_equal(found.numpy(), expected.numpy(), strict=True)


@pytest.mark.parametrize("engine", ENGINES)
def test_text_stays_on_the_host_by_itself(tmp_path, engine):
    columns = {"x": np.float32([1, 2, 3]), "s": ["a", None, ""], "words": [["a"], [], ["b", "c"]]}
    (batch,) = to_dataset(tfr.write(tmp_path, columns), 3, engine=engine)
    assert (device_of(batch["x"]), device_of(batch["words"].values)) == ("GPU:0", "CPU:0")
    assert batch["s"].to_list() == [[b"a"], [], [b""]]
    assert batch["words"].to_list() == [[b"a"], [], [b"b", b"c"]]


def test_any_element_that_the_host_takes(dataset):
    import tensorflow as tf

    def odd(x, y):
        maybe, inner = tf.experimental.Optional.from_value(y), tf.data.Dataset.from_tensors(y)
        return {"x": x, "nothing": None, "maybe": maybe, "inner": inner}, y, None

    x, _, weight = next(iter(to_dataset(dataset, 4, x="x", y="id", map=lambda x, y: (x, y, None))))
    assert (device_of(x), weight) == ("GPU:0", None)
    inputs, y, weight = next(iter(to_dataset(dataset, 4, x="x", y="id", map=odd)))
    assert (inputs["nothing"], weight, y.numpy().tolist()) == (None, None, [0, 1, 2, 3])
    assert inputs["maybe"].get_value().numpy().tolist() == [0, 1, 2, 3]
    assert [each.numpy().tolist() for each in inputs["inner"]] == [[0, 1, 2, 3]]


def test_a_function_that_is_given_an_iterator_keeps_the_prefetch(tmp_path):
    import tensorflow as tf

    pipeline = to_dataset(
        tfr.write(tmp_path, {"x": [np.append(ROW + n, ROW[: n % 2]) for n in range(32)]}), 4, x="x"
    )
    step, copies = tf.function(lambda batches: next(batches), autograph=False), Copies(BATCH_BYTES)
    batch = step(iterator := iter(pipeline))
    copies.wait_for(3)
    assert (copies.to_device, copies.to_host) == (3, 0)
    assert step(iterator).values[0].numpy() == 4 and device_of(batch.values) == "GPU:0"


def test_text_among_the_inputs_gets_a_warning(dataset):
    with pytest.warns(UserWarning, match=r"\['s'\] are text.*x="):
        to_dataset(dataset, 4, y="id")
    with recorded_warnings() as caught:
        to_dataset(dataset, 4, y="s")
        to_dataset(dataset, 4, x=("x", "s"), y="id")
    assert caught == []


def test_the_words_for_damage_come_through(tmp_path):
    import tensorflow as tf

    path = tmp_path / "a.tfrecord"
    dataset = tfr.write(path, {"id": np.arange(50)})
    path.write_bytes(flipped(path.read_bytes(), 8 * (31 * 7 + 20)))
    with pytest.raises(tf.errors.OpError, match="a.tfrecord, record 7, offset 217: the payload"):
        list(to_dataset(dataset, 8))
