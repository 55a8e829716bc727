import multiprocessing
import os
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import foreign_file, ids, python, read_ids
from tfrecord_lite._cli import main
from tfrecord_lite._dataset.files.shard import Shard
from tfrecord_lite._storage import frame_writer

COUNT = 1000
ALL = list(range(COUNT))


@pytest.fixture(params=["plain", "gzip", "zlib", "foreign plain", "foreign gzip"])
def dataset(request, tmp_path, monkeypatch):
    monkeypatch.setattr(frame_writer, "MEMBER_BYTES", 1500)
    tfr.limits.window_bytes = 20_000
    compression = request.param.split()[-1].replace("plain", "")
    columns = {"id": ALL, "group": [f"g{n % 37}" for n in ALL]}
    tfr.write(tmp_path, columns, shard_records=400, compression=compression)
    if "foreign" in request.param:
        (tmp_path / "_manifest.json").unlink()
    return tfr.Dataset(tmp_path)


def test_a_shuffle_is_a_permutation_fixed_by_seed_and_epoch(dataset):
    def order(**options):
        return ids(dataset.batches(64, shuffle=True, **options))

    first = order(seed=1)
    assert sorted(first) == ALL
    assert first == order(seed=1)
    others = [order(seed=1, epoch=1), order(seed=2), order(), order()]
    assert len({tuple(each) for each in [ALL, first, *others]}) == 6
    for start in (1, 7, 15, 16, 99):
        assert order(seed=1, start=start) == first[64 * start :]
        assert ids(dataset.batches(64, start=start)) == ALL[64 * start :]


def test_a_plain_shuffle_draws_on_the_whole_dataset_and_never_changes(tmp_path):
    tfr.limits.window_bytes = 5000
    dataset = tfr.write(tmp_path, {"id": ALL}, shard_records=100)
    order = ids(dataset.batches(100, shuffle=True, seed=0))
    assert {number // 100 for number in order[:100]} == set(range(10))
    assert order == np.random.RandomState([0, 0, 0, 0]).permutation(COUNT).tolist()
    test = dataset.split([0.99, 0.01], seed=5)[1]
    assert ids(test.batches(10)) == sorted(
        np.random.RandomState([1, 0, 0, 5]).permutation(COUNT)[990:]
    )


def test_splits_are_exact_and_stay_apart_under_shuffling(dataset):
    parts = dataset.split([0.7, 0.15, 0.15], seed=3)
    members = [ids(part.batches(99)) for part in parts]
    assert [len(part) for part in parts] == [700, 150, 150]
    assert sorted(n for part in members for n in part) == ALL
    assert members[1] != ids(dataset.split([0.7, 0.15, 0.15], seed=4)[1].batches(99))
    for epoch in range(3):
        assert sorted(ids(parts[1].batches(32, shuffle=True, seed=0, epoch=epoch))) == members[1]


def test_a_group_stays_on_one_side(dataset):
    parts = dataset.split([0.8, 0.19, 0.01], by="group")
    groups = [set(part.to_numpy()["group"]) for part in parts]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 37
    assert (sum(map(len, parts)), abs(len(parts[0]) - 800) <= 28, len(groups[2])) == (
        COUNT,
        True,
        1,
    )


@pytest.mark.parametrize("fractions", [[0.5, 0.4], [1.5, -0.5], [], [70, 30]])
def test_bad_fractions(tmp_path, fractions):
    with pytest.raises(ValueError, match="add up to 1"):
        tfr.write(tmp_path, {"id": ALL}).split(fractions)


def test_shards_partition_exactly_and_views_compose(dataset):
    for count in (1, 2, 7):
        parts = [ids(dataset.shard(index, count).batches(50)) for index in range(count)]
        assert [n for part in parts for n in part] == ALL
        assert max(map(len, parts)) - min(map(len, parts)) <= 1
    view = dataset[100:900].select([5, 799, 5, -2, 350, 0]).shard(0, 2)
    assert [row["id"] for row in view] == [view[n]["id"] for n in range(3)] == [105, 899, 105]
    assert ids(dataset.select(np.arange(COUNT) % 400 == 1).batches(9)) == [1, 401, 801]
    assert list(dataset.select([])) == []
    with pytest.raises(IndexError):
        dataset.select([COUNT])
    with pytest.raises(TypeError):
        dataset.select([0.5])


@pytest.mark.process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_pickles_threads_and_forks(dataset):
    view = dataset.split([0.5, 0.5])[0]
    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(read_ids, [view] * 4)
    with multiprocessing.get_context("fork" if hasattr(os, "fork") else None).Pool(1) as pool:
        assert [*others, pool.apply(read_ids, [view])] == [first] * 4
    assert (
        repr(pickle.loads(pickle.dumps(view))) == repr(view) != repr(dataset.split([0.5, 0.5])[1])
    )


def test_gzip_members_are_read_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(frame_writer, "MEMBER_BYTES", 1500)
    tfr.limits.window_bytes = 20_000
    dataset = tfr.write(tmp_path / "a.tfrecord.gz", {"id": ALL})
    monkeypatch.setattr(Shard, "read", None)
    assert [dataset[n]["id"] for n in (999, 3, 500)] == [999, 3, 500]
    assert np.ptp(next(dataset.batches(100, shuffle=True, seed=0))["id"]) > 500


def test_indexes_are_dalis_and_a_stale_one_is_noticed(tmp_path, monkeypatch, capsys):
    rows = [{"x": bytes(size)} for size in (1, 50, 7)]
    path = foreign_file(tmp_path / "a.tfrecord", rows)
    with pytest.raises(SystemExit, match="0"):
        main(["index", str(path)])
    index = Path(capsys.readouterr().out.strip())
    assert index.read_text() == "0 30\n30 79\n109 36\n"
    with monkeypatch.context() as patch:
        patch.setattr(Shard, "read", None)
        assert len(tfr.Dataset(path)) == 3
    foreign_file(path, rows[::-1])
    os.utime(path, (0, 0))  # The same size, and an older time.
    with pytest.warns(tfr.CorruptionWarning, match="stale"):
        assert tfr.Dataset(path)[0] == rows[2]


def test_large_records_are_found_by_their_headers(tmp_path, monkeypatch):
    rows = [{"x": bytes([n]) * (50_000 + n)} for n in range(9)]
    dataset = tfr.Dataset(
        foreign_file(tmp_path / "f", rows), {"x": tfr.Feature("bytes")}, columns=["x"]
    )
    monkeypatch.setattr(Shard, "read", None)
    assert list(dataset[::-1]) == rows[::-1]


@pytest.mark.process
def test_thousands_of_files_under_a_low_limit(tmp_path):
    pytest.importorskip("resource", reason="Windows has no such limit to lower")
    for number in range(2000):
        foreign_file(tmp_path / f"{number}.tfrecord", [{"id": number}])
    code = (
        "import resource, sys, tfrecord_lite as tfr; "
        "resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32)); "
        "batches = tfr.Dataset(sys.argv[1]).batches(64, shuffle=True); "
        "print(len({n for batch in batches for n in batch['id']}))"
    )
    assert python("-c", code, tmp_path).stdout == "2000\n"


@pytest.mark.framework
def test_a_real_dataloader_and_grain_take_a_dataset(tmp_path):
    torch, grain = pytest.importorskip("torch"), pytest.importorskip("grain")
    dataset = tfr.write(tmp_path, {"id": ALL}, shard_records=300)
    loader = torch.utils.data.DataLoader(dataset, batch_size=64, shuffle=True, num_workers=2)
    assert sorted(ids(loader)) == ALL
    assert sorted(ids(grain.MapDataset.source(dataset).shuffle(0).batch(64))) == ALL
