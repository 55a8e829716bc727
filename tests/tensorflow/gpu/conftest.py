"""The tests of this folder run in one other process, which has the pretend GPU.

A device cannot be taken away again, and would change where every other test runs. Their fixtures
are made here and pickled.
"""

import inspect
import multiprocessing
import shutil
import sys
from concurrent.futures import ProcessPoolExecutor

import cloudpickle
import pytest

from tests.helpers import require
from tests.tensorflow.gpu import pretend


@pytest.fixture(scope="session", autouse=True)
def gpu_process(tmp_path_factory):
    require("tensorflow")
    if sys.platform != "linux":
        pytest.skip("the pretend GPU is built for Linux")
    if not shutil.which("gcc"):
        pytest.skip("the pretend GPU is built with gcc")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(pretend.load, tmp_path_factory.mktemp("gpu")).result()
        yield process


def pytest_pyfunc_call(pyfuncitem):
    test, fixtures = pyfuncitem.obj, pyfuncitem.funcargs
    arguments = {name: fixtures[name] for name in inspect.signature(test).parameters}
    cloudpickle.register_pickle_by_value(pyfuncitem.module)  # With pytest's rewritten asserts.
    fixtures["gpu_process"].submit(pretend.call, cloudpickle.dumps((test, arguments))).result()
    return True
