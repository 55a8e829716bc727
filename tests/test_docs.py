"""The code blocks of each page run, in order, in a new folder."""

import re
import shlex
import shutil

import numpy as np
import pytest
import typer

from tests import docstrings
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
def folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    np.save(tmp_path / "x.npy", np.zeros((4, 8, 8), np.uint8))
    np.save(tmp_path / "y.npy", np.arange(4))
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run_page(name, package):
    """Run the blocks that need this package or none, as in a session."""
    found = blocks(next(path for path in PAGES if path.name == name), "python")
    code = "\n".join(code for needs, code in found if needs in ("", package))
    exec(compile(code, name, "exec"), {"__name__": "__main__"})


NEEDS = sorted({(page.name, needs) for page in PAGES for needs, _ in blocks(page, "python")})


@pytest.mark.docs
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*set_vital")
@pytest.mark.parametrize(("page", "package"), [each for each in NEEDS if each[1] != "tensorflow"])
def test_python_blocks(page, package, folder):
    pytest.importorskip(package or "numpy")
    run_page(page, package)


@pytest.mark.docs
@pytest.mark.parametrize("page", [page for page, package in NEEDS if package == "tensorflow"])
def test_python_blocks_with_tensorflow(tf, page, folder):
    run_page(page, "tensorflow")


@pytest.mark.docs
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "sh")], ids=lambda p: p.name)
def test_shell_blocks(page, folder, run):
    pillow = pytest.importorskip("PIL.Image")
    for name in ("Highres", "Lowres"):
        (folder / name).mkdir()
        pillow.new("RGB", (8, 8)).save(folder / name / "a.png")
    script = "".join(code for _, code in blocks(page, "sh"))
    for line in script.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        assert program == "tfrecord-lite"
        run(arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        content = (page.parent / (target or page.name)).read_bytes().decode(errors="ignore")
        headings = re.findall(r"^#+ (.*)", content, re.MULTILINE)
        assert not anchor or anchor in [
            re.sub("[,`]", "", h.lower()).replace(" ", "-") for h in headings
        ]


def test_every_option_is_in_the_reference():
    reference = (ROOT / "docs" / "commands.md").read_text(encoding="utf-8")
    named = set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", reference))
    for name, command in typer.main.get_command(app).commands.items():
        assert f"`{name} " in reference
        for flags in (each.opts for each in command.params if each.opts[0].startswith("-")):
            assert named & set(flags), flags


@pytest.mark.docs
@pytest.mark.parametrize("name", ["", "sources", "compat", "testing", "dask", "torch"])
def test_docstrings_name_each_parameter_and_their_examples_run(name):
    pytest.importorskip(name if name in ("dask", "torch") else "numpy")
    assert docstrings.problems(f"tfrecord_lite.{name}".strip(".")) == []


@pytest.mark.docs
def test_the_docstrings_of_the_bridge(tf):
    assert docstrings.problems("tfrecord_lite.tensorflow") == []


@pytest.mark.docs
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


def test_the_readme_has_the_same_commands_for_windows_and_the_workflow_runs_them():
    lines = (ROOT / "README.md").read_text(encoding="utf-8").splitlines()
    posix = [line for line in lines if line.startswith("python3 -m venv")]
    expected = [each.replace("python3", "py").replace("/bin/", "\\Scripts\\") for each in posix]
    assert [line for line in lines if line.startswith("py -m venv")] == expected != []
    workflow = (ROOT / ".github" / "workflows" / "checks.yml").read_text(encoding="utf-8")
    assert all(line in workflow for line in posix + expected)
