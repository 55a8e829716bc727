"""Folders of images: flat, with a subfolder for each class, or several that pair up by name."""

from __future__ import annotations

import contextlib
import copy
import errno
import io
import os
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .._columns.feature import Feature, with_meaning
from .._columns.forms import Columns, approximate_bytes
from .._columns.meaning import Meaning
from .._columns.source.base import OnDemand, Source
from .._columns.source.in_memory import chunk_budget
from .._dataset.files.families import is_split_name
from .._errors import DecodeError, SchemaError, warn
from .._extras import require
from .._hints import SELECT, hint
from .._limits import check_limit, whole_number
from .._storage.fs.file_types import IMAGE_TYPES, looks_like
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from .._storage.names import natural_order
from ._common import Names, chosen

ImageSize = tuple[int, int]

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp")
_NOT_SNIFFED = (".ppm", ".pgm", ".avif", ".heic", ".jp2")
IMAGE_SUFFIXES = _SUFFIXES + _NOT_SNIFFED
_DEEP_MODES = {"I;16": "uint16", "I;16B": "uint16", "I;16L": "uint16", "I": "int32", "F": "float32"}
_COLORS = {"grey": 1, "gray": 1, "rgb": 3}
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_DIMENSIONS = ("height", "width", "depth")


def images(
    folders: PathLike | Mapping[str, PathLike],
    *,
    decode: bool = False,
    size: ImageSize | Mapping[str, ImageSize] | None = None,
    color: str | None = None,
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
    named = dict(folders) if isinstance(folders, Mapping) else {"image": folders}
    sizes: dict[str, Any] = (
        dict(size) if isinstance(size, Mapping) else dict.fromkeys(named if size else (), size)
    )
    if color is not None and color.lower() not in _COLORS:
        raise ValueError(f"color must be 'grey' or 'rgb', not {color!r}")
    if not named or not sizes.keys() <= named.keys() or named.keys() & {"name", "label"}:
        raise ValueError(
            f"the image folders are {list(named)}, and sizes are given for {list(sizes)}. Each "
            "size needs a folder, and no folder may be called 'name' or 'label'."
        )
    roots = {name: locate(folder, storage_options) for name, folder in named.items()}
    files = _paired({name: (root, list_images(root)) for name, root in roots.items()})
    for name, sides in sizes.items():
        height, width = sizes[name] = tuple(whole_number(side, "size", least=1) for side in sides)
        # Pillow works in four bytes a pixel.
        check_limit(
            "expanded_bytes", 4 * height * width, f"{height}x{width} pixels take {{}} bytes"
        )
    depth = None if color is None else _COLORS[color.lower()]
    decoding = {
        name: _Decoding.find(
            [roots[name].child(file) for file in files[name]], sizes.get(name), depth
        )
        for name in (named if decode or sizes or color else ())
    }
    return _Images(roots, files, decoding, columns)


def is_image(file: Location) -> bool:
    """Tell an image by its suffix or its start. The suffix is enough, so that damage is noticed."""
    if file.name.lower().endswith(IMAGE_SUFFIXES):
        return True
    return looks_like(file.read_start(32)) in IMAGE_TYPES


def list_images(folder: Location, prefix: str = "") -> list[str]:
    """Return the images in and under a folder, as paths with forward slashes."""
    found = []
    for name, is_folder in sorted(
        folder.listing().items(), key=lambda item: natural_order(item[0])
    ):
        if name.startswith(".") or name == "__MACOSX":
            continue
        if is_folder:
            found += list_images(folder.child(name), f"{prefix}{name}/")
        elif is_image(folder.child(name)):
            found.append(prefix + name)
    return found


def _stem(path: str) -> str:
    return os.path.splitext(path)[0]  # Only the last suffix goes: a.1.png is not a.2.png.


def _paired(folders: dict[str, tuple[Location, list[str]]]) -> dict[str, list[str]]:
    for root, files in folders.values():
        if not files:
            raise FileNotFoundError(errno.ENOENT, "there are no images here", str(root))
    if len(folders) == 1:
        return {name: files for name, (_, files) in folders.items()}
    by_stem: dict[str, dict[str, str]] = {name: {} for name in folders}
    for name, (root, files) in folders.items():
        for file in files:
            if (twin := by_stem[name].setdefault(_stem(file), file)) != file:
                raise SchemaError(
                    f"{twin} has the same stem, so they cannot be paired.",
                    path=str(root.child(file)),
                )
    for name, (root, files) in folders.items():
        for other, stems in by_stem.items():
            if alone := [file for file in files if _stem(file) not in stems]:
                more = f" Nor have {len(alone) - 1} more." if len(alone) > 1 else ""
                cause = f"it has no partner in {folders[other][0]}.{more}"
                raise SchemaError(cause, path=str(root.child(alone[0])), feature=name)
    order = next(iter(by_stem.values()))
    return {name: [stems[stem] for stem in order] for name, stems in by_stem.items()}


@contextlib.contextmanager
def _opened(file: Location) -> Iterator[Any]:
    pillow = require("PIL.Image", "Decoding images", "pillow")
    raw: Any = file.open()
    with io.BufferedReader(raw) as buffered:
        try:
            yield pillow.open(buffered)
        except (OSError, SyntaxError, ValueError, pillow.DecompressionBombError) as error:
            if getattr(error, "errno", None):
                raise
            reason = (
                "its format is unknown"
                if isinstance(error, pillow.UnidentifiedImageError)
                else error
            )
            raise DecodeError(f"not a readable image: {reason}", path=str(file)) from None


@dataclass(frozen=True)
class _Decoding:
    """The form that all the images of a folder are brought to."""

    dtype: str
    depth: int
    size: ImageSize | None  # None if it varies.
    resized: bool

    @staticmethod
    def find(files: list[Location], size: ImageSize | None, depth: int | None) -> _Decoding:
        """Choose from the images' headers.

        With no `depth`, take the least that loses no channel.
        """
        dtypes: dict[str, Location] = {}
        sizes, deepest = set(), 1
        for file in files:
            with _opened(file) as image:
                dtypes.setdefault(_DEEP_MODES.get(image.mode, "uint8"), file)
                sizes.add((image.height, image.width))
                grey = image.mode in ("1", "L", *_DEEP_MODES)
                clear = image.mode.endswith("A") or (
                    image.mode == "P" and "transparency" in image.info
                )
                deepest = max(deepest, 1 if grey else 4 if clear else 3)
                if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":
                    raise ValueError("it has several frames, and only one would be kept")
        (dtype, example), *others = dtypes.items()
        if others:
            raise SchemaError(
                f"its pixels are {others[0][0]}, but those of {example} are {dtype}.",
                path=str(others[0][1]),
            )
        if size is not None:
            return _Decoding(dtype, depth or deepest, size, resized=True)
        return _Decoding(dtype, depth or deepest, sizes.pop() if len(sizes) == 1 else None, False)

    def pixels(self, file: Location) -> Array:
        with _opened(file) as image:
            if self.dtype == "uint8":
                image = image.convert(_MODES[self.depth])
            elif self.dtype == "uint16":
                # Pillow would clip these to 8 bits, and cannot resize them as they are.
                image = image.convert("I")
            if self.resized and self.size:
                image = image.resize(self.size[::-1], require("PIL.Image", "").Resampling.BICUBIC)
            pixels = np.asarray(image).reshape(image.height, image.width, -1)
        if self.dtype == "uint16":
            pixels = pixels.clip(0, 2**16 - 1).astype(np.uint16)
        return pixels if pixels.shape[2] == self.depth else pixels.repeat(self.depth, axis=2)


def _encoded(file: Location) -> bytes:
    with file.open() as opened:
        content = opened.read()
    kind = looks_like(content)
    if kind not in IMAGE_TYPES and not file.name.lower().endswith(_NOT_SNIFFED):
        raise DecodeError(f"not an image: it looks like {kind or 'nothing known'}.", path=str(file))
    return content


class _Images(Source):
    length: int

    def __init__(
        self,
        roots: dict[str, Location],
        files: dict[str, list[str]],
        decoding: dict[str, _Decoding],
        columns: Names,
    ) -> None:
        self._roots, self._files, self._decoding = roots, files, decoding
        first, root = next(iter(files.values())), next(iter(roots.values()))
        self.length = len(first)
        self._classes = sorted({file.partition("/")[0] for file in first if "/" in file})
        if self._classes and (loose := [file for file in first if "/" not in file]):
            raise SchemaError(
                "it lies beside the class folders, so it has no label.",
                path=str(root.child(loose[0])),
            )
        self._labels = {name: label for label, name in enumerate(self._classes)}
        self._features = chosen(self._all_features(), columns, root)
        if "label" in self._features:
            _check_classes(self._classes, first, root)
        for name, feature in self._features.items():
            if not all(isinstance(size, int) or size in self._features for size in feature.shape):
                self._features[name] = Feature(feature.dtype, (None, None, feature.shape[2]))

    def _all_features(self) -> list[tuple[str, Feature]]:
        features = {name: Feature("bytes") for name in self._roots}
        others = []
        for name, form in self._decoding.items():
            sizes = [f"{name}_{dimension}" for dimension in _DIMENSIONS]
            features[name] = Feature(form.dtype, (*(form.size or sizes[:2]), form.depth))
            others += [(size, Feature("int64")) for size in sizes]
        label = with_meaning(Feature("int64"), Meaning(tuple(self._classes)))
        others += [("name", Feature("str")), *[("label", label)] * bool(self._classes)]
        return [*features.items(), *others]

    def _load(self, name: str, row: int) -> Any:
        file = self._roots[name].child(self._files[name][row])
        if name in self._decoding:
            return self._decoding[name].pixels(file)
        return _encoded(file) if name in self._features else None

    def read_some(self, start: int, stop: int) -> Columns:
        loaded: dict[str, list[Any]] = {name: [] for name in self._roots}
        end, budget = start, chunk_budget(len(self._features))
        while end < stop and budget > 0:
            for name, cells in loaded.items():
                cells.append(self._load(name, end))
                budget -= approximate_bytes(cells[-1]) + 256
            end += 1
        columns: Columns = {}
        for name, form in self._decoding.items():
            arrays = loaded[name]
            for axis, dimension in enumerate(_DIMENSIONS):
                columns[f"{name}_{dimension}"] = np.array([a.shape[axis] for a in arrays], np.int64)
            loaded[name] = np.stack(arrays) if form.size and arrays else arrays  # type: ignore[assignment]
        paths = self.file_names()[start:end]
        labels = [self._labels.get(path.partition("/")[0], 0) for path in paths]
        names = [_stem(path.rpartition("/")[2]) for path in paths]
        columns.update(loaded, name=names, label=np.array(labels, np.int64))
        return {name: columns[name] for name in self._features}

    def file_names(self) -> list[str]:
        return next(iter(self._files.values()))

    def part(self, start: int, stop: int) -> Source:
        part = copy.copy(self)
        part._files = {name: files[start:stop] for name, files in self._files.items()}
        part.length = stop - start
        return part

    def features(self, declared: Container[str] = ()) -> dict[str, Feature]:
        return dict(self._features)

    def preferred_features(self) -> dict[str, Feature]:
        return self.features()

    def metadata(self) -> dict[str, Any]:
        settings = {
            name: {"size": form.size, "resized": form.resized, "depth": form.depth}
            for name, form in self._decoding.items()
        }
        return {
            key: value
            for key, value in (("class_names", self._classes), ("images", settings))
            if value
        }

    def fingerprint(self) -> object:
        return [OnDemand(self._stamps), repr([self._decoding, self._features])]

    def _stamps(self) -> Iterator[object]:
        for name, root in self._roots.items():
            files = self._files[name]
            for start in range(0, len(files), 1024):
                some = map(root.child, files[start : start + 1024])
                yield root.for_each(lambda file: file.fingerprint(), some)


def _check_classes(classes: list[str], files: list[str], root: Location) -> None:
    """Object if most class folders are named like splits. One class may well be called "train"."""
    splits = list(filter(is_split_name, classes))
    if 2 * len(splits) <= len(classes):
        return
    fix = "Convert each by itself, as in {}, or leave the label out with {}."
    error = SchemaError(
        f"its folders {classes[:5]} look like splits, and not like classes.",
        path=str(root),
        hint=hint(fix, root.child(splits[0]), SELECT),
    )
    if any(file.count("/") > 1 for file in files):  # Then the real classes would be lost.
        raise error
    warn(UserWarning(str(error)))
