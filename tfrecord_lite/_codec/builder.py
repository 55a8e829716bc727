"""Build one message for each row of a batch, without touching a byte until all sizes are known.

A `Builder` is a list of parts that follow one another in every row. Wrapping it in a field only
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
    """A part of a message that only some rows have."""

    rows: Array
    builder: Builder


@dataclass(eq=False, repr=False)
class _Choice:
    """Row `i` has the bytes of `options[chosen[i]]`. Nested short headers merge into one."""

    options: Array
    chosen: Array

    def after(self, prefixes: Array) -> _Choice:
        """Prepend bytes to each option. `prefixes` has a row for each option, or one for all."""
        prefixes = np.broadcast_to(prefixes, (len(self.options), prefixes.shape[-1]))
        return _Choice(np.ascontiguousarray(np.hstack([prefixes, self.options])), self.chosen)


@dataclass(eq=False, repr=False)
class Builder:
    """A message for each row, as parts not yet written. Row `i` takes `sizes[i]` bytes.

    A part is either `bytes`, which every row shares, or differs from row to row.
    """

    sizes: Array
    parts: tuple[bytes | Spans | _Choice | _OnlyIn, ...]

    @staticmethod
    def of(spans: Spans) -> Builder:
        return Builder(spans.lengths, (spans,))

    @staticmethod
    def joined(builders: Sequence[Builder], rows: int) -> Builder:
        sizes = np.zeros(rows, np.int64)
        for builder in builders:
            sizes += builder.sizes
        return Builder(sizes, tuple(part for builder in builders for part in builder.parts))

    def after(self, prefix: bytes) -> Builder:
        first = self.parts[0] if self.parts else None
        if isinstance(first, bytes):
            return Builder(self.sizes + len(prefix), (prefix + first, *self.parts[1:]))
        if isinstance(first, _Choice):
            merged = first.after(np.frombuffer(prefix, np.uint8))
            return Builder(self.sizes + len(prefix), (merged, *self.parts[1:]))
        return Builder(self.sizes + len(prefix), (prefix, *self.parts))

    def in_field(self, tag: int) -> Builder:
        """Wrap each row in a length-delimited field."""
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
                return Builder(sizes + 2, (first.after(choice.options), *others))
            return Builder(sizes + 2, (choice, *self.parts))
        lengths = encode_lists(sizes, np.arange(len(sizes) + 1))
        return Builder(sizes + lengths.lengths, (lengths, *self.parts)).after(bytes([tag]))

    def only_in(self, present: Array) -> Builder:
        """Spread these rows over the places where `present` is true, and leave the others empty."""
        rows = np.flatnonzero(present)
        if len(rows) == len(present):
            return self
        sizes = np.zeros(len(present), np.int64)
        sizes[rows] = self.sizes
        return Builder(sizes, (_OnlyIn(rows, self),))

    def grouped(self, splits: Array) -> Builder:
        """Join rows `splits[i]:splits[i + 1]` into row `i`."""
        if len(splits) == len(self.sizes) + 1 and (np.diff(splits) == 1).all():
            return self
        offsets = offsets_of(self.sizes)
        return Builder.of(Spans.between(self.to_spans().data, offsets[splits]))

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
                part.builder.write(target, cursors[part.rows])
                cursors[part.rows] += part.builder.sizes
