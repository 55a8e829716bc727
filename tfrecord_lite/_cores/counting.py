"""How many cores this process may use."""

from __future__ import annotations

import contextlib
import math
import os
import sys
from functools import cache
from pathlib import Path

_OWN_GROUPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_LOCAL_RANKS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS")
_USUAL_LOCAL_RANKS = 8


def core_count() -> int:
    """Count the cores that CPU affinity and quota allow, divided among any DataLoader workers."""
    loading = sys.modules.get("torch.utils.data")
    worker = loading and loading.get_worker_info()
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(min(allowed or 1, _quota())) // (worker.num_workers if worker else 1), 1)


def cores_for_workers(world_size: int) -> int:
    """Count a rank's share of its host's cores. From a share of three, leave one for the trainer.

    If no launcher says how many ranks the host has, up to eight are taken to be on it.
    """
    said = (int(text) for name in _LOCAL_RANKS if (text := os.environ.get(name, "")).isdecimal())
    share = core_count() // (next(said, 0) or min(world_size, _USUAL_LOCAL_RANKS))
    return share - (share > 2)


@cache
def _quota() -> float:
    """Return the least CPU quota, in cores, of this process's control group and those above it."""
    least = math.inf
    for line in _OWN_GROUPS.read_text().splitlines() if _OWN_GROUPS.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(name.lstrip("/"))
        for folder in (_GROUPS / controllers / each for each in (group, *group.parents)):
            with contextlib.suppress(OSError, ValueError):  # It is not mounted, or says "max".
                quota, period = map(int, " ".join((folder / f).read_text() for f in files).split())
                least = min(least, math.ceil(quota / period)) if quota > 0 else least
    return least
