import os

import h5py
import numpy as np
import pandas as pd
import pytest

import tfrecord_lite as tfr
from tests.helpers import foreign_file, ids, plain, python, tree
from tfrecord_lite import sources

pytestmark = pytest.mark.framework


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def hdf5(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file.update(id=np.arange(400), x=np.ones((400, 5), "f4"))
    return tmp_path / "in.h5"


def test_arrays_and_frames_both_ways(tmp_path, client):
    from tfrecord_lite import dask

    columns = {
        "id": np.arange(50),
        "x": np.arange(100, dtype="u1").reshape(50, 2),
        "blob": [b"\xff" * (n % 3) for n in range(50)],
        "tokens": [np.arange(n % 4) for n in range(50)],
        "some": [None if n % 2 else n for n in range(50)],
    }
    dataset = tfr.write(tmp_path / "a", columns, shard_records=20, compression="gzip")
    arrays, frame = dask.to_arrays(dataset), dask.to_dataframe(dataset)
    assert (arrays["x"].chunks, arrays["x"].dtype) == (((20, 20, 10), (2,)), np.uint8)
    assert plain({name: array.compute() for name, array in arrays.items()}) == plain(columns)
    pd.testing.assert_frame_equal(frame.compute(), dataset.to_pandas())
    assert dask.to_arrays(dataset[::-7])["id"].compute().tolist() == list(range(49, -1, -7))
    arrays["id"] = arrays["id"].rechunk(7)
    assert plain(dask.write(tmp_path / "b", arrays)) == plain(dataset)
    assert plain(dask.write(tmp_path / "c", frame[frame["id"] >= 30])) == plain(dataset[30:])
    with pytest.raises(tfr.SchemaError, match="partition.*'id'.*bool"):
        dask.write(tmp_path / "d", arrays, schema={"id": tfr.Feature("bool")})
    assert not (tmp_path / "d").exists()


def test_array_shapes_follow_every_record_and_not_the_sample(tmp_path):
    pytest.importorskip("dask.array")
    from tfrecord_lite import dask

    tfr.limits.inference_bytes = 20_000
    rows = [{"x": [1, 2, 3] if number == 1300 else [1, 2]} for number in range(3000)]
    dataset = tfr.Dataset(foreign_file(tmp_path / "f", rows))
    assert dataset.schema["x"].shape == (2,)
    array = dask.to_arrays(dataset)["x"]
    assert (array.shape, array[1300:1301].compute(scheduler="sync")[0].tolist()) == (
        (3000,),
        [1, 2, 3],
    )


def test_convert_on_a_scheduler(tmp_path, client, hdf5):
    options = ["--shard-records", "50", "--scheduler", client.scheduler.address]
    result = python("-m", "tfrecord_lite", "convert", hdf5, "-o", tmp_path / "out", *options)
    assert result.returncode == 0, result.stderr
    tfr.write(tmp_path / "local", sources.hdf5(hdf5), shard_records=50)
    assert tree(tmp_path / "out") == tree(tmp_path / "local")


def test_a_worker_is_killed_midway(tmp_path, client, hdf5):
    workers, marker = set(client.run(os.getpid).values()), tmp_path / "killed"

    def die_once(batch):
        if 200 in batch["id"] and not marker.exists() and os.getpid() in workers:
            marker.touch()
            os.kill(os.getpid(), 9)
        return batch

    options = {"shard_records": 25, "transform": die_once}
    dataset = tfr.write(
        tmp_path / "out", sources.hdf5(hdf5), workers=client.get_executor(), **options
    )
    assert marker.exists()
    assert ids(dataset.batches(64)) == list(range(400))
    assert (len(os.listdir(tmp_path / "out")), tfr.verify(tmp_path / "out").ok) == (17, True)
