import shutil

import pytest

from tests.helpers import ROOT


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """A working folder with the examples in it, as in a clone."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    return tmp_path
