import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids, python, tree
from tfrecord_lite import sources
from tfrecord_lite._write.tasks import WriteJob

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
COUNT = 200


@pytest.fixture
def hdf5(tmp_path):
    with h5py.File(tmp_path / "in.h5", "w") as file:
        file["id"] = np.arange(COUNT)
        file["x"] = np.random.default_rng(0).integers(0, 9, (COUNT, 50))
    return tmp_path / "in.h5"


@pytest.mark.process
@pytest.mark.parametrize(
    "options", [{"shard_records": 30}, {"shard_bytes": 4000, "compression": "gzip"}]
)
def test_the_bytes_are_the_same_for_any_workers(tmp_path, hdf5, options):
    serial = tfr.write(tmp_path / "serial", sources.hdf5(hdf5), **options)
    with h5py.File(hdf5) as file, ThreadPoolExecutor(3) as threads:
        for number, (data, workers) in enumerate(
            [
                (sources.hdf5(hdf5), 2),
                (sources.hdf5(hdf5), threads),
                (file, 3),
                (serial.to_numpy(), 2),
            ]
        ):
            tfr.write(tmp_path / str(number), data, workers=workers, **options)
            assert tree(tmp_path / str(number)) == tree(tmp_path / "serial")
    for workers in (1, 2):
        tfr.write(tmp_path / f"copy{workers}", serial[::-2], workers=workers, **options)
    assert tree(tmp_path / "copy1") == tree(tmp_path / "copy2")


@pytest.mark.process
@pytest.mark.parametrize("streamed", [False, True])
def test_the_work_is_done_in_other_processes(tmp_path, streamed):
    rows = [{"id": n} for n in range(COUNT)]
    dataset = tfr.write(
        tmp_path,
        iter(rows) if streamed else rows,
        transform=lambda batch: {**batch, "process": [os.getpid()] * len(batch["id"])},
        shard_records=20,
        workers=2,
    )
    assert ids(dataset.batches(50)) == list(range(COUNT))
    assert os.getpid() not in dataset.to_numpy()["process"]


@pytest.mark.process
def test_workers_map_a_memory_map_for_themselves(tmp_path):
    np.save(tmp_path / "id.npy", np.arange(100_000))
    mapped = np.load(tmp_path / "id.npy", mmap_mode="r")

    class Pickling(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            sent = pickle.dumps(arguments)
            assert len(sent) < 10_000
            return super().submit(function, *pickle.loads(sent))

    with Pickling(2) as executor:
        dataset = tfr.write(tmp_path / "a", {"id": mapped}, shard_records=30_000, workers=executor)
    assert ids(dataset.batches(9999)) == list(range(100_000))
    view = tfr.write(tmp_path / "b", {"id": mapped[5:9]}, shard_records=2, workers=2)
    assert ids(view.batches(9)) == [5, 6, 7, 8]


@pytest.mark.process
def test_a_workers_error_arrives_with_its_cause(tmp_path):
    values = [1] * 150 + [300] + [1] * 49
    with pytest.raises(tfr.SchemaError, match="record 150, feature 'x': 300 is outside"):
        tfr.write(
            tmp_path / "out",
            {"x": values},
            schema={"x": tfr.Feature("uint8")},
            shard_records=9,
            workers=2,
        )
    assert os.listdir(tmp_path) == []


def test_a_retried_task_does_no_harm(tmp_path, hdf5):
    class Twice(ThreadPoolExecutor):
        def submit(self, function, *arguments):
            return super().submit(lambda: [function(*arguments) for _ in range(2)][0])  # noqa: RUF015

    tfr.write(tmp_path / "once", sources.hdf5(hdf5), shard_records=30)
    with Twice(2) as executor:
        tfr.write(tmp_path / "twice", sources.hdf5(hdf5), shard_records=30, workers=executor)
    assert tree(tmp_path / "once") == tree(tmp_path / "twice")


CONVERT = """
import os, sys, time, tfrecord_lite as tfr
from tfrecord_lite import sources
source, out, fatal, workers, resume = sys.argv[1:]
os.environ.update(FATAL=fatal, PARENT=str(os.getpid()))  # As globals, they would be compared.
def transform(batch):
    if int(os.environ["FATAL"]) in batch["id"]:
        os.kill(int(os.environ["PARENT"]), 9)
        time.sleep(60)
    print(*batch["id"], flush=True)
    return batch
tfr.write(out, sources.hdf5(source), transform=transform, shard_records=20, compression="gzip",
          workers=int(workers), resume=resume == "resume")
"""


@pytest.mark.process
@pytest.mark.parametrize("workers", [1, 2])
def test_a_killed_conversion_resumes_to_the_same_bytes(tmp_path, hdf5, workers):
    python("-c", CONVERT, hdf5, tmp_path / "whole", -1, 1, "fresh", check=True)
    killed = python("-c", CONVERT, hdf5, tmp_path / "out", 130, workers, "fresh")
    assert killed.returncode in (-9, 9)  # On Windows, the number is the exit code.
    with pytest.raises(FileNotFoundError, match="interrupted"):
        tfr.Dataset(tmp_path / "out")
    redone = python(
        "-c", CONVERT, hdf5, tmp_path / "out", -1, 1, "resume", check=True
    ).stdout.split()
    assert ("130" in redone, len(redone) <= 100) == (True, True)
    assert tree(tmp_path / "out") == tree(tmp_path / "whole")


@pytest.mark.parametrize("change", ["source", "schema", "options", "transform"])
def test_resume_refuses_a_changed_conversion(tmp_path, monkeypatch, change):
    run, options = (
        WriteJob.run,
        {"data": {"id": np.arange(COUNT)}, "shard_records": 20, "resume": True},
    )
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(
            WriteJob,
            "run",
            lambda job, task, *rest: (1 / (5 - task.number), run(job, task, *rest))[1],
        )
        tfr.write(tmp_path, **options)
    changes = {
        "source": {"data": {"id": np.where(np.arange(COUNT) == 47, 0, np.arange(COUNT))}},
        "schema": {"schema": {"id": tfr.Feature("int32")}},
        "options": {"compression": "gzip"},
        "transform": {"transform": dict},
    }
    before = tree(tmp_path)
    with pytest.raises(tfr.TFRecordError, match=f"cannot resume.*{change}"):
        tfr.write(tmp_path, **options | changes[change])
    assert tree(tmp_path) == before
    assert ids(tfr.write(tmp_path, **options).batches(64)) == list(range(COUNT))


UNGUARDED = """
import multiprocessing, os, sys, numpy as np, tfrecord_lite as tfr
multiprocessing.set_start_method(sys.argv[1])
print("once")

class Squares:
    def __len__(self): return 40
    def __getitem__(self, rows): return np.arange(40)[rows] ** 2

class Refused(Exception): pass

def refuse(batch): raise Refused(os.getpid())

options = {"shard_records": 10, "workers": 2, "overwrite": True}
for transform in (None, lambda batch: batch):
    ds = tfr.write(sys.argv[2], {"n": Squares()}, transform=transform, **options)
    assert ds.to_numpy()["n"].tolist() == [n**2 for n in range(40)]
try:
    tfr.write(sys.argv[2], {"n": Squares()}, transform=refuse, **options)
except Refused as error:
    print(error.args[0] != os.getpid())
"""


@pytest.mark.process
@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_script_that_writes_needs_no_guard(tmp_path, method):
    (script := tmp_path / "script.py").write_text(UNGUARDED)
    result = python(script, method, tmp_path / "out")
    assert result.stdout.split() == ["once", "True"], result.stderr
