"""What a feature's values stand for, beyond their dtype and shape.

A meaning rides on its `Feature`, so it follows the feature through views, renames, joins and
copies. It takes no part in comparing features, or in their JSON. Manifests and exports keep it
beside them.
"""

from __future__ import annotations

from typing import Any, NamedTuple


class ImageType(NamedTuple):
    """What encoded images decode to. A size of None varies."""

    dtype: str
    shape: tuple[int | None, ...]


class Meaning(NamedTuple):
    class_names: tuple[str, ...] = ()
    image: ImageType | None = None
    is_mask: bool = False  # Pixels are class numbers.
    box_format: str | None = None  # As TFDS names it, such as "REL_YXYX".
    conflict: str | None = None  # Two sets of class names that met in this feature.

    def merged(self, other: Meaning) -> Meaning:
        """Return what holds for the values of both. A list of classes may extend the other."""
        if self == other or NO_MEANING in (self, other):
            return other if self == NO_MEANING else self
        short, long = sorted((self.class_names, other.class_names), key=len)
        conflict = self.conflict or other.conflict
        if short != long[: len(short)]:
            conflict = f"{list(self.class_names)!s:.200} and {list(other.class_names)!s:.200}"
        return Meaning(
            () if conflict else long,
            self.image if self.image == other.image else None,
            self.is_mask and other.is_mask,
            self.box_format if self.box_format == other.box_format else None,
            conflict,
        )

    def of_any_size(self) -> Meaning:
        image = self.image and self.image._replace(shape=(None, None, self.image.shape[2]))
        return self._replace(image=image)

    def to_json(self) -> dict[str, Any]:
        fields = self._replace(conflict=None)._asdict() | {
            "image": self.image and self.image._asdict()
        }
        return {name: value for name, value in fields.items() if value}

    @staticmethod
    def from_json(fields: Any) -> Meaning:
        """Raise ValueError, TypeError, KeyError or AttributeError for anything malformed."""
        names, image, box_format = (
            fields.get(key) for key in ("class_names", "image", "box_format")
        )
        if not is_list_of_names(names or []) or not isinstance(box_format, str | None):
            raise ValueError("class names and box formats must be text")
        if image:
            image = ImageType(image["dtype"], tuple(n and int(n) for n in image["shape"]))
            if image.dtype not in ("uint8", "uint16", "float32") or len(image.shape) != 3:
                raise ValueError(f"no image is {image.dtype}{list(image.shape)}")
        return Meaning(tuple(names or ()), image or None, bool(fields.get("is_mask")), box_format)


NO_MEANING = Meaning()


def is_list_of_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)
