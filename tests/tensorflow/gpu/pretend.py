"""Build and load the GPU of `pretend.c`, and read its counters."""

import ctypes
import os
import pickle
import subprocess
import time
from pathlib import Path

_counters = []


def load(folder):
    """Give this process a GPU. TensorFlow must not have run anything yet."""
    os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # A real one would come first.
    import tensorflow as tf
    from tensorflow.python.framework.load_library import load_pluggable_device_library

    plugin, libraries = str(folder / "pretend.so"), tf.sysconfig.get_lib()
    source = [f"-I{tf.sysconfig.get_include()}", Path(__file__).with_suffix(".c")]
    link = [f"-L{libraries}", "-l:libtensorflow_framework.so.2", f"-Wl,-rpath,{libraries}"]
    subprocess.run(["gcc", "-shared", "-fPIC", *source, "-o", plugin, *link], check=True)
    load_pluggable_device_library(plugin)
    assert len(tf.config.list_logical_devices("GPU")) == 1
    for name in ("bytes_to_device", "bytes_to_host"):
        _counters.append(ctypes.c_uint64.in_dll(ctypes.CDLL(plugin), name))


class Copies:
    """Counts the bytes that are copied from now on, in whole multiples of `unit`."""

    def __init__(self, unit):
        self._unit, self._before = unit, [counter.value for counter in _counters]

    def _count(self, index):
        return (_counters[index].value - self._before[index]) // self._unit

    @property
    def to_device(self):
        return self._count(0)

    @property
    def to_host(self):
        return self._count(1)

    def wait_for(self, count):
        """Wait until so many have reached the device, or give up."""
        deadline = time.monotonic() + 20
        while self.to_device < count and time.monotonic() < deadline:
            time.sleep(0.01)


def call(pickled):
    function, arguments = pickle.loads(pickled)
    function(**arguments)
