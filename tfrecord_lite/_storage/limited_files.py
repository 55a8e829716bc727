"""Read a dataset's metadata files, within `limits.manifest_bytes` and `limits.manifest_depth`."""

from __future__ import annotations

from typing import Any

from .._errors import TFRecordError
from .._limits import limits
from .fs.local import Location, Stamp


def read_limited(location: Location, stamp: Stamp, what: str = "the manifest") -> bytes:
    if stamp.size > limits.manifest_bytes:
        raise TFRecordError(
            f"{what} is {stamp.size:,} bytes, over limits.manifest_bytes "
            f"({limits.manifest_bytes:,}).",
            path=str(location),
        )
    with location.open(stamp) as file:
        return file.read()


def too_deep(path: str | None, what: str = "the manifest") -> TFRecordError:
    return TFRecordError(
        f"{what} nests deeper than limits.manifest_depth ({limits.manifest_depth}).", path=path
    )


def check_depth(fields: object, path: str | None, what: str = "the manifest") -> None:
    level: list[Any] = [fields] if isinstance(fields, dict | list) else []
    for _ in range(limits.manifest_depth):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [item for items in inner for item in items if isinstance(item, dict | list)]
    if level:
        raise too_deep(path, what)
