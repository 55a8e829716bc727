"""Work grows with the job: these count what is read, since times belong in the benchmarks."""

import json
import pickle
import zipfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import foreign_file, ids, tree
from tests.layouts import bytes_read, stored_bytes
from tfrecord_lite import Feature, sources
from tfrecord_lite._convert.recipe import Recipe
from tfrecord_lite._dataset.files.shard import Shard
from tfrecord_lite._dataset.random_access import RandomReader
from tfrecord_lite._source import hdf5_array
from tfrecord_lite._source.any_data import as_source
from tfrecord_lite._source.chunks import chunk_bytes

LARGE = 2**19


@pytest.fixture
def count(tmp_path, monkeypatch):
    """Counts the calls of a method, or the sizes of its results."""
    monkeypatch.chdir(tmp_path)
    counts = Counter()

    def count(owner, name, size=lambda result: 1):
        original = getattr(owner, name)

        def counted(*arguments, **options):
            result = original(*arguments, **options)
            counts[name] += size(result)
            return result

        monkeypatch.setattr(owner, name, counted)
        return counts

    return count


class Lazy:
    def __init__(self, cells):
        self.cells = cells

    def __len__(self):
        return len(self.cells)

    def __getitem__(self, rows):
        return self.cells[rows]


def vlen_hdf5(cells):
    with h5py.File("a.h5", "w") as file:
        dataset = file.create_dataset("x", (len(cells),), h5py.vlen_dtype("u1"))
        for row, cell in enumerate(cells):
            dataset[row] = np.frombuffer(cell, "u1")
    return sources.hdf5("a.h5")


def dictionary_parquet(cells):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table({"x": cells[:1] + [bytes(LARGE // 16)] * 4000}), "a.parquet")
    return sources.parquet("a.parquet")


def image_folder(cells):
    Path("in").mkdir()
    for number, cell in enumerate(cells):
        Path(f"in/{number}.png").write_bytes(b"\x89PNG\r\n\x1a\n" + cell)
    return sources.images("in")


@pytest.mark.parametrize(
    "make",
    [
        lambda cells: {"x": cells},
        lambda cells: {
            "x": tfr.Ragged(np.zeros(sum(map(len, cells)), "u1"), np.cumsum([0, *map(len, cells)]))
        },
        lambda cells: {"x": Lazy(cells)},
        lambda cells: ({"x": [b""] * 100 + [cell]} for cell in cells),
        lambda cells: Recipe(constants={"k": "x" * LARGE}).applied_to(as_source({"n": range(201)})),
        lambda cells: sources.join(
            {"x": tfr.write("d", {"x": cells}), "n": {"n": range(len(cells))}}
        ),
        vlen_hdf5,
        dictionary_parquet,
        image_folder,
    ],
)
def test_small_first_rows_do_not_size_the_chunks(count, make):
    sizes = [chunk_bytes(c) for c in as_source(make([b"a"] * 400 + [bytes(LARGE)] * 200)).chunks()]
    assert sum(sizes) > 200 * LARGE
    assert max(sizes) <= 65 * LARGE


class Remote(ThreadPoolExecutor):
    """As on a cluster, each call gets its own copy of everything."""

    def submit(self, function, *arguments):
        return super().submit(function, *pickle.loads(pickle.dumps(arguments)))


def test_a_member_is_read_once_for_all_its_fields_and_tasks(count):
    table = np.zeros(2000, [("a", "f4", (1000,)), ("id", "i8"), ("c", "u1")])
    table["id"] = np.arange(2000)
    np.savez_compressed("a.npz", t=table)
    counts = count(zipfile.ZipExtFile, "read", len)
    tfr.write("here", sources.npz("a.npz"), shard_records=2)
    assert counts.pop("read") < 1.1 * table.nbytes
    with Remote(2) as executor:
        tfr.write("there", sources.npz("a.npz"), shard_records=2, workers=executor)
    assert counts["read"] < 40 * table.nbytes  # For 64 groups, and not for 1,000 tasks.
    assert tree("here") == tree("there")


def test_threads_do_not_share_a_place_in_a_member(count):
    np.savez("a.npz", id=np.arange(50_000))
    with ThreadPoolExecutor(8) as threads:
        dataset = tfr.write("d", sources.npz("a.npz"), shard_records=500, workers=threads)
    assert ids(dataset.batches(9999)) == list(range(50_000))


@pytest.mark.parametrize("matlab", [False, True])
@pytest.mark.parametrize("chunks", [(250, 2, 3), (600, 1, 1), None])
def test_tall_hdf5_chunks_are_read_once(count, monkeypatch, chunks, matlab):
    monkeypatch.setattr(hdf5_array, "_BAND_BYTES", 1000)
    monkeypatch.setattr(hdf5_array, "_BLOCK_BYTES", 20_000)
    values, step = np.arange(600 * 35, dtype="i4").reshape(600, 7, 5), -1 if matlab else 1
    with h5py.File("a.h5", "w") as file:
        file.create_dataset(
            "x", data=values.T if matlab else values, chunks=chunks and chunks[::step]
        )
        file["x"].attrs.update({"MATLAB_class": "int32"} if matlab else {})
    counts = count(hdf5_array.Hdf5Array, "_read_block", np.size)
    dataset = tfr.write("d", sources.hdf5("a.h5", conventions=True), shard_records=70)
    np.testing.assert_array_equal(dataset.to_numpy()["x"], values)
    assert counts["_read_block"] <= values.size + 35


def varying(path, **options):
    columns = {"id": np.arange(3000), "v": [[1] * (n % 5 + 1) for n in range(3000)]}
    return tfr.write(path, columns, shard_records=1000, **options)


@pytest.mark.parametrize("shuffled", [False, True])
def test_a_copy_reads_no_shard_again_for_each_task(count, shuffled):
    varying("d")
    order = np.random.default_rng(0).permutation(3000) if shuffled else np.arange(3000)
    count(Shard, "_read")
    counts = count(RandomReader, "_read_window")
    copy = tfr.write("copy", tfr.Dataset("d").select(order), shard_records=50)
    assert counts == {"_read": 3, "_read_window": 1 if shuffled else 60}
    assert ids(copy.batches(999)) == order.tolist()


@pytest.mark.process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_reordered_copy_inflates_once(count, compression):
    tfr.limits.window_bytes = 20_000
    order = np.random.default_rng(0).integers(0, 3000, 2500)
    view = varying("d", compression=compression).select(order)
    counts = count(RandomReader, "_gather_compressed")
    copy = tfr.write("copy", view, shard_records=100)
    assert counts["_gather_compressed"] < 20  # Each window would take from all three shards.
    assert ids(copy.batches(999)) == order.tolist()
    tfr.write("by workers", view, shard_records=100, workers=2)
    assert tree("copy") == tree("by workers")


@pytest.mark.parametrize("options", [{}, {"standardize": ["x"]}, {"split": {"a": 0.5, "b": 0.5}}])
def test_a_shuffled_copy_reads_each_byte_a_few_times_at_any_size(count, monkeypatch, options):
    tfr.limits.window_bytes, passes = 2**16, []
    for rows in (12_000, 48_000):
        dataset = tfr.write(f"in{rows}", {"id": np.arange(rows), "x": np.arange(rows, dtype="f4")})
        with bytes_read(monkeypatch) as read:
            copy = tfr.convert(dataset, f"out{rows}", shuffle=True, seed=4, **options)
        passes.append(sum(read) / stored_bytes(dataset))
    assert passes[1] < min(1.1 * passes[0], 12)
    part = dataset.split([0.5, 0.5], seed=4)[1] if "split" in options else dataset
    expected = ids(part.batches(999, shuffle=True, seed=4))
    assert ids((copy["b"] if "split" in options else copy).batches(999)) == expected
    assert not list(Path().rglob("*.staging"))


@pytest.mark.parametrize("suffix", ["h5", "npz", "csv", "jsonl"])
def test_an_export_reads_no_more_for_more_features(run, count, suffix):
    tfr.write("d", {f"f{n}": [b"a", b"b"] for n in range(30)})
    counts = count(Shard, "_read")
    run(f"export d -o d.{suffix}")
    assert counts["_read"] <= 2


def test_defaults_are_limited_together_and_only_where_they_are_used(tmp_path):
    tfr.limits.expanded_bytes = 1000
    schema = tfr.Schema({name: Feature("float32", (150,), default=1) for name in "ab"})
    whole, half = (
        schema.encode({"a": np.zeros(150), "b": np.zeros(150)}),
        schema.encode({"a": np.zeros(150)}),
    )
    assert schema.decode_batch([whole] * 9 + [half])["b"].sum() == 150
    with pytest.raises(tfr.SchemaError, match="record 9.*1,200 bytes, over limits.expanded_bytes"):
        schema.decode_batch([whole] * 9 + [b""])
    optional = tfr.Schema({"a": Feature("float32", (2**28,), optional=True)})
    assert optional.decode(b"") == {"a": None}
    with pytest.raises(tfr.SchemaError, match="expanded_bytes"):
        optional.decode_batch([b""])


def claiming(shape):
    with open("in", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)


def unwritten(shape):
    with h5py.File("in", "w") as file:
        file.create_dataset("x", shape, "f4", chunks=True)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: claiming((10**6, 10**6)), "needs 4,000,000,000,000 bytes"),
        (lambda: claiming((10**15, 0)), "limits.unwritten_bytes"),
        (lambda: unwritten((10**13,)), "limits.unwritten_bytes"),
        (lambda: unwritten((2, 10**9)), "at most 2 GiB"),
        (lambda: Path("in").write_text('{"x":' + "[" * 40 + "1" + "]" * 40 + "}"), "31 deep"),
        (lambda: Path("in").write_text('{"x":' * 10**5), "nests too deep"),
        (lambda: Path("in").write_text(json.dumps({"k" * 2000: {"a": 1}})), "1024 characters"),
        (
            lambda: Path("in").write_text("".join(f'{{"k{n}": 1}}\n' for n in range(2000))),
            "sparse_keys",
        ),
    ],
)
def test_input_that_would_multiply_is_refused(run, make, words):
    make()
    assert words in run("convert in -o out", 1).err


def test_the_ways_past_the_limit_on_keys(run):
    rows = [{"id": n, f"k{n}": 1} for n in range(40)]
    Path("in").write_text("\n".join(map(json.dumps, rows)))
    run("convert in -o out --limit sparse_keys=20", 1)
    tfr.limits.sparse_keys = 20
    for data in (rows, iter(rows)):
        with pytest.raises(tfr.SchemaError, match="sparse_keys"):
            tfr.write("out", data)
    assert len(tfr.write("dense", [{f"k{n}": 1 for n in range(40)}] * 40)) == 40
    run("convert in -o chosen --select id")
    foreign_file(Path("theirs"), rows)
    assert "sparse_keys" in run("stats theirs --limit sparse_keys=2", 1).err
    run("stats theirs --limit sparse_keys=2 --select id")
    run("stats theirs --limit sparse_keys=3")
    run("convert in -o out --limit sparse_keys=41")


def test_sizes_that_an_option_asks_for_are_limited(run):
    pillow = pytest.importorskip("PIL.Image")
    Path("in").mkdir()
    pillow.new("L", (2, 2)).save("in/a.png")
    assert "expanded_bytes" in run("convert in -o out --resize 99999x99999", 1).err
    tfr.write("d", {"s": ["a"] * 999 + ["b" * 9999], "image": np.zeros((1000, 2, 2), "u1")})
    assert "Use .h5" in run("export d -o d.npz --limit expanded_bytes=1MB", 1).err
    assert "Lower -n" in run("preview d -o d.png -n 999 --limit expanded_bytes=1MB", 1).err
