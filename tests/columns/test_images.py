import io
import struct
import zlib

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import plain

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
    parts = [b"IHDR" + header, b"IDAT" + zlib.compress(lines), b"IEND"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pixels_keep_their_depth_and_channels(tmp_path, dtype, channels):
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (3, 5, channels), dtype)
    rows = [{"a": png(pixels), "film": [png(pixels)] * 2, "b": b"text"}, {"film": [], "b": b""}]
    first, second = tfr.write(tmp_path, rows).decode_images()
    np.testing.assert_array_equal(first["a"], pixels, strict=True)
    np.testing.assert_array_equal(first["film"], np.array([pixels] * 2), strict=True)
    assert plain(second) == {"a": None, "film": [], "b": b""}


def test_a_bad_image_names_its_record(tmp_path):
    good, deep = (png(np.zeros((2, 2, 3), dtype)) for dtype in (np.uint8, np.uint16))
    frames = [pillow.new("L", (2, 2), shade) for shade in (0, 99)]
    frames[0].save(gif := io.BytesIO(), "GIF", save_all=True, append_images=frames[1:])
    causes = {good[:45]: "not a readable", deep: "uint16", gif.getvalue(): "several frames"}
    for bad, cause in causes.items():
        dataset = tfr.write(tmp_path, {"a": [good] * 9 + [bad]}, overwrite=True).decode_images()
        with pytest.raises(tfr.TFRecordError, match=f"record 9, feature 'a'.*{cause}"):
            list(dataset)


def test_there_must_be_images(tmp_path):
    dataset = tfr.write(tmp_path, {"a": [b"text"], "n": [1]})
    for names, cause in [(None, "no feature holds"), ("n", "only bytes"), ("x", "no such feature")]:
        with pytest.raises(tfr.SchemaError, match=cause):
            dataset.decode_images(names)


@pytest.mark.parametrize("mode", ["L", "RGB", "CMYK"])
def test_jpegs_have_pillows_pixels(tmp_path, mode):
    random, files = np.random.default_rng(0), []
    for number in range(60):
        noise = random.integers(0, 256, (*random.integers(1, 40, 2), 3), np.uint8)
        options = {"subsampling": number % 3, "progressive": number % 2}
        pillow.fromarray(noise).convert(mode).save(jpeg := io.BytesIO(), "JPEG", **options)
        files.append(jpeg.getvalue())
    for row, content in zip(tfr.write(tmp_path, {"a": files}).decode_images(), files, strict=True):
        expected = pillow.open(io.BytesIO(content)).convert("L" if mode == "L" else "RGB")
        np.testing.assert_array_equal(row["a"], np.atleast_3d(expected), strict=True)
    cut = tfr.write(tmp_path, {"a": [files[0][:-20]]}, overwrite=True).decode_images()
    with pytest.raises(tfr.DecodeError, match="truncated"):
        cut[0]
