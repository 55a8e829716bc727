"""What a conversion takes from an existing dataset: its statistics, classes or schema."""

from __future__ import annotations

import os
from collections.abc import Container, Iterable, Mapping
from typing import Any, NamedTuple

from .._dataset.dataset import Dataset
from .._dataset.files.manifest import current_manifest
from .._errors import SchemaError
from .._schema.feature import Feature, array_dtype, meaning_of
from .._schema.meaning import Meaning
from .._schema.meaning_in_metadata import scalings_in
from .._storage.fs.local import Location, PathLike
from .._storage.names import FOLDER_MANIFEST
from .._tools.opening import open_whole


class ExistingDataset(NamedTuple):
    path: str
    features: Mapping[str, Feature]
    metadata: Mapping[str, Any]

    @staticmethod
    def at(origin: Dataset | PathLike | None, access: dict[str, Any]) -> ExistingDataset | None:
        if origin is None:
            return None
        if isinstance(origin, Dataset):
            return ExistingDataset(origin.files[0], origin.schema, origin.metadata)
        dataset = open_whole(origin, **access)
        return ExistingDataset(os.fspath(origin), dataset.schema, dataset.metadata)

    @staticmethod
    def to_append_to(folders: Iterable[Location]) -> ExistingDataset | None:
        """Return the first of the outputs that holds a dataset."""
        for folder in folders:
            if (old := current_manifest(folder.child(FOLDER_MANIFEST))) and old.features:
                return ExistingDataset(str(folder), old.features, old.metadata)
        return None

    def standardized(self, wanted: list[str], there: Container[str]) -> dict[str, Meaning]:
        """Return the meanings of the `wanted` features, or of all that were standardised.

        The metadata also has the statistics of features that a copy left out. Those count if their
        names are `there` in the new data.
        """
        noted = {n: Meaning(scalings=each) for n, each in scalings_in(self.metadata).items()}
        found = {n: each for n, each in noted.items() if n in there or n in wanted}
        found |= {name: meaning_of(feature) for name, feature in self.features.items()}
        found = {name: each for name, each in found.items() if each.standardizations}
        for name in wanted or list(found) or ["any feature"]:
            if name not in found:
                raise SchemaError(f"it has no saved statistics for {name}.", path=self.path)
        return {name: found[name] for name in wanted or found}

    def classes(self, wanted: Iterable[str] = ()) -> dict[str, tuple[str, ...]]:
        """Return the class names of its labels, which must include the `wanted` ones."""
        integers = {n: f for n, f in self.features.items() if array_dtype(f).kind in "iu"}
        names = {name: meaning_of(feature).class_names for name, feature in integers.items()}
        found = {name: each for name, each in names.items() if each}
        for name in (name for name in wanted if name not in found):
            cause = f"it has no class names for this feature, and has them for {list(found)}."
            raise SchemaError(cause, path=self.path, feature=name)
        return found
