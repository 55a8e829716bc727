"""A file's own meaning is kept or named, and things that only look alike are not merged."""

import gc
import importlib.util
import os
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import tfrecord_lite as tfr
from tests.helpers import plain, python
from tfrecord_lite import sources

NETCDF = """
import netCDF4, numpy as np
with netCDF4.Dataset("a.nc", "w") as file:
    file.title = "soil"
    file.createDimension("time", 3), file.createDimension("x", 2)
    grid = file.createVariable("grid", "i2", ("time", "x"), fill_value=-1)
    grid.setncatts({"scale_factor": 0.25, "add_offset": 10.0, "units": "K"})
    grid[:] = np.ma.array([[10, 12.5], [10, 11], [9, 10]], mask=[[0, 0], [1, 0], [0, 0]])
    count = file.createVariable("count", "i8", ("time",), fill_value=-9)
    count[:] = np.ma.array([2**60 + 1, 0, 5], mask=[0, 1, 0])
    level = file.createVariable("level", "i1", ("time",))
    level._Unsigned = "true"
    level[:] = np.uint8([200, 1, 2])
    file.createVariable("partly", "f4", ("time",))[:2] = [1, 2]
    ranged = file.createVariable("ranged", "i2", ("time",))
    ranged[:] = [1, 2, 99]
    ranged.setncatts({"valid_range": np.int16([0, 9]), "add_offset": 1.7e9})
    scalar = file.createVariable("scalar", "i2")
    scalar.scale_factor = 0.5
    scalar[...] = 10
"""


@pytest.mark.process
def test_netcdf(run):
    if not importlib.util.find_spec("netCDF4"):
        pytest.skip("could not import netCDF4")
    python("-c", NETCDF, check=True)  # Its HDF5 library must not meet h5py's.
    told = run("convert a.nc -o stored").err
    assert all(
        word in told for word in ("scale_factor", "_FillValue", "unwritten", "--conventions")
    )
    assert "warning" not in run("convert a.nc -o quiet --no-conventions").err
    assert plain(tfr.Dataset("quiet")) == plain(tfr.Dataset("stored"))
    assert "'ranged': values were rounded" in run("convert a.nc -o rounded --conventions").err
    line = "convert a.nc -o meant --conventions --shard-records 2 --cast ranged=float64"
    assert "warning" not in run(line).err
    meant = tfr.Dataset("meant")
    assert plain(meant.to_numpy()) == {
        "grid": [[10, 12.5], ["nan", 11], [9, 10]],
        "count": [2**60 + 1, None, 5],
        "level": [200, 1, 2],
        "partly": [1, 2, None],
        "ranged": [1_700_000_001, 1_700_000_002, None],
    }
    assert meant.metadata["scalars"] == {"scalar": 10}
    attributes = meant.metadata["attributes"]
    assert (attributes["/"], attributes["grid"]["units"]) == ({"title": "soil"}, "K")


def test_matlab(run):
    values = {
        "X": ("double", np.arange(24.0).reshape(4, 3, 2)),
        "ok": ("logical", np.uint8([[1], [0], [0], [1]])),
        "name": ("char", np.uint16([[ord(c) for c in word] for word in ("a ", "bé", "c ", "d ")])),
        "rate": ("double", np.array([[2.5]])),
    }
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, (kind, array) in values.items():
            file[name] = array.T
            file[name].attrs["MATLAB_class"] = np.bytes_(kind)
    assert "--conventions" in run("convert a.mat -o out", 1).err
    run("convert a.mat -o out --conventions")
    dataset = tfr.Dataset("out")
    assert plain(dataset[1]) == {"X": values["X"][1][1].tolist(), "ok": [False], "name": "bé"}
    assert (len(dataset), dataset.metadata["scalars"]) == (4, {"rate": 2.5})


@pytest.mark.parametrize(
    "other", ["time", "nowhere", "references", "huge", "filter", "blosc", "object"]
)
def test_an_hdf5_dataset_stops_a_conversion_only_if_it_is_chosen(run, other):
    with h5py.File("a.h5", "w") as file:
        file["x"] = np.arange(3)
        space = h5py.h5s.create_simple((3,))
        h5py.h5d.create(file.id, b"time", h5py.h5t.UNIX_D32LE, space)
        h5py.h5d.create(file.id, b"scalar", h5py.h5t.UNIX_D32LE, h5py.h5s.create(h5py.h5s.SCALAR))
        file["nowhere"] = h5py.ExternalLink("absent.h5", "x")
        file["references"] = np.array([file["x"].ref] * 3, h5py.ref_dtype)
        file.create_dataset("huge", (3, 2**40), "u1", chunks=(1, 1024))
        data = file.create_dataset(
            "filter", (3,), "i4", compression=39999, allow_unknown_filter=True
        )
        data.id.write_direct_chunk((0,), bytes(32))
        data = file.create_dataset(
            "blosc", (3,), "i4", compression=32001, allow_unknown_filter=True
        )
        data.id.write_direct_chunk((0,), bytes(32))
        file[b"caf\xe9"] = np.arange(3)
        file["object"] = np.uint32([3707764736, 2, 1])
        file["object"].attrs.update(MATLAB_class="string", MATLAB_object_decode=3)
    run("convert a.h5 -o out --select x")
    assert f"feature {other!r}" in run(f"convert a.h5 -o other --select x,{other}", 1).err


def test_a_member_of_an_npz_stops_a_conversion_only_if_it_is_chosen(run):
    np.savez("a.npz", x=np.arange(3), objects=np.array([{}], object))
    with zipfile.ZipFile("a.npz", "a") as archive:
        archive.writestr("broken.npy", b"\x93NUMPY\x01\x00\x02\x00{'")
    run("convert a.npz -o out --select x")
    assert "broken" in run("convert a.npz -o other --select x,broken", 1).err


@pytest.mark.process
def test_the_hint_for_a_plugin_filter_works(run):
    pytest.importorskip("hdf5plugin")
    code = "import h5py, hdf5plugin; h5py.File('a.h5', 'w').create_dataset("
    python("-c", code + "'x', data=[7] * 999, **hdf5plugin.Blosc())", check=True)
    hidden = (
        "import sys; sys.modules['hdf5plugin'] = None; import tfrecord_lite._cli as c; c.main()"
    )
    assert "pip install hdf5plugin" in python("-c", hidden, "convert", "a.h5", "-o", "d").stderr
    python("-m", "tfrecord_lite", "convert", "a.h5", "-o", "d", check=True)
    assert tfr.Dataset("d")[998] == {"x": 7}


def test_every_merge_has_the_one_rule_for_metadata(run):
    first = tfr.write("a", {"x": [1]}, metadata={"same": 1, "differs": 1, "class_names": ["p"]})
    second = tfr.write(
        "b", {"x": [2]}, metadata={"same": 1, "differs": 2, "one": 3, "class_names": ["p", "q"]}
    )
    run("convert a b -o converted")
    run("convert p=a q=b -o joined")
    run("repair a b -o repaired")
    tfr.write("concat", sources.concat([first, second]))
    for paths in (["a", "b"], "converted", "joined", "repaired", "concat"):
        expected = {"same": 1, "differs": [1, 2], "one": 3, "class_names": ["p", "q"]}
        assert tfr.Dataset(paths).metadata == expected


def test_different_classes_are_never_merged(run):
    for name, classes in (("a", ["cat", "dog"]), ("b", ["dog", "fox"])):
        tfr.write(name, {"x": [1], "label": [0]}, metadata={"class_names": classes})
    for line in ("convert", "convert --shuffle", "convert --split p=1", "repair", "export"):
        out = "out.h5" if line == "export" else "out"
        assert "different classes" in run(f"{line} a b -o {out}", 1).err.splitlines()[-1]
    with pytest.warns(UserWarning, match="different classes"):
        tfr.Dataset(["a", "b"])
    assert "warning" not in run("convert a b -o out --select x").err


def test_two_features_never_get_one_name(run):
    np.savez("a.npz", **{"t": np.zeros(2, [("a", "i4")]), "t/a": [1, 2], "x": [3, 4]})
    assert "'t/a': two features" in run("convert a.npz -o out", 1).err
    run("convert a.npz -o out --select x")
    tfr.write("d", {"=a": [1], "'=a": [2], "b": [None], "b_missing": [1]})
    assert "two features" in run("export d -o d.csv", 1).err
    assert "'b_missing'" in run("export d -o d.npz", 1).err
    Path("s.json").write_text('{"b": {"dtype": "int64"}}')
    Path("a.jsonl").write_text('{"a": 1, "b": 2}')
    assert "two features" in run("convert a.jsonl -o no --rename a=b --schema s.json", 1).err
    frame = pd.DataFrame({"id": [1, 2]}, index=pd.Index([3, 4], name="id"))
    with pytest.warns(UserWarning, match="index 'id' is left out"):
        tfr.write("frame", frame)


def test_a_struct_field_and_a_column_of_one_name(run):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table({"p": [{"x": 1}], "p/x": [2], "y": [3]}), "a.parquet")
    assert "'p/x': two features" in run("convert a.parquet -o out", 1).err
    run("convert a.parquet -o out --select y")


@pytest.fixture
def pictures(run):
    pillow = pytest.importorskip("PIL.Image")

    def save(*names):
        for name in names:
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            pillow.new("L", (2, 2)).save(name)

    return save


def test_split_folders_are_not_classes(run, pictures):
    pictures("a/seg_train/cat/1.png", "a/Test/cat/2.png", "b/train/1.png", "b/val/2.png")
    pictures("vehicles/train/1.png", "vehicles/bus/2.png")
    assert f"as in a{os.sep}Test" in run("convert a -o out", 1).err
    assert "warning" not in run("convert a/Test -o out").err + run("convert vehicles -o v").err
    assert "warning" not in run("convert a -o unlabelled --select image").err
    assert "look like splits" in run("convert b -o flat").err
    assert "two features" in run("convert x=b/train x_width=b/train -o no --decode", 1).err


@pytest.mark.parametrize(
    ("cells", "code", "words"),
    [
        ("1.png 2.png 10.png", 0, ""),
        ("1.png 10.png 2.png", 1, "row 1 of 'meta' has 10.png"),
        (r"x\2.JPG x\1.JPG x\10.JPG", 1, "row 0"),
        ("7.png 8.png 9.png", 0, "beside the image 1.png"),
        ("2 1 10", 0, "beside the image 1.png"),
        ("010 001 002", 1, "row 0"),
        ("2 2 1", 0, ""),
        ("cat dog cat", 0, ""),
    ],
)
def test_a_table_beside_images(run, pictures, cells, code, words):
    pictures("images/1.png", "images/2.png", "images/10.png")
    Path("t.csv").write_text("\n".join(["file", *cells.split()]))
    told = run("convert image=images meta=t.csv -o out", code).err
    assert words in told if words else "warning" not in told


def test_a_table_tells_equal_names_apart_by_their_folders(pictures):
    pictures("pets/cat/1.png", "pets/dog/1.png")
    with pytest.raises(tfr.SchemaError, match="row 0"):
        sources.join({"": sources.images("pets"), "t": {"path": ["dog/1.png", "cat/1.png"]}})


def test_a_label_counts_under_any_name(run):
    for name, classes in (("a", ["cat", "dog"]), ("b", ["cat", "emu"])):
        tfr.write(name, {"x": [0.5], "y": [1]}, metadata={"class_names": classes})
    assert "different classes" in run("convert a b -o out --select y", 1).err
    run("convert a b -o out --select x")
    assert tfr.Dataset("out").metadata == {}


def test_an_hdf5_file_is_free_again_after_a_write(run):
    gc.disable()
    try:
        for number in range(2):
            with h5py.File("a.h5", "w") as file:
                file["g/x"] = [number]
            assert tfr.write("d", sources.hdf5("a.h5"), overwrite=True)[0] == {"g/x": number}
    finally:
        gc.enable()


def test_hdf5_links_that_multiply_or_lead_nowhere(run):
    with h5py.File("a.h5", "w") as file:
        file["g0/x"] = [1]
        for level in range(1, 13):
            file[f"g{level}/a"] = file[f"g{level}/b"] = file[f"g{level - 1}"]
        layout = h5py.VirtualLayout((1,), "i8")
        layout[:] = h5py.VirtualSource("gone.h5", "x", (1,))
        file.create_virtual_dataset("v", layout)
    assert "256 paths" in run("convert a.h5 -o out", 1).err
    assert "gone.h5, which is absent" in run("convert a.h5 -o out --select g0/x,v").err


def test_what_pandas_keeps_in_a_parquet_files_metadata(run):
    pytest.importorskip("pyarrow")
    columns = {"a": [1, 2, 3], "month": pd.period_range("2020-01", periods=3, freq="M")}
    pd.DataFrame(columns, index=pd.RangeIndex(10, 16, 2, name="id")).to_parquet("a.parquet")
    assert "pandas.period" in run("convert a.parquet -o out --shard-records 2").err
    assert [(row["id"], row["a"]) for row in tfr.Dataset("out")] == [(10, 1), (12, 2), (14, 3)]
    run("convert a.parquet -o alone --select id")
    assert plain(tfr.Dataset("alone").to_numpy()) == {"id": [10, 12, 14]}
