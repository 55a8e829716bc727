"""What a step is, and what it is told of the rows that it gets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from ..._columns.feature import Feature
from ..._columns.forms import Columns


class Turn(NamedTuple):
    """The place of some rows in one reading of a dataset, and how that reading goes."""

    first: int = 0  # The position of the first row in the order of reading.
    batch_size: int | None = None  # None if the reader asked for rows, and not for batches.
    seed: int | None = 0  # With None, random steps are not repeatable.
    epoch: int = 0
    view: int = 0  # The first record of the view whose batches these are, so that shards differ.
    cores: int | None = None  # How many the reading may use. None stands for all.
    meanwhile: Callable[[], object] | None = None  # For this thread to do while others work.


class Step:
    """Turns some columns into others, with as many rows. It pickles, and its repr names it."""

    expands = False  # Whether its result may be many times as large as what it is given.
    is_users = False  # Then it gets each batch as it was asked for, and only once.
    is_random = False
    changes_labels = False  # Whether class names in the metadata may no longer hold.
    reads: list[str] | None = None  # The columns that were chosen before it, if it hides them.

    def stored_features(self) -> dict[str, Feature]:
        """Return what it knows of the stored keys, if it is the first step."""
        return {}

    def keeps_stored_form(self, names: Iterable[str]) -> bool:
        """Tell whether any parser would get these features from the records without this step."""
        return False

    def inputs(self, wanted: list[str] | None) -> list[str] | None:
        """Name the columns that it needs to deliver the `wanted` ones. None stands for all."""
        return wanted

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        """Return the features of what it delivers."""
        raise NotImplementedError

    def fitting_rows(self, columns: Columns, room: int) -> int | None:
        """Count the first rows whose results take at most so many bytes, if it can tell."""
        return None

    def apply(self, columns: Columns, delivered: Mapping[str, Feature], turn: Turn) -> Columns:
        """Return the `delivered` columns. An error's record counts from the first row given."""
        raise NotImplementedError

    def fingerprint(self) -> object:
        """Return what decides its results and is not in its repr, for `resume` to hash."""
        return None
