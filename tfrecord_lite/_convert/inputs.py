"""Open the inputs of `convert` as one source: named ones side by side, a list one after another."""

from __future__ import annotations

import os
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from .. import sources
from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._dataset.steps.base import ReadContext, Step
from .._errors import SchemaError, hinting_at
from .._hints import either, option
from .._schema.column import Columns
from .._schema.errors import check_names
from .._schema.feature import Feature
from .._schema.inputs import is_pandas
from .._schema.nested_objects import Nesting, is_float
from .._source.any_data import as_source, refuse_splits
from .._source.arrow import is_arrow_table
from .._source.base import Source, rereadable
from .._source.hugging_face import is_hugging_face
from .._source.open_files import reopenable
from .._storage.fs.local import StorageOptions
from .._storage.fs.remote import locate
from .._storage.names import is_hidden, natural_order
from ..sources._common import Choice, chosen
from ..sources._detect import SourceKind, applies, kind_of_source, open_as
from ..sources._image_files import ImageFiles
from ..sources._load import Pattern, with_files
from ..sources._parquet.folder import is_partitioned_glob
from ..sources._transformed import Transformed
from .images import ImageOptions
from .opened import OpenedInput
from .options import ReaderOptions, keyword_for

_OPEN_ALREADY = "data that is open already"


class _Input(NamedTuple):
    """A path and its kind, or else data that is open already."""

    kind: SourceKind | None
    value: Any


class InputOptions(NamedTuple):
    """How the inputs are to be read. Features go by their names from before any renaming."""

    options: ReaderOptions
    access: dict[str, Any]  # Arguments for `Dataset`.
    rename: Mapping[str, str]
    declared: dict[str, Feature]  # As records have stored them.
    expected: dict[str, Feature]  # Those and any others that are known to be wanted.
    dtypes: dict[str, Any]  # What a table's cells are read as.


def open_sources(
    given: Any,
    choice: Choice,
    load: dict[str, Pattern],
    images: ImageOptions,
    reading: InputOptions,
) -> tuple[Source, Dataset | None]:
    """Open all the inputs as one source. If they are only TFRecords, return the dataset too."""
    if not load:
        source, dataset = _open(given, choice, images, reading)
        _check_dropped(choice, source)
        return source, dataset
    used = [name for pattern in load.values() for name in pattern.columns]
    own = [name for name in load if name not in used]
    keep = None if choice.keep is None else [n for n in [*choice, *used] if n not in own]
    later = [key for key in choice.drop if Choice([key]).among([*used, *load])]
    read = Choice(keep, [key for key in choice.drop if key not in later])
    declared = {name: feature for name, feature in reading.declared.items() if name not in load}
    dtypes = {name: dtype for name, dtype in reading.dtypes.items() if name not in load}
    reading = reading._replace(declared=declared, dtypes=dtypes)
    table = _open(given, read, ImageOptions(), reading)[0]
    _check_dropped(read, table)
    paths = [each for group in _grouped(given).values() for each in group]
    path = (
        os.fspath(paths[0]) if len(paths) == 1 and isinstance(paths[0], str | os.PathLike) else None
    )
    kept = Choice(None if choice.keep is None else [*choice, *load], later)
    opened = OpenedInput(_selected(with_files(table, load, path), kept), "the loaded files", path)
    return as_source(images.applied({"": [opened]})[""][0]), None


def _check_dropped(choice: Choice, source: Source) -> None:
    if choice.drop and not (left := source.names()):
        raise ValueError(f"{option('drop')} leaves no feature")
    check_names((n for n in choice.drop if n not in choice.dropped), left if choice.drop else ())


def _open(
    given: Any, choice: Choice, images: ImageOptions, reading: InputOptions
) -> tuple[Source, Dataset | None]:
    options = reading.options.given()
    storage = reading.access["storage_options"]
    access = reading.access | {"split": options.get("split")}
    groups = {
        name: [each for item in items for each in _inputs_of(item, storage, options)]
        for name, items in _grouped(given).items()
    }
    _check_options(groups, options, access)
    options |= {"columns": choice, "dtypes": reading.dtypes, "storage_options": storage}
    options |= {"rename": reading.rename, "expected": reading.expected}
    if list(groups) != [""]:
        return _side_by_side(groups, options, access, images), None
    if whole := _as_one_dataset(groups[""], choice, reading.declared, access, images):
        opened = [whole]
    else:
        opened = _each_opened(groups[""], options, access)
    parts = images.applied({"": opened})[""]
    return sources.concat(parts), parts[0] if whole and isinstance(parts[0], Dataset) else None


def _as_one_dataset(
    group: list[_Input],
    choice: Choice,
    declared: dict[str, Feature],
    access: dict[str, Any],
    images: ImageOptions,
) -> OpenedInput | None:
    dataset: Callable[[dict[str, Feature]], Dataset]
    if {each.kind for each in group} == {SourceKind.RECORDS}:
        kind, paths = SourceKind.RECORDS.value, [each.value for each in group]
        columns = _stored_names(choice, partial(Dataset, paths, **access))
        dataset = partial(Dataset, paths, columns=columns, **access)
    elif len(group) == 1 and isinstance(given := group[0].value, Dataset):
        columns = _stored_names(choice, lambda: given)
        kind, dataset = _OPEN_ALREADY, partial(Internals(given).projected, columns)
        if Internals(given).columns is not None:
            check_names(columns or (), given.schema)
    else:
        return None
    if images.changes_images and declared:  # What is declared of an image is for its pixels.
        encoded = OpenedInput(dataset({}), kind).images
        declared = {name: feature for name, feature in declared.items() if name not in encoded}
    return OpenedInput(dataset(declared), kind)


def _stored_names(choice: Choice, whole: Callable[[], Dataset]) -> list[str] | None:
    """Return the `columns` to open a dataset with. Dropping columns reads all its records' keys."""
    if not choice.drop:
        return choice.keep
    return choice.among(choice.keep or as_source(whole()).names())


def _is_input(value: object) -> bool:
    """Return True for a path or a whole table, and False for one column or one row."""
    is_table = is_pandas(value, "DataFrame") or is_arrow_table(value) or is_hugging_face(value)
    return is_table or isinstance(value, str | os.PathLike | Source | Dataset)


def _grouped(given: Any) -> dict[str, list[Any]]:
    """Return the inputs of each name. Unnamed ones go under the empty name."""

    def holds_inputs(value: object) -> bool:
        is_list = isinstance(value, list | tuple)
        items: Any = value
        return is_list and any(map(_is_input, items)) and not any(item is None for item in items)

    def is_text_column(value: object) -> bool:
        return isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)

    if not isinstance(given, Mapping):
        if isinstance(given, list | tuple) and not given:
            raise ValueError("there are no sources to convert")
        return {"": list(given) if holds_inputs(given) else [given]}
    if not given:
        raise ValueError("there are no sources to convert")
    refuse_splits(given)
    named = {n: list(v) if holds_inputs(v) else [v] for n, v in given.items()}
    columns = [
        n
        for n, v in given.items()
        if not (_is_input(v) or holds_inputs(v) or isinstance(v, Mapping))
    ]
    if columns:  # Beside an array, a list of strings is a column too.
        columns += [name for name, value in given.items() if is_text_column(value)]
    if set(columns) == given.keys():
        return {"": [given]}
    return named | {name: [{name: given[name]}] for name in columns}


def _inputs_of(item: Any, storage: StorageOptions, options: Mapping[str, Any]) -> list[_Input]:
    if not isinstance(item, str | os.PathLike):
        return [
            _Input(
                None, item if isinstance(item, Dataset) else rereadable(as_source(reopenable(item)))
            )
        ]
    paths = _expanded(given := os.fspath(item), storage)
    if (
        paths != [given]
        and any("=" in path for path in paths)
        and is_partitioned_glob(locate(given, storage))
    ):
        return [_Input(SourceKind.PARQUET, given)]
    return [_Input(kind_of_source(locate(path, storage), options), path) for path in paths]


def _expanded(path: str, storage: StorageOptions) -> list[str]:
    """Expand a glob. One over TFRecords is left to `Dataset`, which checks the manifests."""
    location = locate(path, storage)
    if not location.has_pattern or location.stamp() is not None or location.is_folder():
        return [path]
    matches = sorted(location.glob(), key=lambda match: natural_order(match.given))
    visible = [match for match in matches if not is_hidden(match.name)]
    if not visible or kind_of_source(visible[0]) is SourceKind.RECORDS:
        return [path]
    return [match.given for match in visible]


def _check_options(
    groups: dict[str, list[_Input]], options: Mapping[str, Any], access: dict[str, Any]
) -> None:
    """Refuse an option that none of the sources has a use for."""
    everything = [each for group in groups.values() for each in group]
    kinds = dict.fromkeys(each.kind for each in everything)
    unused = [
        option(keyword_for(name))
        for name in options
        if not any(kind and applies(name, kind) for kind in kinds)
    ]
    if "max_record_bytes" in access and SourceKind.RECORDS not in kinds:
        unused.append(either("the limit record_bytes", "--limit record_bytes"))
    if unused:
        for kind, path in everything:
            if kind is SourceKind.RECORDS:  # So is a path with nothing at it, the likelier mistake.
                Dataset(path, **access)
        there = " or ".join(kind.value if kind else _OPEN_ALREADY for kind in kinds)
        raise ValueError(f"{' and '.join(map(str, unused))} cannot apply to {there}")


def _side_by_side(
    groups: dict[str, list[_Input]],
    options: dict[str, Any],
    access: dict[str, Any],
    images: ImageOptions,
) -> Source:
    """Join the groups by position. Named image folders are first paired by their files' names."""
    folders = {
        name: group[0].value
        for name, group in groups.items()
        if name and [each.kind for each in group] == [SourceKind.IMAGES]
    }
    opened = {
        name: _each_opened(group, _for_part(name, options), access)
        for name, group in groups.items()
        if name not in folders
    }
    only_folders = not opened
    if folders:
        if "" in opened:
            raise ValueError("beside named image folders, every source needs a name")
        files = ImageFiles(folders, options["storage_options"], options.get("split"))
        columns = options["columns"] if only_folders else None
        opened[""] = [OpenedInput(files, SourceKind.IMAGES.value, columns=columns)]
    parts = {name: sources.concat(group) for name, group in images.applied(opened).items()}
    return parts[""] if only_folders else _selected(sources.join(parts), options["columns"])


def _for_part(name: str, options: dict[str, Any]) -> dict[str, Any]:
    dtypes = {key.removeprefix(f"{name}/"): dtype for key, dtype in options["dtypes"].items()}
    own = {"dtypes": dtypes, "columns": Choice(None), "prefix": name and f"{name}/"}
    return {**options, **own, "expected": {} if name else options["expected"]}


def _each_opened(
    group: list[_Input], options: dict[str, Any], access: dict[str, Any]
) -> list[OpenedInput]:
    # A lone array is named after its file, so all take the name of the first.
    first = next((each.value for each in group if each.kind), ".")
    name = os.path.splitext(locate(first, options["storage_options"]).name)[0]
    choice, nesting = options["columns"], Nesting(options["expected"])
    nesting.floats |= {n for n, dtype in options["dtypes"].items() if is_float(dtype)}

    def opened(kind: SourceKind | None, value: Any) -> OpenedInput:
        if kind is None and isinstance(value, Dataset) and choice.is_all:
            return OpenedInput(value, _OPEN_ALREADY)
        if kind is None:
            return OpenedInput(
                _selected(as_source(value).nested_by(nesting), choice), _OPEN_ALREADY
            )
        if kind is SourceKind.RECORDS:
            columns = _stored_names(choice, partial(Dataset, value, **access))
            return OpenedInput(Dataset(value, columns=columns, **access), kind.value)
        if kind is SourceKind.IMAGES:
            files = ImageFiles(value, options["storage_options"], options.get("split"))
            return OpenedInput(files, kind.value, None, choice)
        try:
            source = open_as(kind, value, {**options, "name": name})
            return OpenedInput(source.nested_by(nesting), kind.value, value)
        except SchemaError as error:
            joined = f"{options.get('prefix', '')}{error.feature}"
            raise hinting_at(error, options["rename"].get(joined, joined)) from None

    return [opened(*each) for each in group]


def _selected(source: Source, choice: Choice) -> Source:
    if choice.is_all:
        return source
    step = _Select(source.names(), choice)
    return Transformed(rereadable(source).with_only(step.names), step)


class _Select(Step):
    def __init__(self, available: list[str], choice: Choice) -> None:
        self.names = list(chosen(dict.fromkeys(available), choice, None))
        self._others = set(available) - set(self.names)

    def apply(
        self, columns: Columns, delivered: Mapping[str, Feature], context: ReadContext
    ) -> Columns:
        return {name: columns[name] for name in self.names if name in columns}

    def leaves_unchanged(self, names: Iterable[str]) -> bool:
        return True

    def features(self, given: Mapping[str, Feature]) -> dict[str, Feature]:
        return {name: given[name] for name in self.names if name in given}

    def source_names(self, source: Source) -> list[str]:
        return list(self.names)

    def source_features(self, source: Source, declared: Container[str]) -> dict[str, Feature]:
        unread = self._others | {name for name in self.names if name in declared}
        return self.features(source.features(unread))

    def fingerprint(self) -> object:
        return dict.fromkeys(self.names)
