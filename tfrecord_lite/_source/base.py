"""The one form in which the writer sees its input: something that gives chunks of columns."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from .._errors import SchemaError
from .._schema.column import Columns, join_any_columns, row_count
from .._schema.feature import Feature, inheriting
from .._schema.infer import UNTYPED, Profile, Survey
from .._schema.nested_objects import Nesting
from .chunks import chunk_rows

MAX_ROWS_OF_UNKNOWN_SIZE = 64  # The most that are read at once where only reading tells their size.


class OnDemand(NamedTuple):
    """Costly items of a fingerprint, which are hashed only if `resume` was asked for."""

    items: Callable[[], Iterable[object]]


class RowInfo(NamedTuple):
    """What is known of a source's rows without reading them."""

    rows: int | None  # How many there are, which a stream may know too.
    seek_rows: int = 1  # How many may have to be read through to start at a given one.
    file_names: list[str] | None = None  # The file that each is made from.


class Source:
    """Rows for `write`, read a chunk at a time. A new source needs only `chunks`.

    One with a `length` also has `part`, so that workers can divide it. The other methods have
    defaults, and a source overrides those by which it can save a pass or keep a type.
    """

    length: int | None = None
    is_iterator = False  # Whether it can be read only once.

    def chunks(self) -> Iterator[Columns]:
        """Yield all the rows, a few megabytes at a time. With no rows, yield one empty chunk."""
        raise NotImplementedError

    def part(self, start: int, stop: int) -> Source:
        """Return a range of the rows, to be pickled and read in another process."""
        raise NotImplementedError

    def parts(self, bounds: Sequence[int]) -> Iterator[Source]:
        """Yield the ranges between `bounds`, to be read in order and in one process."""
        return (self.part(start, stop) for start, stop in pairwise(bounds))

    def row_info(self) -> RowInfo:
        return RowInfo(self.length)

    def nested_by(self, nesting: Nesting) -> Source:
        """Return the same rows, flattened by `nesting`. A source with no objects returns itself."""
        return self

    def with_only(self, names: Sequence[str]) -> Source:
        """Return a source with at least these columns. It leaves out others if that saves work."""
        return self

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        """Return the features that are known without reading the rows.

        It may skip `declared` ones.
        """
        return {}

    def profiles(self) -> dict[str, Profile | None]:
        """Return each column's dtype and shape so far, or None where no feature fits."""
        unfit: dict[str, Profile | None] = {}
        while True:
            try:
                features = self.features(unfit)
            except SchemaError as error:
                if error.feature is None or error.feature in unfit:
                    raise
                unfit[error.feature] = None
                continue
            return unfit | {
                name: Profile(f.dtype, f.shape, f.optional and f.default is None)
                for name, f in features.items()
                if f is not UNTYPED
            }

    def names(self) -> list[str]:
        """Return the names of the columns."""
        if self.length is not None:
            return list(read_rows(self, 0, 0))
        return list(dict.fromkeys(name for chunk in self.chunks() for name in chunk))

    def preferred_features(self) -> dict[str, Feature]:
        """Return features that inference would miss, such as labels, for use after a transform."""
        return {}

    def metadata(self) -> dict[str, Any]:
        return {}

    def fingerprint(self) -> object:
        """Return values that change when the rows do, for `resume` to hash."""
        return OnDemand(self.chunks)


class RandomAccessSource(Source):
    """A source that can read from any row, which gives it `chunks` and `part`."""

    length: int

    def read_some(self, start: int, stop: int) -> Columns:
        """Read the first rows of a range: a few megabytes, and at least one row."""
        raise NotImplementedError

    def chunks(self) -> Iterator[Columns]:
        start = 0
        while True:
            chunk = self.read_some(start, self.length)
            start += row_count(chunk) if chunk else self.length
            yield chunk
            if start >= self.length:
                return

    def part(self, start: int, stop: int) -> Source:
        return _Part(self, start, stop)


class _Part(RandomAccessSource):
    def __init__(self, whole: RandomAccessSource, start: int, stop: int) -> None:
        self._whole, self._start, self.length = whole, start, stop - start

    def read_some(self, start: int, stop: int) -> Columns:
        return self._whole.read_some(self._start + start, self._start + stop)


def read_rows(source: Source, start: int, stop: int) -> Columns:
    chunks = list(source.part(start, stop).chunks())
    return {name: join_any_columns([chunk[name] for chunk in chunks]) for name in chunks[0]}


def rereadable(source: Source) -> Source:
    """Refuse a source that a first pass, such as one to infer its features, would use up."""
    if source.is_iterator:
        raise TypeError(
            "an iterator of rows can be read only once. Make a list of it, or give it to `write`."
        )
    return source


class FileColumn:
    """A column that is read from a file as it is sliced."""

    row_bytes: int | None = None  # None if the rows differ in size.
    is_uniform = True  # Whether one row tells the type of all.
    seek_rows = 1
    max_rows_per_read = MAX_ROWS_OF_UNKNOWN_SIZE
    is_readable_elsewhere = True  # Whether another process can read it for itself.

    def __len__(self) -> int:
        raise NotImplementedError

    def __getitem__(self, rows: slice) -> Any:
        raise NotImplementedError

    def fingerprint(self) -> object:
        """Return values that change when the rows do, or None if only the rows can tell."""
        return None


def infer_features(source: Source, declared: Container[str] = ()) -> dict[str, Feature]:
    """Infer all but the `declared` features, reading as much of the source as that takes."""
    known = source.features(declared)
    survey, order, is_counted = Survey(), {}, source.row_info().rows is not None
    for chunk in source.chunks():
        order.update(dict.fromkeys(chunk))
        unknown = {n: column for n, column in chunk.items() if n not in known and n not in declared}
        survey = survey.including(unknown, chunk_rows(chunk), survey.rows)
        if is_counted and not unknown:
            break
    features = inheriting({**survey.features(), **known}, source.preferred_features())
    return {name: features[name] for name in {**order, **features} if name not in declared}
