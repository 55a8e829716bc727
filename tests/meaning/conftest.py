import warnings

import pytest


@pytest.fixture(autouse=True)
def in_a_new_folder_with_no_stray_warning(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    warnings.simplefilter("error", UserWarning)
