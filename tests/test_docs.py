"""The code blocks of each page run, in order, in a new folder."""

import importlib.util
import re
import shlex
import shutil

import numpy as np
import pytest
import typer

from tests.helpers import ROOT, python
from tfrecord_lite._cli import app

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"(?:<!-- (needs|not run): (.*?) -->\n)?```(python|sh)\n((?s:.*?))```")


def blocks(page, language):
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    runnable = [block for block in found if block[0] != "not run" and block[2] == language]
    # The README's set-up lines are run by .ci/run.
    return [(needs, code) for _, needs, _, code in runnable if "-m venv" not in code]


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    np.save(tmp_path / "x.npy", np.zeros((4, 8, 8), np.uint8))
    np.save(tmp_path / "y.npy", np.arange(4))
    return tmp_path


@pytest.mark.parametrize(
    ("page", "package"),
    sorted({(page.name, needs) for page in PAGES for needs, _ in blocks(page, "python")}),
)
def test_python_blocks(page, package, folder):
    """Each framework gets a process of its own, after the blocks that need none."""
    if package and not importlib.util.find_spec(package):
        pytest.skip(f"could not import {package!r}")
    found = blocks(next(path for path in PAGES if path.name == page), "python")
    code = [code for needs, code in found if needs in ("", package)]
    (folder / "page.py").write_text("\n".join(code), encoding="utf-8")
    # As in a session. A worker that does not fork would run a script's other blocks again.
    result = python("-c", "exec(open('page.py', encoding='utf-8').read())", cwd=folder)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_shell_blocks(page, folder):
    pillow = pytest.importorskip("PIL.Image")
    for name in ("Highres", "Lowres"):
        (folder / name).mkdir()
        pillow.new("RGB", (8, 8)).save(folder / name / "a.png")
    script = "".join(code for _, code in blocks(page, "sh"))
    for line in script.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "tfrecord-lite"
        result = python(
            "-m", "tfrecord_lite", *arguments, cwd=folder, encoding="utf-8", errors="replace"
        )
        assert result.returncode == 0, (line, result.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        content = (page.parent / (target or page.name)).read_bytes().decode(errors="ignore")
        headings = re.findall(r"^#+ (.*)", content, re.MULTILINE)
        assert not anchor or anchor in [each.lower().replace(" ", "-") for each in headings]


def test_every_option_is_in_the_reference():
    reference = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`{name} " in reference
        for flags in (each.opts for each in command.params if each.opts[0].startswith("-")):
            assert any(flag in reference for flag in flags), flags


@pytest.mark.parametrize(
    "name", ["", "sources", "compat", "testing", "dask", "torch", "tensorflow"]
)
def test_docstrings_name_each_parameter_and_their_examples_run(name):
    if name in ("dask", "torch", "tensorflow") and not importlib.util.find_spec(name):
        pytest.skip(f"could not import {name!r}")
    result = python("-m", "tests.docstrings", f"tfrecord_lite.{name}".strip("."), cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_api_reference_is_current():
    pytest.importorskip("griffe2md")
    made = python(ROOT / "docs" / "make_api.py", check=True, encoding="utf-8").stdout
    assert (ROOT / "docs" / "api.md").read_text(encoding="utf-8") == made, "see development.md"


def test_help_has_whole_summaries_groups_and_examples(run):
    overview = " ".join(run("--help").out.split())
    for name, command in typer.main.get_command(app).commands.items():
        assert command.help.partition("\n")[0] in overview
        assert f"tfrecord-lite {name} " in run(f"{name} --help").out.partition("Examples:")[2]
    groups = re.split(r"(?m)^\w.*:$", run("convert --help").out)
    assert max(len(re.findall(r"(?m)^  -", group)) for group in groups) < 10


def test_the_readme_has_the_same_commands_for_windows():
    lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    posix = [line for line in lines if line.startswith("python3 -m venv")]
    expected = [each.replace("python3", "py").replace("/bin/", "\\Scripts\\") for each in posix]
    assert [line for line in lines if line.startswith("py -m venv")] == expected != []
