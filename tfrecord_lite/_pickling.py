"""Send a user's function to another process, even a lambda or one from a notebook."""

from __future__ import annotations

import contextlib
import pickle
from collections.abc import Callable
from typing import Any


class Sendable:
    """Stands in a pickle for a function, and loads as that function. `role` is for a message."""

    def __init__(self, function: Callable[..., Any], role: str) -> None:
        self._function, self._role = function, role

    def __deepcopy__(self, memo: object) -> Callable[..., Any]:
        return self._function

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # Late: only workers need it.

        try:
            return pickle.loads, (cloudpickle.dumps(self._function),)
        except Exception as error:
            # A script's function may use an open file, which a worker's own import opens again.
            with contextlib.suppress(Exception):
                return pickle.loads, (pickle.dumps(self._function),)
            raise TypeError(
                f"{self._role} cannot be sent to a worker: {error}. Make that object inside the "
                "function, or use one worker"
            ) from None
