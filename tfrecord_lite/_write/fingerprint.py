"""A hash of a value and of all that it refers to, which is the same in every process.

It follows a function into its code, defaults, closure and globals, and an object into what pickle
would save of it. Installed libraries are known by their names and versions. Pickle itself will not
do: it saves a function by its name alone, and its bytes vary with the hash seed.
"""

from __future__ import annotations

import copyreg
import dis
import functools
import hashlib
import importlib
import math
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._schema.ragged import Ragged
from .._source.base import OnDemand
from .._source.chunks import CHUNK_BYTES

_QUICK_BYTES = 2**20
# The cost of visiting one object, as the bytes that could be hashed in that time.
_OBJECT_BYTES = 128
_ITEMS_AT_ONCE = 1024
_ATOMS = {type(None), type(...), bool, int, float, complex, range, slice}
_BUFFERS = {bytes, bytearray, memoryview}
_BUILT_IN = (types.BuiltinFunctionType, types.MethodDescriptorType, np.ufunc)
_HIDES_ITS_INPUTS = {"eval", "exec", "globals", "__import__"}
_NAMING_OPERATIONS = {"LOAD_GLOBAL", "LOAD_NAME", "LOAD_ATTR", "IMPORT_NAME", "IMPORT_FROM"}


class _CannotTell(Exception):
    pass


def fingerprint(value: object, *, thorough: bool) -> str | None:
    """Hash a value, or return None if it holds something that cannot be compared.

    Unless `thorough` is set, call none of the value's methods, and give up after a megabyte.
    """
    try:
        return _Hasher(thorough).digest(value)
    except Exception:  # The hooks of a user's objects can raise anything.
        return None


class _Hasher:
    def __init__(self, thorough: bool) -> None:
        self._thorough, self._budget = thorough, math.inf if thorough else _QUICK_BYTES
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}  # Kept alive, so that no id is used again.

    def digest(self, value: object) -> str:
        outer, self._hash = self._hash, hashlib.sha256()
        self._add(value)
        inner, self._hash = self._hash, outer
        return inner.hexdigest()

    def _spend(self, size: int) -> None:
        self._budget -= size
        if self._budget < 0:
            raise _CannotTell

    def _put(self, content: Any) -> None:
        self._spend(len(content))
        if isinstance(content, str):
            content = content.encode(errors="surrogatepass")
        self._hash.update(b"%d:" % len(content))
        self._hash.update(content)

    def _add(self, value: Any) -> None:
        kind = type(value)
        self._spend(_OBJECT_BYTES)
        self._put(kind.__name__)
        if kind in _ATOMS:
            self._put(repr(value))
        elif kind is str or kind in _BUFFERS:
            self._put(value.tobytes() if kind is memoryview else value)
        elif kind in (list, tuple):
            self._add_items(value)
        elif kind in (dict, types.MappingProxyType):
            self._spend(len(value) * _OBJECT_BYTES)
            self._add_items([*value, *value.values()])
        elif kind in (set, frozenset):
            self._put(repr(sorted(map(self._digest_alone, value))))
        elif kind in (np.ndarray, np.memmap) or issubclass(kind, np.generic):
            self._add_array(np.asarray(value))
        elif kind is OnDemand and self._thorough:
            for item in value.items():
                self._put(_Hasher(thorough=True).digest(item))
        elif id(value) in self._seen:
            self._put(str(self._seen[id(value)][0]))
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_items(list(self._parts_of(value)))

    def _digest_alone(self, value: object) -> str:
        """Hash one item of a set on its own, since a set's order varies by process."""
        seen, self._seen = self._seen, dict(self._seen) if type(value) is not str else {}
        digest = self.digest(value)
        self._seen = seen
        return digest

    def _add_items(self, items: list[Any] | tuple[Any, ...]) -> None:
        self._spend(len(items) * 32)
        self._put(str(len(items)))
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            some = items[start : start + _ITEMS_AT_ONCE]
            if set(map(type, some)) <= _ATOMS:
                self._put(repr(some))
                continue
            for item in some:
                self._add(item)

    def _add_array(self, array: Any) -> None:
        self._spend(array.nbytes // 2)
        self._put(f"{array.dtype}{array.shape}")
        array = np.atleast_1d(array)
        rows = max(CHUNK_BYTES // max(array[:1].nbytes, 1), 1)
        for start in range(0, len(array) if array.size else 0, rows):
            some = np.ascontiguousarray(array[start : start + rows]).reshape(-1)
            if array.dtype.hasobject:
                self._add_items(some.tolist())
            else:
                self._put(some.view(np.uint8))

    def _parts_of(self, value: Any) -> Iterator[Any]:
        kind = type(value)
        if kind is types.FunctionType:
            yield from self._parts_of_function(value)
        elif kind is types.CodeType:
            yield value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_flags
            yield value.co_argcount, getattr(value, "co_exceptiontable", None)
        elif kind is types.CellType:
            yield value != types.CellType() and [value.cell_contents]
        elif kind is types.MethodType:
            yield value.__func__, value.__self__
        elif kind is functools.partial:
            yield value.func, value.args, value.keywords
        elif kind in (staticmethod, classmethod):
            yield value.__func__
        elif kind in (property, functools.cached_property):
            yield value.fget if kind is property else value.func
        elif kind is Ragged:
            yield value.values, value.row_splits, value._missing
        elif issubclass(kind, types.ModuleType):
            yield value.__name__, _library(value) or _members(value)
        elif issubclass(kind, type):
            library = _library(sys.modules.get(value.__module__))
            yield value.__qualname__, library or (kind, value.__bases__, _members(value))
        elif kind is np.ufunc and not value.__name__.isidentifier():
            raise _CannotTell  # One from `frompyfunc` does not show its function.
        elif self._thorough and _is_torch_tensor(value):
            # Its pickle holds the address of its storage.
            flat = value.detach().cpu().reshape(-1).contiguous()
            yield (
                str(value.dtype),
                tuple(value.shape),
                flat.view(sys.modules["torch"].uint8).numpy(),
            )
        elif self._thorough or issubclass(kind, _BUILT_IN):
            yield from _reduced(value)
        else:
            raise _CannotTell

    def _parts_of_function(self, function: types.FunctionType) -> Iterator[Any]:
        yield function.__code__, function.__defaults__, function.__kwdefaults__
        yield function.__closure__, _members(function)
        if library := _library(sys.modules.get(function.__globals__.get("__name__", ""))):
            yield library
            return
        package = ""
        for operation, name in _names_used(function.__code__):
            self._spend(_OBJECT_BYTES)
            if name == "import_module" or (operation != "LOAD_ATTR" and name in _HIDES_ITS_INPUTS):
                raise _CannotTell
            if operation == "IMPORT_NAME":
                self._import(package := name)
            elif operation == "IMPORT_FROM":
                # `from a import b` may load a module, and `import a.b as c` also gets here.
                if not hasattr(sys.modules[package], name) and name not in package.split("."):
                    self._import(f"{package}.{name}")
            elif operation != "LOAD_ATTR" and name in function.__globals__:
                yield name, function.__globals__[name]
            if operation.startswith("IMPORT"):
                yield sys.modules[package], sys.modules[package.partition(".")[0]]

    def _import(self, name: str) -> None:
        if name not in sys.modules and not self._thorough:
            raise _CannotTell
        importlib.import_module(name)


def _names_used(code: types.CodeType) -> list[tuple[str, str]]:
    """Return the globals, attributes and imports of a function and of those inside it."""
    used = [
        (operation, each.argval)
        for each in dis.get_instructions(code)
        if (operation := each.opname.replace("METHOD", "ATTR")) in _NAMING_OPERATIONS
    ]
    inner = (const for const in code.co_consts if isinstance(const, types.CodeType))
    return used + [name for each in inner for name in _names_used(each)]


def _members(owner: Any) -> dict[str, Any]:
    """Return what a user put in a module, class or function, without Python's own bookkeeping."""
    return {
        name: member
        for name, member in vars(owner).items()
        if name not in ("_abc_impl", "__annotate__", "__annotate_func__")
        if not name.startswith("__") or isinstance(member, types.FunctionType)
    }


def _is_torch_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _reduced(value: Any) -> Iterator[Any]:
    reducer = copyreg.dispatch_table.get(type(value))
    reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    # A string is a global's name, which says nothing of a wrapped function, so add `__wrapped__`.
    if isinstance(reduced, str):
        yield getattr(value, "__module__", None), reduced, getattr(value, "__wrapped__", None)
    else:
        yield from (list(part) if isinstance(part, Iterator) else part for part in reduced)


@functools.cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    return paths["stdlib"], paths["purelib"], *site.getsitepackages(), site.getusersitepackages()


def _library(module: types.ModuleType | None) -> str | None:
    """Return an installed library module's name and version, or None for the user's own module."""
    if module is None or module.__name__ == "__main__":
        return None
    package, file = module.__name__.partition(".")[0], vars(module).get("__file__")
    known = package in sys.builtin_module_names or package == "tfrecord_lite"
    if not known and not str(file).startswith(_library_folders()):
        return None
    return f"{module.__name__} {vars(sys.modules.get(package, module)).get('__version__')}"
