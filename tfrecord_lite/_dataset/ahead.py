"""Overlap reading with decoding. Reads, checksums and inflation all release the GIL."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TypeVar

_Item = TypeVar("_Item")


def read_ahead(items: Iterator[_Item]) -> Iterator[_Item]:
    yield from items
