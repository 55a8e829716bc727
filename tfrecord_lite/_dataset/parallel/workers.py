"""`Workers`: what keeps a pool of processes alive, and remembers whether they pay."""

from __future__ import annotations

import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING

from .trial import Trial

if TYPE_CHECKING:
    from ..._cores.processes import Pool

_by_owner: weakref.WeakKeyDictionary[object, dict[Hashable, Workers]] = weakref.WeakKeyDictionary()


class Workers:
    """It imports nothing slow until processes are wanted."""

    def __init__(self) -> None:
        self.trial, self._has_pools = Trial(), False

    @staticmethod
    def of(owner: object, purpose: Hashable = None) -> Workers:
        """Return the same one for as long as the `owner` lives."""
        return _by_owner.setdefault(owner, {}).setdefault(purpose, Workers())

    def pool(self, count: int, runs_users_code: bool = False) -> Pool:
        from ..._cores.processes import pool_for

        self._has_pools = True
        return pool_for(self, count, runs_users_code=runs_users_code)

    def release(self) -> None:
        """End the processes, unless others use them too."""
        if self._has_pools:
            from ..._cores.processes import release

            release(self)
