"""The public names, parameters and flags, as lines.

`python -m tests.promises.surface` prints them. With `--add`, it adds the new ones to the snapshot,
and never takes one away.
"""

import importlib
import inspect
import sys

import typer

import tfrecord_lite as tfr
from tests.helpers import DATA
from tfrecord_lite import compat
from tfrecord_lite._cli import app

SNAPSHOT = DATA / "released" / "surface.txt"
PARTS = ("command", "tfr", "compat", "sources", "testing", "dask", "torch", "tensorflow")
PROTOCOLS = (
    *("__len__", "__iter__", "__getitem__", "__getitems__"),
    *("__enter__", "__exit__", "__bool__"),
)


def parameters(name, function):
    """A line for each way to pass each parameter, so that a new one changes no old line."""
    given = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    required = [p.name for p in given if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name} requires {', '.join(required) or 'nothing'}"
    for position, parameter in enumerate(given):
        if parameter.kind is not parameter.KEYWORD_ONLY:
            yield f"{name}({position}: {parameter.replace(annotation=parameter.empty)})"
        else:
            yield f"{name}(*, {parameter.replace(annotation=parameter.empty)})"


def is_ours(kind):
    return str(kind.__module__).startswith("tfrecord_lite")


def members(name, value):
    yield name
    if inspect.isfunction(value) or inspect.ismethod(value):
        yield from parameters(name, value)
    elif inspect.isclass(value) and is_ours(value):
        own = [base for base in value.__mro__ if is_ours(base)]
        if issubclass(value, BaseException):
            yield from (f"{name} is a {base.__name__}" for base in value.__mro__[1:-1])
        if any("__init__" in vars(base) for base in own):
            yield from parameters(name, value.__init__)
        for base in own:
            for member in {**vars(base), **inspect.get_annotations(base)}:
                if not member.startswith("_"):
                    yield from members(f"{name}.{member}", getattr(value, member, None))
                elif member in PROTOCOLS:
                    yield f"{name}.{member}"
    elif value is tfr.limits:
        yield from (f"{name}.{limit}" for limit in value.__slots__)
    elif type(value) is type(compat.io):
        for member in [each for each in vars(value) if not each.startswith("_")]:
            yield from members(f"{name}.{member}", getattr(value, member))


def flags():
    for name, command in typer.main.get_command(app).commands.items():
        for each in command.params:
            form = "switch" if getattr(each, "is_flag", False) else "value"
            form += ", repeated" * bool(each.multiple or each.nargs == -1)
            named = [flag for flag in (*each.opts, *each.secondary_opts) if flag.startswith("-")]
            yield from (f"command {name} {flag}: {form}" for flag in named or ["argument"])
        required = [each.opts[0] for each in command.params if each.required]
        yield f"command {name} requires {len(required)}"


def current(part):
    if part == "command":
        return set(flags())
    module = tfr if part == "tfr" else importlib.import_module(f"tfrecord_lite.{part}")
    found = (members(f"{part}.{name}", getattr(module, name)) for name in module.__all__)
    return set().union(*found)


def recorded(part=""):
    return {
        line for line in SNAPSHOT.read_text(encoding="utf-8").splitlines() if line.startswith(part)
    }


if __name__ == "__main__":
    lines = set().union(*map(current, PARTS))
    if "--add" in sys.argv:
        SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(recorded() | lines)))
    else:
        print(*sorted(lines), sep="\n")
