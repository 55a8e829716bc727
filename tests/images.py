"""Images for the tests. Importing this skips a module where Pillow is not installed."""

import io
import json
import struct
import zlib

import numpy as np
import pytest

import tfrecord_lite as tfr

pillow = pytest.importorskip("PIL.Image")


def png(pixels):
    """Pillow cannot write 16-bit colour."""

    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    height, width, channels = pixels.shape
    colour = {1: 0, 2: 4, 3: 2, 4: 6}[channels]
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, colour, 0, 0, 0)
    lines = b"".join(b"\0" + row.astype(f">u{pixels.itemsize}").tobytes() for row in pixels)
    parts = [b"IHDR" + header, b"IDAT" + zlib.compress(lines, 1), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


def encoded(image, format, **options):
    image = pillow.fromarray(image) if isinstance(image, np.ndarray) else image
    image.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def photo(height, width, seed=0):
    """RGB pixels with smooth colours, sharp edges and grain."""
    random = np.random.default_rng(seed)

    def layer(shape, method):
        small = pillow.fromarray(random.integers(0, 256, shape, np.uint8))
        return np.atleast_3d(small.resize((width, height), method))

    smooth, edges = layer((6, 6, 3), pillow.Resampling.BICUBIC), layer((20, 20), 0)
    return (0.6 * smooth + 0.3 * edges + random.uniform(0, 25, (height, width, 1))).astype(np.uint8)


def segmented(folder):
    """A TFDS dataset of images, each with a mask of the classes 0, 100 and 200."""
    masks = 100 * np.random.default_rng(0).integers(0, 3, (4, 15, 21, 1), np.uint8)
    columns = {"image": [png(photo(15, 21, n)) for n in range(4)], "mask": list(map(png, masks))}
    tfr.export({"train": tfr.write(folder / "plain", columns)}, folder / "a/1.0.0", format="tfds")
    tree = json.loads((path := folder / "a/1.0.0/features.json").read_text())
    tree["featuresDict"]["features"]["mask"]["image"]["useColormap"] = True
    path.write_text(json.dumps(tree))
    return tfr.Dataset(folder / "a", split="train"), masks
