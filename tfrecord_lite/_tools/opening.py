"""Open what a tool is given: a dataset or its paths, and a schema or its file."""

from __future__ import annotations

import os
from collections.abc import Mapping

from .._columns.feature import Feature
from .._columns.forms import is_pandas
from .._columns.schema import checked_features, features_from_text
from .._columns.source.base import Source
from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._errors import SchemaError, located
from .._storage.fs.local import PathLike, StorageOptions
from .._storage.fs.remote import locate

SchemaOrPath = Mapping[str, Feature] | PathLike | None


def read_schema(schema: SchemaOrPath, storage_options: StorageOptions) -> dict[str, Feature]:
    """Return the features of a mapping, or of a JSON file."""
    if not isinstance(schema, str | os.PathLike):
        return checked_features(schema)
    with locate(schema, storage_options).open() as file:
        try:
            return features_from_text(file.read())
        except SchemaError as error:
            raise located(error, path=os.fspath(schema)) from None


def as_dataset(data: Dataset | Paths, storage_options: StorageOptions) -> Dataset:
    if isinstance(data, Dataset):
        return data
    if isinstance(data, Mapping | Source) or is_pandas(data, "DataFrame"):
        raise TypeError(f"expected a Dataset or its paths, not {type(data).__name__}")
    return Dataset(data, storage_options=storage_options)
