"""What `convert`'s image options do to each of its inputs: skip, decode, resize and store again."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from .._dataset.dataset import Dataset
from .._dataset.internals import Internals
from .._dataset.steps.base import Step
from .._dataset.steps.images import DecodeImages, MarkMasks, RecodeImages
from .._errors import warn
from .._hints import option
from .._images.form import ImageForm, channels_for, check_fit, checked_size
from .._images.masks import as_mask, has_usual_key, warn_if_blended
from .._images.resize import Size
from .._images.search import warn_of_boxes
from .._limits import whole_number
from .._schema.feature import meaning_of
from .._source.base import Source
from ..sources._image_files import ImageFiles
from ..sources._images import ImageSource, images_from
from ..sources._transformed import Transformed
from .opened import OpenedInput
from .skipping import skipped_rows

_QUALITY = 90


@dataclass(frozen=True, kw_only=True)
class ImageOptions:
    decode: bool = False
    resize: Size | Mapping[str, Size] | None = None
    color: str | None = None
    fit: str = "stretch"
    image_format: str | None = None
    quality: int | None = None
    mask: Sequence[str] | None = None
    skip_bad_images: bool = False

    def __post_init__(self) -> None:
        channels_for(self.color)
        check_fit(self.fit, self.resize)
        if self.image_format not in (None, "jpeg", "png"):
            raise ValueError(f"{option('image_format')} is jpeg or png, not {self.image_format!r}")
        if self.image_format and self.decode:
            both = f"{option('decode', True)} stores pixels, and {option('image_format')} files"
            raise ValueError(f"{both}. Choose one")
        if self.quality is not None and self.image_format != "jpeg":
            raise ValueError(f"{option('quality')} needs {option('image_format', 'jpeg')}")
        if self.quality is not None and whole_number(self.quality, "quality", least=1) > 100:
            raise ValueError(f"quality must be at most 100, not {self.quality}")

    def given(self) -> list[str]:
        return [name for name, value in vars(self).items() if value and value != "stretch"]

    @property
    def changes_images(self) -> bool:
        return bool(self.decode or self.resize or self.color or self.image_format)

    def applied(
        self, groups: Mapping[str, Sequence[OpenedInput]]
    ) -> dict[str, list[Source | Dataset]]:
        """Apply the options to each input.

        `groups` are the named inputs, as `_grouped` gives them.
        """
        inputs = [(name, each) for name, group in groups.items() for each in group]
        if self.given() and not any(each.images for _, each in inputs):
            idle = " and ".join(str(option(name)) for name in self.given())
            there = " or ".join(dict.fromkeys(each.kind for _, each in inputs))
            raise ValueError(f"{idle} cannot apply to {there}: no feature holds encoded images")
        sized = self.resize if isinstance(self.resize, Mapping) else ()
        for keyword, key in [
            *(("resize", k) for k in sized),
            *(("mask", k) for k in self.mask or ()),
        ]:
            names = [each.full_name(n, name) for n, each in inputs for name in each.images]
            if not any(_is_under(name, key) for name in names):
                raise ValueError(f"{option(keyword)} {key}: the images are {names}")
        skipped = skipped_rows(groups) if self.skip_bad_images else {}
        return {
            name: [self._prepared(name, each, skipped.get(each, [])) for each in group]
            for name, group in groups.items()
        }

    def _size_of(self, name: str) -> Size | None:
        if not isinstance(self.resize, Mapping):
            return None if self.resize is None else checked_size(self.resize)
        keys = [key for key in self.resize if _is_under(name, key)]
        return checked_size(self.resize[max(keys, key=len)]) if keys else None

    def _masks(self, group: str, opened: OpenedInput) -> list[str]:
        """Return the input's features that are named as masks, or have a mask's usual key."""
        full = {n: opened.full_name(group, n) for n in opened.images} if self.given() else {}
        return [
            name
            for name in full
            if has_usual_key(name) or any(_is_under(full[name], key) for key in self.mask or ())
        ]

    def _prepared(self, group: str, opened: OpenedInput, skipped: list[int]) -> Source | Dataset:
        data, masks = opened.data, self._masks(group, opened)
        images = opened.images if self.changes_images else {}
        sizes = {name: self._size_of(opened.full_name(group, name)) for name in images}
        if isinstance(data, ImageFiles):
            files, skipped = data.without(set(skipped)), []
            if not self.image_format:
                wanted = {name: size for name, size in sizes.items() if size}
                return images_from(
                    files, opened.columns, bool(images), wanted, self.color, self.fit, masks
                )
            data = images_from(files, opened.columns, masks=masks)
        if isinstance(data, ImageSource):
            sizes = {name: size for name, size in sizes.items() if name in data.features()}
        # A size for some features is no reason to decode the others.
        for_all = self.decode or self.color or self.image_format
        sizes = {n: size for n, size in sizes.items() if size or for_all}
        step = self._step(opened, sizes, masks) if sizes else None
        unchanged = tuple(name for name in masks if name not in sizes and self.mask)
        if isinstance(data, Dataset):
            data = data.select(np.delete(np.arange(len(data)), skipped)) if skipped else data
            data = Internals(data).then(step) if step else data
            return Internals(data).then(MarkMasks(unchanged)) if unchanged else data
        if step or skipped:
            given = {name: images[name][0] for name in sizes}
            data = Transformed(data, step, path=opened.path, skipped=skipped, given=given)
        if unchanged and not isinstance(opened.data, ImageFiles):
            given = {name: opened.images[name][0] for name in unchanged}
            data = Transformed(data, MarkMasks(unchanged), given=given)
        return data

    def _step(
        self, opened: OpenedInput, sizes: Mapping[str, Size | None], masks: list[str]
    ) -> Step:
        forms = {
            name: ImageForm.find(
                meaning_of(as_mask(feature) if name in masks else feature),
                first,
                sizes[name],
                channels_for(self.color),
                self.fit,
                as_array=not self.image_format,
            )
            for name, (feature, first) in opened.images.items()
            if name in sizes
        }
        for name, form in forms.items():
            warn_if_blended(name, form, opened.images[name][1], lossy=self.image_format == "jpeg")
        if isinstance(opened.data, Dataset) and self.resize:
            warn_of_boxes(opened.data.schema, self.fit)
        self._warn_of_descriptions(opened.names(), forms)
        if not self.image_format:
            return DecodeImages(forms)
        return RecodeImages(
            forms, self.quality or _QUALITY if self.image_format == "jpeg" else None
        )

    def _warn_of_descriptions(self, names: list[str], images: Collection[str]) -> None:
        """Warn of features such as `image/height` beside `image/encoded`, which become wrong."""
        stale = {"height", "width"} if self.resize else set()
        stale |= {"channels", "depth", "colorspace"} if self.color else set()
        stale |= {"format"} if self.image_format else set()
        stems = {"", *(f"{image}_" for image in images)}
        stems |= {f"{image.rpartition('/')[0] or image}/" for image in images}
        found = [name for name in names if any(name == a + b for a in stems for b in stale)]
        if found := [name for name in found if name not in images]:
            fix = f"Leave them out with {option('select')}."
            warn(UserWarning(f"{found} still describe the images as they were. {fix}"))


def _is_under(name: str, key: str) -> bool:
    return f"{name}/".startswith(f"{key}/")
