"""Some of a dataset's records, by number, and such a view as a source for `write`."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from .._codec.checksum import crc
from .._codec.framing import FRAME_OVERHEAD, frames_between, whole_frames
from .._codec.spans import Spans
from .._columns.assemble import rebatch
from .._columns.columns import Columns, as_columns
from .._columns.feature import Feature
from .._columns.source import Source, digest
from .._errors import DecodeError
from .._storage.reader import Damage
from .collection import Collection, Piece
from .order import shuffled_runs
from .picking import Picker, Selection, as_numbers, window_bytes, windows
from .reading import Reading


class View:
    """With no selection it is the whole dataset, which can be streamed without being counted."""

    def __init__(self, files: Collection, selection: Selection | None = None) -> None:
        self.files, self.selection = files, selection

    def __str__(self) -> str:
        """The same in every process, as Grain's checkpoints need."""
        paths = [str(shard.location) for shard in self.files.shards]
        text = repr(paths[0]) if paths else "[]"
        if len(paths) > 1:
            text += f" and {len(paths) - 1} more ({crc(repr(paths).encode()):08x})"
        if isinstance(self.selection, np.ndarray):
            return f"{text}, {len(self.selection)} records ({crc(self.selection.copy()):08x})"
        return text if self.selection is None else f"{text}, {self.selection}"

    @property
    def numbers(self) -> Selection:
        return range(self.files.bounds[-1]) if self.selection is None else self.selection

    def chosen(self, indices: Any) -> View:
        numbers = self.numbers
        if isinstance(indices, slice):
            return View(self.files, numbers[indices])
        positions = np.asarray(indices if hasattr(indices, "__getitem__") else list(indices))
        if positions.dtype.kind == "b" and positions.shape == (len(numbers),):
            positions = np.flatnonzero(positions)
        if positions.ndim != 1 or (positions.dtype.kind not in "iu" and len(positions)):
            raise TypeError(
                f"expected record numbers, a slice or a mask of {len(numbers)} bools, "
                f"not an array of {positions.dtype} with shape {positions.shape}"
            )
        for extreme in (positions.min(), positions.max()) if len(positions) else ():
            if not -len(numbers) <= int(extreme) < len(numbers):
                raise IndexError(f"there is no record {extreme} among {len(numbers)}")
        positions = positions.astype(np.int64) % max(len(numbers), 1)
        if isinstance(numbers, range):
            return View(self.files, numbers.start + positions * numbers.step)
        return View(self.files, numbers[positions])

    def pieces(self) -> Iterator[Piece]:
        files, selection = self.files, self.selection
        if selection is None:
            for item in files.read_through():
                if isinstance(item, Damage):
                    files.options.report(item)
                else:
                    yield item
                del item  # Its buffer can serve the next read.
        elif len(selection):
            runs = windows(files, selection, window_bytes(files, selection))
            yield from Picker(files).pieces(runs)

    def shuffled_pieces(self, seed: int | None, epoch: int, skip: int) -> Iterator[Piece]:
        if len(self.numbers):
            runs = shuffled_runs(self.files, self.numbers, seed, epoch, skip)
            yield from Picker(self.files).pieces(runs)

    def trimmed(self) -> View:
        """The same records with only the shards that hold them, which is less to pickle."""
        files, numbers = self.files, self.numbers
        if len(files.shards) == 1 or not len(numbers):
            return self
        ends = numbers if isinstance(numbers, np.ndarray) else [numbers[0], numbers[-1]]
        first, last = files.shard_numbers(np.array([np.min(ends), np.max(ends)])).tolist()
        shards, base = [copy.copy(s) for s in files.shards[first : last + 1]], files.bounds[first]
        for shard in shards:
            if shard.manifest and shard.entry:
                shard.manifest = dataclasses.replace(shard.manifest, shards=[shard.entry])
        fewer = Collection(shards, files.options)
        if isinstance(numbers, range):
            return View(fewer, range(numbers.start - base, numbers.stop - base, numbers.step))
        return View(fewer, numbers - base)


class DatasetSource(Source):
    def __init__(self, view: View, reading: Reading, metadata: dict[str, Any]) -> None:
        self._view, self._unsettled, self._metadata = view, reading, metadata
        # Each part of a compressed stream would have to inflate all that comes before it.
        salvaging_all = view.files.options.salvage and view.selection is None
        if not salvaging_all and view.files.is_seekable():
            self.length = len(view.numbers)

    @cached_property
    def _reading(self) -> Reading:
        return self._unsettled.settled()

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return dict(self._reading.schema)

    def hints(self) -> dict[str, Feature]:
        return self.features()

    def expected_rows(self) -> int | None:
        return len(self._view.numbers) if self._view.files.is_counted() else None

    def metadata(self) -> dict[str, Any]:
        return self._metadata

    def can_be_copied(self) -> bool:
        """Whether the records as they are stored are the rows as they are read."""
        return not self._unsettled.declared and self._unsettled.columns is None

    def copied_features(self) -> dict[str, Feature] | None:
        """None for records that are not Examples, which can be copied all the same."""
        try:
            return self.features()
        except DecodeError:
            return None

    def frames(self) -> Iterator[Spans]:
        """The frames as they are stored, end to end."""
        for frames, _ in self._view.pieces():
            if (frames.starts[1:] - frames.ends[:-1] != FRAME_OVERHEAD).any():
                packed = whole_frames(frames).packed()
                frames = frames_between(packed.data, np.append(0, packed.ends))
            yield frames

    def frame_sizes(self) -> np.ndarray[Any, Any]:
        """The sizes of some frames from across the view."""
        count = len(self._view.numbers)
        sample = self._view.chosen(slice(None, None, count // 64 + 1))
        return np.concatenate([frames.lengths + FRAME_OVERHEAD for frames, _ in sample.pieces()])

    def batch(self, start: int, stop: int) -> Columns:
        blocks = self._reading.decode(self._view.chosen(slice(start, stop)).pieces())
        batches = list(rebatch(blocks, max(stop - start, 1), drop_remainder=False))
        return batches[0] if batches else self._reading.decoder.empty()

    def read(self, start: int, stop: int) -> Columns:
        return as_columns(self.batch(start, stop))

    def chunks(self) -> Iterator[Columns]:
        empty = True
        for decoded in self._reading.decode(self._view.pieces()):
            empty = False
            yield as_columns(decoded.finished())
        if empty:
            yield as_columns(self._reading.decoder.empty())

    def part(self, start: int, stop: int) -> DatasetSource:
        part = copy.copy(self)
        part._view, part.length = self._view.chosen(slice(start, stop)).trimmed(), stop - start
        if "_reading" in vars(self):
            part._unsettled = self._reading
        return part

    def fingerprint(self) -> str:
        shards = self._view.files.shards
        files = [shard.entry or (shard.location.path, shard.location.stamp()) for shard in shards]
        return digest([repr(files), digest(as_numbers(self._view.numbers)), str(self._unsettled)])
