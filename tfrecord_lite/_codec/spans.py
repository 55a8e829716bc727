"""`Spans`: many byte strings in one buffer, with methods that copy them all at once."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from .buffers import (
    PADDING,
    Allocate,
    Array,
    Buffer,
    as_slice,
    at_every_byte,
    gather,
    new_buffer,
    offsets_of,
    view_of,
)

# From this length, a Python-level copy for each span beats a gather and a scatter.
_LONG_SPAN = 1024
_SHORT_SPAN = 4
_SMALL_GAP = 16  # The footer and header that lie between two payloads.
_SPANS_FOR_A_CALL = 48  # A loop over this many spans costs as much as a round of NumPy calls.


def _objects(data: Array, starts: Array, width: int) -> Array:
    if not width:
        return np.full(len(starts), b"", object)
    return gather(data, starts, width).view((np.void, width)).astype(object)


def _copy_equal(target: Array, to: Array, source: Array, starts: Array, width: int) -> None:
    item = np.uint8 if width == 1 else np.dtype((np.void, width))
    at_every_byte(target, item)[as_slice(to)] = at_every_byte(source, item)[as_slice(starts)]


@dataclass(eq=False, repr=False)
class Spans:
    """Span `i` is `data[starts[i]:ends[i]]`. Spans may lie in any order, with gaps between."""

    data: Array
    starts: Array
    ends: Array

    @staticmethod
    def between(data: Array, offsets: Array) -> Spans:
        return Spans(data, offsets[:-1], offsets[1:])

    @staticmethod
    def of(items: Sequence[Buffer]) -> Spans:
        offsets = offsets_of(np.fromiter(map(len, items), np.int64, len(items)))
        padding = bytes(PADDING + -int(offsets[-1]) % 8)
        return Spans.between(np.frombuffer(b"".join([*items, padding]), np.uint8), offsets)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, index: slice | Array) -> Spans:
        return Spans(self.data, self.starts[index], self.ends[index])

    @property
    def lengths(self) -> Array:
        lengths: Array = self.ends - self.starts
        return lengths

    def views(self) -> Iterator[memoryview]:
        """Yield a view of each span. A list of them all would slow the garbage collector."""
        view = view_of(self.data)
        return (view[a:b] for a, b in zip(self.starts.tolist(), self.ends.tolist(), strict=True))

    def tolist(self) -> list[bytes]:
        if self._has_few_lengths():
            items: list[bytes] = self._objects_by_length().tolist()
            return items
        return [view.tobytes() for view in self.views()]

    def to_objects(self) -> Array:
        """Return an object array of `bytes`."""
        if self._has_few_lengths():
            return self._objects_by_length()
        return np.fromiter(self.tolist(), object, len(self))

    def _has_few_lengths(self) -> bool:
        if len(self) < _SPANS_FOR_A_CALL:
            return False
        lengths = self.lengths
        longest = lengths.max()
        return bool(
            longest < _LONG_SPAN and _SPANS_FOR_A_CALL * (longest - lengths.min()) < len(self)
        )

    def _objects_by_length(self) -> Array:
        """Make `bytes` of all the spans of one length in one call, at a quarter of the cost."""
        lengths = self.lengths
        if (lengths == lengths[0]).all():
            return _objects(self.data, self.starts, int(lengths[0]))
        objects, counts = np.empty(len(self), object), np.bincount(lengths)
        by_length = np.argsort(lengths.astype(np.uint16), kind="stable")
        starts, bounds = self.starts.take(by_length), offsets_of(counts).tolist()
        for length in np.flatnonzero(counts).tolist():
            group = slice(bounds[length], bounds[length + 1])
            objects[by_length[group]] = _objects(self.data, starts[group], length)
        return objects

    def gather(self, width: int) -> Array:
        """Return the bytes of spans that are all `width` long, in a new flat array."""
        return gather(self.data, self.starts, width)

    def lie_close(self, free_gap: int = 0) -> bool:
        """True if the spans are in order, with gaps that are cheaper to copy than to remove."""
        gaps = self.starts[1:] - self.ends[:-1]
        excess = gaps.sum() - free_gap * len(gaps)
        return bool(gaps.min(initial=0) >= 0 and 4 * excess <= self.lengths.sum())

    def packed(self) -> Spans:
        """Return the same spans, end to end in a new buffer."""
        offsets = offsets_of(self.lengths)
        data = new_buffer(int(offsets[-1]))
        self.copy_to(data, offsets[:-1])
        return Spans.between(data, offsets)

    def joined(self) -> Array:
        """Return the bytes of all the spans, in a new flat array."""
        packed = self.packed()
        return packed.data[: packed.ends[-1] if len(self) else 0]

    def copy_to(self, target: Array, positions: Array) -> None:
        """Copy span `i` to `target[positions[i]:]`, and touch no other byte."""
        if not len(self):
            return
        lengths = self.lengths
        shortest, longest = int(lengths.min()), int(lengths.max())
        if longest == 0:
            return
        if shortest == longest and longest < 16 * _LONG_SPAN:
            _copy_equal(target, positions, self.data, self.starts, longest)
        elif shortest > 0 and longest <= _SHORT_SPAN:
            last = lengths - 1
            for byte in range(longest):
                step = np.minimum(last, byte)  # A shorter span copies its last byte again.
                target[positions + step] = self.data.take(self.starts + step)
        else:
            self._copy_by_size(target, positions, lengths)

    def _copy_by_size(self, target: Array, positions: Array, lengths: Array) -> None:
        """Copy spans in groups of similar length.

        A span of `w` to `2w - 1` bytes is copied as its first `w` bytes and its last `w`.
        """
        bits = np.frexp(np.minimum(lengths, _LONG_SPAN))[1]
        for size_class in (np.flatnonzero(np.bincount(bits)[1:])).tolist():
            group = np.flatnonzero(bits == size_class + 1)
            width, spans, to = 1 << size_class, self[group], positions[group]
            if width == _LONG_SPAN:
                view = view_of(target)
                for position, span in zip(to.tolist(), spans.views(), strict=True):
                    view[position : position + len(span)] = span
            else:
                _copy_equal(target, to, self.data, spans.starts, width)
                tail = spans.lengths - width
                _copy_equal(target, to + tail, self.data, spans.starts + tail, width)


def in_one_buffer(runs: Sequence[Spans], allocate: Allocate) -> Spans:
    """Copy runs of spans to a new buffer. A run with small gaps is copied whole, gaps included."""
    runs = [run if run.lie_close(_SMALL_GAP) else run.packed() for run in runs]
    extents = [run.data[run.starts[0] : run.ends[-1]] for run in runs]
    origins = offsets_of(np.array(list(map(len, extents))))
    data = allocate(int(origins[-1]))
    np.concatenate(extents, out=data[: origins[-1]])
    moved = [
        np.array([run.starts, run.ends]) + (origin - run.starts[0])
        for run, origin in zip(runs, origins[:-1], strict=True)
    ]
    return Spans(data, *np.concatenate(moved, axis=1))
