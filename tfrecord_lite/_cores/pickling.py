"""Sending the user's functions and classes to another process, even those of a notebook."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable
from typing import Any


class Sendable:
    """Pickles a value with cloudpickle, and unpickles as that value. `role` names it in errors."""

    def __init__(self, value: Any, role: str) -> None:
        self._value, self._role = value, role

    def __deepcopy__(self, memo: object) -> Any:
        return self._value

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # Late: only workers need it.

        try:
            return pickle.loads, (cloudpickle.dumps(self._value),)
        except Exception as error:
            # Pickle by name instead: a script's function may use an open file, which a worker
            # reopens when it imports the script.
            with contextlib.suppress(Exception):
                return pickle.loads, (pickle.dumps(self._value),)
            raise TypeError(
                f"{self._role} cannot be sent to a worker: {error}. Make that object inside the "
                "function, or use one worker"
            ) from None


class SendableError(Exception):
    """Wraps a worker's error, whose class a script may define, and unpickles as that error."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Sendable(self.args[0], "an error").__reduce__()


def is_sendable(function: Callable[..., Any]) -> bool:
    """Tell whether a new interpreter could load the function without importing the script."""
    import cloudpickle

    try:
        cloudpickle.dumps(function)
    except Exception:
        return False
    return True
