"""Folders of images: flat, with a subfolder for each class, or several that pair up by name."""

from __future__ import annotations

import contextlib
import copy
import io
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._dataset.files.families import is_split_name
from .._errors import DecodeError, SchemaError, located, warn
from .._hints import SELECT, Hint, hint, option
from .._images.decode import probe
from .._images.form import ImageForm, channels_for, check_fit, checked_size
from .._images.masks import has_usual_key, warn_if_blended
from .._images.resize import Size
from .._schema.column import Columns, approximate_bytes
from .._schema.feature import Feature, with_meaning
from .._schema.meaning import ImageType, Meaning
from .._source.base import OnDemand, RandomAccessSource, RowInfo, Source
from .._source.chunks import chunk_budget
from .._storage.fs.local import Location, PathLike, StorageOptions
from ._common import Names, chosen
from ._image_files import ImageFiles, first_images, read_image, stem

ImageSize = tuple[int, int]

_DIMENSIONS = ("height", "width", "depth")


def images(
    folders: PathLike | Mapping[str, PathLike],
    *,
    decode: bool = False,
    size: ImageSize | Mapping[str, ImageSize] | None = None,
    color: str | None = None,
    fit: str = "stretch",
    columns: Names = None,
    storage_options: StorageOptions = None,
) -> Source:
    """Read a folder of images, or several whose files pair up by stem.

    Each record also has the file's stem as `name`. If the images lie in subfolders, it has a
    `label` that indexes `metadata["class_names"]`. Images stay as their files' bytes unless
    `decode`, `size` or `color` is given. A decoded feature `x` has the shape (height, width,
    depth), which is also stored as `x_height`, `x_width` and `x_depth`.

    Args:
        folders: One folder, for the feature `image`, or a folder for each feature.
        decode: Store pixels.
        size: Resize to this (height, width), or to one for each named folder.
        color: Convert to `"grey"` or `"rgb"`.
        fit: `"stretch"`, or `"crop"` to keep the proportions and cut out the middle.
        columns: Keep only these features.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> import os, PIL.Image
        >>> os.makedirs("pets/cat")
        >>> PIL.Image.new("RGB", (40, 30)).save("pets/cat/tom.png")
        >>> ds = tfr.write("out", tfr.sources.images("pets", size=(8, 8)))
        >>> ds[0]["image"].shape, ds[0]["name"], ds.metadata["class_names"]
        ((8, 8, 3), 'tom', ['cat'])
    """
    return _with_options(ImageFiles(folders, storage_options), decode, size, color, fit, columns)


def images_in_split(
    path: PathLike,
    *,
    decode: bool = False,
    size: ImageSize | None = None,
    color: str | None = None,
    fit: str = "stretch",
    columns: Names = None,
    split: str | None = None,
    storage_options: StorageOptions = None,
) -> Source:
    """Do as `images` does, for `open`, which also takes a split."""
    return _with_options(
        ImageFiles(path, storage_options, split), decode, size, color, fit, columns
    )


def _with_options(
    files: ImageFiles, decode: bool, size: Any, color: str | None, fit: str, columns: Names
) -> Source:
    channels_for(color)
    check_fit(fit, size)
    sizes = size if isinstance(size, Mapping) else dict.fromkeys(files.roots if size else (), size)
    if not sizes.keys() <= files.roots.keys():
        raise ValueError(
            f"the image folders are {list(files.roots)}, and sizes are given for {list(sizes)}. "
            "Each size needs a folder."
        )
    checked = {name: checked_size(sides) for name, sides in sizes.items()}
    return images_from(files, columns, bool(decode or size or color), checked, color, fit)


def images_from(
    files: ImageFiles,
    columns: Names,
    as_pixels: bool = False,
    sizes: Mapping[str, Size] | None = None,
    color: str | None = None,
    fit: str = "stretch",
    masks: Container[str] = (),
) -> Source:
    are_masks = {name for name in files.roots if name in masks or has_usual_key(name)}
    decoding = {
        name: _Decoding.find(
            [files.file(name, row) for row in range(len(files))],
            (sizes or {}).get(name),
            None if name in are_masks else channels_for(color),
            is_mask=name in are_masks,
        )
        for name in (files.roots if as_pixels else ())
    }
    for name, each in decoding.items():
        warn_if_blended(name, each.form(fit), first_images(files, name), lossy=False)
    return ImageSource(files, decoding, fit, columns, are_masks)


@dataclass(frozen=True)
class _Decoding:
    """The form that all the images of a folder are brought to."""

    dtype: str
    depth: int
    size: ImageSize | None  # None if it varies.
    resized: bool
    is_mask: bool

    @staticmethod
    def find(
        files: list[Location], size: ImageSize | None, depth: int | None, *, is_mask: bool
    ) -> _Decoding:
        """Choose from the images' headers.

        With no `depth`, take the least that loses no channel.
        """
        dtypes: dict[str, Location] = {}
        sizes, deepest = set(), 1
        for file in files:
            raw: Any = file.open()
            with io.BufferedReader(raw) as buffered, _placing(file):
                header = probe(buffered, indexed=is_mask)
            dtypes.setdefault(header.dtype, file)
            sizes.add((header.height, header.width))
            deepest = max(deepest, 4 if header.channels == 2 else header.channels)
        (dtype, example), *others = dtypes.items() or [("uint8", None)]
        if others:
            raise SchemaError(
                f"its pixels are {others[0][0]}, but those of {example} are {dtype}.",
                path=str(others[0][1]),
            )
        common = size or (sizes.pop() if len(sizes) == 1 else None)
        return _Decoding(dtype, depth or deepest, common, size is not None, is_mask)

    def form(self, fit: str) -> ImageForm:
        stored, size = ImageType(self.dtype, (None, None, self.depth)), self.resized and self.size
        masks = {"is_mask": self.is_mask, "is_indexed": self.is_mask}
        return ImageForm(stored, size or None, fit, is_from_folder=True, **masks)

    def pixels(self, file: Location, fit: str) -> Array:
        with file.open() as opened, _placing(file):
            return self.form(fit).pixels(opened.read())


@contextlib.contextmanager
def _placing(file: Location) -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        raise located(error, path=str(file)) from None


class ImageSource(RandomAccessSource):
    def __init__(
        self,
        files: ImageFiles,
        decoding: dict[str, _Decoding],
        fit: str,
        columns: Names,
        masks: Iterable[str],
    ) -> None:
        self.files, self.length, self._forms, self._fit = files, len(files), decoding, fit
        self._labels = {name: label for label, name in enumerate(files.classes)}
        self._features = chosen(self._all_features(masks), columns, files.root)
        if "label" in self._features:
            _check_classes(files.classes, files.first, files.root)
        for name, feature in self._features.items():
            if not all(isinstance(size, int) or size in self._features for size in feature.shape):
                self._features[name] = with_meaning(
                    Feature(feature.dtype, (None, None, feature.shape[2])), feature._meaning
                )

    def _all_features(self, masks: Iterable[str]) -> list[tuple[str, Feature]]:
        features = {name: Feature("bytes") for name in self.files.roots}
        others = []
        for name, form in self._forms.items():
            sizes = [f"{name}_{dimension}" for dimension in _DIMENSIONS]
            features[name] = Feature(form.dtype, (*(form.size or sizes[:2]), form.depth))
            others += [(size, Feature("int64")) for size in sizes]
        features |= {name: with_meaning(features[name], Meaning(is_mask=True)) for name in masks}
        label = with_meaning(Feature("int64"), Meaning(tuple(self.files.classes)))
        others += [("name", Feature("str")), *[("label", label)] * bool(self.files.classes)]
        return [*features.items(), *others]

    def _load(self, name: str, row: int) -> Any:
        file = self.files.file(name, row)
        if name in self._forms:
            return self._forms[name].pixels(file, self._fit)
        return read_image(file) if name in self._features else None

    def read_some(self, start: int, stop: int) -> Columns:
        loaded: dict[str, list[Any]] = {name: [] for name in self.files.roots}
        end, budget = start, chunk_budget(len(self._features))
        while end < stop and budget > 0:
            for name, cells in loaded.items():
                cells.append(self._load(name, end))
                budget -= approximate_bytes(cells[-1]) + 256
            end += 1
        columns: Columns = {}
        for name, form in self._forms.items():
            arrays = loaded[name]
            for axis, dimension in enumerate(_DIMENSIONS):
                columns[f"{name}_{dimension}"] = np.array([a.shape[axis] for a in arrays], np.int64)
            loaded[name] = np.stack(arrays) if form.size and arrays else arrays  # type: ignore[assignment]
        paths = self.files.first[start:end]
        labels = [self._labels.get(self.files.class_of(path), 0) for path in paths]
        names = [stem(path.rpartition("/")[2]) for path in paths]
        columns.update(loaded, name=names, label=np.array(labels, np.int64))
        return {name: columns[name] for name in self._features}

    def row_info(self) -> RowInfo:
        return RowInfo(self.length, file_names=self.files.first)

    def part(self, start: int, stop: int) -> Source:
        part = copy.copy(self)
        part.files, part.length = self.files.between(start, stop), stop - start
        return part

    def with_only(self, names: Sequence[str]) -> Source:
        if not set(names) <= {"name", "label"}:
            return self
        fewer = copy.copy(self)
        fewer._forms, fewer._features = {}, {name: self._features[name] for name in names}
        return fewer

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return dict(self._features)

    def preferred_features(self) -> dict[str, Feature]:
        return self.features()

    def metadata(self) -> dict[str, Any]:
        settings = {
            name: {"size": form.size, "resized": form.resized, "depth": form.depth}
            for name, form in self._forms.items()
        }
        return {
            key: value
            for key, value in (("class_names", self.files.classes), ("images", settings))
            if value
        }

    def fingerprint(self) -> object:
        return [OnDemand(self._stamps), repr([self._forms, self._fit, self._features])]

    def _stamps(self) -> Iterator[object]:
        for name, root in self.files.roots.items():
            files = self.files.paths[name]
            for start in range(0, len(files), 1024):
                some = map(root.child, files[start : start + 1024])
                yield root.for_each(lambda file: file.fingerprint(), some)


def _check_classes(classes: list[str], files: list[str], root: Location) -> None:
    """Warn or refuse if most class folders are named like splits.

    One class may be called "train".
    """
    splits = list(filter(is_split_name, classes))
    if 2 * len(splits) <= len(classes):
        return
    fix = "Convert each by itself, as in {}, or leave the label out with {}."
    error = SchemaError(
        f"its folders {classes[:5]} look like splits, and not like classes.",
        path=str(root),
        hint=hint(fix, _one_split(root, splits[0]), SELECT),
    )
    if any(file.count("/") > 1 for file in files):  # Then the real classes would be lost.
        raise error
    warn(UserWarning(str(error)))


def _one_split(root: Location, name: str) -> Hint:
    return hint("{} or with {}", root.child(name), option("from_split", name))
