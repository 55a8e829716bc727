"""Find the code blocks of the manual, and run them as a reader would.

| In a page | Meaning |
|---|---|
| A `python` block | It runs, and shares its names with the blocks before it. |
| One whose first line is `# NAME.py` | It is saved under that name. |
| An `sh` block | Each line runs. |
| A `text` block after one of those | It is what that one prints, or after `...` the end of that. |
| `<!-- needs: PACKAGE -->` above a block | It runs only if the package is installed. |
| `<!-- figures vary -->` | Times are not compared, and fractions only roughly. |
| `<!-- not run: REASON -->` | It does not run. |
"""

import contextlib
import importlib.util
import io
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.helpers import ROOT, python
from tests.promises import surface
from tfrecord_lite._cli import main

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
_FENCE = r"(?:<!-- (.*) -->\n)?```({})\n((?s:.*?))```\n"
_BLOCK = re.compile(_FENCE.format(r"\w*") + "(?:\n" + _FENCE.format("text") + ")?")
_PROGRAMS = {
    "python": [],
    # Where CI is set, Hypothesis would pick a profile that ignores the seed, and warn of it.
    "pytest": ["-m", "pytest", "--hypothesis-profile=default", "--hypothesis-seed=0"],
    "torchrun": ["-m", "torch.distributed.run"],
}
_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1"}
_NO_OUTER_OPTIONS = {"PYTEST_ADDOPTS": ""}  # They would narrow a page's own tests too.


@dataclass
class Block:
    note: str
    language: str
    code: str
    output_note: str
    has_output: str
    output: str

    @property
    def needs(self):
        return self.note.partition("needs: ")[2]

    @property
    def runs(self):
        return self.language in ("python", "sh") and not self.note.startswith("not run: ")


def text_of(page):
    return PAGES[page].read_text(encoding="utf-8")


def public_names():
    """What each module exports, and the methods of its classes, as the reference spells them."""
    lines = "\n".join(surface.recorded())
    exported = re.findall(r"(?m)^\w+\.[A-Za-z]\w*$", lines)
    methods = re.findall(r"(?m)^(?!compat)(\S+) requires", lines)
    return {f"tfrecord_lite.{name.removeprefix('tfr.')}" for name in exported + methods}


def blocks_in(text):
    return [Block(*found) for found in _BLOCK.findall(text)]


def needs_of(text):
    return {block.needs for block in blocks_in(text)} - {""}


def run_blocks(text):
    """Run them in the working folder, and check what they print."""
    names = {"__name__": "__main__"}
    for block in blocks_in(text):
        if block.runs and (not block.needs or importlib.util.find_spec(block.needs)):
            check_output(block, printed_by(block, names))
    for package in needs_of(text):
        if not importlib.util.find_spec(package):
            pytest.importorskip(package)  # It reports the part that was left out.


def printed_by(block, names):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if block.language == "sh":
            for line in block.code.splitlines():
                run_line(line)
        elif script := re.match(r"# (\w+\.py)\n", block.code):
            Path(script[1]).write_text(block.code, encoding="utf-8")
        else:
            exec(compile(block.code, "<manual>", "exec"), names)
    return printed.getvalue()


def run_line(line, code=0):
    program, *arguments = shlex.split(line, comments=True)
    if program == "tfrecord-lite":
        with pytest.raises(SystemExit) as ended, contextlib.redirect_stderr(sys.stdout):
            main(arguments)
        assert ended.value.code == code, line
    else:
        environment = os.environ | _LOOPBACK | _NO_OUTER_OPTIONS
        result = python(*_PROGRAMS[program], *arguments, env=environment)
        assert result.returncode == code, result.stdout + result.stderr
        print(result.stdout, end="")


def check_output(block, printed):
    if block.has_output:
        printed = re.sub(r"\(\d+:\d\d:\d\d\)", "", printed)  # pytest adds this after a minute.
        found, shown = printed.replace("\\", "/").split(), block.output.split()
        if shown[0] == "...":
            shown = shown[1:]
            found = found[-len(shown) :]
        if block.output_note == "figures vary":
            found = [_as_figure(word, float) for word in found]
            shown = [_as_figure(word, lambda n: pytest.approx(n, 0.1, 0.05)) for word in shown]
        assert found == shown, printed


def _as_figure(word, convert):
    if re.fullmatch(r"[\d.]+[mu]?s(/step)?", word):
        return "a time"
    return convert(float(word.rstrip(","))) if re.fullmatch(r"\d+\.\d+,?", word) else word
