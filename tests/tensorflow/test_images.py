"""Pixels against TensorFlow's, within the tolerances that the training page states."""

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ROOT
from tests.images import encoded, photo, pillow, png, segmented

ENGINES = ["decoded", "native"]


def dataset_of(folder, files):
    return tfr.write(folder, {"a": list(files)}, overwrite=True)


def difference(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(float) - np.asarray(theirs, float))


def test_pngs_are_exact(tf, tmp_path):
    random = np.random.default_rng(0)
    for dtype in (np.uint8, np.uint16):
        files = [
            png(random.integers(0, np.iinfo(dtype).max, (5, 7, n), dtype)) for n in range(1, 5)
        ]
        if dtype == np.uint8:
            image = pillow.fromarray(photo(9, 9))
            files += [encoded(image.convert(mode), "PNG") for mode in ("P", "1", "RGB")]
            files.append(encoded(image.convert("P"), "PNG", transparency=3))
        for color, channels in [(None, 0), ("rgb", 3)]:
            rows = dataset_of(tmp_path, files).decode_images(color=color)
            for row, content in zip(rows, files, strict=True):
                expected = tf.io.decode_png(content, channels, dtype).numpy()
                np.testing.assert_array_equal(row["a"], expected, strict=True)


@pytest.mark.parametrize(("mode", "most"), [("RGB", 0), ("L", 0), ("CMYK", 1)])
def test_jpegs(tf, tmp_path, mode, most):
    content = encoded(pillow.fromarray(photo(90, 70)).convert(mode), "JPEG")
    dataset = dataset_of(tmp_path, [content])
    accurate = tf.io.decode_jpeg(content, 3, dct_method="INTEGER_ACCURATE")
    assert difference(dataset.decode_images(color="rgb")[0]["a"], accurate).max() <= most
    for color, channels in [("rgb", 3)] + [("grey", 1)] * (mode != "CMYK"):
        ours = dataset.decode_images(color=color)[0]["a"]
        assert difference(ours, tf.io.decode_jpeg(content, channels)).mean() < 3


@pytest.mark.parametrize(("antialias", "opencv"), [(False, True), (False, False), (True, False)])
@pytest.mark.parametrize("size", [(16, 16), (50, 11), (200, 333), (1, 1)])
@pytest.mark.parametrize(("dtype", "channels"), [("u1", 1), ("u1", 3), ("u1", 4), ("u2", 3)])
def test_resizing_is_within_a_level(
    tf, tmp_path, monkeypatch, antialias, opencv, size, dtype, channels
):
    if not opencv:
        monkeypatch.setattr("tfrecord_lite._images.resize.if_installed", lambda name: None)
        monkeypatch.setattr("tfrecord_lite._images.resize._PRODUCT", 2**12)
    pixels = np.random.default_rng(0).integers(0, np.iinfo(dtype).max, (75, 101, channels), dtype)
    ours = dataset_of(tmp_path, [png(pixels)]).decode_images(size=size, antialias=antialias)[0]["a"]
    assert difference(ours, np.rint(tf.image.resize(pixels, size, antialias=antialias))).max() <= 1


def test_a_crop_is_that_of_keras(tf, tmp_path):
    import keras

    pixels = photo(75, 101)
    for size in [(32, 32), (10, 40), (40, 10)]:
        options = {"size": size, "fit": "crop", "antialias": False}
        ours = dataset_of(tmp_path, [png(pixels)]).decode_images(**options)[0]["a"]
        theirs = keras.ops.image.resize(pixels.astype("f4"), size, crop_to_aspect_ratio=True)
        assert difference(ours, np.rint(theirs)).max() <= 1


@pytest.mark.parametrize("side", [299, 150, 64])
def test_a_large_jpeg_is_near(tf, tmp_path, side):
    content = encoded(photo(1203, 1601), "JPEG", quality=90)
    ours = dataset_of(tmp_path, [content]).decode_images(size=(side, side))[0]["a"]
    whole = tf.io.decode_jpeg(content, dct_method="INTEGER_ACCURATE")
    assert difference(ours, tf.image.resize(whole, (side, side), antialias=True)).mean() < 1


@pytest.mark.parametrize(
    "options",
    [{"color": "rgb"}, {"color": "grey", "fit": "crop"}, {"antialias": False, "fit": "crop"}],
)
def test_both_engines_give_one_static_shape(to_dataset, tmp_path, options):
    images = [pillow.fromarray(photo(30 + 7 * n, 50, n)) for n in range(5)]
    kinds = [("RGB", "JPEG"), ("CMYK", "JPEG"), ("L", "JPEG"), ("P", "PNG"), ("RGBA", "PNG")]
    files = [encoded(each.convert(mode), f) for each, (mode, f) in zip(images, kinds, strict=True)]
    pixels = dataset_of(tmp_path, files).decode_images(size=(12, 16), **options)
    for engine in ENGINES:
        pipeline = to_dataset(pixels, 5, x="a", drop_remainder=True, engine=engine)
        assert pipeline.element_spec.shape == (5, *pixels.schema["a"].shape)
        assert difference(pixels.to_numpy()["a"], next(iter(pipeline))).max() <= 2


def test_tfds_images_masks_and_sixteen_bits_with_the_native_engine(to_dataset, tmp_path):
    zoo = tfr.Dataset(ROOT / "tests/data/tfds/toy_zoo", split="train").decode_images()
    masks = segmented(tmp_path)[0].decode_images(size=(7, 9))
    for dataset, name in [(zoo, "png16"), (zoo, "jpeg"), (masks, "mask")]:
        found = next(iter(to_dataset(dataset, 64, x=name, engine="native")))
        np.testing.assert_array_equal(found, dataset.to_numpy()[name], strict=True)


def test_where_a_shape_is_not_static_it_says_why(to_dataset, tmp_path):
    dataset = dataset_of(tmp_path, [png(photo(4, 4))])
    with pytest.warns(UserWarning, match="ragged tensors.*a size"):
        to_dataset(dataset.decode_images(), 1)
    with pytest.raises(ValueError, match="Give decode_images a size"):
        to_dataset(dataset.decode_images(), 1, engine="native")
    with pytest.raises(ValueError, match="mapped or restored"):
        to_dataset(dataset.map(dict), 1, engine="native")
    films = dataset_of(tmp_path, [[png(photo(4, 4))] * 2]).decode_images(size=(2, 2))
    assert to_dataset(films, 1).element_spec["a"].shape.as_list() == [None, 2, 2, 2, 3]
    with pytest.raises(ValueError, match="one image"):
        to_dataset(films, 1, engine="native")


@pytest.mark.parametrize("engine", ENGINES)
def test_neither_engine_cuts_an_image_silently(tf, to_dataset, tmp_path, engine):
    tfr.limits.expanded_bytes = 4 * 100
    good, frames = png(photo(4, 4)), [pillow.fromarray(photo(4, 4, n)) for n in range(2)]
    for bad in (
        encoded(frames[0], "PNG", save_all=True, append_images=frames[1:]),
        b"",
        png(np.zeros((4, 4, 3), "u2")),
        png(np.zeros((4, 4, 4), "u1")),
        png(photo(11, 11)),
    ):
        pixels = dataset_of(tmp_path, [good] * 32 + [bad]).decode_images(size=(2, 2))
        with pytest.raises(tf.errors.OpError, match=r"feature \\?'a"):
            list(to_dataset(pixels, 8, engine=engine))


@pytest.mark.parametrize("color", ["grey", "rgb", None])
@pytest.mark.parametrize("mode", ["L", "P", "RGB", "RGBA"])
def test_gamma_and_colour_chunks_change_neither_engine(to_dataset, tmp_path, mode, color):
    from PIL import ImageCms, PngImagePlugin

    def with_chunks(**chunks):
        info = PngImagePlugin.PngInfo()
        for name, content in chunks.items():
            info.add(name.encode(), content)
        return encoded(image, "PNG", pnginfo=info)

    noise = np.random.default_rng(0).integers(0, 256, (9, 9, 4), np.uint8)
    image = pillow.fromarray(noise if mode == "RGBA" else noise[..., :3]).convert(mode)
    gamma = (45455).to_bytes(4, "big")
    wide = np.array([31270, 32900, 70800, 29200, 17000, 79700, 13100, 4600], ">u4").tobytes()
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    files = [
        with_chunks(),
        with_chunks(sRGB=b"\0", gAMA=gamma),
        with_chunks(gAMA=(20000).to_bytes(4, "big")),
        with_chunks(gAMA=gamma, cHRM=wide),
        encoded(image, "PNG", icc_profile=profile),
    ]
    pixels = dataset_of(tmp_path, files).decode_images(size=(9, 9), color=color)
    decoded, native = (next(iter(to_dataset(pixels, 5, engine=e)))["a"].numpy() for e in ENGINES)
    assert (decoded == decoded[0]).all() and (native == native[0]).all()
    assert difference(decoded, native).max() <= (color == "grey")
