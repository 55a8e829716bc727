import os
import runpy
import shutil
from itertools import islice, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.docs.test_examples import run_example
from tests.helpers import ROOT, flipped, foreign_file, ids, plain
from tests.layouts import COUNT, written
from tfrecord_lite import Feature, testing

ENGINES = ["decoded", "native"]


@pytest.fixture
def dataset(tmp_path):
    columns = {"id": np.arange(50), "x": np.ones((50, 3), "f4"), "s": ["é"] * 50}
    return tfr.write(tmp_path / "data", columns, shard_records=20, compression="gzip")


def as_tensorflow_gives(feature, value):
    """Text as bytes, times as integers, and an optional value of fixed shape in a list."""
    if isinstance(value, tfr.Ragged):
        return [as_tensorflow_gives(Feature(feature.dtype), step) for step in value]
    fixed = all(isinstance(size, int) for size in feature.shape)
    if value is None:
        return []
    array = np.array(value, object if isinstance(feature.dtype, str) else None)
    if feature.dtype == "str":
        array.flat = [item.encode() for item in array.flat]
    values = plain(array.view("i8") if array.dtype.kind in "Mm" else array)
    return [values] if fixed and feature.optional else values


def as_lists(tensor):
    """A ragged tensor's own `to_list` runs an op for each row."""
    if not hasattr(tensor, "row_splits"):
        return plain(tensor.numpy())
    rows = as_lists(tensor.values)
    return [rows[start:stop] for start, stop in pairwise(tensor.row_splits.numpy().tolist())]


@settings(max_examples=settings().max_examples // 2)
@given(testing.schemas(max_features=4), st.data())
def test_both_engines_give_the_rows(tf, to_dataset, tmp_path_factory, schema, data):
    columns = data.draw(testing.columns(schema, min_size=1, max_size=7))
    dataset = tfr.write(tmp_path_factory.mktemp("data"), columns, schema=schema)
    expected = {n: [as_tensorflow_gives(f, row[n]) for row in dataset] for n, f in schema.items()}
    specs = []
    for engine in ENGINES:
        try:
            pipeline = to_dataset(dataset, 3, engine=engine)
        except tfr.SchemaError as error:
            refused = schema[error.feature]
            assert engine == "native"
            has_gaps = refused.default is not None or (
                refused.optional and None in refused.shape[1:]
            )
            assert refused.encoding == "ragged" if "ragged encoding" in str(error) else has_gaps
            continue
        found = {name: [] for name in schema}
        for batch in pipeline:
            for name, tensor in batch.items():
                found[name] += as_lists(tensor)
        assert found == expected
        specs.append(pipeline.element_spec)
    assert specs[0] == specs[-1]


def test_workers(to_dataset, tmp_path):
    dataset = tfr.write(tmp_path / "d", {"id": range(40_000)}, shard_records=9000)
    alone, shared = (to_dataset(dataset, 300, shuffle=True, seed=1, workers=n) for n in (1, 2))
    assert [ids(shared), ids(shared)] == [ids(alone), ids(alone)]
    where = dataset[:99].map(lambda batch: {"id": np.full(len(batch["id"]), os.getpid())})
    assert os.getpid() not in ids(to_dataset(where, 3, workers=2))
    with pytest.raises(ValueError, match="workers= is for engine='decoded'"):
        to_dataset(dataset, 3, engine="native", workers=2)


@pytest.mark.parametrize("engine", ENGINES)
def test_shapes_length_and_order(tf, to_dataset, dataset, engine):
    pipeline = to_dataset(dataset, 8, shuffle=True, seed=1, engine=engine)
    assert (len(pipeline), pipeline.element_spec["x"].shape.as_list()) == (7, [None, 3])
    first, second = ids(pipeline), ids(pipeline)
    assert sorted(first) == sorted(second) == list(range(50))
    assert first != second
    assert first == ids(to_dataset(dataset, 8, shuffle=True, seed=1, engine=engine))
    whole = to_dataset(dataset, 8, drop_remainder=True, engine=engine)
    assert (ids(whole), whole.element_spec["x"].shape.as_list()) == (list(range(48)), [8, 3])
    repeated = to_dataset(dataset, 25, shuffle=True, repeat=True, engine=engine)
    assert repeated.cardinality() == tf.data.INFINITE_CARDINALITY
    twice = ids(repeated.take(4))
    assert (sorted(twice[50:]), twice[:50] != twice[50:]) == (list(range(50)), True)


@pytest.mark.filterwarnings("ignore:.*few large ones")
@pytest.mark.parametrize("layout", ["plain", "foreign gzip"])
def test_blocks(to_dataset, tmp_path, layout):
    dataset = tfr.Dataset(written(tmp_path, layout), columns=["id"])
    tfr.limits.window_bytes = 80_000
    options = {"shuffle": "blocks", "seed": 1}
    pipeline = to_dataset(dataset, 70, **options)
    for epoch in range(2):
        assert ids(pipeline) == ids(dataset.batches(70, epoch=epoch, **options))
    native = ids(to_dataset(dataset, 70, engine="native", **options))
    assert sorted(native) == list(range(COUNT))
    # The buffer holds a window, which is a tenth of the records, and all the files feed it.
    assert ({n // 300 for n in native[:70]}, max(n % 300 for n in native[:70]) < 60) == (
        set(range(10)),
        True,
    )
    with pytest.raises(ValueError, match="shuffle must be"):
        to_dataset(dataset, 70, shuffle="block")


@pytest.mark.parametrize("engine", ENGINES)
def test_views_nesting_and_map(to_dataset, dataset, engine):
    part = dataset.split([0.8, 0.2])[1]
    options = {"x": ("x", {"text": "s"}), "y": "id", "map": lambda x, y: (x, 2 * y)}
    (((x, rest), y),) = to_dataset(part, 64, engine=engine, **options)
    assert (x.shape, rest["text"][0].numpy()) == ((10, 3), "é".encode())
    assert y.numpy().tolist() == [2 * number for number in ids(part.batches(64))]
    assert set(to_dataset(dataset, 8, y="id", engine=engine).element_spec[0]) == {"x", "s"}


def test_many_blocks_and_many_iterators_at_once(to_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("tfrecord_lite.tensorflow._decoded._BLOCK_ROWS", 8)
    dataset = tfr.write(tmp_path, {"id": np.arange(50), "r": [[n] * (n % 3) for n in range(50)]})
    pipeline = to_dataset(dataset, 4, shuffle=True)
    for batches in zip(*zip(*[pipeline] * 6, strict=True), strict=True):
        assert sorted(ids(batches)) == list(range(50))
        assert [row for b in batches for row in b["r"].to_list()] == [
            [n] * (n % 3) for n in ids(batches)
        ]


def test_what_an_engine_cannot_do_is_an_error(tf, to_dataset, dataset):
    with pytest.raises(ValueError, match="cannot reorder"):
        to_dataset(dataset[::-1], 8, engine="native")
    with pytest.raises(ValueError, match="no batch"):
        to_dataset(dataset, 64, drop_remainder=True)
    with pytest.raises(tfr.SchemaError, match="'nope'"):
        to_dataset(dataset, 8, x="nope")
    with (
        tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope(),
        pytest.raises(ValueError, match="places batches itself"),
    ):
        to_dataset(dataset, 8, device="/cpu:1")


def test_the_native_engine_does_not_take_an_empty_array_for_a_missing_one(to_dataset, tmp_path):
    schema = {"x": Feature("int64", (1, None), optional=True)}
    dataset = tfr.write(tmp_path, {"x": [np.empty((1, 0), int), None]}, schema=schema)
    assert next(iter(to_dataset(dataset, 2)))["x"].to_list() == [[[]], []]
    with pytest.raises(tfr.SchemaError, match="engine='decoded'"):
        to_dataset(dataset, 2, engine="native")


def test_damage_is_never_silent(tf, to_dataset, tmp_path):
    path = tmp_path / "a.tfrecord"
    dataset, content = tfr.write(path, {"id": np.arange(50)}), path.read_bytes()
    path.write_bytes(flipped(content, 8 * (31 * 7 + 20)))
    with pytest.raises(tf.errors.OpError, match="a.tfrecord, record 7, offset 217: the payload"):
        list(to_dataset(dataset, 8))
    path.write_bytes(content[: 31 * 49 + 5])  # TensorFlow takes this for the end.
    for engine in ENGINES:
        with pytest.raises(tf.errors.OpError):
            list(to_dataset(dataset, 8, engine=engine))


def test_the_native_engine_never_wraps_a_value(tf, to_dataset, tmp_path):
    dataset = tfr.Dataset(foreign_file(tmp_path / "f", [{"n": 300}]), {"n": Feature("uint8")})
    with pytest.raises(tf.errors.OpError, match="outside the range"):
        list(to_dataset(dataset, 1, engine="native"))


@pytest.mark.parametrize("engine", ENGINES)
def test_placement(to_dataset, dataset, engine):
    pipeline = to_dataset(
        dataset, 8, device="/cpu:1", map=lambda b: b | {"x": b["x"] + 1}, engine=engine
    )
    batch = next(iter(pipeline))
    assert (batch["x"].backing_device[-5:], batch["s"].backing_device[-5:]) == ("CPU:1", "CPU:0")
    assert len(pipeline) == len(list(pipeline)) == 7
    for device in ("/cpu:7", "/gpu:99", "cuda:0", "nonsense"):
        with pytest.raises(ValueError, match="no device"):
            to_dataset(dataset, 8, device=device)


def test_feature_spec_and_parser(tf, dataset):
    from tfrecord_lite.tensorflow import feature_spec, parser

    records = tf.data.TFRecordDataset(dataset.files, "GZIP")
    spec = feature_spec(dataset.schema)
    assert ids(tf.io.parse_example(batch, spec) for batch in records.batch(9)) == list(range(50))
    assert next(iter(records.map(parser(dataset.schema))))["x"].shape == (3,)


def test_the_wave_model_trains(tf, tmp_path):
    import keras

    run_example("wave_model", tmp_path)
    example = runpy.run_path(ROOT / "examples" / "train_wave_model.py")
    parts = [tfr.Dataset(tmp_path / "waves" / name) for name in ("train", "val", "test")]
    keras.utils.set_random_seed(0)
    model, steps = example["build_model"]((16, 16, 1)), []
    count_steps = keras.callbacks.LambdaCallback(
        on_train_batch_end=lambda step, logs: steps.append(step)
    )
    batches = example["pipeline"](parts[0], shuffle=True, seed=0, device="/cpu:1")
    history = model.fit(batches, epochs=20, steps_per_epoch=7, callbacks=[count_steps], verbose=0)
    assert history.history["loss"][-1] < history.history["loss"][0] / 4
    assert steps == list(range(7)) * 20
    pipelines = [example["pipeline"](part, shuffle=True) for part in parts]
    seen = [
        {a.tobytes() for _ in range(20) for (_, attr), _ in each for a in attr.numpy()}
        for each in pipelines
    ]
    assert ([len(each) for each in seen], len(set.union(*seen))) == ([70, 15, 15], 100)


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("rows_at_once", [4, 12])
@pytest.mark.parametrize("count", [5, 12, 13, 18, 20, 24])
def test_every_way_that_an_epoch_can_end(
    to_dataset, tmp_path, monkeypatch, count, rows_at_once, drop
):
    monkeypatch.setattr("tfrecord_lite.tensorflow._decoded._BLOCK_ROWS", rows_at_once)
    monkeypatch.setattr("tfrecord_lite.tensorflow._decoded._OPEN_EPOCHS", 1)
    columns = {"id": np.arange(count), "r": [[n] * (n % 3) for n in range(count)]}
    dataset = tfr.write(tmp_path, columns)
    expected = [plain(batch) for batch in dataset.batches(4, drop_remainder=drop)]
    pipeline = to_dataset(dataset, 4, drop_remainder=drop)
    for batches in zip(*zip(pipeline, pipeline, strict=True), strict=True):
        found = [{"id": b["id"].numpy().tolist(), "r": b["r"].to_list()} for b in batches]
        assert found == expected


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("change", ["replaced", "swapped before", "swapped later", "no manifest"])
def test_the_native_engine_reads_only_the_shards_that_were_opened(
    tf, to_dataset, tmp_path, change, shuffle
):
    def write(middle):
        ids = np.arange(20_000, 26_000)
        ids[1500] = middle  # Far from both ends of its shard.
        return tfr.write(tmp_path, {"id": ids}, shard_records=3000, overwrite=True)

    dataset = write(20_000)
    if change == "swapped before":
        shutil.copy(*dataset.files)
    if change == "no manifest":
        (tmp_path / "_manifest.json").unlink()
    pipeline = to_dataset(tfr.Dataset(tmp_path), 1000, engine="native", shuffle=shuffle)
    if change != "swapped before":
        assert len(list(pipeline)) == 6
        write(20_001) if change == "replaced" else shutil.copy(*dataset.files)
    with pytest.raises(tf.errors.OpError, match="replaced|not the records"):
        list(pipeline)


@pytest.mark.parametrize("size", [100, 200_000])
def test_the_native_engine_knows_a_large_file_by_its_last_records(tf, to_dataset, tmp_path, size):
    def write(last):
        rows = [{"b": b"a" * size}] * (2**21 // size) + [{"b": last * size}]
        return foreign_file(tmp_path / "a.tfrecord", rows)

    pipeline = to_dataset(dataset := tfr.Dataset(write(b"a")), 1000, engine="native")
    assert sum(len(batch["b"]) for batch in pipeline) == len(dataset)
    write(b"b")
    with pytest.raises(tf.errors.OpError, match="replaced"):
        next(iter(pipeline))


@pytest.mark.parametrize("options", [{"bucket_by": "r"}, {"mix": [3, 1]}, {"pad": "valid"}])
def test_the_decoded_engine_gives_the_loaders_batches(to_dataset, tmp_path, options):
    columns = {"id": np.arange(300), "r": [[n] * (n % 7) for n in range(300)]}
    dataset = tfr.write(tmp_path, columns)
    data = [dataset[:250], dataset[250:]] if "mix" in options else dataset
    options = options | {"shuffle": "blocks", "seed": 2, "repeat": True}
    expected = list(islice(tfr.Loader(data, 7, **options), 150))
    assert ids(to_dataset(data, 7, x={"id": "id"}, **options).take(150)) == ids(expected)
    assert ids(to_dataset(data, 7, epoch=1, start=5, **options).take(102)) == ids(expected[48:])
    if "pad" not in options:
        with pytest.raises(ValueError, match="is for engine='decoded'"):
            to_dataset(data, 7, engine="native", **options)


@pytest.mark.parametrize("engine", ENGINES)
def test_padding_and_weights_count_each_record_once(to_dataset, dataset, engine):
    import keras

    options = {"y": "id", "pad": "valid", "sample_weight": "valid", "engine": engine}
    pipeline = to_dataset(dataset, 16, x="x", **options)
    assert [spec.shape.as_list() for spec in pipeline.element_spec] == [[16, 3], [16], [16]]
    *_, (_, y, weight) = pipeline
    assert (y.numpy().tolist(), weight.numpy().sum()) == ([48, 49] * 8, 2)
    assert set(to_dataset(dataset, 16, **options).element_spec[0]) == {"x", "s"}
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1, kernel_initializer="zeros")])
    model.compile("sgd", "mae", weighted_metrics=["mae"])
    assert model.evaluate(pipeline, verbose=0)[1] == pytest.approx(np.arange(50).mean())
    with pytest.raises(ValueError, match="needs y="):
        to_dataset(dataset, 16, sample_weight="id", engine=engine)
    with pytest.raises(tfr.SchemaError, match="name is taken"):
        to_dataset(dataset, 16, x="x", pad="id", engine=engine)


def test_the_native_graph_runs_by_itself(tf, to_dataset, dataset):
    """As it must on a TPU's host."""
    options = {"shuffle": True, "seed": 1, "epoch": 2, "engine": "native"}
    variant = tf.data.experimental.to_variant(pipeline := to_dataset(dataset, 8, **options))
    graph = tf.raw_ops.DatasetToGraphV2(input_dataset=variant, external_state_policy=1)
    assert b"PyFunc" not in graph.numpy() and b"resource_handle" not in graph.numpy()
    copy = tf.raw_ops.DatasetFromGraph(graph_def=graph)
    copy, same = (
        tf.data.experimental.from_variant(copy, pipeline.element_spec),
        to_dataset(dataset, 8, **options),
    )
    assert [ids(copy), ids(copy)] == [ids(same), ids(same)]
