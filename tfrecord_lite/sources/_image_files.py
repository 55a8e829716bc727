"""The image files of a folder, or of several folders that pair up by name, and their classes."""

from __future__ import annotations

import contextlib
import copy
import errno
import os
from collections.abc import Container, Iterator, Mapping

from .._dataset.files.split_expressions import resolved
from .._errors import DecodeError, SchemaError
from .._images.decode import SKIP_HINT
from .._images.search import SAMPLES
from .._storage.fs.file_types import IMAGE_TYPES, looks_like
from .._storage.fs.local import Location, PathLike, StorageOptions
from .._storage.fs.remote import locate
from .._storage.names import natural_order

_SUFFIXES = (".png", ".jpg", ".jpeg", ".gif", ".bmp", ".tif", ".tiff", ".webp")
_NOT_SNIFFED = (".ppm", ".pgm", ".avif", ".heic", ".jp2")
IMAGE_SUFFIXES = _SUFFIXES + _NOT_SNIFFED


class ImageFiles:
    """For each feature, a folder and the path within it of each record's file.

    With a `split`, each folder's subfolders are splits, and the classes are those of all of them.
    """

    def __init__(
        self,
        folders: PathLike | Mapping[str, PathLike],
        storage_options: StorageOptions,
        split: str | None = None,
    ) -> None:
        named = dict(folders) if isinstance(folders, Mapping) else {"image": folders}
        if not named or named.keys() & {"name", "label"}:
            raise ValueError(
                f"the image folders are {list(named)}. There must be one, and no folder may be "
                "called 'name' or 'label'."
            )
        self.roots = {name: locate(folder, storage_options) for name, folder in named.items()}
        self.paths = _paired(
            {n: (root, list(images_under(root))) for n, root in self.roots.items()}
        )
        self.root = next(iter(self.roots.values()))
        self._depth = int(split is not None)  # Of the class folders.
        self.classes = sorted(set(filter(None, map(self.class_of, self.first))))
        if split is not None:
            self._choose(split)
        loose = [path for path in self.first if not self.class_of(path)]
        if len(loose) == len(self):
            self.classes = [] if loose else self.classes  # A test split may have no labels.
        elif loose:
            raise SchemaError(
                "it lies beside the class folders, so it has no label.",
                path=str(self.root.child(loose[0])),
            )

    def class_of(self, path: str) -> str:
        """Return the name of a file's class folder, or nothing."""
        return "".join(path.split("/")[:-1][self._depth : self._depth + 1])

    def _choose(self, split: str) -> None:
        rows: dict[str, list[int]] = {}
        for row, path in enumerate(self.first):
            if "/" in path:
                rows.setdefault(path.partition("/")[0], []).append(row)
        terms = resolved(split, rows, self.root)
        kept = [rows[t.name][n] for t in terms for n in t.records([len(rows[t.name])])]
        self.paths = {name: [each[row] for row in kept] for name, each in self.paths.items()}

    @property
    def first(self) -> list[str]:
        """The paths in the first folder, which give the records their names and labels."""
        return next(iter(self.paths.values()))

    def __len__(self) -> int:
        return len(self.first)

    def file(self, name: str, row: int) -> Location:
        return self.roots[name].child(self.paths[name][row])

    def between(self, start: int, stop: int) -> ImageFiles:
        return self._with({name: paths[start:stop] for name, paths in self.paths.items()})

    def without(self, rows: Container[int]) -> ImageFiles:
        """Leave out some records. The classes keep their numbers."""
        kept = [row for row in range(len(self)) if row not in rows]
        return self._with({name: [each[row] for row in kept] for name, each in self.paths.items()})

    def _with(self, paths: dict[str, list[str]]) -> ImageFiles:
        other = copy.copy(self)
        other.paths = paths
        return other


def read_image(file: Location) -> bytes:
    with file.open() as opened:
        content = opened.read()
    kind = looks_like(content)
    if kind not in IMAGE_TYPES and not file.name.lower().endswith(_NOT_SNIFFED):
        cause = f"it looks like {kind or 'nothing known'}" if content else "it is empty"
        raise DecodeError(f"not an image: {cause}.", path=str(file), hint=SKIP_HINT)
    return content


def first_images(files: ImageFiles, name: str) -> list[bytes]:
    contents = []
    for row in range(min(len(files), SAMPLES)):
        with contextlib.suppress(DecodeError):  # It raises in its turn.
            contents.append(read_image(files.file(name, row)))
    return contents


def _is_image(file: Location) -> bool:
    """True if a file has an image's suffix or header. A damaged image must not be skipped."""
    if file.name.lower().endswith(IMAGE_SUFFIXES):
        return True
    return looks_like(file.read_start(32)) in IMAGE_TYPES


def images_under(folder: Location, prefix: str = "") -> Iterator[str]:
    """Yield the images in and under a folder, as paths with forward slashes."""
    listing = folder.listing()
    for name in sorted(listing, key=natural_order):
        if name.startswith(".") or name == "__MACOSX":
            continue
        if listing[name]:
            yield from images_under(folder.child(name), f"{prefix}{name}/")
        elif _is_image(folder.child(name)):
            yield prefix + name


def has_images(folder: Location) -> bool:
    return any(images_under(folder))


def stem(path: str) -> str:
    return os.path.splitext(path)[0]  # Only the last suffix goes: a.1.png is not a.2.png.


def _paired(folders: dict[str, tuple[Location, list[str]]]) -> dict[str, list[str]]:
    for root, files in folders.values():
        if not files:
            others = sorted(name for name, is_folder in root.listing().items() if not is_folder)
            held = f", only files such as {others[0]!r}. Name those, or a glob" if others else ""
            raise FileNotFoundError(errno.ENOENT, f"there are no images here{held}", str(root))
    if len(folders) == 1:
        return {name: files for name, (_, files) in folders.items()}
    by_stem: dict[str, dict[str, str]] = {name: {} for name in folders}
    for name, (root, files) in folders.items():
        for file in files:
            if (twin := by_stem[name].setdefault(stem(file), file)) != file:
                raise SchemaError(
                    f"{twin} has the same stem, so they cannot be paired.",
                    path=str(root.child(file)),
                )
    for name, (root, files) in folders.items():
        for other, stems in by_stem.items():
            if alone := [file for file in files if stem(file) not in stems]:
                more = f" Nor have {len(alone) - 1} more." if len(alone) > 1 else ""
                cause = f"it has no partner in {folders[other][0]}.{more}"
                raise SchemaError(cause, path=str(root.child(alone[0])), feature=name)
    order = next(iter(by_stem.values()))
    return {name: [stems[each] for each in order] for name, stems in by_stem.items()}
