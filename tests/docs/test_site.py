"""The site builds without a warning, and the script makes its pictures."""

import re
import shutil

import pytest

from tests.helpers import ROOT, python
from tests.manual import PAGES, public_names, text_of

pytestmark = pytest.mark.docs


def test_the_site_builds_with_every_page_and_public_name(tmp_path):
    pytest.importorskip("zensical")
    for name in ("docs", "examples", "tfrecord_lite"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "zensical.toml", tmp_path)
    built = python("-m", "zensical", "build", cwd=tmp_path, encoding="utf-8")
    assert built.returncode == 0 and "warning" not in built.stderr.lower(), built.stderr

    reference = (tmp_path / "site" / "api" / "index.html").read_text(encoding="utf-8")
    assert public_names() - set(re.findall(r'<h\d id="([\w.]+)"', reference)) == set()
    navigation = (ROOT / "zensical.toml").read_text(encoding="utf-8")
    assert set(re.findall(r"[\w-]+\.md", navigation)) == PAGES.keys() - {"README.md"}


def test_the_script_makes_each_picture_that_is_shown(tmp_path):
    pytest.importorskip("matplotlib")
    python(ROOT / "docs" / "make_pictures.py", tmp_path, check=True)
    shown = set(re.findall(r"pictures/(\w+\.png)", "".join(map(text_of, PAGES))))
    assert {path.name for path in tmp_path.iterdir()} == shown != set()
