"""`shuffle="blocks"`: its order, how well it mixes, and how much it reads."""

import itertools
import json
import os
import pickle
import threading
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from benchmarks.web_server import WebServer
from tests.helpers import DATA, ids, load, plain, recorded_warnings
from tests.layouts import COUNT, LAYOUTS, TABLED, bytes_read, stored_bytes, written
from tfrecord_lite._dataset.blocks import mixing
from tfrecord_lite._dataset.files import shard_set
from tfrecord_lite._dataset.files.shard import Shard

ALL = list(range(COUNT))
WINDOW = 80_000
pytestmark = pytest.mark.filterwarnings("ignore:.*few large ones")


@pytest.fixture(autouse=True)
def small_window():
    tfr.limits.window_bytes = WINDOW


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    return {layout: written(tmp_path_factory.mktemp("data"), layout) for layout in LAYOUTS}


def order(dataset, size=50, **options):
    return ids(dataset.batches(size, **{"shuffle": "blocks", "seed": 1, **options}))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_order_is_fixed_by_the_seed_and_the_epoch(folders, layout):
    dataset = tfr.Dataset(folders[layout])
    first = order(dataset)
    assert sorted(first) == ALL
    assert first == order(dataset, 7, workers=1) == order(pickle.loads(pickle.dumps(dataset)))
    assert first == order(tfr.Dataset(folders[layout], on_corrupt="skip"))
    assert first == order(tfr.Dataset(folders[layout], verify=False))
    assert len(dataset) == COUNT  # Now that it is counted, nothing may change.
    assert first == order(dataset)
    others = [order(dataset, epoch=1), order(dataset, seed=2), order(dataset, seed=None)]
    assert len({tuple(each) for each in [ALL, first, *others, order(dataset, seed=None)]}) == 6


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_row_has_its_own_values(folders, layout):
    dataset = tfr.Dataset(folders[layout])
    whole = dataset.to_numpy()
    for batch in dataset.batches(700, shuffle="blocks", seed=0):
        assert plain(batch) == {n: plain([c[i] for i in batch["id"]]) for n, c in whole.items()}


SCHEMAS = [{"id": tfr.Feature("int64")}, None]  # With it, no file is read for the schema.
NUMBERS = st.integers(0, COUNT - 1)
VIEWS = st.one_of(
    st.none(),
    st.builds(slice, st.none() | NUMBERS, st.none() | NUMBERS, st.sampled_from([1, -1, 7, -300])),
    st.lists(NUMBERS, max_size=200),
)


@given(st.sampled_from(LAYOUTS), VIEWS, st.data())
def test_ranks_are_disjoint_and_complete_and_start_changes_nothing(folders, layout, view, data):
    tfr.limits.window_bytes = data.draw(st.sampled_from([30_000, WINDOW, 2**25]))
    on_corrupt = data.draw(st.sampled_from(["raise", "raise", "skip"]))
    size, world_size = data.draw(st.sampled_from([33, 256, 1000])), data.draw(st.integers(1, 3))
    options = {"seed": data.draw(st.integers(0, 2**70)), "world_size": world_size}
    options |= {name: data.draw(st.booleans()) for name in ("drop_remainder", "equal_batches")}

    def opened():
        dataset = tfr.Dataset(
            folders[layout],
            SCHEMAS[layout == "equal frames"],
            columns=["id"],
            on_corrupt=on_corrupt,
        )
        return dataset if view is None else dataset.select(view)

    ranks = [order(opened(), size, rank=rank, workers=1, **options) for rank in range(world_size)]
    wanted = Counter(ALL if view is None else np.array(ALL)[view].tolist())
    found = Counter(itertools.chain(*ranks))
    numbers = tfr.Dataset(folders["plain"], columns=["id"])[: wanted.total()]
    in_order = [len(ids(numbers.batches(size, rank=n, **options))) for n in range(world_size)]
    assert (found - wanted, list(map(len, ranks))) == ({}, in_order)
    assert found == wanted or options["drop_remainder"] or options["equal_batches"]
    start = data.draw(st.integers(0, len(ranks[-1]) // size + 1))
    rest = order(opened(), size, rank=world_size - 1, start=start, **options)
    assert rest == ranks[-1][size * start :]


def pinned_orders(layout):
    """The orders of stored data. The folders of the second release have no table."""
    tfr.limits.window_bytes = 9000
    folder = "format_2_blocks" if layout == "tabled" else f"released_2/{layout}"
    dataset = tfr.Dataset(DATA / folder)
    options = {"seed": 2**40 + 3, "epoch": 2}
    return {
        "whole": order(dataset, 8, **options),
        "a rank, resumed": order(dataset, 8, rank=1, world_size=2, start=1, **options),
        "a view": order(dataset[::-3], 8, **options),
    }


@pytest.mark.parametrize("layout", ["tabled", "gzip", "appended", "foreign/*.gz"])
def test_a_seed_keeps_its_order(layout):
    assert pinned_orders(layout) == load("block_orders.json")[layout]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_batches_hold_many_classes(folders, layout):
    """Each of the ten shards has one class, and a window holds about one shard."""
    batches = tfr.Dataset(folders[layout]).batches(100, shuffle="blocks", seed=0)
    assert np.mean([len(set(batch["id"] * 10 // COUNT)) for batch in batches]) > 7


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_byte_is_read_once_and_nothing_is_scanned(folders, layout, monkeypatch):
    dataset = tfr.Dataset(folders[layout])
    assert dataset.schema
    monkeypatch.setattr(Shard, "scan", None)
    with bytes_read(monkeypatch) as read:
        order(dataset)
    # The first record tells how many files to stream at once.
    peek = 0 if layout in TABLED else os.path.getsize(dataset.files[0]) * 1.1
    assert stored_bytes(dataset) <= sum(read) <= stored_bytes(dataset) + peek


@pytest.mark.parametrize("layout", TABLED)
def test_a_rank_and_a_late_start_read_only_what_they_need(folders, layout, monkeypatch):
    dataset = tfr.Dataset(folders[layout])
    assert dataset.schema
    with bytes_read(monkeypatch) as read:
        order(dataset, rank=2, world_size=4)
        assert sum(read) < 1.1 * stored_bytes(dataset) / 4
        read.clear()
        next(dataset.batches(10, shuffle="blocks", seed=0, start=COUNT // 15, workers=1))
        assert 0 < sum(read) < 2.2 * WINDOW


def test_streams_are_at_most_64_and_whole_groups_are_passed_over(tmp_path, monkeypatch):
    columns = {"id": ALL, "x": [bytes(n % 99) for n in ALL]}
    tfr.write(tmp_path, columns, shard_records=COUNT // 200, compression="zlib")
    dataset, opened, at_once, open_shard = tfr.Dataset(tmp_path), [], [], Shard.open
    tfr.limits.window_bytes = 2**14

    def counted(shard):
        at_once.append(1 + sum(not file.closed for file in opened))
        opened.append(file := open_shard(shard))
        return file

    monkeypatch.setattr(Shard, "open", counted)
    whole = order(dataset)
    assert 40 < max(at_once) <= 64
    opened.clear()
    assert (order(dataset, start=COUNT // 50 - 1), len(opened)) == (whole[-50:], 51)


def test_large_records_are_streamed_from_fewer_files(tmp_path, monkeypatch):
    tfr.write(tmp_path, {"id": range(80), "x": [bytes(WINDOW // 4)] * 80}, shard_records=2)
    (tmp_path / "_manifest.json").unlink()
    dataset = tfr.Dataset(tmp_path)
    assert dataset.schema
    with bytes_read(monkeypatch) as read:
        next(dataset.batches(1, shuffle="blocks", workers=1))
    assert sum(read) < 3 * WINDOW


@pytest.mark.parametrize("layout", ["plain", "foreign gzip"])
def test_the_next_window_is_read_meanwhile_and_no_thread_outlives_the_epoch(
    folders, layout, monkeypatch
):
    dataset, asked = tfr.Dataset(folders[layout]), threading.Event()
    before = set(threading.enumerate())
    original, windows = np.random.RandomState, itertools.count()
    monkeypatch.setattr(
        np.random,
        "RandomState",
        lambda seed: (next(windows) == 2 and asked.set()) or original(seed),
    )
    batches = dataset.batches(10, shuffle="blocks", seed=0)
    next(batches)
    assert asked.wait(30)  # The order, the first window's, and the second's.
    del batches
    assert (next(windows), set(threading.enumerate()) - before) == (3, set())


@pytest.mark.store
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_store(folders, layout, quick_retries):
    pytest.importorskip("aiohttp")
    local = tfr.Dataset(folders[layout])
    with WebServer(folders[layout]) as server:
        names = [f"{server.url}/{os.path.basename(file)}" for file in local.files]
        dataset = tfr.Dataset(names if "foreign" in layout else server.url, local.schema)
        whole = order(dataset)
        assert (sorted(whole), order(dataset, start=3)) == (ALL, whole[150:])
        server.sent.clear()
        order(dataset, epoch=1)
        assert sum(server.sent) < 1.12 * stored_bytes(local)


def test_a_tfds_folder_is_not_scanned(monkeypatch):
    dataset = tfr.Dataset(DATA.parent.parent / "examples/toy_images", split="train")
    images = sorted(dataset.to_numpy()["image"])
    monkeypatch.setattr(Shard, "scan", None)
    options = {"shuffle": "blocks", "seed": 0, "world_size": 3}
    found = (b for rank in range(3) for b in dataset.batches(4, rank=rank, **options))
    assert sorted(image for batch in found for image in batch["image"]) == images


@pytest.mark.parametrize("value", ["block", "", "True", "BLOCKS"])
def test_any_other_string_is_an_error(tmp_path, value):
    with pytest.raises(ValueError, match="shuffle must be False, True or 'blocks'"):
        tfr.write(tmp_path, {"id": [1]}).batches(1, shuffle=value)


@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_no_records(tmp_path, compression):
    dataset = tfr.write(tmp_path, {"id": np.arange(0)}, compression=compression)
    assert order(dataset) == order(dataset[:0]) == order(dataset, rank=1, world_size=2) == []


def warnings_of(dataset, shuffle):
    with recorded_warnings() as caught:
        for view in (dataset, dataset, dataset[1:]):
            list(view.batches(999, shuffle=shuffle))
    return [str(each.message) for each in caught]


def test_a_permutation_warns_once_where_it_is_slow_or_mixes_badly(folders, monkeypatch):
    assert warnings_of(tfr.Dataset(folders["plain"]), True) == []
    for layout in ("gzip", "foreign gzip"):
        (said,) = warnings_of(tfr.Dataset(folders[layout]), True)
        assert "only within a window" in said and 'shuffle="blocks"' in said
        assert warnings_of(tfr.Dataset(folders[layout])[:99], True) == []
        assert warnings_of(tfr.Dataset(folders[layout]), "blocks") == []
    monkeypatch.setattr(mixing, "_memory_bytes", lambda: 10**6)
    (said,) = warnings_of(tfr.Dataset(folders["plain"]), True)
    assert "does not stay in memory" in said
    pytest.importorskip("fsspec")
    (said,) = warnings_of(tfr.write("memory://warns", {"id": [1, 2]}, overwrite=True), True)
    assert "slow on a store" in said


def test_a_few_large_files_with_no_table_are_warned_of(tmp_path):
    tfr.write(tmp_path, {"id": np.arange(20_000)})
    (tmp_path / "_manifest.json").unlink()
    (said,) = warnings_of(tfr.Dataset(tmp_path), "blocks")
    assert "tfrecord-lite index" in said
    tfr.index(tmp_path)
    assert warnings_of(tfr.Dataset(tmp_path), "blocks") == []


def test_only_a_count_scans_and_a_long_scan_says_so(folders, monkeypatch, capsys):
    scanned, scan = [], Shard.scan
    monkeypatch.setattr(Shard, "scan", lambda s, *rest: scanned.append(s.name) or scan(s, *rest))
    dataset = tfr.Dataset(folders["foreign"])
    assert ids(dataset.batches(100, start=7)) == ALL[700:]
    assert (order(dataset, start=3), scanned) == (order(dataset)[150:], [])
    assert (dataset[COUNT // 10]["id"], len(set(scanned))) == (COUNT // 10, 2)
    assert (len(tfr.Dataset(folders["foreign"])), capsys.readouterr().err) == (COUNT, "")
    monkeypatch.setattr(shard_set, "_QUIET_SECONDS", 0)
    assert len(tfr.Dataset(folders["foreign gzip"])) == COUNT
    printed = capsys.readouterr()
    assert "Scanning 10 files" in printed.err and "tfrecord-lite index" in printed.err
    assert ("scanning" in printed.err, printed.out) == (True, "")


def test_an_epoch_is_planned_from_the_manifest_alone(tmp_path):
    """The shards are empty files, and the first read is what fails."""
    os.remove(tfr.write(tmp_path, {"id": [1]}).files[0])
    manifest = json.loads((tmp_path / "_manifest.json").read_text())
    entry = manifest["shards"][0] | {"records": 10**7, "bytes": 31 * 10**7}
    manifest["shards"] = [entry | {"name": f"{n}.tfrecord"} for n in range(100)]
    (tmp_path / "_manifest.json").write_text(json.dumps(manifest))
    for n in range(100):
        (tmp_path / f"{n}.tfrecord").touch()
    options = {"shuffle": "blocks", "seed": 0, "rank": 5, "world_size": 8, "start": 400_000}
    with pytest.raises(tfr.CorruptRecordError, match="truncated"):
        next(tfr.Dataset(tmp_path).batches(256, **options))
