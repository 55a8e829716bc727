"""Imports of optional packages, with one clear message when one is missing."""

from __future__ import annotations

import importlib
from functools import cache
from typing import Any


def require(module: str, purpose: str, package: str | None = None) -> Any:
    """Import `module`. The message names the real package, since ours is not on an index."""
    top_level = module.partition(".")[0]
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != top_level:
            raise
        raise ModuleNotFoundError(
            f"{purpose} needs {top_level}: pip install {package or top_level}", name=top_level
        ) from None


@cache
def if_installed(module: str) -> Any:
    """Import a package that only makes things faster, or return None."""
    try:
        return importlib.import_module(module)
    except ImportError:
        return None
