"""Close half-read iterators at the program's end, while the code that closes them still works.

With TensorFlow, PyTorch or JAX imported, a script's variables outlive our modules' globals, and a
generator that is closed only then prints a traceback.
"""

from __future__ import annotations

import atexit
import gc
import sys
import weakref
from collections.abc import Callable, Iterator
from functools import wraps
from types import GeneratorType
from typing import Any, ParamSpec, TypeVar

_Arguments = ParamSpec("_Arguments")
_Items = TypeVar("_Items", bound=Iterator[Any])

_generators: weakref.WeakSet[GeneratorType[Any, Any, Any]] = weakref.WeakSet()


def closed_at_exit(iterate: Callable[_Arguments, _Items]) -> Callable[_Arguments, _Items]:
    @wraps(iterate)
    def remembering(*arguments: _Arguments.args, **options: _Arguments.kwargs) -> _Items:
        items = iterate(*arguments, **options)
        if isinstance(items, GeneratorType):
            _generators.add(items)
        return items

    return remembering


def _close_all(*_: object) -> None:
    if sys.is_finalizing():
        for generator in list(_generators):
            if not generator.gi_running:
                generator.close()


# Python collects garbage once more before it clears the modules. In `atexit` itself, a later hook
# or a daemon thread could still be reading, and would take the close for the end of the data.
atexit.register(gc.callbacks.append, _close_all)
