"""Some of a dataset's records, by number."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Iterator
from itertools import compress
from typing import Any

import numpy as np

from .._codec.checksum import crc
from .blocks.mixing import shuffled_by_blocks, warn_of_costly_permutation
from .blocks.order import compressed_shuffle
from .epoch import Epoch
from .files.pieces import Piece, within
from .files.shard import Shard
from .files.shard_set import ShardSet
from .random_access import RandomReader, Selection, as_numbers, window_bytes, windows
from .shuffle import permuted

EVERY_ROW = slice(0, None)
_SAMPLED_SHARDS = 16  # Of those that no manifest has a checksum for.


class View:
    """With no selection it is the whole dataset, which can be streamed without being counted."""

    def __init__(self, files: ShardSet, selection: Selection | None = None) -> None:
        self.files, self.selection = files, selection

    def __str__(self) -> str:
        """Describe it in the same words in every process, as Grain's checkpoints need."""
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

    def find(self, position: int) -> tuple[Shard, int, int]:
        """Return a row's shard, its record number in that shard, and `position` made positive."""
        files, before = self.files, 0
        if position >= 0 and self.selection is None and not files.look_up_counts():
            for shard in files.shards:  # Those after it need not be scanned.
                records = files.count([shard])[0].records
                if position < before + records:
                    return shard, position - before, position
                before += records
        numbers = self.numbers
        if not -len(numbers) <= position < len(numbers):
            raise IndexError(f"there is no record {position} among {len(numbers)}")
        return *files.find(int(numbers[position])), position % len(numbers)

    def facts(self) -> list[str]:
        """Describe its size for `repr`, without counting the records."""
        files = self.files
        facts = [f"{len(self.numbers):,} records"] if files.is_counted() else []
        facts.append(f"{len(files.shards):,} file{'s' * (len(files.shards) != 1)}")
        if self.selection is None and (files.is_counted() or len(files.shards) < 100):
            facts.append(f"{sum(shard.expected_bytes() for shard in files.shards):,} bytes")
        return [*facts, f"split {files.split}"] if files.split else facts

    def identity(self) -> dict[str, int | str]:
        shards, selection, facts = self.files.shards, self.selection, dict[str, int | str]()
        unlisted = [shard for shard in shards if not shard.entry]
        if selection is not None or not unlisted:
            facts["records"] = len(self.numbers)
        signs: list[object] = [
            (shard.entry.bytes, shard.entry.checksum) if shard.entry else shard.expected_bytes()
            for shard in shards
        ]
        for shard in unlisted[:: len(unlisted) // _SAMPLED_SHARDS + 1]:
            with shard.open() as file:
                signs.append(crc(shard.read_ends(file)))
        facts["data_checksum"] = f"{crc(repr(signs).encode()):08x}"
        if isinstance(selection, np.ndarray):
            return facts | {"view": f"{crc(selection.astype('<i8')):08x}"}
        return facts | {"view": "all" if selection is None else str(selection)}

    def pieces(self, threads: int | None = 1) -> Iterator[Piece]:
        files, selection = self.files, self.selection
        if selection is None:
            yield from files.valid_pieces(threads=threads)
        elif len(selection):
            runs = windows(files, selection, window_bytes(files, selection))
            yield from RandomReader(files, len(selection), threads).pieces(runs)

    def rows_of(self, epoch: Epoch) -> slice:
        return epoch.rows(lambda: len(self.numbers))

    def epoch_pieces(self, epoch: Epoch) -> Iterator[Piece]:
        """Read an epoch's records in its order. Only `shuffle=True` needs their count for that."""
        files, rows = self.files, self.rows_of(epoch)
        if epoch.shuffle == "blocks":
            yield from shuffled_by_blocks(files, self.selection, epoch)
        elif epoch.shuffle:
            yield from self._permuted_pieces(epoch, rows)
        elif rows != EVERY_ROW and files.look_up_counts():
            yield from self.chosen(rows).pieces(epoch.cores)
        else:
            yield from within(self.pieces(epoch.cores), rows)

    def _permuted_pieces(self, epoch: Epoch, rows: slice) -> Iterator[Piece]:
        warn_of_costly_permutation(files := self.files, self.selection)
        if not len(self.numbers):
            return
        if files.is_compressed:
            runs = compressed_shuffle(files, self.numbers, epoch, rows)
        else:
            numbers = permuted(self.numbers, epoch.seed, epoch.number)[rows]
            runs = windows(files, numbers, window_bytes(files, numbers))
        yield from RandomReader(files, len(self.numbers), epoch.cores).pieces(runs)

    def is_ascending(self) -> bool:
        if isinstance(self.selection, np.ndarray):
            return bool((self.selection[1:] >= self.selection[:-1]).all())
        return self.selection is None or self.selection.step > 0

    def shards(self) -> list[Shard]:
        """Return the shards that hold its records."""
        numbers = np.unique(self.files.shard_numbers(as_numbers(self.numbers)))
        return [self.files.shards[number] for number in numbers.tolist()]

    def shards_ended(self) -> list[Shard]:
        """Return the shards whose last record is in this view.

        So of disjoint views, one gets each.
        """
        lasts, numbers = self.files.bounds[1:] - 1, self.numbers
        if isinstance(numbers, range):
            held = [last in numbers for last in lasts.tolist()]
        else:
            shards = self.files.shard_numbers(numbers)
            held = np.bincount(shards[numbers == lasts[shards]], minlength=len(lasts)).tolist()
        return list(compress(self.files.shards, held))

    def trimmed(self) -> View:
        """Return the same records with only the shards that hold them, which is less to pickle."""
        files, numbers = self.files, self.numbers
        if len(files.shards) == 1 or not len(numbers):
            return self
        ends = numbers if isinstance(numbers, np.ndarray) else [numbers[0], numbers[-1]]
        first, last = files.shard_numbers(np.array([np.min(ends), np.max(ends)])).tolist()
        shards, base = (
            [copy.copy(s) for s in files.shards[first : last + 1]],
            int(files.bounds[first]),
        )
        for shard in shards:
            if shard.manifest and shard.entry:
                shard.manifest = dataclasses.replace(shard.manifest, shards=[shard.entry])
        fewer = ShardSet(shards, files.options)
        if isinstance(numbers, range):
            return View(fewer, range(numbers.start - base, numbers.stop - base, numbers.step))
        return View(fewer, numbers - base)
