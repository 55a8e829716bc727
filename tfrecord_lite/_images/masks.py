"""Masks: images whose pixels are class numbers, and so must never be blended."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from .._errors import TFRecordError, warn
from .._hints import Hint
from .._schema.feature import Feature, with_meaning
from .decode import check_size, decode
from .form import ImageForm, header_of
from .header import JPEG

# The keys that TensorFlow's detection API and DeepLab use.
_USUAL_KEYS = ("image/object/mask", "image/segmentation/class/encoded")
_MASK_WORDS = re.compile(r"(?i)mask|seg|annot|label")
_SAMPLES, _MOST_CLASSES, _LEAST_FLAT = 4, 64, 0.75

_NAME_IT = Hint("masks= (for a folder, convert's mask=)", "mask=", "--mask")


def has_usual_key(name: str) -> bool:
    return name.endswith(tuple(f"/{key}" for key in _USUAL_KEYS)) or name in _USUAL_KEYS


def as_mask(feature: Feature) -> Feature:
    """Mark a feature as a mask. A TFDS node that calls it an ordinary image is dropped."""
    if feature._meaning.is_mask:
        return feature
    return with_meaning(feature, feature._meaning._replace(is_mask=True, tfds=None))


def warn_if_blended(name: str, form: ImageForm, samples: Sequence[bytes], *, lossy: bool) -> None:
    """Warn if images that look like masks are to be resized with a filter, or stored as JPEGs."""
    if form.is_mask or not (form.size or lossy):
        return
    with contextlib.suppress(TFRecordError):  # It raises in its turn.
        changed = [c for c in samples[:_SAMPLES] if lossy or header_of(c)[:2] != form.size]
        if changed and _look_like_masks(changed, is_named_so=bool(_MASK_WORDS.search(name))):
            change = "resizing" if form.size else "JPEG"
            cause = f"it looks like a mask, and {change} blends its classes into new values."
            warn(UserWarning(f"feature {name!r}: {cause} If it is one, name it in {_NAME_IT}."))


def _look_like_masks(contents: Sequence[bytes], *, is_named_so: bool) -> bool:
    """Tell whether images have few values, in flat regions. Colour counts only by the name."""
    values: set[bytes] = set()
    for content in contents:
        check_size(*header_of(content)[:2])
        if content.startswith(JPEG) and not is_named_so:
            return False
        pixels = decode(content, indexed=True)
        if pixels.dtype.kind == "f" or (pixels.shape[2] > 1 and not is_named_so):
            return False
        pixels = pixels[:: len(pixels) // 64 + 1]
        is_flat = (pixels[:, 1:] == pixels[:, :-1]).all(2)
        if not is_named_so and is_flat.sum() < _LEAST_FLAT * max(is_flat.size, 1):
            return False
        values.update(each.tobytes() for each in np.unique(np.vstack(list(pixels)), axis=0)[:300])
    return 1 < len(values) <= _MOST_CLASSES
