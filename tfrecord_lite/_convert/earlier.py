"""What a conversion takes from an existing dataset: its statistics, classes or schema."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from .._dataset.dataset import Dataset
from .._dataset.files.manifest import current_manifest
from .._errors import SchemaError, warn
from .._hints import option
from .._schema.feature import Feature, array_dtype, meaning_of
from .._storage.fs.local import Location, PathLike
from .._storage.names import FOLDER_MANIFEST
from .._tools.opening import open_whole
from .._write.append import check_metadata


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

    def moments(self, wanted: list[str]) -> dict[str, dict[str, float]]:
        """Return the mean and deviation that were saved for each `wanted` feature, or for all."""
        saved = self.metadata.get("standardize")
        saved = saved if isinstance(saved, dict) else {}
        for name in wanted or list(saved) or ["any feature"]:
            moments = saved[name] if isinstance(saved.get(name), dict) else {}
            if not all(isinstance(moments.get(key), int | float) for key in ("mean", "std")):
                raise SchemaError(f"it has no saved statistics for {name}.", path=self.path)
        return {name: saved[name] for name in wanted or saved}

    def classes(self, wanted: Iterable[str] = ()) -> dict[str, tuple[str, ...]]:
        """Return the class names of its labels, which must include the `wanted` ones."""
        integers = {n: f for n, f in self.features.items() if array_dtype(f).kind in "iu"}
        names = {name: meaning_of(feature).class_names for name, feature in integers.items()}
        found = {name: each for name, each in names.items() if each}
        for name in (name for name in wanted if name not in found):
            cause = f"it has no class names for this feature, and has them for {list(found)}."
            raise SchemaError(cause, path=self.path, feature=name)
        return found

    def check_same_arithmetic(self, metadata: Mapping[str, Any]) -> None:
        """Refuse an append that is standardised or scaled differently. Warn if it is raw."""
        for change in ("standardize", "scale"):
            if change in metadata:
                check_metadata(self.metadata, {change: metadata[change]}, self.path)
            elif isinstance(self.metadata.get(change), dict):
                names = list(self.metadata[change])
                cause = f"{names} were written with {option(change)}, and the new records are not."
                warn(UserWarning(f"{self.path}: {cause}"))
