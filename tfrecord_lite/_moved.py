"""Keep old pickles loading. A pickle names the module of each class, and some have moved."""

from __future__ import annotations

import importlib
import sys
from types import ModuleType

_MOVED = {
    "_columns.feature": "_schema.feature",
    "_columns.forms": "_schema.inputs",
    "_columns.images.form": "_images.form",
    "_columns.infer.values": "_schema.infer",
    "_columns.infer_values": "_schema.infer",
    "_columns.meaning": "_schema.meaning",
    "_columns.ragged": "_schema.ragged",
    "_columns.schema": "_encoding.schema",
    "_dataset.check": "_tools.check",
    "_dataset.manifest": "_dataset.files.manifest",
    "_storage.reader": "_storage.damage",
}
# Python imports a module's parents first.
_OLD_PACKAGES = ("_columns", "_columns.images", "_columns.infer")


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        new_name = _MOVED.get(self.__name__.partition(".")[2])
        # Tools that go through `sys.modules` should import nothing.
        if new_name is None or name.startswith("__"):
            raise AttributeError(name)
        return getattr(importlib.import_module(f"tfrecord_lite.{new_name}"), name)


def register_old_modules() -> None:
    for name in (*_OLD_PACKAGES, *_MOVED):
        sys.modules[f"tfrecord_lite.{name}"] = _OldModule(f"tfrecord_lite.{name}")
