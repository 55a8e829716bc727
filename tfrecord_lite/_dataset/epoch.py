"""`Epoch`: which records one pass delivers, in which order and in which batches.

`batches`, `Loader`, `to_dataset` and `BatchDataset` each make one, and pass it down as it is.
A *position* is an index into the epoch's order of records. Each rank gets a contiguous range of
positions. Each *part*, which is one of a rank's DataLoader workers, gets a slice of that range.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from .._limits import whole_number

_LEAST = {"size": 1, "number": 0, "start": 0, "rank": 0, "world_size": 1, "seed": 0}
_CAUSES = {
    "data_checksum": "these are other files",
    "view": "these are other records of the files",
    "blocks": "the files were indexed since, or moved to or from a store, or the window differs",
}


@dataclass(frozen=True)
class Epoch:
    """The arguments of `Dataset.batches`, checked. `number` is its `epoch`."""

    size: int
    shuffle: bool | str = False
    seed: int | None = None
    number: int = 0
    start: int = 0
    stop: int | None = None  # Like `start`, it counts this part's batches.
    drop_remainder: bool = False
    rank: int = 0
    world_size: int = 1
    equal_batches: bool = False
    pad: str | None = None
    part: int = 0  # Torch's loader divides a rank's batches among its workers.
    parts: int = 1
    workers: int | str | None = None

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if getattr(self, name) is not None or name != "seed":
                option = "epoch" if name == "number" else name
                vars(self)[name] = whole_number(getattr(self, name), option, least=least)
        if not isinstance(self.shuffle, str):
            vars(self)["shuffle"] = bool(self.shuffle)
        elif self.shuffle != "blocks":
            raise ValueError(f"shuffle must be False, True or 'blocks', not {self.shuffle!r}")
        if isinstance(self.workers, str) and self.workers != "auto":
            raise ValueError(f"workers must be a number or 'auto', not {self.workers!r}")
        if self.cores is not None:
            vars(self)["workers"] = whole_number(self.workers, "workers", least=1)
        if not isinstance(self.pad, str | None) or self.pad == "":
            raise TypeError(f"pad must name a new feature, such as 'valid', not {self.pad!r}")
        if self.pad and self.drop_remainder:
            raise ValueError("pad= fills the short batch that drop_remainder= leaves out: use one")
        if self.rank >= self.world_size:
            raise ValueError(
                f"rank must be less than world_size, {self.world_size}, not {self.rank}"
            )
        if self.shuffle and self.seed is None and self.start:
            raise ValueError("start= resumes a shuffle only if seed= fixes its order")
        if self.shuffle and self.seed is None and self.world_size > 1:
            raise ValueError("ranks can divide a shuffle only if seed= gives them the same order")

    @property
    def cores(self) -> int | None:
        """The number given as `workers`, or None if there is none and all cores may be used."""
        return None if isinstance(self.workers, str) else self.workers

    @property
    def is_divided(self) -> bool:
        """True if the epoch is split among ranks or parts, which needs the number of records."""
        return self.world_size > 1 or self.parts > 1

    def share(self, total: int) -> range:
        """Return the rank's positions, including any that `equal_batches` then drops."""
        return range(
            total * self.rank // self.world_size, total * (self.rank + 1) // self.world_size
        )

    def batch_count(self, total: int) -> int:
        """Return the number of batches that the rank delivers in a whole epoch."""
        if self.pad:
            return -(-total // (self.world_size * self.size))
        rows = total // self.world_size if self.equal_batches else len(self.share(total))
        return rows // self.size if self.drop_remainder else -(-rows // self.size)

    def part_rows(self, total: int) -> range:
        """Return the positions that the part delivers in a whole epoch."""
        count = self.batch_count(total)
        first, last = (count * n // self.parts for n in (self.part, self.part + 1))
        return self.share(total)[first * self.size : last * self.size]

    def part_share(self, total: int) -> range:
        """Return `part_rows`. The last part also gets the positions that `equal_batches` drops."""
        rows, is_last = self.part_rows(total), self.part == self.parts - 1
        return range(rows.start, self.share(total).stop if is_last else rows.stop)

    def rows(self, count: Callable[[], int]) -> slice:
        """Return the positions to read. `count` is called only if the epoch `is_divided`."""
        rows = slice(self.start * self.size, None if self.stop is None else self.stop * self.size)
        if not self.is_divided:
            return rows
        own = self.part_rows(count())[rows]
        return slice(own.start, own.stop)


def saved_position(state: Mapping[str, Any]) -> tuple[int, int]:
    """Return a state's epoch, and the batches that are done."""
    if not isinstance(state, Mapping) or not {"epoch", "done"} <= state.keys():
        raise ValueError(f"expected what state_dict() returned, not {state!r:.60}")
    epoch, done = (whole_number(state[key], key, least=0) for key in ("epoch", "done"))
    return epoch, done


def check_settings(state: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    for key, value in settings.items():
        if state.get(key) != value:
            # In a mix, each key ends with its dataset's number.
            cause = _CAUSES.get(key.rstrip("_0123456789"), "")
            found = f"this state has {key}={state.get(key)!r}, and here it is {value!r}"
            raise ValueError(f"{found}: {cause}" if cause else found)
