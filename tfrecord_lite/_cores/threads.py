"""One loop on all cores. No thread outlives the call, so none works for a reader that has left."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable

from .counting import core_count


def for_each_number(
    job: Callable[[int], object],
    count: int,
    meanwhile: Callable[[], object] | None = None,
    threads: int | None = None,
) -> None:
    """Call `job` with each number below `count`. If some calls raise, raise as the first did.

    There are as many `threads` as cores by default. If there are others, this one calls
    `meanwhile` before it joins in.
    """
    numbers = iter(range(count))  # Shared, so that a thread with small jobs takes more of them.
    failures: dict[int, Exception] = {}

    def work() -> None:
        for number in numbers:
            try:
                job(number)
            except Exception as error:
                failures[number] = error
                deque(numbers, maxlen=0)

    others = [threading.Thread(target=work) for _ in range(min(threads or core_count(), count) - 1)]
    try:
        for thread in others:
            thread.start()
        if others and meanwhile:
            meanwhile()
        work()
    finally:
        deque(numbers, maxlen=0)  # After Ctrl-C, each thread ends with the job that it has.
        for thread in filter(threading.Thread.is_alive, others):
            thread.join()
    if failures:
        raise failures[min(failures)]
