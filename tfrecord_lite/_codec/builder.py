"""Build one message for each row of a batch, without touching a byte until all sizes are known.

A `Layout` is a list of parts that follow one another in every row. Wrapping it in a field only
puts a tag and a length in front, so nested messages are written once, in their final place.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .buffers import Array, at_every_byte, new_buffer, offsets_of
from .spans import Spans
from .varints import encode_lists
from .wire import MORE, field_header


@dataclass(eq=False, repr=False)
class _OnlyIn:
    """A part that only some rows have."""

    rows: Array
    layout: Layout


@dataclass(eq=False, repr=False)
class _Choice:
    """Row `i` has the bytes of `options[chosen[i]]`. Nested short headers merge into one."""

    options: Array
    chosen: Array

    def after(self, prefixes: Array) -> _Choice:
        """With a prefix for each option, or one for all."""
        prefixes = np.broadcast_to(prefixes, (len(self.options), prefixes.shape[-1]))
        return _Choice(np.ascontiguousarray(np.hstack([prefixes, self.options])), self.chosen)


@dataclass(eq=False, repr=False)
class Layout:
    """Row `i` is `sizes[i]` bytes. A part is the same bytes in every row, or differs by row."""

    sizes: Array
    parts: tuple[bytes | Spans | _Choice | _OnlyIn, ...]

    @staticmethod
    def of(spans: Spans) -> Layout:
        return Layout(spans.lengths, (spans,))

    @staticmethod
    def joined(layouts: Sequence[Layout], rows: int) -> Layout:
        sizes = np.zeros(rows, np.int64)
        for layout in layouts:
            sizes += layout.sizes
        return Layout(sizes, tuple(part for layout in layouts for part in layout.parts))

    def after(self, prefix: bytes) -> Layout:
        first = self.parts[0] if self.parts else None
        if isinstance(first, bytes):
            return Layout(self.sizes + len(prefix), (prefix + first, *self.parts[1:]))
        if isinstance(first, _Choice):
            merged = first.after(np.frombuffer(prefix, np.uint8))
            return Layout(self.sizes + len(prefix), (merged, *self.parts[1:]))
        return Layout(self.sizes + len(prefix), (prefix, *self.parts))

    def in_field(self, tag: int) -> Layout:
        """Each row as a length-delimited field."""
        sizes = self.sizes
        if not len(sizes):
            return self
        shortest, longest = int(sizes.min()), int(sizes.max())
        if longest == shortest:
            return self.after(field_header(tag, longest))
        if longest < MORE:
            headers = (np.arange(shortest, longest + 1) << 8 | tag).astype("<u2")
            choice = _Choice(headers.view(np.uint8).reshape(-1, 2), sizes - shortest)
            first, *others = self.parts
            if isinstance(first, _Choice) and np.array_equal(first.chosen, choice.chosen):
                return Layout(sizes + 2, (first.after(choice.options), *others))
            return Layout(sizes + 2, (choice, *self.parts))
        lengths = encode_lists(sizes, np.arange(len(sizes) + 1))
        return Layout(sizes + lengths.lengths, (lengths, *self.parts)).after(bytes([tag]))

    def only_in(self, present: Array) -> Layout:
        """These rows at the places where `present` is true, and nothing at the others."""
        rows = np.flatnonzero(present)
        if len(rows) == len(present):
            return self
        sizes = np.zeros(len(present), np.int64)
        sizes[rows] = self.sizes
        return Layout(sizes, (_OnlyIn(rows, self),))

    def grouped(self, splits: Array) -> Layout:
        """Rows `splits[i]:splits[i + 1]` joined into row `i`."""
        if len(splits) == len(self.sizes) + 1 and (np.diff(splits) == 1).all():
            return self
        offsets = offsets_of(self.sizes)
        return Layout.of(Spans.between(self.to_spans().data, offsets[splits]))

    def to_spans(self) -> Spans:
        offsets = offsets_of(self.sizes)
        data = new_buffer(int(offsets[-1]))
        self.write(data, offsets[:-1])
        return Spans.between(data, offsets)

    def write(self, target: Array, positions: Array) -> None:
        """Write row `i` at `target[positions[i]:]`."""
        cursors = positions.copy()
        for part in self.parts:
            if isinstance(part, bytes):
                at_every_byte(target, (np.void, len(part)))[cursors] = np.void(part)
                cursors += len(part)
            elif isinstance(part, _Choice):
                item = np.dtype((np.void, part.options.shape[1]))
                at_every_byte(target, item)[cursors] = part.options.view(item).take(part.chosen)
                cursors += item.itemsize
            elif isinstance(part, Spans):
                part.copy_to(target, cursors)
                cursors += part.lengths
            else:
                part.layout.write(target, cursors[part.rows])
                cursors[part.rows] += part.layout.sizes
