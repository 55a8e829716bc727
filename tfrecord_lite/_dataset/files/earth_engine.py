"""An export of Earth Engine: numbered files of patches, and a mixer file with their count."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from ..._storage.fs.local import Location
from ..._storage.limited_files import read_limited

_MIXER = re.compile(r"(?P<stem>.*?)-?mixer\.json")


class Export(NamedTuple):
    mixer: Location
    files: dict[int, str]  # By their numbers.

    def gaps(self) -> list[int]:
        return [n for n in range(max(self.files, default=0)) if n not in self.files][:5]

    def patches(self) -> int | None:
        """Return the number of records that the mixer file promises, if it is one."""
        with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
            if stamp := self.mixer.stamp():
                return int(json.loads(read_limited(self.mixer, stamp))["totalPatches"])
        return None


def exports_in(folder: Location, names: Collection[str]) -> Iterator[Export]:
    for mixer in filter(None, map(_MIXER.fullmatch, names)):
        numbered = re.compile(re.escape(mixer["stem"]) + r"-?(\d{5})\.tfrecord(\.gz)?")
        if files := {int(m[1]): m[0] for m in filter(None, map(numbered.fullmatch, names))}:
            yield Export(folder.child(mixer[0]), files)
