"""Open what a tool is given: a dataset or its paths, and a schema or its file."""

from __future__ import annotations

import os
import warnings
from collections.abc import Mapping
from typing import Any

from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Discovery, MixedSplitsWarning, NeedsSplit, Paths
from .._dataset.files.split_expressions import EVERY_SPLIT
from .._dataset.files.splits import Splits
from .._encoding.schema import checked_features, features_from_text
from .._errors import SchemaError, located
from .._schema.feature import Feature
from .._schema.inputs import is_pandas
from .._source.base import Source
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from .._storage.names import is_surely_shard

SchemaOrPath = Mapping[str, Feature] | Dataset | PathLike | None


def read_schema(schema: SchemaOrPath, storage_options: StorageOptions) -> dict[str, Feature]:
    """Return the features of a mapping, of a JSON file, or of another dataset."""
    if isinstance(schema, Dataset):
        return dict(schema.schema)
    if not isinstance(schema, str | os.PathLike):
        return checked_features(schema)
    location = locate(schema, storage_options)
    if location.is_folder() or not location.stamp() or is_surely_shard(location):
        return dict(open_whole(schema, storage_options=storage_options).schema)
    with location.open() as file:
        try:
            return features_from_text(file.read())
        except SchemaError as error:
            raise located(error, path=os.fspath(schema)) from None


def as_dataset(
    data: Dataset | Paths, split: str | None, storage_options: StorageOptions
) -> Dataset:
    if isinstance(data, Dataset):
        if split is not None:
            raise ValueError(
                "split= chooses among a folder's files, and this dataset is open already"
            )
        return data
    if isinstance(data, Mapping | Source) or is_pandas(data, "DataFrame"):
        raise TypeError(f"expected a Dataset or its paths, not {type(data).__name__}")
    return Dataset(data, split=split, storage_options=storage_options)


def open_whole(
    paths: Paths, schema: Any = None, *, split: str | None = None, **options: Any
) -> Dataset:
    """Open a dataset to look at it, where all its splits together are what is meant."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MixedSplitsWarning)
        try:
            return Dataset(paths, schema, split=split, **options)
        except NeedsSplit:
            return Dataset(paths, schema, split=EVERY_SPLIT, **options)


def splits_at(location: Location) -> Splits | None:
    """Return the splits of a folder, if it has any and may be listed."""
    try:
        if not location.is_folder():
            return None
        splits = Discovery(lambda damage: None, None).splits_of(location)
    except PermissionError:
        if not location.is_remote:
            raise
        return None
    return splits if splits.files else None
