"""Detecting when a worker's copy of the user's code would behave differently from the caller's."""

from __future__ import annotations

import gc
import operator
import os
import random
import sys
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

_LIBRARIES = (os.path.dirname(os.__file__), os.path.dirname(os.path.dirname(__file__)))
_DEPTH, _MOST_OBJECTS = 8, 100_000


class KnownCode:
    """A snapshot of `sys.path` and the user's modules, as a pool's workers saw them."""

    def __init__(self) -> None:
        self._places = [os.getcwd(), *sys.path]
        self._modules: dict[str, list[object]] = {}

    def has_changed(self) -> bool:
        """Tell whether the working directory, `sys.path` or a user's module has changed.

        Each module is compared with its state at the first call that saw it. A reload gives a
        module a new spec, and a notebook may instead patch its functions. A file that was only
        edited does not count: the caller still runs the old code too.
        """
        has_changed = self._places != [os.getcwd(), *sys.path]
        for name, module in sys.modules.copy().items():
            names = getattr(module, "__dict__", {})
            if name != "__main__" and _is_users(str(names.get("__file__") or "")):
                now = [names.get("__spec__"), *_code_in(names, depth=1)]
                has_changed |= not all(map(operator.is_, now, self._modules.setdefault(name, now)))
        return has_changed


def holds_random_state(objects: list[Any]) -> bool:
    """Return True if these functions refer to a random generator, within a few levels."""
    kinds, seen = (np.random.Generator, np.random.RandomState, random.Random), set[int]()
    for _ in range(_DEPTH):
        objects = [each for each in objects[:_MOST_OBJECTS] if id(each) not in seen]
        seen.update(map(id, objects))
        for kind in set(map(type, objects)):
            is_torchs = (kind.__module__, kind.__name__) == ("torch._C", "Generator")
            if is_torchs or (issubclass(kind, kinds) and kind is not random.SystemRandom):
                return True
        objects = [held for each in objects for held in _held_by(each)]
    return False


def _held_by(value: Any) -> list[Any]:
    if type(value) is not FunctionType:
        return [] if issubclass(type(value), type | ModuleType) else gc.get_referents(value)
    if not _is_users(value.__code__.co_filename):
        return [value.__closure__]
    inner = [each for each in value.__code__.co_consts if hasattr(each, "co_names")]
    used = [value.__globals__.get(n) for code in (value.__code__, *inner) for n in code.co_names]
    return [value.__closure__, value.__defaults__, value.__kwdefaults__, *used]


def _is_users(file: str) -> bool:
    return bool(file) and "-packages" not in file and not file.startswith((*_LIBRARIES, "<frozen"))


def _code_in(names: Mapping[str, Any], depth: int) -> Iterator[object]:
    for value in list(names.values()):
        if type(value) is FunctionType:
            yield value.__code__
        elif depth and issubclass(type(value), type):
            yield from _code_in(vars(value), depth - 1)
