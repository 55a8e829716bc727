"""The options that several commands have, and the parsing of `NAME=VALUE` pairs."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from .._dataset.dataset import Dataset
from .._limits import set_limits
from .._storage.fs.url import is_url
from .._tools.opening import read_schema

_Value = TypeVar("_Value")


def option(
    name: str, metavar: str | None, help: str, *others: str, group: str | None = None
) -> Any:
    """Declare a flag. `group` is its heading in `--help`."""
    return typer.Option(
        name, *others, metavar=metavar, help=help, show_default=False, rich_help_panel=group
    )


Many = list[str] | None

Paths = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="Files, folders, globs or URLs.")
]
Out = Annotated[str, option("--out", "OUT", "Where to write.", "-o")]
Overwrite = Annotated[bool, option("--overwrite", None, "Replace existing output.")]
AsJson = Annotated[bool, option("--json", None, "Print JSON.")]
SchemaFile = Annotated[
    str | None, option("--schema", "PATH", "JSON that declares some or all features, or a dataset.")
]
Split = Annotated[
    str | None, option("--split", "NAME", "Read this split of a folder, all, or train[:80%]+test.")
]
Select = Annotated[Many, option("--select", "NAME,...", "Keep only these features.")]
Storage = Annotated[
    Many, option("--storage-option", "KEY=VALUE", "An option for fsspec. JSON values are parsed.")
]
Limit = Annotated[Many, option("--limit", "NAME=SIZE", "Change a limit, as in record_bytes=100MB.")]


def pairs(
    given: Many, flag: str, parse: Callable[[str], _Value], *, bare: bool = False
) -> dict[str, _Value]:
    """Parse `NAME=VALUE` options. With `bare`, a value with no name goes under the empty name."""
    parsed: dict[str, _Value] = {}
    for text in given or ():
        name, equals, value = text.partition("=")
        if not equals and bare:
            name, value = "", text
        elif not equals or not name:
            raise ValueError(f"{flag} takes NAME=VALUE, not {text!r}")
        if name in parsed:
            raise ValueError(f"{flag} is given twice for {name!r}")
        try:
            parsed[name] = parse(value)
        except ValueError as error:
            raise ValueError(f"{flag} {text[:200]}: {error}") from None
    return parsed


def names(given: Many) -> list[str] | None:
    return [name for text in given for name in text.split(",")] if given else None


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("its JSON nests too deep") from None
    except ValueError:
        return text


def storage_options(storage: Many) -> dict[str, Any] | None:
    if not all(
        text.find("=") > 0 for text in storage or ()
    ):  # It may be a secret, so is not shown.
        raise ValueError("--storage-option takes NAME=VALUE")
    return pairs(storage, "--storage-option", json_or_text) or None


def check_storage(storage: Many, *paths: str | None) -> None:
    if storage and not any(is_url(path) for path in paths if path):
        raise ValueError("--storage-option applies to URLs, and every path here is local")


def access(storage: Many, limit: Many, *paths: str | None) -> dict[str, Any]:
    """Apply the limits, and return the keyword arguments that every reader takes."""
    check_storage(storage, *paths)
    return {"storage_options": storage_options(storage), **set_limits(pairs(limit, "--limit", str))}


def open_dataset(
    paths: list[str],
    split: str | None,
    storage: Many,
    limit: Many,
    *,
    schema: str | None = None,
    select: Many = None,
    out: str = "",
    opener: Callable[..., Dataset] = Dataset,
) -> Dataset:
    options = access(storage, limit, *paths, schema, out)
    declared = read_schema(schema, options["storage_options"])
    return opener(paths, declared, split=split, columns=names(select), **options)


def named_paths(arguments: list[str]) -> dict[str, list[str]]:
    """Group `[NAME=]PATH` arguments by name. Those with none go under the empty name."""
    named: dict[str, list[str]] = {}
    for argument in arguments:
        name, equals, path = argument.partition("=")
        is_path = not equals or is_url(name) or os.path.exists(argument)  # As in data/year=2024.
        named.setdefault("" if is_path else name, []).append(argument if is_path else path)
    return named
