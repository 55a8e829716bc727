"""A view of a dataset as a source for `write`."""

from __future__ import annotations

import copy
from bisect import bisect_right
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._codec.frame import FRAME_OVERHEAD
from .._codec.frame_blocks import frames_between, whole_frames
from .._codec.spans import Spans
from .._encoding.rebatch import rebatch
from .._errors import DecodeError
from .._limits import limits
from .._schema.column import Columns
from .._schema.feature import Feature
from .._schema.inputs import as_columns
from .._source.base import RowInfo, Source
from .decoding import Decoding
from .files.pieces import Piece
from .files.shard_set import ShardSet
from .random_access import RandomReader, as_numbers, is_swept, window_records, windows
from .steps.base import ReadContext
from .view import View

_MOST_SWEEPS, _MOST_INFLATIONS = 4, 2  # More cost more than a copy.


class DatasetSource(Source):
    """Gives a view's rows as chunks, or its records undecoded where they can be copied."""

    def __init__(self, view: View, decoding: Decoding) -> None:
        self._view, self._given = view, decoding
        self._metadata = decoding.metadata(view.files)
        self._is_scattered = not view.is_ascending()
        self._is_part = self._is_copy = False
        self._first = 0  # A part's position in the whole, on which random steps depend.
        self._held: Iterable[Piece] | None = None  # Its records, if they are read elsewhere.
        # Each part of a compressed stream would have to inflate all that comes before it.
        salvaging_all = view.files.options.salvage and view.selection is None
        if not salvaging_all and view.files.is_seekable():
            self.length = len(view.numbers)
        self._window_records = window_records(view.files) if self._is_scattered else 0

    @cached_property
    def _decoding(self) -> Decoding:
        return self._given.exhaustive().detached()

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return dict(self._decoding.schema)

    def with_only(self, names: Sequence[str]) -> Source:
        return DatasetSource(self._view, self._given.with_columns(names))

    def names(self) -> list[str]:
        return list(self._decoding.schema)

    def preferred_features(self) -> dict[str, Feature]:
        return self.features()

    def row_info(self) -> RowInfo:
        """Set `seek_rows` to one shard, which a seek scans, or to all of a reordered view."""
        files = self._view.files
        if not files.is_counted():
            return RowInfo(None)
        count, largest = len(self._view.numbers), int(np.diff(files.bounds).max(initial=1))
        return RowInfo(count, count if self._is_scattered else largest)

    def metadata(self) -> dict[str, Any]:
        return self._metadata

    def can_be_copied(self) -> bool:
        """Tell whether the stored records are just what a new encoding of the rows would hold."""
        return not (self._given.declared or self._given.steps) and self._given.columns is None

    def copied_features(self) -> dict[str, Feature] | None:
        """Return the features, or None for records that are not Examples but can be copied."""
        try:
            return self.features()
        except DecodeError:
            return None

    def _pieces(self) -> Iterator[Piece]:
        yield from self._view.pieces() if self._held is None else self._held
        # A copy gets new checksums, which would hide a wrong shard for good. Where no task reads
        # a shard whole, the one that reads its last record checks it.
        options = self._view.files.options
        for shard in self._view.shards_ended() if self._view.selection is not None else ():
            if shard.is_unchecked(options):
                shard.check_records(options)

    def frames(self) -> Iterator[Spans]:
        """Yield the frames as they are stored, end to end."""
        return _end_to_end(self._pieces())

    def frame_sizes(self) -> Array:
        """Return the sizes of some frames from across the view."""
        count = len(self._view.numbers)
        sample = self._view.chosen(slice(None, None, count // 64 + 1))
        return np.concatenate([frames.lengths + FRAME_OVERHEAD for frames, _ in sample.pieces()])

    def batch(self, start: int, stop: int) -> Columns:
        pieces = self._view.chosen(slice(start, stop)).pieces()
        blocks = self._decoding.decode(pieces, ReadContext(self._first + start))
        batches = list(rebatch(blocks, max(stop - start, 1), drop_remainder=False))
        return batches[0] if batches else self._decoding.empty()

    def chunks(self) -> Iterator[Columns]:
        empty = True
        for decoded in self._decoding.decode(self._pieces(), ReadContext(self._first)):
            empty = False
            yield as_columns(decoded.finished())
        if empty:
            yield as_columns(self._decoding.empty())

    def part(self, start: int, stop: int) -> DatasetSource:
        view = self._view.chosen(slice(start, stop))
        if self._is_part:  # Its parts stay in this process, so they share what it finds out.
            options = view.files.options
            for shard in view.shards():
                if not shard.contents(options).compression:
                    shard.scan(options)
                shard.open_confirmed(options).close()
        return self._with(view.trimmed(), start)

    def parts(self, bounds: Sequence[int]) -> Iterator[Source]:
        """Yield parts.

        Reordered records are read one window at a time, which serves several parts.
        """
        first = 0
        while first < len(bounds) - 1:
            last = bisect_right(bounds, bounds[first] + self._window_records) - 1
            if last > first:
                yield from self._parts_of_window(bounds[first : last + 1])
            else:
                yield self.part(bounds[first], bounds[first + 1])
            first = max(last, first + 1)

    def _parts_of_window(self, bounds: Sequence[int]) -> Iterator[Source]:
        numbers = as_numbers(self._view.numbers[bounds[0] : bounds[-1]])
        reader = RandomReader(self._view.files, len(numbers))
        held = reader.pieces_between(numbers, [bound - bounds[0] for bound in bounds])
        for start, stop, pieces in zip(bounds, bounds[1:], held, strict=False):
            part = self._with(self._view.chosen(slice(start, stop)), start)
            part._held = pieces
            yield part

    def _with(self, view: View, start: int = 0) -> DatasetSource:
        part = copy.copy(self)
        part._first += start
        part._view, part.length, part._is_part = view, len(view.numbers), True
        part._metadata = {}  # Less to pickle.
        if "_decoding" in vars(self):
            part._given = self._decoding
        return part

    def needs_sorted_runs(self) -> bool:
        """Return True if this order rereads the files so often that a copy is cheaper."""
        files = self._view.files
        if not self._is_scattered or self._is_copy:
            return False
        most_sweeps = _MOST_INFLATIONS if files.is_compressed else _MOST_SWEEPS
        return is_swept(files) and len(self._view.numbers) > most_sweeps * self._window_records

    def sorted_runs(self) -> tuple[Iterator[Spans], Array]:
        """Return frames to be copied, and the place of each row in that copy.

        This is the first half of an external merge sort. The files are read once, and each window
        of them is put in the order of the rows. Any run of rows is then one range of each window.
        """
        files, numbers = self._view.files, as_numbers(self._view.numbers)
        rows = np.argsort(numbers)
        sizes = [len(run) for run in windows(files, numbers[rows], limits.window_bytes)]
        runs = np.split(rows, np.cumsum(sizes[:-1], dtype=np.int64))
        for run in runs:
            run.sort()
        places = np.empty_like(rows)
        places[rows] = np.arange(len(rows))
        whole = self._with(self._view)
        whole._held = RandomReader(files, len(rows)).pieces(numbers[run] for run in runs)
        return whole.frames(), places

    def read_from(self, copy: ShardSet, places: Array) -> DatasetSource:
        """Return the same rows, to be read from a copy of its `sorted_runs`."""
        moved = self._with(View(copy, places))
        moved.length, moved._is_part, moved._is_copy = self.length, False, True
        return moved

    def fingerprint(self) -> object:
        files = self._view.files
        ours = [s.entry for s in files.shards if s.entry]
        return [
            np.array([(entry.records, entry.bytes, entry.checksum) for entry in ours], np.int64),
            [(n, s.location.fingerprint()) for n, s in enumerate(files.shards) if not s.entry],
            self._view.numbers,
            f"{self._given}{files.options}",
            *filter(None, (step.fingerprint() for step in self._given.steps)),
        ]


def _end_to_end(pieces: Iterable[Piece]) -> Iterator[Spans]:
    for frames, _ in pieces:
        if (frames.starts[1:] - frames.ends[:-1] != FRAME_OVERHEAD).any():
            packed = whole_frames(frames).packed()
            frames = frames_between(packed.data, np.append(0, packed.ends))
        yield frames
