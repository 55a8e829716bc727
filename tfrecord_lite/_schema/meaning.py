"""What a feature's values stand for, beyond their dtype and shape.

One rule: the meaning lives on the `Feature`. It follows the feature through views, renames, copies
and exports. User code that changes the values drops it. Wherever records from two places meet,
`merged` compares it. It takes no part in comparing features, or in their JSON.

Some of it also shows in a dataset's metadata. `meaning_in_metadata` translates both ways.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class ImageType(NamedTuple):
    """What encoded images decode to. A size of None varies."""

    dtype: str
    shape: tuple[int | None, ...]


class Moments(NamedTuple):
    """A mean and a deviation to standardise by: numbers, or tuples with one for each channel."""

    mean: Any
    std: Any

    @staticmethod
    def of(mean: Any, std: Any) -> Moments:
        arrays = np.broadcast_arrays(np.asarray(mean, float), np.asarray(std, float))
        return Moments(*(tuple(each.tolist()) if each.ndim else float(each) for each in arrays))

    @property
    def channels(self) -> int | None:
        return len(self.mean) if isinstance(self.mean, tuple) else None

    @property
    def divisor(self) -> Any:
        """The deviation, or 1 for values that were all equal."""
        return np.where(np.equal(self.std, 0), 1.0, self.std)

    def applied(self, values: Any) -> Any:
        return (values - np.asarray(self.mean)) / self.divisor

    def to_json(self) -> dict[str, Any]:
        return {key: np.asarray(value).tolist() for key, value in self._asdict().items()}


Scaling = Moments | float  # One piece of arithmetic: a standardisation, or a factor.


def scaling_from_json(fields: Any) -> Scaling:
    if not isinstance(fields, Mapping):
        return _finite(fields)
    mean, std = fields["mean"], fields["std"]
    if isinstance(mean, list) and isinstance(std, list) and len(mean) == len(std):
        return Moments(tuple(map(_finite, mean)), tuple(map(_finite, std)))
    return Moments(_finite(mean), _finite(std))


def _finite(number: Any) -> float:
    if type(number) not in (int, float) or not abs(number) < 1e308:
        raise ValueError(f"{number!r:.60} is no finite number")
    return float(number)


class Meaning(NamedTuple):
    class_names: tuple[str, ...] = ()
    image: ImageType | None = None
    is_mask: bool = False  # Pixels are class numbers.
    box_format: str | None = None  # As TFDS names it, such as "REL_YXYX".
    conflict: str | None = None  # Two sets of class names that met in this feature.
    scalings: tuple[Scaling, ...] = ()  # What `convert` did to the raw values, in order.
    tfds: str | None = None  # The feature's node in TFDS's `features.json`, as JSON.
    # Class names that were given for a dataset with no `label`. Any of its integers may be meant.
    possible_classes: tuple[str, ...] = ()
    mismatch: str | None = None  # Two meanings other than classes that met in this feature.
    was_dropped: bool = False  # User code changed the values, so the metadata is out of date.

    def merged(self, other: Meaning) -> Meaning:
        """Return what holds for the values of both, and note any `conflict` or `mismatch`."""
        if self == other:
            return self
        names, conflict = _longer(self.class_names, other.class_names)
        possible, doubt = _longer(*(m.class_names or m.possible_classes for m in (self, other)))
        conflict = self.conflict or other.conflict or conflict or doubt
        mismatch = self.mismatch or other.mismatch or self._mismatch_with(other)
        if mismatch or conflict:
            return Meaning(() if conflict else names, conflict=conflict, mismatch=mismatch)
        image = self.image or other.image
        return Meaning(
            names,
            image if self.image == other.image else image and _of_any_size(image),
            self.is_mask or other.is_mask,
            self.box_format or other.box_format,
            scalings=self.scalings,
            tfds=self.tfds if self.tfds == other.tfds else None,
            possible_classes=() if names else possible,
        )

    def _mismatch_with(self, other: Meaning) -> str | None:
        if self.arithmetic() != other.arithmetic():
            first, second = (each.arithmetic() or "none" for each in (self, other))
            return f"different arithmetic, {first!s:.200} and {second!s:.200}"
        if self.box_format and other.box_format not in (None, self.box_format):
            return f"different box formats, {self.box_format} and {other.box_format}"
        if self.image and other.image and self.is_mask != other.is_mask:
            return "both masks and other images"
        if self.image and other.image and _of_any_size(self.image) != _of_any_size(other.image):
            return "images of different depths or channels"
        return None

    @property
    def standardizations(self) -> tuple[Scaling, ...]:
        """The scalings from the first standardisation to the last."""
        places = [n for n, each in enumerate(self.scalings) if isinstance(each, Moments)]
        return self.scalings[places[0] : places[-1] + 1] if places else ()

    def arithmetic(self) -> dict[str, Any]:
        """Sum up the scalings as one `standardize` and one `scale`, as the metadata shows them."""
        summary, inner = {}, self.standardizations
        if inner:
            summary["standardize"] = _composed(inner).to_json()
        factors = [each for each in self.scalings if not isinstance(each, Moments)]
        for factor in (each for each in inner if not isinstance(each, Moments)):
            factors.remove(factor)
        return summary | ({"scale": math.prod(factors)} if factors else {})

    def described(self) -> list[str]:
        """Name the parts that a user would miss."""
        parts = {
            "class names": self.class_names,
            "standardisation": self.standardizations,
            "scale": self.scalings and not self.standardizations,
            "box format": self.box_format,
            "mark as a mask": self.is_mask,
        }
        return [words for words, value in parts.items() if value]

    def to_json(self) -> dict[str, Any]:
        fields = self._replace(conflict=None, mismatch=None, was_dropped=False)._asdict() | {
            "image": self.image and self.image._asdict(),
            "scalings": [s.to_json() if isinstance(s, Moments) else s for s in self.scalings],
        }
        return {name: value for name, value in fields.items() if value}

    @staticmethod
    def from_json(fields: Any) -> Meaning:
        """Raise ValueError, TypeError, KeyError or AttributeError for anything malformed."""
        lists = {key: fields.get(key) or [] for key in ("class_names", "possible_classes")}
        texts = {key: fields.get(key) for key in ("box_format", "tfds")}
        if not all(map(is_list_of_names, [*lists.values(), [t or "" for t in texts.values()]])):
            raise ValueError("class names and box formats must be text")
        if image := fields.get("image"):
            image = ImageType(image["dtype"], tuple(n and int(n) for n in image["shape"]))
            is_shape = len(image.shape) == 3 and all((size or 0) >= 0 for size in image.shape)
            if image.dtype not in ("uint8", "uint16", "float32") or not is_shape:
                raise ValueError(f"no image is {image.dtype!s:.60}{list(image.shape)}")
        return Meaning(
            image=image or None,
            is_mask=bool(fields.get("is_mask")),
            scalings=tuple(map(scaling_from_json, fields.get("scalings", ()))),
            **{key: tuple(names) for key, names in lists.items()},  # type: ignore[arg-type]
            **texts,
        )


NO_MEANING = Meaning()
DROPPED = Meaning(was_dropped=True)


def _longer(first: tuple[str, ...], second: tuple[str, ...]) -> tuple[tuple[str, ...], str | None]:
    """Return the longer of two lists of classes, and both as text unless it extends the other."""
    short, long = sorted((first, second), key=len)
    is_same = short == long[: len(short)]
    return long, None if is_same else f"{list(first)!s:.200} and {list(second)!s:.200}"


def _of_any_size(image: ImageType) -> ImageType:
    return image._replace(shape=(None, None, image.shape[2]))


def _composed(scalings: tuple[Any, ...]) -> Moments:
    """Return the one standardisation that does what all of these do. The first is one too."""
    total: Moments = scalings[0]
    for each in scalings[1:]:
        if isinstance(each, Moments):
            shift = total.divisor * np.asarray(each.mean)
            total = Moments.of(np.add(total.mean, shift), total.divisor * each.divisor)
        else:
            total = Moments.of(total.mean, total.divisor / (each or 1.0))
    return total


def is_list_of_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)
