"""What a step is, and what it is told of the rows that it gets."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from ..._schema.column import Columns
from ..._schema.feature import Feature

if TYPE_CHECKING:
    from ..._source.base import Source


class ReadContext(NamedTuple):
    """What a step is told about its rows: their position, and the options of the read."""

    first: int = 0  # The position of the first row in the order of reading.
    batch_size: int | None = None  # None if the reader asked for rows, and not for batches.
    seed: int | None = 0  # With None, random steps are not repeatable.
    epoch: int = 0
    view: int = 0  # The first record of the view whose batches these are, so that shards differ.
    cores: int | None = None  # How many the reading may use. None stands for all.
    prefetch: Callable[[], object] | None = None  # Reads the next rows, while other threads work.


class Step:
    """Turns some columns into others, with as many rows. It must pickle, and have a stable repr.

    A dataset runs its steps after decoding, and `Transformed` runs one on any source.
    """

    expands = False  # Whether its result may be many times as large as what it is given.
    runs_user_code = False  # Then it gets whole batches, and is never retried.
    is_random = False
    reads: list[str] | None = None  # Its input columns, if they were chosen before it was added.

    def stored_features(self) -> dict[str, Feature]:
        """Return the features of the stored keys, if this step is the first and knows them."""
        return {}

    def leaves_unchanged(self, names: Iterable[str]) -> bool:
        """Tell whether these features are the same without this step."""
        return False

    def inputs(self, wanted: list[str] | None) -> list[str] | None:
        """Name the columns that it needs to deliver the `wanted` ones. None stands for all."""
        return wanted

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        """Return the features of what it delivers."""
        raise NotImplementedError

    def fitting_rows(self, columns: Columns, room: int) -> int | None:
        """Count the leading rows whose results fit in `room` bytes.

        Return None if that is unknown.
        """
        return None

    def apply(
        self, columns: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        """Return the `delivered` columns. An error's record counts from the first row given."""
        raise NotImplementedError

    def fingerprint(self) -> object:
        """Return what decides its results and is not in its repr, for `resume` to hash."""
        return None

    # The rest is asked only by `Transformed`, since a source's features are not all known.

    takes_nested_objects = False  # Whether objects may pass through it unflattened.

    def apply_in_parts(self, columns: Columns, context: ReadContext) -> Iterator[Columns]:
        """Yield the results for one chunk, as several if they would be too large."""
        yield self.apply(columns, {}, context)

    def source_names(self, source: Source) -> list[str]:
        return source.names()

    def source_features(self, source: Source, declared: Container[str]) -> dict[str, Feature]:
        return self.features(source.features(declared))

    def preferred_features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return self.features(given)

    def metadata(self, given: dict[str, Any]) -> dict[str, Any]:
        return given
