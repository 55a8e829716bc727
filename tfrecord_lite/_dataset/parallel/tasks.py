"""Group runs of records into tasks of whole batches."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from ..._storage.frame_reader import block_bytes_for

_Part = TypeVar("_Part")

# Sending a task takes about a millisecond, so a task should hold 10 ms of work or more.
_BLOCKS, MOST_BYTES = 4, 20 * 2**20
_FIRST_ROWS, _MOST_GROWTH = 2**12, 16
# The target time of a task whose steps are slow, so that the workers finish together.
_SECONDS = 0.05


@dataclass
class Run(Generic[_Part]):
    """Consecutive records, from which tasks are cut."""

    count: int
    rows_per_task: int
    take: Callable[[slice], _Part]


@dataclass
class DecodeTask(Generic[_Part]):
    first: int  # The number of rows in all earlier tasks.
    rows: int = 0
    parts: list[_Part] = field(default_factory=list)
    error: Exception | None = None  # What reading raised after these rows.
    # The rows decoded so far. A worker stops early if its results are far larger than expected.
    done: int = 0


def block_rows(frame_bytes: float) -> int:
    return max(round(block_bytes_for(frame_bytes) / frame_bytes), 1)


def task_rows(frame_bytes: float) -> int:
    return min(_BLOCKS * block_rows(frame_bytes), max(int(MOST_BYTES / frame_bytes), 1))


class TaskSizer:
    """Chooses the rows in a task. It starts small, and adapts to the size and time of results."""

    def __init__(self, batch_size: int, *, expands: bool) -> None:
        self.batch_size, self._expands = batch_size, expands
        self._most = batch_size if expands else _FIRST_ROWS

    def rows(self, suitable: int) -> int:
        return max(min(suitable, self._most) // self.batch_size, 1) * self.batch_size

    def note(self, rows: int, seconds: float, result_bytes: int) -> None:
        load = max(result_bytes / MOST_BYTES, self._expands * seconds / _SECONDS)
        self._most = int(rows / max(load, 1 / _MOST_GROWTH))


def grouped(runs: Iterable[Run[_Part]], pace: TaskSizer) -> Iterator[DecodeTask[_Part]]:
    """Group runs into tasks of whole batches. Only the last may be short, or hold an error."""
    task, wanted = DecodeTask[_Part](0), 0
    try:
        for run in runs:
            done = 0
            while done < run.count:
                # Where larger records follow, a task ends early.
                whole = task.rows - task.rows % pace.batch_size
                wanted = min(wanted if task.rows else 2**62, whole + pace.rows(run.rows_per_task))
                count = min(wanted - task.rows, run.count - done)
                task.parts.append(run.take(slice(done, done + count)))
                task.rows, done = task.rows + count, done + count
                if task.rows == wanted:
                    yield task
                    task = DecodeTask(task.first + task.rows)
    except Exception as error:
        task.error = error
    if task.rows or task.error:
        yield task
