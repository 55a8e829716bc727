import doctest
import importlib
import pkgutil

import pytest

import tfrecord_lite as tfr
from tests.helpers import python


def test_importing_loads_nothing_heavy():
    loaded = set(python("-c", "import sys, tfrecord_lite; print(*sys.modules)").stdout.split())
    heavy = {"pandas", "h5py", "typer", "rich", "tensorflow", "torch", "dask", "fsspec", "PIL"}
    assert "tfrecord_lite" in loaded
    assert not loaded & heavy


@pytest.mark.parametrize(
    ("module", "needed"),
    [("tensorflow", "tensorflow"), ("torch", "torch"), ("dask", "dask"), ("testing", "hypothesis")],
)
def test_a_missing_framework_gives_one_clear_message(module, needed):
    errors = python(
        "-c", f"import sys; sys.modules[{needed!r}] = None; import tfrecord_lite.{module}"
    ).stderr
    assert errors.count("Traceback") == 1
    assert f"needs {needed}: pip install" in errors.splitlines()[-1]


def test_the_examples_in_docstrings():
    modules = pkgutil.walk_packages(tfr.__path__, "tfrecord_lite.", onerror=lambda name: None)
    private = [each.name for each in modules if each.name.startswith("tfrecord_lite._")]
    results = [doctest.testmod(importlib.import_module(name)) for name in private]
    assert sum(result.attempted for result in results) > 15
    assert sum(result.failed for result in results) == 0


def test_every_public_name_is_there_in_a_new_process():
    code = "import tfrecord_lite as t; print(*dir(t)); from tfrecord_lite import *; print(*dir())"
    for names in python("-c", code, check=True).stdout.splitlines():
        assert set(tfr.__all__) <= set(names.split())
    assert not hasattr(tfr, "wrte")
