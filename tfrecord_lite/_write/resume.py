"""Telling whether the staged shards of an interrupted write belong to this one."""

from __future__ import annotations

import json

from .._errors import TFRecordError, warn
from .._source.base import Source
from .._storage.fs.local import Location
from .._storage.fs.staging import LOCK, PLAN, unique_name
from .fingerprint import fingerprint
from .tasks import TaskResult, WriteJob, result_name

Fingerprints = dict[str, str | None]  # None for a part that cannot be hashed.


def describe_plan(
    job: WriteJob, source: Source, options: str, *, asked: bool
) -> Fingerprints | None:
    """Fingerprint a write's transform, source, schema and options.

    If resuming was not `asked` for, return None unless all four are cheap to hash.
    """
    plan: Fingerprints = {}
    for name, value in {
        "transform": job.transform,
        "source": source.fingerprint(),
        "schema": repr([job.declared, job.preferred]),
        "options": repr(job.options) + options,
    }.items():
        plan[name] = fingerprint(value, thorough=asked)
        if plan[name] is None and not asked:
            return None
    return plan


def save_plan(staging: Location, plan: Fingerprints) -> None:
    temporary = staging.child(unique_name())
    temporary.write_bytes(json.dumps(plan).encode())
    temporary.rename(staging.child(PLAN))


def has_same_plan(staging: Location, plan: Fingerprints, output: str) -> bool:
    """Return True if an interrupted write can be resumed. Raise if its saved plan differs."""
    untold = " and the ".join(name for name in plan if plan[name] is None)
    why = f"the {untold} uses something, such as a lock or eval, that cannot be compared"
    if staging.child(PLAN).stamp() is None:
        if untold:
            warn(UserWarning(f"{output}: this write cannot be resumed, because {why}."))
        elif staging.listing().keys() - {LOCK}:
            warn(UserWarning(f"{output}: the interrupted write kept no plan, so it starts again."))
        return False
    try:
        earlier = dict(json.loads(staging.child(PLAN).read_start(2**16)))
    except (ValueError, TypeError):  # Truncated by a power failure.
        earlier = {}
    changed = " and the ".join(name for name in plan if earlier.get(name) != plan[name])
    if untold or changed:
        cause = why if untold else f"the {changed} changed since the interrupted write"
        raise TFRecordError(
            f"cannot resume: {cause}.", path=output, hint="Write without resume to start again."
        )
    return True


def finished_tasks(staging: Location, count: int) -> dict[int, TaskResult]:
    """Return the results of the tasks whose shards are all still there, whole."""
    names, results = staging.listing(), {}
    for number in range(count):
        if result_name(number) not in names:
            continue
        try:
            with staging.child(result_name(number)).open() as file:
                result = TaskResult.from_bytes(file.read())
        except (ValueError, TypeError):  # Cut short, or another release's. The task runs again.
            continue
        stamps = [staging.child(shard.entry.name).stamp() for shard in result.shards]
        if [stamp and stamp.size for stamp in stamps] == [s.entry.bytes for s in result.shards]:
            results[number] = result
    return results
