"""Keep old pickles loading. A pickle names the module of each class, and some have moved."""

import importlib
import sys
from types import ModuleType

# For each module that is gone: the name that a pickle can ask of it, and where that is now.
_MOVED = {
    "_columns.infer_values": ("UNTYPED", "_columns.infer.values"),
    "_dataset.check": ("Report", "_tools.check"),
    "_dataset.manifest": ("BadManifest", "_dataset.files.manifest"),
    "_storage.reader": ("Damage", "_storage.damage"),
}


class _OldModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        moved_name, new_module = _MOVED[self.__name__.partition(".")[2]]
        if name != moved_name:
            raise AttributeError(name)
        return getattr(importlib.import_module(f"tfrecord_lite.{new_module}"), name)


def register_old_modules() -> None:
    for name in _MOVED:
        sys.modules[f"tfrecord_lite.{name}"] = _OldModule(f"tfrecord_lite.{name}")
