"""The bridge under Keras and under distribution strategies. A second CPU stands in for a GPU.

The pretend GPU of `gpu/` cannot, since these models compute.
"""

import contextlib
import json
import os
import socket
from itertools import islice

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids, processes, python

ENGINES = ["decoded", "native"]
pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True` was passed")


@pytest.fixture
def dataset(tmp_path):
    columns = {"id": np.arange(50), "x": np.ones((50, 4), "f4"), "y": np.arange(50) % 2}
    return tfr.write(tmp_path, columns, shard_records=20)


@pytest.fixture
def with_a_gpu(tf, to_dataset, monkeypatch):
    def with_a_gpu(*arguments, **options):
        real = tf.config.list_logical_devices
        with monkeypatch.context() as patch:
            stand_in = lambda kind=None: real("CPU")[1:] if kind == "GPU" else real(kind)  # noqa: E731
            patch.setattr(tf.config, "list_logical_devices", stand_in)
            return to_dataset(*arguments, **options)

    return with_a_gpu


def steps_of_fit(model, batches, **options):
    import keras

    steps = []
    count = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: steps.append(step))
    history = model.fit(batches, verbose=0, callbacks=[count], **options)
    assert np.isfinite(history.history["loss"]).all()
    return steps


def small_model():
    import keras

    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("adam", "mse")
    return model


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("inside", [False, True])
def test_mirrored_strategy(tf, with_a_gpu, dataset, engine, inside):
    strategy, part = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]), dataset[3:]
    with strategy.scope() if inside else contextlib.nullcontext():
        numbers = with_a_gpu(part, 8, x="id", shuffle=True, engine=engine)
        batches = with_a_gpu(part, 8, x="x", y="y", shuffle=True, engine=engine)
    spread, epochs = strategy.experimental_distribute_dataset(numbers), []
    for _ in range(2):
        halves = [half for each in spread for half in strategy.experimental_local_results(each)]
        epochs.append(np.concatenate(halves).tolist())
        assert sorted(epochs[-1]) == list(range(3, 50))
    assert epochs[0] != epochs[1]
    with strategy.scope():
        model = small_model()
    assert steps_of_fit(model, batches, epochs=2) == list(range(6)) * 2
    padded = with_a_gpu(part, 8, x="x", y="y", pad="v", sample_weight="v", engine=engine)
    assert steps_of_fit(model, padded) == list(range(6))


@pytest.mark.parametrize(
    "options",
    [{"engine": "native", "pad": "valid"}, {"pad": "valid"}, {"bucket_by": "r"}, {"mix": [1, 2]}],
)
def test_a_strategy_gets_the_batches_of_every_option(tf, to_dataset, tmp_path, options):
    ds = tfr.write(tmp_path, {"id": np.arange(50), "r": [[n] * (n % 5) for n in range(50)]})
    data = [ds[:20], ds[20:]] if "mix" in options else ds
    options = options | {"shuffle": "blocks", "seed": 1, "epoch": 2, "start": 3, "repeat": True}
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    with strategy.scope():
        spread = strategy.experimental_distribute_dataset(to_dataset(data, 8, **options))
    halves = [h for each in islice(spread, 12) for h in strategy.experimental_local_results(each)]
    assert ids(halves) == ids(to_dataset(data, 8, **options).take(12))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("class_weight", [None, {0: 1.0, 1: 2.0}])
def test_no_step_is_lost_on_a_device(with_a_gpu, dataset, engine, class_weight):
    batches = with_a_gpu(dataset, 10, x="x", y="y", engine=engine)
    assert next(iter(batches))[0].backing_device.endswith("CPU:1")
    options = {"epochs": 3, "steps_per_epoch": 5, "class_weight": class_weight}
    assert steps_of_fit(small_model(), batches, **options) == list(range(5)) * 3
    assert (len(batches.map(lambda x, y: x)), len(list(batches.as_numpy_iterator()))) == (5, 5)


def test_a_placed_pipeline_serves_in_a_function(tf, with_a_gpu, dataset):
    numbers = with_a_gpu(dataset, 10, x="id")

    @tf.function
    def total(batches):
        sums = tf.constant(0, tf.int64)
        for batch in batches:
            sums += tf.reduce_sum(batch)
        return sums

    assert total(numbers) == total(iter(numbers)) == tf.function(lambda: total(numbers))() == 1225


@pytest.mark.parametrize("engine", ENGINES)
def test_the_global_seed_is_followed(tf, to_dataset, dataset, engine):
    import keras

    def order(seed):
        keras.utils.set_random_seed(seed)
        return ids(to_dataset(dataset, 8, shuffle=True, engine=engine))

    try:
        assert order(0) == order(0) != order(1)
    finally:
        tf.random.set_seed(None)


def test_keras_gets_each_epoch_of_a_random_map_in_turn(to_dataset, dataset):
    seen = []

    def noisy(batch, random):
        seen.append(random.random())
        return batch

    mapped = dataset.map(noisy, schema=dataset.schema, random=True)
    for epoch in range(3):
        list(mapped.batches(10, shuffle=True, seed=7, epoch=epoch))
    expected, seen[:] = seen[:], []
    small_model().fit(
        to_dataset(mapped, 10, x="x", y="y", shuffle=True, seed=7), epochs=3, verbose=0
    )
    assert seen == expected


OTHER_BACK_END = """
import numpy as np, tensorflow as tf, keras, sys, tfrecord_lite as tfr
from tfrecord_lite.tensorflow import to_dataset
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
real = tf.config.list_logical_devices
tf.config.list_logical_devices = lambda kind=None: real("CPU")[1:] if kind == "GPU" else real(kind)
batches = to_dataset(tfr.Dataset(sys.argv[1]), 10, x="x", y="y")
assert next(iter(batches))[0].backing_device.endswith("CPU:0")
model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
model.compile("adam", "mse")
model.fit(batches, verbose=0)
"""


def test_nothing_is_placed_for_another_back_end(tf, dataset, tmp_path):
    pytest.importorskip("torch")
    result = python("-c", OTHER_BACK_END, tmp_path, env={**os.environ, "KERAS_BACKEND": "torch"})
    assert result.returncode == 0, result.stderr


WORKER = """
import contextlib, json, os, sys
os.environ.update(TF_CONFIG=sys.argv[2], no_proxy="127.0.0.1")
import tensorflow as tf, tfrecord_lite as tfr
from tfrecord_lite.tensorflow import to_dataset
strategy, results = tf.distribute.MultiWorkerMirroredStrategy(), {}
tf.random.set_seed(strategy.cluster_resolver.task_id)
for engine, inside, seed in [(e, *rest) for e in ("decoded", "native")
                             for rest in [(True, None), (False, None), (False, 5)]]:
    with strategy.scope() if inside else contextlib.nullcontext():
        batches = to_dataset(tfr.Dataset(sys.argv[1]), 8, x="id", shuffle=True, seed=seed,
                             engine=engine)
    spread = strategy.experimental_distribute_dataset(batches)
    results[f"{engine} {inside} {seed}"] = [
        [int(n) for batch in spread for n in strategy.experimental_local_results(batch)[0]]
        for _ in range(2)
    ]
ds = tfr.Dataset(sys.argv[1])
for data, options in [(ds, {"pad": "valid", "engine": "native"}), (ds, {"pad": "valid"}),
                      ([ds[:9], ds[9:]], {"mix": [1, 1], "bucket_by": "r"})]:
    options |= {"x": "id", "shuffle": "blocks", "epoch": 1, "start": 2, "repeat": True}
    spread = strategy.experimental_distribute_dataset(to_dataset(data, 8, **options))
    parts = (strategy.experimental_local_results(batch)[0] for batch in spread)
    pairs = zip(to_dataset(data, 8, **options).take(9), parts)
    first = 4 * strategy.cluster_resolver.task_id
    assert all(list(whole[first : first + 4]) == list(own) for whole, own in pairs), options
print(json.dumps(results))
"""


def free_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        return unused.getsockname()[1]


def test_two_workers_see_each_record_once_an_epoch(tf, tmp_path):
    columns = {"id": np.arange(49), "r": [[n] * (n % 5) for n in range(49)]}
    tfr.write(tmp_path, columns, shard_records=20)
    cluster = {"worker": [f"127.0.0.1:{free_port()}" for _ in range(2)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": n}} for n in range(2)]
    first, second = processes(WORKER, [[tmp_path, json.dumps(config)] for config in configs])
    assert len(first) == 6
    for case in first:
        for one, other in zip(first[case], second[case], strict=True):
            assert sorted(one + other) == list(range(49)), case
        assert set(first[case][0]) != set(first[case][1]), case


LEFT_PREFETCHING = """
import atexit, os, sys, time, tfrecord_lite as tfr
from tfrecord_lite.tensorflow import to_dataset
ticks = []
def slowly(batch):
    for _ in range(30):
        ticks.append(time.sleep(0.01))
    return batch
@atexit.register  # It runs after ours, as the last thing before a thread in Python would hang.
def check_quiet():
    ticks.clear()
    time.sleep(0.5)
    if ticks:
        os._exit(1)
batches = iter(to_dataset(tfr.Dataset(sys.argv[1]).map(slowly), 4, repeat=True))
next(batches)
"""


def test_a_program_ends_while_a_pipeline_is_prefetching(tf, dataset, tmp_path):
    result = python("-c", LEFT_PREFETCHING, tmp_path)
    assert (result.returncode, "Traceback" in result.stderr) == (0, False), result.stderr
