"""Resuming keeps shards only where the transform and the source are surely the same."""

import dataclasses
import functools
import importlib
import os
import sys
import threading
import types
from pathlib import Path

import h5py
import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import python
from tfrecord_lite import sources
from tfrecord_lite._write.tasks import WriteJob


@pytest.fixture
def resume(tmp_path, monkeypatch):
    """Interrupts a write before its last task, resumes with other options, and gives those run."""
    monkeypatch.chdir(tmp_path)
    original = WriteJob.run

    def resume(first, second):
        def run(job, task, *rest):
            if task.number == 3 and not ran:
                raise KeyboardInterrupt
            ran[:] = [*ran, task.number] if ran else []
            return original(job, task, *rest)

        ran, options = [], {"data": {"x": np.arange(400)}, "shard_records": 100, "resume": True}
        monkeypatch.setattr(WriteJob, "run", run)
        with pytest.raises(KeyboardInterrupt):
            tfr.write("out", **options | first())
        ran.append(None)
        assert len(tfr.write("out", **options | second())) == 400
        return ran[1:]

    return resume


@dataclasses.dataclass
class Settings:
    table: np.ndarray

    def apply(self, batch):
        return {"x": batch["x"] + self.table[5000]}


def defined(source, value):
    names = {"__name__": "__main__", "np": np, "functools": functools, "VALUE": value}
    exec(source, names)
    return names["transform"]


def in_module(value):
    config = sys.modules["a_users_config"] = types.ModuleType("a_users_config")
    config.__file__, config.shift = "config.py", value
    return defined(
        "def transform(b):\n import a_users_config as c\n return {'x': b['x'] + c.shift}", 0
    )


def in_long_array(value):
    table = np.zeros(10_000, int)
    table[5000] = value  # Where a repr has dots.
    return Settings(table).apply


SOURCES = {
    "helper's code": "def f(): return 0\ndef f2(): return 1\nf = [f, f2][VALUE]\n"
    "def transform(b): return {'x': b['x'] + f()}",
    "global of a cached helper": "@functools.cache\ndef f(): return VALUE\n"
    "def transform(b): return {'x': b['x'] + f()}",
    "global in a comprehension": "def transform(b): return {k: b[k] + VALUE for k in b}",
    "class attribute": "class C: k = VALUE\ndef transform(b): return {'x': b['x'] + C.k}",
    "set": "S = {'a', 'b', str(VALUE)}\ndef transform(b): return {'x': b['x'] + len(S)}",
    "ufunc": "U = [np.negative, np.square][VALUE]\ndef transform(b): return {'x': U(b['x'])}",
    "function attribute": "def transform(b): return {'x': b['x'] + transform.k}\n"
    "transform.k = VALUE",
    "list that holds itself": "L = [VALUE]\nclass C: pass\nc = C(); c.me, c.L = c, L\n"
    "def transform(b): return {'x': b['x'] + c.me.L[0]}",
}
MAKERS = {
    **{name: functools.partial(defined, source) for name, source in SOURCES.items()},
    "module": in_module,
    "long array": in_long_array,
}


@pytest.mark.parametrize("name", MAKERS)
def test_a_change_anywhere_in_a_transform_is_refused(resume, name):
    with pytest.raises(tfr.TFRecordError, match="the transform changed"):
        resume(lambda: {"transform": MAKERS[name](0)}, lambda: {"transform": MAKERS[name](1)})


@pytest.mark.parametrize("name", MAKERS)
def test_the_same_transform_made_anew_is_resumed(resume, name):
    assert resume(*[lambda: {"transform": MAKERS[name](1)}] * 2) == [3]


@pytest.mark.process
def test_a_fingerprint_is_the_same_in_every_process():
    code = (
        "from tfrecord_lite._write.fingerprint import fingerprint; import re, pathlib, numpy\n"
        "S, R, P = {*'abcdefgh'}, re.compile('a'), pathlib.Path('a')\n"
        "print(fingerprint(lambda b: (S, R, P, numpy, b in {'x', 'y', 'z'}), thorough=True))"
    )
    found = {python("-c", code, env={**os.environ, "PYTHONHASHSEED": n}).stdout for n in "123"}
    assert [len(each) for each in found] == [65]


FINGERPRINT = """
from tfrecord_lite._write.fingerprint import fingerprint
{}
print(fingerprint(f, thorough=True))
"""


@pytest.mark.process
@pytest.mark.parametrize(
    "line",
    ["from pkg import sub", "import pkg.sub as sub", "import pkg.sub", "from pkg.sub import K"],
)
def test_a_module_that_the_transform_imports_counts(tmp_path, line):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/__init__.py").touch()
    found = []
    for value in (1, 1, 22):
        (tmp_path / "pkg/sub.py").write_text(f"K = {value}")
        found.append(
            python("-B", "-c", FINGERPRINT.format(f"def f():\n {line}"), cwd=tmp_path).stdout
        )
    assert (found[0] == found[1] != found[2], len(found[2])) == (True, 65)


@pytest.mark.framework
def test_a_torch_model_is_known_by_its_weights():
    pytest.importorskip("torch")
    code = "import torch; torch.manual_seed({}); f = torch.nn.Linear(2, 2).forward"
    found = [python("-c", FINGERPRINT.format(code.format(seed))).stdout for seed in (1, 1, 2)]
    assert (found[0] == found[1] != found[2], len(found[2])) == (True, 65)


def holding(value):
    return lambda batch: value and batch


@pytest.mark.parametrize(
    "transform",
    [
        holding(threading.Lock()),
        holding(np.frompyfunc(lambda v: 1, 1, 1)),
        lambda batch: eval("batch"),
        lambda batch: importlib.import_module("os") and batch,
    ],
)
def test_what_cannot_be_compared_is_told_at_once_and_refused(resume, transform):
    options = {"transform": transform}
    with (
        pytest.warns(UserWarning, match="cannot be resumed"),
        pytest.raises(tfr.TFRecordError, match="cannot be compared"),
    ):
        resume(lambda: options, lambda: options)


class Lazy:
    def __init__(self, changed_row):
        self.values = np.arange(400) * (np.arange(400) != changed_row)

    def __len__(self):
        return 400

    def __getitem__(self, rows):
        return self.values[rows]


def behind_a_link(changed_row):
    with h5py.File("inner.h5", "w") as file:
        file["x"] = Lazy(changed_row).values
    if not Path("outer.h5").exists():
        with h5py.File("outer.h5", "w") as file:
            file["x"] = h5py.ExternalLink("inner.h5", "x")
    return sources.hdf5("outer.h5")


def written_through_a_map(changed_row):
    mapped = np.memmap("map", int, "r+" if Path("map").exists() else "w+", shape=(400,))
    mapped[:] = Lazy(changed_row).values
    if os.name == "posix":  # Windows sets no time on a file that is mapped.
        os.utime("map", (0, 0))
    return {"x": mapped}


@pytest.mark.parametrize("make", [lambda row: {"x": Lazy(row)}, written_through_a_map])
def test_one_changed_row_of_a_lazy_source_is_refused(resume, make):
    with pytest.raises(tfr.TFRecordError, match="the source changed"):
        resume(lambda: {"data": make(0)}, lambda: {"data": make(1)})
    assert len(tfr.write("out", make(0), shard_records=100, resume=True)) == 400


def test_a_file_behind_a_link_counts(resume):
    def replaced():
        os.remove("inner.h5")
        return {"data": behind_a_link(1)}

    with pytest.raises(tfr.TFRecordError, match="the source changed"):
        resume(lambda: {"data": behind_a_link(0)}, replaced)


def test_a_write_that_did_not_ask_looks_into_nothing(tmp_path, monkeypatch):
    class Watched(Lazy):
        rows_read = 0

        def __getitem__(self, rows):
            Watched.rows_read += len(self.values[rows])
            return self.values[rows]

        def __reduce_ex__(self, protocol):
            touched.append("pickled")

        def __call__(self, batch):
            return batch

    touched, hashed = [], []
    tfr.write(tmp_path / "a", {"x": Watched(0)}, transform=Watched(0), shard_records=100)
    assert (touched, Watched.rows_read) == ([], 400)
    hasher = sys.modules["tfrecord_lite._write.fingerprint"]._Hasher
    put = hasher._put
    monkeypatch.setattr(
        hasher, "_put", lambda self, data: (hashed.append(len(data)), put(self, data))
    )
    tfr.write(tmp_path / "b", {"x": np.zeros((4, 10**6), "f4")}, shard_records=1)
    assert 0 < sum(hashed) < 10_000
