"""`decode_images` in TensorFlow's own ops, for the native engine."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .._images.decode import LUMA
from .._images.form import ImageForm
from .._images.header import JPEG, PNG
from .._limits import limits
from .._schema.feature import Feature, type_text
from ._parsing import checked

_IMAGES_AT_ONCE = 32
_ANIMATION_CHUNK = b"\0\0\0\x08acTL"


def image_decoder(name: str, encoded: Feature, form: ImageForm) -> Callable[[Any], Any]:
    """Return a function from a batch of encoded images to their pixels, with a static shape."""
    dtype, shape = form.type
    if None in shape:
        raise ValueError(
            f"engine='native' needs one shape for the pixels of {name!r}, and not {shape}. "
            "Give decode_images a size."
        )
    if encoded.shape or encoded.optional or dtype not in ("uint8", "uint16") or shape[2] == 2:
        raise ValueError(
            f"engine='native' decodes one image in each record, to 8 or 16 bits and 1, 3 or 4 "
            f"channels. {name!r} is {encoded}, for {type_text(dtype, shape)}. Use 'decoded'."
        )

    def decode_one(content: Any) -> Any:
        pixels = _decoded(name, content, form)
        return tf.ensure_shape(_resized(pixels, form) if form.size else pixels, shape)

    signature = tf.TensorSpec(shape, dtype)
    return lambda batch: tf.map_fn(
        decode_one, batch, parallel_iterations=_IMAGES_AT_ONCE, fn_output_signature=signature
    )


def _decoded(name: str, content: Any, form: ImageForm) -> Any:
    """Decode a JPEG or PNG. Fail where TensorFlow would silently drop bits, channels or frames."""
    dtype, (height, width, channels) = form.stored
    is_png, is_jpeg = (tf.strings.substr(content, 0, len(start)) == start for start in (PNG, JPEG))
    content = checked(content, is_png | is_jpeg, name, "engine='native' decodes only JPEG and PNG")

    def png_header() -> Any:
        words = tf.io.decode_raw(tf.strings.substr(content, 16, 12), tf.int32, little_endian=False)
        bits, colour = words[2] // 2**24, words[2] // 2**16 % 256
        return tf.stack([words[1], words[0], tf.gather([1, 0, 3, 3, 2, 0, 4], colour), bits])

    def jpeg_header() -> Any:
        shape = tf.image.extract_jpeg_shape(content)
        return tf.stack([shape[0], shape[1], tf.minimum(shape[2], 3), 8])

    rows, columns, own, bits = tf.unstack(
        tf.cast(tf.cond(is_png, png_header, jpeg_header), "int64")
    )
    conditions = {
        "an image is over limits.expanded_bytes": rows * columns <= limits.expanded_bytes // 4,
        f"an image is deeper than {dtype}": bits <= 8 * tf.as_dtype(dtype).size,
    }
    parts = tf.strings.split(tf.strings.substr(content, 0, 2**12), _ANIMATION_CHUNK)
    conditions["an image has several frames"] = is_jpeg | (tf.size(parts) == 1)
    if height and width:
        conditions[f"an image is not {height}x{width}"] = (rows == height) & (columns == width)
    if form.keeps_channels and channels != 4:
        complaint = f"an image does not fit {channels} channels. Give decode_images a color"
        conditions[complaint] = (own == channels) | (own == 1)
    for complaint, holds in conditions.items():
        content = checked(content, holds, name, complaint)

    def jpeg() -> Any:
        pixels = tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")
        if channels == 4:
            pixels = tf.pad(pixels, [[0, 0], [0, 0], [0, 1]], constant_values=255)
        return pixels if dtype == "uint8" else tf.cast(tf.cast(pixels, tf.int32) * 257, dtype)

    decoded = 4 if channels == 4 else 3
    pixels = tf.cond(is_png, lambda: tf.io.decode_png(content, decoded, dtype), jpeg)
    if channels == 1:  # TensorFlow's own grey depends on a PNG's gamma, and fails for CMYK.
        grey = tf.reduce_sum(tf.cast(pixels, tf.float32) * LUMA, 2, keepdims=True)
        pixels = tf.cast(tf.round(grey), dtype)
    return tf.ensure_shape(pixels, [None, None, channels])


def _resized(pixels: Any, form: ImageForm) -> Any:
    assert form.size is not None
    if form.fit == "crop":  # As `window_for` does.
        sides = tf.shape(pixels, tf.int64)[:2]
        kept = tf.clip_by_value(sides[::-1] * form.size // form.size[::-1], 1, sides)
        start = (sides - kept) // 2
        pixels = pixels[start[0] : start[0] + kept[0], start[1] : start[1] + kept[1]]
    if form.is_mask:
        return tf.image.resize(pixels, form.size, "nearest")
    return tf.cast(
        tf.round(tf.image.resize(pixels, form.size, antialias=form.antialias)), pixels.dtype
    )
