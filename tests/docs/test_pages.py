"""The code of each page runs in a new folder and prints what the page shows."""

import re
from pathlib import Path

import pytest

from tests import manual
from tests.helpers import ROOT
from tests.manual import PAGES, blocks_in, needs_of, public_names, run_blocks, text_of

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning", "ignore:.*set_vital")

RUN_ELSEWHERE = ("recipes.md", "tutorial.md")
WITH_CODE = [
    page
    for page in PAGES
    if page not in RUN_ELSEWHERE and any(block.runs for block in blocks_in(text_of(page)))
]
WITH_TENSORFLOW = [page for page in WITH_CODE if "tensorflow" in needs_of(text_of(page))]


@pytest.mark.docs
@pytest.mark.parametrize("page", [page for page in WITH_CODE if page not in WITH_TENSORFLOW])
def test_page(page, folder):
    run_blocks(text_of(page))


@pytest.mark.docs
@pytest.mark.parametrize("page", WITH_TENSORFLOW)
def test_page_with_tensorflow(tf, page, folder):
    run_blocks(text_of(page))


@pytest.mark.docs
def test_the_tutorial_and_what_it_says_to_try(tf, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    stopped, rest = text_of("tutorial.md").split("## Resume it")
    run_blocks(stopped)
    resume, *_ = blocks_in(rest)
    resumed, unbroken = (manual.printed_by(resume, {}) for _ in range(2))
    manual.check_output(resume, resumed)
    assert unbroken.startswith("Epoch 1/6")
    assert unbroken.splitlines()[-1] == resumed.splitlines()[-1]

    run_blocks(rest.partition("## Test a parser")[2])
    script = Path("test_parser.py")
    script.write_text(re.sub(r'.*"name":.*\n', "", script.read_text()))
    manual.run_line("pytest -q test_parser.py", code=1)
    assert re.search(r"record 0.*'name'", capsys.readouterr().out)


@pytest.mark.parametrize("page", PAGES)
def test_every_block_runs_or_says_why_not(page):
    for block in blocks_in(text_of(page)):
        if script := re.fullmatch(r'--8<-- "(.*)"\n', block.code):
            tests = (path.read_text(encoding="utf-8") for path in ROOT.glob("tests/**/*.py"))
            assert any(Path(script[1]).stem in test for test in tests), script[1]
        else:
            assert block.runs or block.note.startswith("not run: "), block.code


@pytest.mark.parametrize("printed", ["3 of 4, loss 0.9", "2 of 4, loss 0.5", "3 of 4"])
def test_other_output_than_a_page_shows_is_noticed(printed):
    shown = "<!-- figures vary -->\n```text\n3 of 4, loss 0.5\n```\n"
    run_blocks(f"```python\nprint('3 of 4, loss 0.51')\n```\n\n{shown}")
    with pytest.raises(AssertionError):
        run_blocks(f"```python\nprint({printed!r})\n```\n\n{shown}")


def test_a_slow_machine_prints_what_a_page_shows():
    shown = "<!-- figures vary -->\n```text\n1 passed in 18.24s\n```\n"
    run_blocks(f"```python\nprint('1 passed in 61.20s (0:01:01)')\n```\n\n{shown}")


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", text_of(page)):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        if anchor and path.name == "api.md":
            assert anchor in public_names()
        elif anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text(encoding="utf-8"))
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_has_the_same_commands_for_windows_and_the_workflow_runs_them():
    lines = text_of("README.md").splitlines()
    posix = [line for line in lines if line.startswith("python3 -m venv")]
    expected = [each.replace("python3", "py").replace("/bin/", "\\Scripts\\") for each in posix]
    assert [line for line in lines if line.startswith("py -m venv")] == expected != []
    workflow = (ROOT / ".github" / "workflows" / "checks.yml").read_text(encoding="utf-8")
    assert all(line in workflow for line in posix + expected)
