"""Calls from TensorFlow's threads into Python, which must be over before the interpreter exits.

Python ends a thread that asks for the GIL during shutdown, and an iterator that is still
prefetching then waits for that thread for ever.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeVar, cast

import tensorflow as tf

_QUIET_SECONDS = 0.1  # With no call for this long, the prefetch buffers are full.

_Function = TypeVar("_Function", bound=Callable[..., Any])


def graph_function(function: _Function) -> _Function:
    """Mark a function for tf.data to trace as it is, since AutoGraph is slow and adds nothing."""
    return cast(_Function, tf.autograph.experimental.do_not_convert(function))


class _Calls:
    def __init__(self) -> None:
        self._running: set[int] = set()
        self._ended, self._is_exiting = 0, False
        atexit.register(self._wait_for_the_last, os.getpid())

    def run(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._running.add(thread := threading.get_ident())
        try:
            if self._is_exiting:
                raise StopIteration  # TensorFlow takes this for the end of the data.
            return function(*arguments)
        finally:
            self._ended += 1
            self._running.discard(thread)

    def _wait_for_the_last(self, process: int) -> None:
        self._is_exiting, seen = True, None
        # A forked process has none of the threads.
        while process == os.getpid() and (self._running or seen != self._ended):
            seen = self._ended
            time.sleep(_QUIET_SECONDS)
        self._is_exiting = False


_calls = cache(_Calls)


def python_op(function: Callable[..., Any], inputs: list[Any], dtypes: Any) -> Any:
    return tf.numpy_function(partial(_calls().run, function), inputs, dtypes)
