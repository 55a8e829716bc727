"""One input of `convert`, opened with its images still encoded."""

from __future__ import annotations

from collections.abc import Container, Iterator
from functools import cached_property
from typing import Any

from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._images.search import are_images, first_values, holds_bytes
from .._schema.column import Columns
from .._schema.feature import Feature
from .._source.base import Source, infer_features
from ..sources._common import Choice
from ..sources._image_files import ImageFiles, first_images


class OpenedInput:
    """An input, and the images in it.

    `kind` and `path` are for messages. `columns` is the selection that is still to be applied to an
    image folder.
    """

    def __init__(
        self,
        data: Source | Dataset | ImageFiles,
        kind: str,
        path: str | None = None,
        columns: Choice | None = None,
    ) -> None:
        self.data, self.kind, self.columns, self.path = data, kind, columns, path

    def names(self) -> list[str]:
        if isinstance(self.data, ImageFiles):
            return [*self.data.roots, "name"]
        return list(self.data.schema) if isinstance(self.data, Dataset) else self.data.names()

    def full_name(self, group: str, name: str) -> str:
        """Return a feature's name in the output, where its input is joined as `group`."""
        is_alone = group and (isinstance(self.data, ImageFiles) or len(self.names()) == 1)
        return group if is_alone else f"{group}/{name}" if group else name

    def place(self, name: str | None, row: int) -> tuple[str | None, int | None]:
        """Return the file and the record number of one feature's value."""
        if isinstance(self.data, ImageFiles):
            return str(self.data.file(name or next(iter(self.data.roots)), row)), None
        return (
            Internals(self.data).place(row) if isinstance(self.data, Dataset) else (self.path, row)
        )

    @cached_property
    def images(self) -> dict[str, tuple[Feature, list[bytes]]]:
        """The features that hold encoded images, each with some first values."""
        data = self.data
        if isinstance(data, ImageFiles):
            return {name: (Feature("bytes"), first_images(data, name)) for name in data.roots}
        if isinstance(data, Dataset):
            features, found = dict(data.schema), Internals(data).first_images()
        else:
            first = next(data.chunks(), {})
            names = [name for name, column in first.items() if holds_bytes(column)]
            features = infer_features(data, AllBut(names)) if names else {}
            encoded = [name for name in names if features[name].dtype == "bytes"]
            found = first_values(data.chunks(), encoded)
        return {
            n: (features[n], first) for n, first in found.items() if are_images(features[n], first)
        }

    def chunks(self) -> Iterator[Columns]:
        """Yield chunks that hold at least the image features. It is not for image folders."""
        if isinstance(self.data, Dataset):
            return Internals(self.data).chunks(list(self.images) or self.names()[:1])
        assert isinstance(self.data, Source)
        return self.data.chunks()


class AllBut:
    """A container of every name but these. As `declared`, it limits inference to them."""

    def __init__(self, names: Container[str]) -> None:
        self._names = names

    def __contains__(self, name: Any) -> bool:
        return name not in self._names
