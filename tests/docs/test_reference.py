"""Every option and public name is documented, with an example that runs."""

import re

import pytest
import typer

from tests import docstrings
from tests.manual import text_of
from tfrecord_lite._cli import app


def test_every_option_is_in_the_reference():
    reference = text_of("commands.md")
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


def test_help_has_whole_summaries_groups_and_examples(run):
    overview = " ".join(run("--help").out.split())
    for name, command in typer.main.get_command(app).commands.items():
        assert command.help.partition("\n")[0] in overview
        assert f"tfrecord-lite {name} " in run(f"{name} --help").out.partition("Examples:")[2]
    groups = re.split(r"(?m)^\w.*:$", run("convert --help").out)
    assert max(len(re.findall(r"(?m)^  -", group)) for group in groups) < 10
