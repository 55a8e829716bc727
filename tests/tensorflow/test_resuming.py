"""Placing a pass, and going on from a checkpoint."""

import json
import os
import shutil
from itertools import islice

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids, python

ENGINES = ["decoded", "native"]
pytestmark = pytest.mark.filterwarnings("ignore:`shuffle=True` was passed")


@pytest.fixture
def dataset(tmp_path):
    columns = {"id": np.arange(50), "r": [[n] * (n % 3) for n in range(50)]}
    return tfr.write(tmp_path / "data", columns, shard_records=20)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("shuffle", [False, True, "blocks"])
def test_epoch_and_start_place_the_first_pass(to_dataset, dataset, engine, shuffle):
    options = {"shuffle": shuffle, "seed": 1, "engine": engine}
    whole = to_dataset(dataset, 8, **options)
    epochs = [ids(whole) for _ in range(5)]
    resumed = to_dataset(dataset, 8, epoch=3, start=2, **options)
    iter(resumed)  # One that is not read takes no epoch.
    assert (len(resumed), ids(resumed), ids(resumed)) == (7, epochs[3][16:], epochs[4])
    resumed.set_epoch(1)
    assert [ids(resumed), ids(resumed)] == epochs[1:3]
    endless = to_dataset(dataset, 8, epoch=2, start=6, repeat=True, **options)
    assert ids(endless.take(15)) == epochs[2][48:] + epochs[3] + epochs[4]


def test_a_start_in_an_order_that_nothing_fixes(tf, to_dataset, dataset):
    tf.random.set_seed(None)
    with pytest.raises(ValueError, match="only if seed="):
        to_dataset(dataset, 8, shuffle=True, start=1)
    with pytest.raises(ValueError, match="within one epoch, of 7"):
        to_dataset(dataset, 8, start=8, repeat=True)


@pytest.mark.parametrize("global_seed", [None, 5])
def test_the_native_engine_shuffles_as_tensorflow_does(tf, to_dataset, dataset, global_seed):
    """Those are the released orders."""
    tf.random.set_seed(global_seed)
    try:
        files = tf.data.Dataset.from_tensor_slices(dataset.files).shuffle(3, 9)
        records = files.interleave(tf.data.TFRecordDataset, 16).shuffle(50, 9).batch(50)
        theirs = records.map(
            lambda b: tf.io.parse_example(b, {"id": tf.io.FixedLenFeature((), "int64")})
        )
        ours = to_dataset(dataset, 8, shuffle=True, seed=9, engine="native")
        assert [ids(ours) for _ in range(4)] == [ids(theirs) for _ in range(4)]
    finally:
        tf.random.set_seed(None)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("repeat", [False, True])
@pytest.mark.parametrize("done", [1, 6, 7])
def test_a_checkpoint_holds_a_seed_that_was_drawn(
    tf, to_dataset, dataset, tmp_path, monkeypatch, engine, repeat, done
):
    monkeypatch.setattr("tfrecord_lite.tensorflow._decoded._BLOCK_ROWS", 8)
    options = {"shuffle": "blocks", "repeat": repeat, "engine": engine}
    first, second = (iter(to_dataset(dataset, 4, **options)) for _ in range(2))
    list(islice(first, 2 * done - 1))
    tf.train.Checkpoint(it=second).read(tf.train.Checkpoint(it=first).write(tmp_path / "saved"))
    rests = [[(ids([b]), b["r"].to_list()) for b in islice(it, 40)] for it in (first, second)]
    assert rests[0] == rests[1]
    assert len(rests[0]) == (40 if repeat else 14 - 2 * done)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("other", ["data", "seed", "size"])
def test_a_checkpoint_of_other_settings_is_refused(
    tf, to_dataset, dataset, tmp_path, engine, other
):
    usual = {"ds": dataset, "batch_size": 4, "seed": 1, "engine": engine}
    change = {"data": {"ds": dataset[1:]}, "seed": {"seed": 2}, "size": {"batch_size": 5}}[other]
    first, second = (iter(to_dataset(**options)) for options in (usual, usual | change))
    next(first)
    saved = tf.train.Checkpoint(it=first).write(tmp_path / "saved")
    with pytest.raises(tf.errors.OpError, match=f"this checkpoint has. .{other}="):
        tf.train.Checkpoint(it=second).read(saved)


def test_keras_runs_whole_epochs_after_a_short_one(to_dataset, dataset):
    import keras

    steps = []
    count = keras.callbacks.LambdaCallback(on_train_batch_end=lambda step, logs: steps.append(step))
    model = keras.Sequential([keras.Input(()), keras.layers.Reshape((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mae")
    batches = to_dataset(dataset, 10, x="id", y="id", start=3)
    weights = dict.fromkeys(range(len(dataset)), 2.0)  # Keras 3.12 needs one for every class.
    model.fit(batches, epochs=3, verbose=0, callbacks=[count], class_weight=weights)
    assert steps == [0, 1, *range(5), *range(5)]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("shuffle", [False, "blocks"])
@pytest.mark.filterwarnings("ignore:.*few large ones")
def test_repeat_does_not_count_other_tools_files(tf, to_dataset, tmp_path, engine, shuffle):
    from tfrecord_lite._dataset.internals import Internals

    written = tfr.write(tmp_path / "ours", {"id": np.arange(3000)}, shard_records=1000)
    paths = [shutil.copy(path, tmp_path / f"{n}.tfrecord") for n, path in enumerate(written.files)]
    dataset, options = tfr.Dataset(paths), {"shuffle": shuffle, "repeat": True, "engine": engine}
    found = ids(to_dataset(dataset, 20, **options).take(300))
    assert sorted(found[:3000]) == sorted(found[3000:]) == list(range(3000))
    assert not Internals(dataset).files.is_counted()
    with open(paths[1], "ab") as file:
        file.write(b"\x11\0\0")  # TensorFlow takes a part of a header for the end.
    with pytest.raises((tf.errors.OpError, tfr.CorruptRecordError), match="1.tfrecord"):
        ids(to_dataset(tfr.Dataset(paths, dataset.schema), 20, **options).take(300))


# Both loops with both engines, since TensorFlow is slow to start. Each stops where it is told to,
# and then the process is killed.
PROGRAM = """
import json, os, sys
import keras, tensorflow as tf, tfrecord_lite as tfr
from tfrecord_lite.tensorflow import to_dataset
ds, folder, is_killed, seen = tfr.Dataset(sys.argv[1]), sys.argv[2], sys.argv[3] == "True", {}

class Stop(Exception): pass

def loop(pipeline, folder, batches):
    step, iterator = tf.Variable(0), iter(pipeline)
    saver = tf.train.CheckpointManager(tf.train.Checkpoint(step=step, it=iterator), folder, 1)
    saver.restore_or_initialize()
    train = tf.function(lambda iterator: (step.assign_add(1), next(iterator)))
    while step < 30:
        batches.append(train(iterator)[1].numpy().tolist())
        if step == 9:
            saver.save()
        if step == 11 and is_killed:
            raise Stop

def fit(pipeline, folder, batches):
    class Recording(keras.Model):
        def call(self, x): return x
        def train_step(self, batch):
            tf.numpy_function(lambda x: batches.append(x.tolist()), [batch], [])
            return {"loss": 0.0}
    def stop(step, logs):
        if is_killed and len(batches) == 16:
            raise Stop
    (model := Recording()).compile("sgd")
    model(tf.zeros(1))
    callbacks = [
        keras.callbacks.BackupAndRestore(folder),
        keras.callbacks.LambdaCallback(on_epoch_begin=lambda epoch, _: pipeline.set_epoch(epoch)),
        keras.callbacks.LambdaCallback(on_train_batch_end=stop),
    ]
    model.fit(pipeline, epochs=4, callbacks=callbacks, verbose=0, shuffle=False)

for engine in ("decoded", "native"):
    for run in (loop, fit):
        options = {"shuffle": "blocks", "seed": 3, "repeat": run is loop, "engine": engine}
        pipeline = to_dataset(ds, 8, x="id", **options)
        name = f"{engine} {run.__name__}"
        try:
            run(pipeline, f"{folder}/{name}", seen.setdefault(name, []))
        except Stop:
            pass
print(json.dumps(seen), flush=True)
os.kill(os.getpid(), 9)
"""


@pytest.mark.process
@pytest.mark.skipif(os.name == "nt", reason="it sends a signal")
def test_runs_that_are_killed_see_the_batches_of_an_unbroken_one(to_dataset, dataset, tmp_path):
    results = [python("-c", PROGRAM, tmp_path / "data", tmp_path, each) for each in (True, False)]
    assert all(result.stdout for result in results), [result.stderr for result in results]
    killed, resumed = (json.loads(result.stdout) for result in results)
    for engine in ENGINES:
        options = {"x": "id", "shuffle": "blocks", "seed": 3, "repeat": True, "engine": engine}
        whole = [batch.numpy().tolist() for batch in to_dataset(dataset, 8, **options).take(30)]
        assert (killed[f"{engine} loop"], resumed[f"{engine} loop"]) == (whole[:11], whole[9:])
        assert (killed[f"{engine} fit"], resumed[f"{engine} fit"]) == (whole[:16], whole[14:28])
