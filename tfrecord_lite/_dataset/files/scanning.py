"""Going through many files to find their records, with progress shown if that takes long."""

from __future__ import annotations

import contextlib
import sys
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from ..._progress import progress_bar
from .shard import Shard

_Result = TypeVar("_Result")

_QUIET_SECONDS = 3
_NOTICE = (
    "Scanning {:,} file{} to find the records. To do this only once, run `tfrecord-lite index` or "
    "`tfr.index`, which keeps the result."
)


def scan_each(
    shards: Sequence[Shard],
    scan: Callable[[Shard, Callable[[int], None]], _Result],
    *,
    is_kept: bool = False,
) -> list[_Result]:
    """Call `scan` with each shard, and with a function to tell how many of its bytes are done."""
    results: list[_Result] = []
    show_from, shown = time.monotonic() + _QUIET_SECONDS, 0
    advance: Callable[[int], None] | None = None

    def reached(offset: int) -> None:
        nonlocal advance, shown
        if advance is None and time.monotonic() >= show_from:
            if not is_kept:
                print(_NOTICE.format(len(shards), "s" * (len(shards) > 1)), file=sys.stderr)
            sizes = [shard.expected_bytes() for shard in shards]
            advance = bar.enter_context(progress_bar(True, "scanning", sum(sizes), of_bytes=True))
            advance(sum(sizes[: len(results)]))
        if advance:
            advance(offset - shown)
            shown = offset

    with contextlib.ExitStack() as bar:
        for shard in shards:
            result = scan(shard, reached)
            reached(shard.expected_bytes() if advance else 0)
            results.append(result)
            shown = 0
    return results
