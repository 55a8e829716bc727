"""`convert`: check its options, and hand them to a `Conversion`."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .._dataset.dataset import Dataset
from .._dataset.splitting import Splitting
from .._encoding.inferring_encoder import with_dimensions
from .._encoding.schema import Schema
from .._errors import SchemaError, TFRecordError, fix_wording, located, warn
from .._export.export import SUFFIXES
from .._extras import require
from .._hints import Audience, either, option, worded_for
from .._limits import Size, restoring_limits, set_limits, whole_number
from .._schema.errors import check_names
from .._schema.feature import Feature, with_meaning
from .._schema.inputs import listed
from .._schema.meaning import NO_MEANING
from .._source.base import Source
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from .._storage.names import (
    FOLDER_MANIFEST,
    FOLDER_STAGING,
    folded,
    is_harmless_name,
    is_plain_name,
    names_one_file,
)
from .._write.append import check_features
from .._write.output import Output, OutputOptions, RunOptions
from ..sources._common import Choice
from ..sources._images import ImageSize
from ..sources._load import patterns_of
from .classes import Labels
from .earlier import ExistingDataset
from .images import ImageOptions
from .inputs import InputOptions, open_sources
from .moments import as_in
from .options import ReaderOptions, as_number, by_name, recipe_among
from .passes import Conversion
from .recipe import Recipe

if TYPE_CHECKING:
    from concurrent.futures import Executor

Names = str | Iterable[str] | None

_HOW_TO_SPLIT = ("split_by", "stratify", "stable")


def convert(
    sources: Any,
    out: PathLike | None = None,
    *,
    from_split: str | None = None,
    select: Names = None,
    drop: Names = None,
    load: Mapping[str, str] | None = None,
    label: Names = None,
    labels_from: Dataset | PathLike | None = None,
    rename: Mapping[str, str] | None = None,
    constant: Mapping[str, Any] | None = None,
    reshape: Mapping[str, Sequence[int | None] | int] | None = None,
    standardize: Names = None,
    per_channel: Names = None,
    stats_from: Dataset | PathLike | None = None,
    scale: Mapping[str, float] | None = None,
    fill_nan: Mapping[str, float] | float | None = None,
    cast: Mapping[str, Any] | None = None,
    encoding: Mapping[str, str] | None = None,
    schema: Mapping[str, Feature] | Dataset | PathLike | None = None,
    metadata: Mapping[str, Any] | None = None,
    shards: int | None = None,
    shard_records: int | None = None,
    shard_bytes: Size | None = None,
    shard_name: str | None = None,
    compression: str | None = None,
    split: Mapping[str, float] | None = None,
    split_by: str | None = None,
    stratify: str | None = None,
    stable: bool = False,
    shuffle: bool = False,
    seed: int | None = None,
    decode: bool = False,
    resize: ImageSize | Mapping[str, ImageSize] | None = None,
    color: str | None = None,
    fit: str = "stretch",
    image_format: str | None = None,
    quality: int | None = None,
    mask: Names = None,
    skip_bad_images: bool = False,
    separator: str | None = None,
    text_encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    header_line: int | None = None,
    names: Sequence[str] | None = None,
    allow_pickle: bool = False,
    conventions: bool | None = None,
    workers: int | Executor = 1,
    scheduler: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    append: bool = False,
    dry_run: bool = False,
    progress: bool = False,
    storage_options: StorageOptions = None,
    limit: Mapping[str, Size] | None = None,
) -> Any:
    """Convert files or data to TFRecords, preprocessing, splitting and shuffling on the way.

    This is the `convert` command, with a keyword for each flag. The changes from `rename` to
    `encoding` are made in that order. `select`, `drop` and `load` use the source's names, and the
    rest use the new ones. An option that none of the sources has a use for is refused.

    Args:
        sources: A path or glob, or anything that `write` takes but an iterator. A list of them is
            concatenated. A mapping of names to them is put side by side, as by `sources.join`.
            As for `write`, a list of dicts is rows. A list of strings is paths, unless it
            stands beside an array or a list of numbers.
        out: A folder, or one file such as `x.tfrecord`. Only a dry run needs none.
        from_split: Read this split of a folder of records, as `Dataset` does with `split`.
        select: Keep only these features.
        drop: Leave out these features. `load` can still use them.
        load: Features to add from a file for each row, as by `sources.load`.
        label: Turn these features' text into class numbers, in sorted order, and save the names.
        labels_from: Number the classes as this dataset does: those of `label`, or else of all the
            features that it has class names for.
        rename: New names, by old name.
        constant: Features to add, with one value for all the records.
        reshape: New shapes, by name. One dimension may be -1 or None, and then varies.
        standardize: Shift and scale these to mean 0 and deviation 1, leaving out NaN. With
            `split`, the statistics come from the first part alone. They are saved in the metadata.
        per_channel: Those of `standardize` that get statistics for each place on their last axis.
        stats_from: Standardise with the statistics that were saved in this dataset.
        scale: Factors to multiply by, by name.
        fill_nan: What replaces NaN: by name, or one number for every float feature. A missing
            value, such as an empty cell, `NA` or a null, is not NaN, and stays missing.
        cast: Dtypes, by name: NumPy's, `"str"` or `"bytes"`. Numbers in quotes are read, and
            only a table's numbers become text.
        encoding: Encodings, as a `Feature` takes them, by name.
        schema: Features for some or all names, the path of their JSON, or another dataset.
        metadata: Entries to keep in the manifest.
        shards: The number of shards, in each part of a split. Their counts differ by at most one.
        shard_records: The most records in a shard.
        shard_bytes: The most bytes in a shard. The default is `"256MB"`.
        shard_name: A format string for the shards' names, as in `write`.
        compression: `"gzip"` or `"zlib"`.
        split: The share of each part, by name. Each is written to `out/name`, in one commit.
        split_by: Keep records with equal values of this feature in one part.
        stratify: Give each part its share of every value of this feature, within one record.
        stable: Let a group's part depend only on its value of `split_by`, the shares and the seed,
            so that appends agree with each other.
        shuffle: Write the records in a random order.
        seed: Fixes the split and the shuffle. The default is 0.
        decode: Store encoded images, from any source, as pixels.
        resize: Decode images to this (height, width), or to one for each feature or named source.
        color: Decode images to `"grey"` or `"rgb"`.
        fit: `"stretch"`, or `"crop"` to resize the middle and keep the proportions.
        image_format: Store images as `"jpeg"` or `"png"` again, and not as pixels.
        quality: Of those JPEGs, from 1 to 100. The default is 90.
        mask: Images whose pixels are class numbers, named as for `resize`. They are resized by the
            nearest pixel and never become JPEGs, now and in whatever reads the output.
        skip_bad_images: Leave out each record with an image that cannot be decoded, with a
            `CorruptionWarning`. It takes a further pass over the images.
        separator: The character between a table's cells.
        text_encoding: The codec of a table or of JSON Lines.
        decimal: A table's decimal mark, `"."` or `","`.
        date_order: `"dmy"`, `"mdy"` or `"ymd"`, for a table's dates.
        header_line: The line of a table's header, from 1.
        names: The columns of a table with no header.
        allow_pickle: Read a pickle, which can run any code.
        conventions: Undo NetCDF's packing and MATLAB's reversed axes, or keep the stored values.
        workers: A number of processes, or an executor, to write the shards.
        scheduler: The address of a Dask cluster to write the shards.
        resume: Keep the finished shards of an interrupted run.
        overwrite: Replace existing output.
        append: Add shards to the dataset at `out`, with its schema, classes and statistics.
        dry_run: Write nothing, and return the schema that would be written.
        progress: Show a bar on standard error.
        storage_options: Options for fsspec, if a path is a URL.
        limit: Sizes for `limits`, or for `record_bytes`. They hold in the whole process, until
            this call ends.

    Returns:
        The new `Dataset`, or with `split` a dict of them, or with `dry_run` a `Schema`.

    Examples:
        >>> np.savez("waves.npz", depth=np.arange(10, dtype=np.float32))
        >>> parts = tfr.convert(
        ...     "waves.npz",
        ...     "out",
        ...     standardize=["depth"],
        ...     split={"train": 0.8, "test": 0.2},
        ...     cast={"depth": "float64"},
        ... )
        >>> len(parts["test"]), round(tfr.stats(parts["train"])["depth"]["std"], 6)
        (2, 1.0)
    """
    mask = listed(mask)
    arguments = dict(locals())
    with _as_entry_point(by_name("limit", limit, lambda size: size)) as reader_limits:
        # Check the options.
        if out is None and not dry_run:
            raise ValueError(f"convert needs {either('a path to write to', '-o OUT')}")
        access = {"storage_options": storage_options, **reader_limits}
        target = locate("." if out is None else out, storage_options)
        shares = by_name("split", split, as_number)
        splitting = _splitting(target, None if split is None else shares, arguments)
        _check_order_options(bool(shares or shuffle), seed, resume)
        _check_out(target)
        run = RunOptions(_checked_workers(workers, scheduler), resume, progress)
        Output(target.given, options := OutputOptions.among(arguments))  # It checks them.

        # Take what is given by earlier datasets: a schema to append to, statistics and classes.
        outs = [target.child(name) for name in shares] or [target]
        base = ExistingDataset.to_append_to(outs if append else ())
        to_measure = listed(standardize) or []
        measured = ExistingDataset.at(stats_from, access) or (base if to_measure else None)
        by_channel = listed(per_channel) or []
        for name in () if stats_from else (n for n in by_channel if n not in to_measure):
            raise ValueError(f"{option('per_channel')} needs {option('standardize')} for {name!r}")
        recipe = recipe_among(arguments)
        if (choice := Choice(select, listed(drop) or ())).keep == []:
            raise ValueError(f"{option('select')} names no feature")
        patterns = patterns_of(load, storage_options) if load else {}
        labels = Labels(listed(label) or [], ExistingDataset.at(labels_from, access), base)

        # Open the inputs as one source, and number its labels.
        images = ImageOptions(
            **{f.name: arguments[f.name] for f in dataclasses.fields(ImageOptions)}
        )
        reading = _reading(ReaderOptions.among(arguments), access, recipe, base, labels.classes)
        opened, dataset = open_sources(sources, choice, patterns, images, reading)
        output = Output(target.given, options := options.reading(dataset))
        source, recipe = labels.applied_to(opened, recipe)
        dataset = dataset if source is opened else None
        if measured:
            scalings = as_in(measured, to_measure, by_channel, recipe.meanings_before(source))
            recipe = dataclasses.replace(recipe, standardize=scalings)
        if base:
            recipe = _for_append(base, source, recipe, is_records=dataset is not None)

        # Write it.
        reorders = bool(shares or shuffle)
        _warn_of_one_task(output, source, run, reorders=reorders)
        with _executor(None if dry_run else scheduler, run.workers) as executor:
            unmeasured, run = [] if measured else to_measure, run._replace(workers=executor)
            conversion = Conversion(source, recipe, unmeasured, by_channel, target, options, run)
            if dry_run:
                recipe.warn_of_unfilled(conversion.features)
                features = with_dimensions(conversion.features)
                check_names(listed(stratify or split_by) or (), features)
                return Schema(features)
            if not reorders:
                return conversion.in_order(output)
            shuffle_seed = (seed or 0) if shuffle else None
            parts = conversion.reordered(dataset, list(shares), splitting, shuffle_seed)
            return dict(zip(shares, parts, strict=True)) if shares else parts[0]


def _warn_of_one_task(output: Output, source: Source, run: RunOptions, *, reorders: bool) -> None:
    is_one_task = output.single or (source.length is None and not reorders)
    if is_one_task and (run.workers != 1 or (run.resume and source.length is not None)):
        idle = f"{option('workers')} and {option('resume')} go by shards, and a stream or one"
        warn(UserWarning(f"{idle} file is a single task. They change nothing here."))


@contextlib.contextmanager
def _as_entry_point(limit: Mapping[str, Size]) -> Iterator[dict[str, int]]:
    """Set the limits, and spell hints as keywords of `convert`, for the length of the block."""
    with worded_for(Audience.CONVERT), restoring_limits(limit):
        try:
            yield set_limits(limit)
        except TFRecordError as error:
            fix_wording(error)
            raise


def _reading(
    options: ReaderOptions,
    access: dict[str, Any],
    recipe: Recipe,
    base: ExistingDataset | None,
    labels: Container[str],
) -> InputOptions:
    """Gather the dtypes and features that the readers should know in advance.

    Labels are left out, since their dtype is that of the class numbers and not of the input.
    """
    old_names = {new: old for old, new in recipe.rename.items()}

    def as_read(values: Mapping[str, Any]) -> dict[str, Any]:
        return {old_names.get(n, n): value for n, value in values.items() if n not in labels}

    expected = as_read({**(base.features if base else {}), **recipe.declared})
    dtypes = {name: feature.dtype for name, feature in expected.items()} | as_read(recipe.cast)
    return InputOptions(options, access, recipe.rename, as_read(recipe.declared), expected, dtypes)


def _for_append(
    base: ExistingDataset, source: Source, recipe: Recipe, *, is_records: bool
) -> Recipe:
    """Give the recipe the existing dataset's features, and refuse options that change them."""
    if is_records and recipe == Recipe():  # They may be copied as they are.
        return recipe
    types = {name: with_meaning(feature, NO_MEANING) for name, feature in base.features.items()}
    recipe = dataclasses.replace(recipe, declared={**types, **recipe.declared})
    try:
        check_features(base.features, recipe.features(source))
    except SchemaError as error:
        raise located(error, path=base.path) from None
    return recipe


def _splitting(
    out: Location, shares: dict[str, float] | None, arguments: Mapping[str, Any]
) -> Splitting | None:
    """Check the options of a split, and the names of its parts."""
    split, how = option("split"), [arguments[name] for name in _HOW_TO_SPLIT]
    if shares is None:
        for name in (name for name in _HOW_TO_SPLIT if arguments[name] not in (None, False)):
            raise ValueError(f"{option(name)} needs {split}")
        return None
    splitting = Splitting(list(shares.values()), arguments["seed"] or 0, *how)
    usable = all(is_plain_name(n) and is_harmless_name(n) and not names_one_file(n) for n in shares)
    if len(set(map(folded, shares))) < len(shares):
        raise ValueError(f"{split} has names that differ only in case, as no folders may")
    if names_one_file(out.name) or not usable or {FOLDER_MANIFEST, FOLDER_STAGING} & shares.keys():
        raise ValueError(f"{split} writes folders: it needs a folder to write to, and plain names")
    return splitting


def _check_order_options(reorders: bool, seed: int | None, resume: bool) -> None:
    reordering = f"{option('split')} or {option('shuffle', True)}"
    if seed is not None:
        whole_number(seed, _named("seed"), least=0)
        if not reorders:
            raise ValueError(f"{option('seed')} needs {reordering}")
    if resume and reorders:
        raise ValueError(
            f"{option('resume', True)} cannot go with {reordering}. Convert first, then reorder."
        )


def _named(keyword: str) -> str:
    return str(either(keyword, f"--{keyword}"))


def _checked_workers(workers: int | Executor, scheduler: str | None) -> int | Executor:
    if not hasattr(workers, "submit"):
        workers = whole_number(workers, _named("workers"), least=1)
    if workers != 1 and scheduler is not None:
        raise ValueError(
            f"{option('workers')} cannot go with {option('scheduler')}, whose cluster has its own"
        )
    return workers


def _check_out(out: Location) -> None:
    """Refuse a name such as `x.parquet`, which would become a folder of TFRecords."""
    suffix = os.path.splitext(out.name.lower().removesuffix(".gz"))[1]
    is_other_format = suffix in (*SUFFIXES, ".npy", ".tsv", ".json", ".arrow", ".nc", ".mat")
    if is_other_format and not names_one_file(out.name) and not out.is_folder():
        raise ValueError(
            f"convert writes TFRecords, and {out} names another format. `export` writes "
            f"{', '.join(SUFFIXES)}. For a folder of this name, make the folder first."
        )


@contextlib.contextmanager
def _executor(scheduler: str | None, workers: int | Executor) -> Iterator[Any]:
    if scheduler is None:
        yield workers
        return
    with require("distributed", _named("scheduler")).Client(scheduler) as client:
        yield client.get_executor(pure=False)
