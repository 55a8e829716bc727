import os
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.images import encoded, photo, pillow, png

CLASSES = np.zeros((40, 40), np.uint8)
CLASSES[5:25, 5:25], CLASSES[30:, :9] = 15, 255
SMALL = np.array(pillow.fromarray(CLASSES).resize((16, 16), pillow.Resampling.NEAREST))[..., None]


def with_palette():
    image = pillow.fromarray(CLASSES).convert("P")
    image.putpalette(np.random.default_rng(0).integers(0, 256, 768, np.uint8).tobytes())
    return encoded(image, "PNG")


MASKS = {
    "grey": png(CLASSES[..., None]),
    "palette": with_palette(),
    "16 bits": png(CLASSES[..., None].astype(np.uint16)),
}
PHOTO = encoded(photo(40, 40), "JPEG")


def folders(mask):
    for name, content in (("photos/a.jpg", PHOTO), ("masks/a.png", mask)):
        os.makedirs(os.path.dirname(name))
        Path(name).write_bytes(content)


@pytest.mark.parametrize("kind", MASKS)
def test_a_named_mask_keeps_its_classes(kind):
    dataset = tfr.write("a", {"image": [PHOTO, PHOTO], "m": [MASKS[kind], None]})
    for names in (None, "image"):
        rows = list(dataset.decode_images(names, size=(16, 16), color="rgb", masks=["m"]))
        assert np.array_equal(rows[0]["m"], SMALL) and rows[1]["m"] is None
        assert rows[0]["image"].shape == (16, 16, 3)
    assert np.array_equal(dataset.decode_images(masks="m")[0]["m"][..., 0], CLASSES)


@pytest.mark.parametrize("key", ["image/object/mask", "image/segmentation/class/encoded"])
def test_the_usual_keys_need_no_naming(key):
    dataset = tfr.write("a", {key: [[MASKS["grey"]] * 2, []]})
    for small in (dataset.decode_images(size=(16, 16)), tfr.convert("a", "b", resize=(16, 16))):
        assert np.array_equal(small[0][key], [SMALL] * 2)


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize(
    "source", ["image=photos m=masks", "records", "t.csv --load m=masks/{id}.png"]
)
def test_convert_never_blends_one_nor_does_a_later_reader(run, kind, source):
    folders(MASKS[kind])
    tfr.write("records", {"image": [PHOTO], "m": [MASKS[kind]]})
    Path("t.csv").write_text("id,n\na,1\n")
    for number, more in enumerate(["--resize 16x16 --color rgb", "--image-format jpeg", ""]):
        assert "warning" not in run(f"convert {source} -o {number} --mask m {more}").err
        dataset = tfr.Dataset(str(number))
        dataset = dataset.decode_images("m", size=(16, 16)) if number else dataset
        assert np.array_equal(dataset[0]["m"], SMALL)


def test_blending_what_looks_like_a_mask_gives_a_warning(run):
    folders(MASKS["palette"])
    dataset = tfr.write("a", {"m": [MASKS["grey"]]})
    for blend in (
        lambda: dataset.decode_images(size=(16, 16)),
        lambda: tfr.convert("a", "b", image_format="jpeg"),
        lambda: tfr.sources.images("masks", size=(16, 16)),
    ):
        with pytest.warns(UserWarning, match="looks like a mask"):
            blend()
    dataset.decode_images(size=(40, 40))
    grey = png(photo(40, 40)[..., :1])
    tfr.write("c", {"image": [PHOTO], "label": [grey]}).decode_images(size=(16, 16))
    assert "the images are ['m']" in run("convert a -o d --mask n", 2).err
    with pytest.raises(tfr.SchemaError, match="no such feature"):
        dataset.decode_images(masks=["n"])


def test_a_palette_mask_in_an_append_and_in_tfds():
    tfr.write("a", columns := {"m": [MASKS["palette"]], "id": np.arange(1)})
    marked = tfr.convert(columns, "a", append=True, mask="m")
    assert np.array_equal(marked.decode_images(size=(16, 16))[0]["m"], SMALL)
    with pytest.warns(UserWarning, match="no mask in TFDS"):
        tfr.export(marked, "tfds/1.0.0", format="tfds")
    named = tfr.Dataset("tfds", split="train").decode_images(size=(16, 16), masks="m")
    assert np.array_equal(named[0]["m"][..., :1], SMALL)
