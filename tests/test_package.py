import ast
import typing

import pytest

import tfrecord_lite as tfr
from tests.helpers import ROOT, python

PACKAGE = ROOT / "tfrecord_lite"
HEAVY = {"pandas", "h5py", "typer", "rich", "tensorflow", "torch", "dask", "fsspec", "PIL", "cv2"}


@pytest.mark.process
def test_importing_loads_nothing_heavy():
    code = "import sys; from tfrecord_lite import Dataset, Loader; print(*sys.modules)"
    loaded = set(python("-c", code).stdout.split())
    assert "tfrecord_lite" in loaded
    assert not loaded & HEAVY


@pytest.mark.process
def test_writing_and_reading_arrays_loads_no_other_part(tmp_path):
    code = "import sys, tfrecord_lite as t; list(t.write(sys.argv[1], {'x': [1]}).batches(1))"
    code += "; print(*[name for name, m in sys.modules.items() if hasattr(m, '__file__')])"
    loaded = python("-c", code, tmp_path, check=True).stdout.split()
    parts = {name.split(".")[1] for name in loaded if name.startswith("tfrecord_lite.")}
    assert "_write" in parts
    assert not parts & {"_arrow", "_convert", "_export", "_tools", "_display", "_cli", "sources"}


def test_each_encoding_has_a_name_a_layout_and_a_class():
    from tfrecord_lite._dataset.files.manifest import FORMAT_VERSION
    from tfrecord_lite._encoding.encodings import ENCODINGS
    from tfrecord_lite._schema.feature import LAYOUTS, EncodingName

    assert list(typing.get_args(EncodingName)) == list(LAYOUTS) == list(ENCODINGS)
    assert max(layout.format_version for layout in LAYOUTS.values()) == FORMAT_VERSION


@pytest.mark.process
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


@pytest.mark.process
def test_sources_come_with_the_package():
    code = "import sys, tfrecord_lite as tfr; tfr.sources.csv, tfr.convert; print(*sys.modules)"
    assert not set(python("-c", code, check=True).stdout.split()) & HEAVY


def test_the_command_gives_the_version(run):
    assert run("--version").out == f"{tfr.__version__}\n"


def test_only_its_own_package_looks_inside_a_dataset(tmp_path):
    dataset = tfr.write(tmp_path, {"id": [1]})
    private = {name for name in dir(dataset) if name.startswith("_") and name[1] != "_"}
    assert "_view" in private
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("_dataset/**/*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Attribute) and node.attr in private:
                assert getattr(node.value, "id", None) == "self", f"{path}, line {node.lineno}"


@pytest.mark.process
@pytest.mark.parametrize(
    "name",
    [
        "_columns.infer_values\nUNTYPED",
        "_columns.infer.values\nUNTYPED",
        "_columns.images.form\nImageForm",
        "_columns.ragged\nRagged",
        "_dataset.check\nReport",
        "_dataset.manifest\nBadManifest",
        "_storage.reader\nDamage",
    ],
)
def test_a_pickle_from_before_a_move_loads_in_a_new_process(name):
    content = f"ctfrecord_lite.{name}\n.".encode()
    assert python("-c", f"import pickle; pickle.loads({content!r})").returncode == 0


@pytest.mark.process
def test_every_public_name_is_there_in_a_new_process():
    code = "import tfrecord_lite as t; print(*dir(t)); from tfrecord_lite import *; print(*dir())"
    for names in python("-c", code, check=True).stdout.splitlines():
        assert set(tfr.__all__) <= set(names.split())
    assert not hasattr(tfr, "wrte")
