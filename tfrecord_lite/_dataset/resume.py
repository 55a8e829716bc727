"""Telling whether the staged shards of an interrupted write belong to this one."""

from __future__ import annotations

import functools
import json
import types
from typing import Any

from .._columns.source import digest
from .._errors import TFRecordError
from .._storage.location import Location
from .._storage.staging import unique_name
from .tasks import Job, Receipt, receipt_name

_PLAN = "plan.json"

Plan = dict[str, str]


def describe_plan(job: Job, source: str, rows: int | None, overwrite: bool) -> Plan:
    return {
        "source": digest(source),
        "schema": digest(repr([job.declared, job.hints])),
        "transform": digest(_describe(job.transform)),
        "options": repr([job.options, rows, overwrite]),
    }


def _describe(value: Any, depth: int = 0) -> Any:
    """What can be told of a callable in any process: its code and the constants bound to it."""
    inner = functools.partial(_describe, depth=depth + 1)
    if value is None or isinstance(value, bool | int | float | str | bytes) or depth > 8:
        return repr(value) if depth <= 8 else ""
    if isinstance(value, tuple):
        return list(map(inner, value))
    if isinstance(value, types.CodeType):
        return [value.co_code, value.co_names, inner(value.co_consts)]
    if isinstance(value, types.FunctionType):
        cells = tuple(cell.cell_contents for cell in value.__closure__ or ())
        return inner((value.__code__, value.__defaults__, cells))
    if isinstance(value, functools.partial):
        return inner((value.func, value.args, tuple(sorted(value.keywords.items()))))
    if isinstance(value, types.MethodType):
        return inner((value.__func__, value.__self__))
    if hasattr(value, "__array__"):
        return digest(value.__array__())
    if hasattr(value, "__dataclass_fields__") and " at 0x" not in repr(value):
        return repr(value)
    return type(value).__qualname__


def save_plan(staging: Location, plan: Plan) -> None:
    temporary = staging.child(unique_name())
    temporary.write_bytes(json.dumps(plan).encode())
    temporary.rename(staging.child(_PLAN))


def has_same_plan(staging: Location, plan: Plan, output: str) -> bool:
    """Whether there is an interrupted write to go on with. One of another plan is an error."""
    if staging.child(_PLAN).stamp() is None:
        return False
    earlier = json.loads(staging.child(_PLAN).read_start(2**16))
    if changed := [name for name in plan if earlier.get(name) != plan[name]]:
        raise TFRecordError(
            f"cannot resume: the {' and the '.join(changed)} changed since the interrupted write. "
            "Write without resume to start again.",
            path=output,
        )
    return True


def finished_tasks(staging: Location, count: int) -> dict[int, Receipt]:
    """The receipts of the tasks whose shards are all still there, whole."""
    names, receipts = staging.listing(), {}
    for number in range(count):
        if receipt_name(number) not in names:
            continue
        try:
            with staging.child(receipt_name(number)).open() as file:
                receipt = Receipt.from_bytes(file.read())
        except ValueError:  # Cut by a power failure. The task runs again.
            continue
        stamps = [staging.child(shard.entry.name).stamp() for shard in receipt.shards]
        if [stamp and stamp.size for stamp in stamps] == [s.entry.bytes for s in receipt.shards]:
            receipts[number] = receipt
    return receipts
