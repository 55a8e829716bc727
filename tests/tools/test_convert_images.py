"""`convert`'s image options, on each kind of source that can hold encoded images."""

import io
import re
import warnings
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import tfrecord_lite as tfr
from tests.helpers import ROOT, foreign_file, plain
from tests.images import encoded, photo, pillow, png, segmented

FILES = [encoded(photo(12 + n, 20, n), "PNG" if n % 2 else "JPEG") for n in range(9)]
KINDS = ["tfrecord", "gzip", "parquet", "pickle", "memory", "folder"]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def source(kind, files):
    """Return a source, options for it, its feature of images, and where image 4 is."""
    columns = {"image": list(files), "id": np.arange(len(files))}
    if kind == "folder":
        Path("in").mkdir()
        for number, content in enumerate(files):
            Path(f"in/{number}.jpg").write_bytes(content)
        return "in", {}, "image", "4.jpg"
    if kind == "parquet":
        pytest.importorskip("pyarrow")
        cells = [{"bytes": content, "path": "x"} for content in files]
        pd.DataFrame(columns | {"image": cells}).to_parquet("in.parquet", row_group_size=4)
        return "in.parquet", {}, "image/bytes", "in.parquet, record 4"
    if kind == "pickle":
        pd.DataFrame(columns).to_pickle("in.pkl")
        return "in.pkl", {"allow_pickle": True}, "image", "in.pkl, record 4"
    if kind == "memory":
        return columns, {}, "image", "record 4"
    tfr.write("in", columns, shard_records=3, compression="gzip" if kind == "gzip" else None)
    return "in", {}, "image", "00001.*, record 1"


def reference(files, **options):
    dataset = tfr.write("reference", {"a": list(files)}, overwrite=True)
    return [row["a"].tolist() for row in dataset.decode_images(**options)]


@pytest.mark.parametrize("kind", KINDS[:-1])
@pytest.mark.parametrize("workers", [1, pytest.param(2, marks=pytest.mark.process)])
def test_pixels_are_those_of_decode_images(kind, workers):
    given, options, name, _ = source(kind, FILES)
    options |= {"overwrite": True, "workers": workers, "shard_records": 4}
    for ours, theirs in [
        ({"decode": True}, {}),
        ({"resize": {"image": (6, 5)}, "fit": "crop"}, {"size": (6, 5), "fit": "crop"}),
        ({"color": "grey"}, {"color": "grey"}),
    ]:
        schema = tfr.convert(given, dry_run=True, **options, **ours)
        for declared in (None, schema):
            dataset = tfr.convert(given, "out", schema=declared, **options, **ours)
            assert [row[name].tolist() for row in dataset] == reference(FILES, **theirs)
            assert dataset.schema == schema


@pytest.mark.parametrize("kind", KINDS)
def test_resized_images_are_stored_as_files_again(kind):
    given, options, name, _ = source(kind, FILES)
    options |= {"resize": (8, 8), "overwrite": True}
    lossless = tfr.convert(given, "out", image_format="png", **options)
    assert [row[name].tolist() for row in lossless.decode_images()] == reference(FILES, size=(8, 8))
    sizes = []
    for quality in (20, None, 100):
        files = tfr.convert(
            given, "out", image_format="jpeg", quality=quality, **options
        ).to_numpy()
        images = [pillow.open(io.BytesIO(content)) for content in files[name]]
        assert {(image.format, image.size) for image in images} == {("JPEG", (8, 8))}
        sizes.append(sum(map(len, files[name])))
    assert sizes[0] < sizes[1] < sizes[2]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "job",
    [
        {},
        pytest.param({"resize": (4, 4), "workers": 2}, marks=pytest.mark.process),
        {"image_format": "png"},
        {"decode": True, "shuffle": True},
    ],
)
def test_bad_images_are_errors_or_are_skipped_and_reported(kind, job):
    files = [b"", *FILES[1:4], FILES[5][:-40], *FILES[5:8], b"<html>"]
    given, options, name, place = source(kind, files)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", tfr.CorruptionWarning)
        kept = tfr.convert(given, "out", skip_bad_images=True, shard_records=2, **options, **job)
    told = [str(each.message) for each in caught if each.category is tfr.CorruptionWarning]
    assert (len(told), told[-1]) == (4, "3 of 9 records are skipped for a bad image.")
    assert re.search(f"{place}, feature '{name}': .*truncated", told[1])
    numbers = [int(row["name" if kind == "folder" else "id"]) for row in kept]
    assert sorted(numbers) == [1, 2, 3, 5, 6, 7]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("job", [{"resize": (4, 4)}, {"image_format": "png"}])
def test_a_bad_image_names_its_place_and_the_option(kind, job):
    given, options, _, place = source(kind, [*FILES[:4], FILES[5][:-40], FILES[5]])
    with pytest.raises(tfr.DecodeError, match=f"{place}.*truncated.*skip_bad_images=True"):
        tfr.convert(given, "out", shard_records=3, **options, **job)


def test_a_bad_image_takes_what_is_beside_it_along(run):
    for folder, bad in [("a", 1), ("b", 3)]:
        for number in range(5):
            path = Path(folder, "xy"[number > 1], f"{number}.png")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"" if number == bad else FILES[number])
    tfr.write("first", {"n": [0, 1], "picture": FILES[:2]})
    tfr.write("rest", {"n": [2, 3, 4], "picture": [FILES[2], FILES[3], b"?"]})
    line = "convert a=a b=b t=first t=rest -o out --resize a=4x4"
    assert "--skip-bad-images" in run(line, 1).err
    assert "3 of 5 records" in run(f"{line} --skip-bad-images").err
    rows = [(row["name"], row["label"], row["t/n"], row["t/picture"]) for row in tfr.Dataset("out")]
    assert rows == [("0", 0, 0, FILES[0]), ("2", 1, 2, FILES[2])]


@pytest.mark.filterwarnings("ignore::tfrecord_lite.CorruptionWarning")
def test_skipping_everything_is_an_error():
    with pytest.raises(tfr.DecodeError, match="none is left"):
        tfr.convert(source("folder", [b"", b""])[0], "out", skip_bad_images=True)


def test_a_tfds_folder_shrinks_with_its_masks_depths_and_frames_whole():
    zoo = tfr.Dataset(ROOT / "tests/data/tfds/toy_zoo", split="train")
    small = tfr.convert(zoo, "out", resize=(5, 6), image_format="png")
    assert plain(small.decode_images()) == plain(zoo.decode_images(size=(5, 6)))
    assert small.class_names == zoo.class_names
    dataset, masks = segmented(Path())
    lossy = tfr.convert(dataset, "lossy", image_format="jpeg")
    assert lossy[0]["image"].startswith(b"\xff\xd8")
    np.testing.assert_array_equal(lossy.decode_images(size=(15, 21)).to_numpy()["mask"], masks)


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bits_and_transparency_are_kept_or_refused(channels):
    pixels = np.random.default_rng(0).integers(0, 2**16, (3, 4, channels), np.uint16)
    folder = source("folder", [png(pixels)])[0]
    np.testing.assert_array_equal(tfr.convert(folder, "a", decode=True)[0]["image"], pixels)
    assert tfr.convert(folder, "b", resize=(2, 2))[0]["image"].dtype == np.uint16
    again = tfr.convert(folder, "c", image_format="png").decode_images()
    np.testing.assert_array_equal(again[0]["image"], pixels, strict=True)
    with pytest.raises(tfr.SchemaError, match="0.jpg.*cannot hold uint16"):
        tfr.convert(folder, "d", image_format="jpeg")
    with pytest.raises(tfr.SchemaError, match="transparency.*color='rgb'"):
        tfr.convert({"a": [png(np.zeros((2, 2, 4), np.uint8))]}, "d", image_format="jpeg")


def test_a_folders_pixels_are_pillows_bicubic_ones():
    folder = source("folder", FILES)[0]
    for fit in ("stretch", "crop"):
        dataset = tfr.convert(folder, fit, resize=(6, 6), fit=fit)
        image = pillow.open(io.BytesIO(FILES[0]))
        expected = (image.crop((4, 0, 16, 12)) if fit == "crop" else image).resize((6, 6))
        np.testing.assert_array_equal(dataset[0]["image"], np.asarray(expected))


def test_hdf5_and_features_that_describe_the_old_image():
    with h5py.File("in.h5", "w") as file:
        file["image"] = np.array([FILES[0]])
    assert tfr.convert("in.h5", "a", resize=(2, 3))[0]["image"].shape == (2, 3, 3)
    foreign_file(Path("in.tfrecord"), [{"image/encoded": FILES[0], "image/height": 12, "other": 1}])
    with pytest.warns(UserWarning, match=r"\['image/height'\] still describe"):
        tfr.convert("in.tfrecord", "b", resize=(2, 3))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--resize other=2x2", "the images are ['image']"),
        ("--fit crop", "needs a size"),
        ("--image-format gif", "jpeg or png"),
        ("--image-format png --decode", "Choose one"),
        ("--image-format png --quality 9", "needs --image-format jpeg"),
        ("--image-format jpeg --quality 0", "at least 1"),
        ("--image-format jpeg --quality 101", "at most 100"),
        ("--select id --decode", "no feature holds encoded images"),
    ],
)
def test_an_option_that_would_do_nothing_is_refused(run, flags, words):
    assert words in run(f"convert {source('tfrecord', FILES)[0]} -o out {flags}", 2).err


def test_images_of_two_depths_are_not_bad_and_each_keeps_its_own():
    pixels = [np.full((2, 2, 1), 200, dtype) for dtype in ("u1", "u2", "u1")]
    for files in (pixels, pixels[1:]):
        options = {"image_format": "png", "skip_bad_images": True, "overwrite": True}
        again = tfr.convert({"a": list(map(png, files))}, "out", **options)
        for number, expected in enumerate(files):
            found = again[number:].decode_images()[0]["a"]
            np.testing.assert_array_equal(found, expected, strict=True)
