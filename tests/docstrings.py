"""Check that the docstrings of a public module name each parameter, and run their examples."""

import doctest
import importlib
import importlib.util
import inspect
import re
import tempfile

import numpy as np
import pytest

import tfrecord_lite as tfr

NEEDS = {"pyarrow": "pyarrow", "PIL": "PIL", "preview": "PIL"}


def public_callables(module):
    for name in module.__all__:
        value = getattr(module, name)
        if inspect.isfunction(value) or inspect.isclass(value):
            yield name, value
        for member in list(vars(value)) if inspect.isclass(value) else ():
            if not member.startswith("_") and inspect.isroutine(getattr(value, member)):
                yield f"{name}.{member}", getattr(value, member)


def undocumented(value):
    """The parameters that the docstring has no entry for."""
    if inspect.isclass(value) and not {"__init__", "__new__"} & vars(value).keys():
        return []
    entries = re.findall(r"(?m)^    \**(\w+): ", inspect.getdoc(value))
    return [name for name in inspect.signature(value).parameters if name not in ("self", *entries)]


def failures(name, text):
    """Run the examples in an empty folder, and count those that fail."""
    if any(word in text and not importlib.util.find_spec(NEEDS[word]) for word in NEEDS):
        return 0
    test = doctest.DocTestParser().get_doctest(text, {"np": np, "tfr": tfr}, name, None, None)
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return doctest.DocTestRunner(verbose=False).run(test).failed


def problems(name):
    return list(_problems(importlib.import_module(name)))


def _problems(module):
    if failures(module.__name__, module.__doc__):
        yield f"{module.__name__}: an example fails"
    for name, value in public_callables(module):
        text = inspect.cleandoc(value.__doc__ or "")
        if ">>>" not in text:
            yield f"{name} has no example"
        elif missing := undocumented(value):
            yield f"{name} does not document {missing}"
        elif failures(name, text):
            yield f"{name}: an example fails"
