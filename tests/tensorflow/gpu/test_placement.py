"""Where batches are, and how often they are copied, by TensorFlow's own rules for a GPU."""

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import flipped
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
    assert copies.to_device == 0


def test_keras_keeps_the_prefetch(dataset):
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
    model.fit(to_dataset(dataset, 4, x="x", y="id"), epochs=2, verbose=0, shuffle=False)
    assert devices == ["GPU:0"] * 16


def test_ragged_values_arrive_and_ragged_text_keeps_a_batch_on_the_host(tmp_path):
    columns = {"x": np.float32([1, 2, 3]), "r": [[1], [], [2, 3]], "words": [["a"], [], ["b", "c"]]}
    dataset = tfr.write(tmp_path, columns)
    ((x, ragged),) = to_dataset(dataset, 3, x=("x", "r"))
    assert (device_of(x), ragged.to_list()) == ("GPU:0", columns["r"])
    (batch,) = to_dataset(dataset, 3)
    assert (device_of(batch["x"]), batch["words"].to_list()[2]) == ("CPU:0", [b"b", b"c"])


def test_the_words_for_damage_come_through(tmp_path):
    import tensorflow as tf

    path = tmp_path / "a.tfrecord"
    dataset = tfr.write(path, {"id": np.arange(50)})
    path.write_bytes(flipped(path.read_bytes(), 8 * (31 * 7 + 20)))
    with pytest.raises(tf.errors.OpError, match="a.tfrecord, record 7, offset 217: the payload"):
        list(to_dataset(dataset, 8))
