import io
import itertools
import os
import signal
import struct
import threading
import time

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ROOT, plain
from tests.images import encoded, photo, pillow, png, segmented
from tfrecord_lite._dataset.steps import images
from tfrecord_lite._images import decode, form, resize


@pytest.fixture
def decoded(tmp_path):
    def decoded(*files, **options):
        return tfr.write(tmp_path, {"a": list(files)}, overwrite=True).decode_images("a", **options)

    return decoded


@pytest.fixture(params=["every library", "Pillow alone"])
def libraries(request, monkeypatch):
    if request.param == "Pillow alone":
        for module in (decode, resize):
            monkeypatch.setattr(module, "if_installed", lambda name: None)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pixels_keep_their_depth_and_channels(tmp_path, libraries, dtype, channels):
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
def test_jpegs_have_pillows_pixels(tmp_path, libraries, mode):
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


def every_kind(pixels):
    image = pillow.fromarray(pixels)
    return [
        *(encoded(image.convert(mode), "JPEG", quality=98) for mode in ("RGB", "L", "CMYK")),
        *(encoded(image.convert(mode), "PNG") for mode in ("RGB", "RGBA", "L", "LA", "P", "1")),
        encoded(image.convert("P"), "PNG", transparency=bytes(range(256))),
        encoded(image, "WEBP", lossless=True),
        encoded(image.convert("RGBA"), "WEBP", quality=98),
        encoded(image, "BMP"),
        encoded(image, "GIF"),
    ]


@pytest.mark.usefixtures("no_warnings")
@pytest.mark.parametrize(("color", "mode"), [("rgb", "RGB"), ("grey", "L")])
def test_every_kind_of_image_makes_one_batch(decoded, libraries, color, mode):
    files = every_kind(photo(40, 60))
    dataset = decoded(*files, size=(16, 24), color=color)
    assert dataset.schema["a"].shape == (16, 24, len(mode))
    for pixels, content in zip(dataset.to_numpy()["a"], files, strict=True):
        image = pillow.open(io.BytesIO(content)).convert("RGBA").convert(mode)
        expected = np.atleast_3d(image.resize((24, 16), pillow.Resampling.BILINEAR))
        assert (pixels.shape, pixels.dtype) == (expected.shape, np.uint8)
        assert np.abs(pixels.astype(int) - expected).max() <= 1  # Pillow rounds twice.


@pytest.mark.parametrize("antialias", [True, False])
def test_a_nan_spreads_only_to_its_neighbours(decoded, libraries, antialias):
    depth = np.ones((40, 40), np.float32)
    depth[20, 20] = np.nan
    resized = decoded(encoded(depth, "TIFF"), size=(20, 20), antialias=antialias)[0]["a"]
    assert np.isnan(resized).sum() == (4 if antialias else 1)


def test_a_size_alone_loses_no_channel(decoded):
    grey, colour, clear = (png(np.full((4, 4, n), 9, np.uint8)) for n in (1, 3, 4))
    assert decoded(grey, colour, size=(2, 2)).to_numpy()["a"].shape == (2, 2, 2, 3)
    assert decoded(grey, clear, size=(2, 2))[0]["a"][0, 0].tolist() == [9, 9, 9, 255]
    for first, late in [(grey, colour), (colour, clear)]:
        with pytest.raises(tfr.SchemaError, match="record 40, .* color='rgb'"):
            decoded(*[first] * 40, late, size=(2, 2)).to_numpy()


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_resizing_keeps_sixteen_bits(decoded, libraries, channels, antialias):
    pixels = np.broadcast_to(
        np.array([1000, 2001, 65535, 3], np.uint16)[:channels], (9, 7, channels)
    )
    resized = decoded(png(pixels), size=(4, 5), antialias=antialias)[0]["a"]
    np.testing.assert_array_equal(resized, pixels[:4, :5], strict=True)


def test_a_crop_is_the_middle(decoded):
    pixels = photo(10, 30)
    np.testing.assert_array_equal(
        decoded(png(pixels), size=(10, 10), fit="crop")[0]["a"], pixels[:, 10:20]
    )
    assert decoded(png(pixels), size=(1, 100), fit="crop")[0]["a"].shape == (1, 100, 3)


@pytest.mark.parametrize("fit", ["stretch", "crop"])
@pytest.mark.parametrize("side", [300, 150, 70])
def test_a_large_jpeg_is_decoded_smaller_to_nearly_the_same(decoded, libraries, fit, side):
    content = encoded(photo(1203, 1601), "JPEG", quality=90)
    whole = png(decoded(content)[0]["a"])
    quick, full = decoded(content, whole, size=(side, side), fit=fit).to_numpy()["a"].astype(int)
    assert 0 < np.abs(quick - full).mean() < 1


def test_lists_of_frames_missing_values_and_views(tmp_path):
    frames = [png(photo(6 + n, 8)) for n in range(3)]
    rows = [{"film": frames, "a": frames[1], "id": 0}, {"film": [], "id": 1}, {"id": 2}]
    dataset = tfr.write(tmp_path, rows, compression="gzip").decode_images(size=(4, 5))
    batch = dataset[::-1].to_numpy()
    assert (batch["film"].lengths.tolist(), batch["film"].values.shape) == ([0, 0, 3], (3, 4, 5, 3))
    assert batch["a"].mask.all(axis=(1, 2, 3)).tolist() == [True, True, False]
    np.testing.assert_array_equal(batch["film"][2][1], batch["a"][2])
    assert plain(tfr.write(tmp_path / "copy", dataset)) == plain(dataset)
    with pytest.raises(tfr.SchemaError, match="record 0, feature 'film'.*differ in shape"):
        tfr.Dataset(dataset.files).decode_images()[0]


def test_masks_are_not_blended_and_boxes_get_a_warning(tmp_path):
    dataset, masks = segmented(tmp_path)
    batch = dataset.decode_images(size=(5, 7), color="rgb").to_numpy()
    np.testing.assert_array_equal(batch["mask"], masks[:, 1::3, 1::3], strict=True)
    renamed = dataset.map(lambda batch: {"m": batch["mask"]}).decode_images(size=(5, 7))
    np.testing.assert_array_equal(renamed.to_numpy()["m"], batch["mask"], strict=True)
    with pytest.warns(UserWarning, match="without split=, TFDS's masks"):
        tfr.Dataset(tmp_path / "a/1.0.0").decode_images(size=(5, 7))
    with pytest.warns(UserWarning, match="objects/bbox.*not its boxes"):
        tfr.Dataset(ROOT / "examples/toy_images", split="test").decode_images(
            size=(4, 4), fit="crop"
        )


def sixteen_bit_tiff():
    tags = {256: 1, 257: 1, 258: 16, 259: 1, 262: 2, 273: 8, 277: 3, 278: 1, 279: 6}
    entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
    return b"II*\0" + struct.pack("<I3HH", 14, 200, 1000, 4095, len(tags)) + entries + bytes(4)


def test_depth_is_never_cut(decoded):
    for content in (sixteen_bit_tiff(), b"P6 1 1 65535 " + bytes(6)):
        with pytest.raises(tfr.DecodeError, match="would cut"):
            decoded(content)[0]
    for format in ("TIFF", "PPM", "JPEG2000", "SGI"):
        assert decoded(encoded(photo(4, 4), format))[0]["a"].dtype == np.uint8
    for pixels in (np.full((2, 2), 4095, np.uint16), np.full((2, 2), 0.5, np.float32)):
        found = decoded(encoded(pixels, "TIFF"), size=(2, 2))[0]["a"]
        np.testing.assert_array_equal(found, pixels[..., None], strict=True)


def test_a_jpeg_that_has_lost_data_is_an_error_and_one_with_spare_bytes_is_not(decoded):
    content = encoded(photo(200, 200), "JPEG")
    with pytest.raises(tfr.DecodeError, match="record 0.*Corrupt JPEG"):
        decoded(content[: len(content) // 2] + b"\xff\xd9")[0]
    spare = content[:-2] + bytes(range(1, 99)) + content[-2:]
    assert plain(decoded(spare)) == plain(decoded(content))


@pytest.mark.usefixtures("no_warnings")
def test_the_pixel_limit_holds_before_decoding(decoded, monkeypatch):
    monkeypatch.setattr(form, "decode", None)
    huge = bytearray(png(photo(1, 1)))
    huge[16:24] = struct.pack(">II", 8193, 8192)
    with pytest.raises(tfr.SchemaError, match="record 0.*8192x8193 pixels.*expanded_bytes"):
        decoded(bytes(huge), size=(2, 2))[0]


@pytest.mark.parametrize("size", [1, 4, 64])
def test_the_batches_before_a_bad_image_are_delivered(tmp_path, size):
    good = png(photo(4, 4))
    columns = {"a": [good] * 30 + [b"", good], "b": [good] * 27 + [b"junk"] + [good] * 4}
    dataset, seen = tfr.write(tmp_path, columns, shard_records=5).decode_images(size=(2, 2)), []
    with pytest.raises(tfr.DecodeError, match="00005.*, record 2, feature 'b'") as raised:
        seen.extend(len(batch["a"]) for batch in dataset.batches(size))
    assert (sum(seen), set(seen[:-1]) <= {size}, raised.value.hint) == (27, True, None)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"size": 224}, "height, width"),
        ({"size": (0, 2)}, "at least 1"),
        ({"size": (10**5, 10**5)}, "expanded_bytes"),
        ({"color": "cmyk"}, "color must"),
        ({"fit": "pad", "size": (2, 2)}, "fit must"),
        ({"fit": "crop"}, "needs a size"),
        ({"antialias": False}, "needs a size"),
    ],
)
def test_options_are_checked(decoded, options, words):
    with pytest.raises(ValueError, match=words):
        decoded(png(photo(2, 2)), **options)


def test_all_cores_work_and_none_after_ctrl_c_or_a_break(decoded, monkeypatch, request):
    # A job in the background starts with the signal ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    dataset, real = decoded(*[png(photo(4, 4))] * 400, size=(2, 2)), form.decode
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    before, calls, numbers = set(threading.enumerate()), [], itertools.count()

    def slowly(*arguments, **options):
        calls.append(threading.get_ident())
        if next(numbers) == 60:
            signal.raise_signal(signal.SIGINT)
        time.sleep(0.005)
        return real(*arguments, **options)

    monkeypatch.setattr(form, "decode", slowly)
    batches = dataset.batches(40)
    next(batches)
    assert (len(calls), len(set(calls)), set(threading.enumerate()) <= before) == (40, 4, True)
    with pytest.raises(KeyboardInterrupt):
        dataset.batches(400).__next__()
    assert (len(calls) < 400, set(threading.enumerate()) <= before) == (True, True)


def test_large_images_after_small_ones_are_decoded_a_few_at_a_time(decoded, monkeypatch):
    small, large = (png(np.zeros((side, side, 3), "u1")) for side in (2, 800))
    sizes, column = [], images.DecodeImages._column

    def noted(self, cells, *others):
        sizes.append(cells.contents.count(large))
        return column(self, cells, *others)

    monkeypatch.setattr(images.DecodeImages, "_column", noted)
    batches = decoded(*[small] * 200, *[large] * 30).batches(2, workers=1)
    assert [len(each) for batch in batches for each in batch["a"]] == [2] * 200 + [800] * 30
    assert (max(sizes), sum(sizes)) == (4, 30)


def test_the_limit_holds_for_all_of_a_records_images_unless_they_are_stored_large(decoded):
    blank, real = png(np.zeros((400, 400, 3), "u1")), encoded(photo(400, 400), "JPEG")
    tfr.limits.expanded_bytes = 2_000_000
    rows = iter(decoded([blank] * 4, [real] * 5, [blank] * 5))
    assert [len(next(rows)["a"]) for _ in range(2)] == [4, 5]
    with pytest.raises(tfr.SchemaError, match="record 2.*images take 2,400,000 bytes, over limits"):
        next(rows)
