"""The options that several commands have, and the parsing of `NAME=VALUE` pairs."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from .._columns.feature import Feature
from .._columns.schema import features_from_text
from .._dataset.dataset import Dataset
from .._errors import SchemaError, located
from .._limits import limits, parse_size
from .._storage.fs.remote import locate

_Value = TypeVar("_Value")


def option(name: str, metavar: str | None, help: str, *others: str) -> Any:
    return typer.Option(name, *others, metavar=metavar, help=help, show_default=False)


Many = list[str] | None

Paths = Annotated[
    list[str], typer.Argument(metavar="PATH...", help="Files, folders, globs or URLs.")
]
Out = Annotated[str, option("--out", "OUT", "Where to write.", "-o")]
Overwrite = Annotated[bool, option("--overwrite", None, "Replace existing output.")]
AsJson = Annotated[bool, option("--json", None, "Print JSON.")]
SchemaFile = Annotated[
    str | None, option("--schema", "FILE", "JSON that declares some or all features.")
]
Select = Annotated[Many, option("--select", "NAME,...", "Keep only these features.")]
Storage = Annotated[
    Many, option("--storage-option", "KEY=VALUE", "An option for fsspec. JSON values are parsed.")
]
Limit = Annotated[Many, option("--limit", "NAME=SIZE", "Change a limit, as in record_bytes=100MB.")]


def pairs(
    given: Many, flag: str, parse: Callable[[str], _Value], *, bare: bool = False
) -> dict[str, _Value]:
    """`NAME=VALUE` options. With `bare`, a value with no name is kept under the empty name."""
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
    return pairs(storage, "--storage-option", json_or_text) or None


def access(storage: Many, limit: Many, *paths: str | None) -> dict[str, Any]:
    """Apply the limits, and give the keyword arguments that every reader takes."""
    if storage and not any("://" in path or "::" in path for path in filter(None, paths)):
        raise ValueError("--storage-option applies to URLs, and every path here is local")
    sizes = pairs(limit, "--limit", lambda size: parse_size(size, "a limit"))
    options: dict[str, Any] = {"storage_options": storage_options(storage)}
    if "record_bytes" in sizes:
        options["max_record_bytes"] = sizes.pop("record_bytes")
    for name, size in sizes.items():
        if name not in limits.__slots__:
            raise ValueError(
                f"--limit {name}: the limits are record_bytes, {', '.join(limits.__slots__)}"
            )
        setattr(limits, name, size)
    return options


def read_schema(path: str | None, options: dict[str, Any]) -> dict[str, Feature]:
    if path is None:
        return {}
    with locate(path, options["storage_options"]).open() as file:
        try:
            return features_from_text(file.read())
        except SchemaError as error:
            raise located(error, path=path) from None


def open_dataset(
    paths: list[str], schema: str | None, select: Many, storage: Many, limit: Many, out: str = ""
) -> Dataset:
    options = access(storage, limit, *paths, schema, out)
    return Dataset(paths, read_schema(schema, options), columns=names(select), **options)
