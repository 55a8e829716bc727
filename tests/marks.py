"""A plugin that marks the slow tests, orders them, and in CI holds each test to its marks.

`pyproject.toml` lists the marks. With TFRECORD_LITE_ALL_EXTRAS set, a test fails if it is skipped
for a missing package, or if it is `quick` and starts a process or a server or imports a framework.
"""

import multiprocessing.process
import os
import socket
import subprocess
import sys

import pytest

_IS_STRICT = bool(os.environ.get("TFRECORD_LITE_ALL_EXTRAS"))
_SLOW = {"process", "framework", "store", "docs"}
_MARK_FOR_FIXTURE = {"tf": "tensorflow", "gpu_process": "tensorflow", "store": "store"}
_FRAMEWORKS = {"tensorflow", "torch", "dask", "grain", "datasets", "jax", "keras", "transformers"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for fixture in _MARK_FOR_FIXTURE.keys() & item.fixturenames:
            item.add_marker(_MARK_FOR_FIXTURE[fixture])
        if item.get_closest_marker("tensorflow"):
            item.add_marker("framework")
        if not _SLOW & {mark.name for mark in item.iter_markers()}:
            item.add_marker("quick")
    items.sort(key=_turn)


def _turn(item):
    """A fork costs more with each library that is loaded, and after TensorFlow is not safe."""
    marks = {mark.name for mark in item.iter_markers()}
    return "tf" in item.fixturenames, bool(marks & {"framework", "docs"}), "process" not in marks


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if _IS_STRICT and report.skipped and "could not import" in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    if not (_IS_STRICT and item.get_closest_marker("quick")):
        return (yield)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(multiprocessing.process.BaseProcess, "start", _needs("process"))
        patch.setattr(os, "fork", _needs("process"))
        patch.setattr(subprocess, "Popen", _PopenOfOtherPrograms)
        patch.setattr(socket.socket, "listen", _needs("store"))
        patch.setattr(pytest, "importorskip", _import_no_framework)
        return (yield)


def _needs(mark):
    def fail(*arguments, **options):
        pytest.fail(f"this test needs the mark {mark!r}")

    return fail


class _PopenOfOtherPrograms(subprocess.Popen):
    """Libraries run small programs as they are imported."""

    def __init__(self, args, *arguments, **options):
        if args[0] == sys.executable:
            _needs("process")()
        super().__init__(args, *arguments, **options)


def _import_no_framework(name, importorskip=pytest.importorskip, **options):
    if name.partition(".")[0] in _FRAMEWORKS:
        _needs("framework")()
    return importorskip(name, **options)
