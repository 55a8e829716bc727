"""The table of blocks follows its data, and with it damage and other shards are never silent."""

import fnmatch
import functools
import itertools
import os
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.faults import until_struck
from tests.helpers import flipped, foreign_file, ids, tree
from tests.layouts import COUNT, LAYOUTS, TABLED, columns, written
from tfrecord_lite._dataset.files.shard import Shard
from tfrecord_lite._dataset.internals import Internals
from tfrecord_lite._storage import block_table

ALL = list(range(COUNT))
pytestmark = pytest.mark.filterwarnings("ignore:.*few large ones")


@pytest.fixture(autouse=True)
def small_window():
    tfr.limits.window_bytes = 80_000


def order(dataset, **options):
    dataset = dataset if isinstance(dataset, tfr.Dataset) else tfr.Dataset(dataset)
    return ids(dataset.batches(50, shuffle="blocks", seed=1, **options))


def has_table(path):
    return Internals(tfr.Dataset(path)).files.block_map(1) is not None


@given(st.lists(st.lists(st.integers(16, 2**14) | st.integers(16, 2**22), min_size=1), min_size=1))
def test_a_table_does_not_depend_on_how_frames_arrive(groups):
    sizes = np.concatenate(groups)
    in_groups, at_once = block_table.TableMaker(), block_table.TableMaker()
    for group in groups:
        in_groups.add(np.array(group))
    at_once.add(sizes)
    table = at_once.table()
    assert in_groups.table().tolist() == table.tolist()
    lasts = table[:, block_table.RECORDS].cumsum().astype(int) - 1
    assert table[:, block_table.BYTES].cumsum().tolist() == sizes.cumsum()[lasts].tolist()
    assert (table[:, block_table.BYTES] - sizes[lasts] < block_table.USUAL_GRAIN).all()


def test_a_table_stays_small_at_ten_terabytes():
    assert 8 * 10**13 // block_table.finest_grain(10**13) < 80 * 10**6


@pytest.mark.parametrize("name", ["train", "train.tfrecord"])
def test_the_table_matches_no_usual_glob_and_goes_with_its_data(tmp_path, name):
    dataset = tfr.write(tmp_path / name, columns("plain"))
    (table,) = (file.name for file in tmp_path.rglob("*.blocks"))
    patterns = ["*.tfrecord*", "*.tfrec*", "train*", "part-*", "*-of-*", "*.gz", "*.idx"]
    assert not any(fnmatch.fnmatch(table, pattern) for pattern in patterns)
    assert has_table(dataset.files[0])
    tfr.write(tmp_path / name, {"id": [1]}, overwrite=True)
    assert not list(tmp_path.rglob("*.blocks"))


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_appends_writers_and_index_all_give_one_table(tmp_path, compression):
    rows = list(tfr.write(tmp_path / "whole", columns("plain"), shard_records=1000))
    tfr.write(tmp_path / "parts", rows[:1000], compression=compression)
    reader = tfr.Dataset(tmp_path / "parts")
    with tfr.Writer(tmp_path / "parts", append=True, shard_records=1000) as writer:
        for row in rows[1000:]:
            writer.write(row)
    assert (has_table(tmp_path / "parts"), sorted(order(reader))) == (True, ALL[:1000])
    if compression is None:
        expected = order(tmp_path / "whole")
        table = (tmp_path / "whole/_manifest.blocks").read_bytes()
        (tmp_path / "whole/_manifest.blocks").unlink()
        assert order(tmp_path / "parts") == expected != order(tmp_path / "whole")
        tfr.index(tmp_path / "whole")
        assert (tmp_path / "whole/_manifest.blocks").read_bytes() == table


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.parametrize("options", [{"overwrite": True}, {"append": True}])
def test_the_table_is_committed_with_the_data(tmp_path, options):
    old, new = ({n: c[part] for n, c in columns("plain").items()} for part in np.s_[:99, 99:300])
    orders = [order(tfr.write(tmp_path / "clean", old))]
    orders.append(order(tfr.write(tmp_path / "clean", new, **options)))
    for number in itertools.count():
        tfr.write(path := tmp_path / str(number), old)
        if not until_struck(functools.partial(tfr.write, path, new, **options), number, "full"):
            break
        assert has_table(path) and order(path) in orders
    assert tree(path) == tree(tmp_path / "clean")


def test_a_resumed_write_has_the_same_table(tmp_path):
    def failing(batch):
        if 2000 in batch["id"] and not (tmp_path / "failed").exists():
            (tmp_path / "failed").touch()
            raise KeyError
        return batch

    options = {"shard_records": 1000, "transform": failing, "resume": True}
    with pytest.raises(KeyError):
        tfr.write(tmp_path / "resumed", columns("plain"), **options)
    for name in ("resumed", "clean"):
        tfr.write(tmp_path / name, columns("plain"), **options)
    assert tree(tmp_path / "resumed") == tree(tmp_path / "clean")
    assert has_table(tmp_path / "resumed")


@pytest.mark.parametrize("layout", ["foreign", "foreign gzip"])
def test_index_keeps_the_counts_of_a_folder_and_of_its_copies(tmp_path, layout, monkeypatch):
    files = tfr.Dataset(written(tmp_path / "a", layout)).files
    tfr.index(files[:3])
    assert not has_table(tmp_path / "a")
    assert all(map(os.path.exists, tfr.index(files[3:])))
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    monkeypatch.setattr(Shard, "scan", None)
    for name in "ab":
        assert (len(tfr.Dataset(tmp_path / name)), tfr.verify(tmp_path / name).ok) == (COUNT, True)
        assert has_table(tmp_path / name) == (layout == "foreign")
    assert order(tmp_path / "a") == order(tmp_path / "b")


def test_our_own_compressed_files_need_no_index(tmp_path):
    with pytest.raises(tfr.TFRecordError, match="manifest has its count"):
        tfr.index(written(tmp_path, "gzip"))


@pytest.mark.parametrize("change", ["fewer", "same size"])
def test_a_file_that_changed_after_index_is_read_as_it_is(tmp_path, change):
    path = Path(tfr.Dataset(written(tmp_path, "foreign, indexed")).files[2])
    opened, records = tfr.Dataset(tmp_path), list(tfr.read_records(path))
    assert len(opened) == COUNT
    foreign_file(path, records[5:] if change == "fewer" else records[::-1])
    os.utime(path, (0, 0))
    for index in tmp_path.glob("*.idx"):
        index.unlink()
    for read in (len, order):
        with pytest.warns(tfr.CorruptionWarning, match=f"stale for '{path.name}'.*index"):
            found = read(tfr.Dataset(tmp_path))
    assert sorted(found) == [n for n in ALL if change != "fewer" or not 600 <= n < 605]
    with pytest.raises(tfr.CorruptRecordError, match="changed after it was opened"):
        order(opened)


@pytest.mark.parametrize("change", ["of other data", "a bit", "cut", "empty"])
def test_a_wrong_table_is_a_warning_and_is_passed_over(tmp_path, change):
    table = written(tmp_path / "a", "plain") / "_manifest.blocks"
    other, content = written(tmp_path / "b", "plain", seed=1) / table.name, table.read_bytes()
    changed = {
        "of other data": other.read_bytes(),
        "a bit": flipped(content, 8 * len(content) - 99),
    }
    table.write_bytes({**changed, "cut": content[:-8], "empty": b""}[change])
    with pytest.warns(tfr.CorruptionWarning, match="_manifest.blocks: .*(stale|damaged)"):
        assert sorted(order(tmp_path / "a")) == ALL
    tfr.index(tmp_path / "a")
    assert table.read_bytes() == content


@pytest.mark.parametrize("layout", [each for each in LAYOUTS if "foreign" not in each])
@pytest.mark.parametrize("rank", [{}, {"rank": 1, "world_size": 2}])
def test_a_swapped_shard_gives_no_record(tmp_path, layout, rank):
    files = tfr.Dataset(written(tmp_path / "a", layout)).files
    for own, other in zip(
        files, tfr.Dataset(written(tmp_path / "b", layout, 1)).files, strict=True
    ):
        shutil.copy(other, own)
    with pytest.raises(tfr.CorruptRecordError, match="not the records|manifest gives"):
        next(tfr.Dataset(tmp_path / "a").batches(1, shuffle="blocks", seed=0, **rank))


@pytest.mark.parametrize("on_corrupt", ["raise", "skip"])
@pytest.mark.parametrize("layout", ["plain", "equal frames", "no table"])
def test_one_other_record_in_the_middle_of_a_shard(tmp_path, layout, on_corrupt):
    path = tfr.Dataset(written(tmp_path, layout)).files[4]
    records = list(tfr.read_records(path))
    records[150], records[151] = records[151], records[150]
    foreign_file(Path(path), records)
    expected = tfr.CorruptRecordError if on_corrupt == "raise" else tfr.CorruptionWarning
    with pytest.raises(expected, match="00004-of.*not the records"):
        order(tfr.Dataset(tmp_path, on_corrupt=on_corrupt))


def test_a_dataset_that_is_replaced_in_mid_epoch(tmp_path):
    batches = tfr.Dataset(written(tmp_path, "plain")).batches(10, shuffle="blocks", workers=1)
    next(batches)
    written(tmp_path, "plain", seed=1)
    with pytest.raises(tfr.TFRecordError, match="replaced or removed"):
        list(batches)


def damaged(folder, layout, how):
    dataset = tfr.Dataset(written(folder, layout))
    content, schema = Path(dataset.files[4]).read_bytes(), dataset.schema
    middle = len(content) // 2
    changed = {
        "bit": flipped(content, 8 * middle),
        "zeros": content[: middle - 5000] + bytes(10_000) + content[middle + 5000 :],
        "cut": content[:middle],
    }
    Path(dataset.files[4]).write_bytes(changed[how])
    return functools.partial(tfr.Dataset, folder, schema, columns=list(schema))


@pytest.mark.filterwarnings("ignore:.*is stale")
@pytest.mark.parametrize("how", ["bit", "zeros", "cut"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_damage_is_an_error_or_is_skipped_as_in_order(tmp_path, layout, how):
    opened = damaged(tmp_path, layout, how)
    with pytest.raises(tfr.CorruptRecordError, match="00004-of"):
        order(opened())
    with pytest.warns(tfr.CorruptionWarning, match="00004-of"):
        whole = order(opened(on_corrupt="skip"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        sound = ids(opened(on_corrupt="skip").batches(999))
        assert sound != ALL or "z" in layout  # Only a compressed stream's own checksum may fail.
        assert sorted(whole) == sorted(sound)
        assert order(opened(on_corrupt="skip"), start=41) == whole[41 * 50 :]
        ranks = [order(opened(on_corrupt="skip"), rank=n, world_size=3) for n in range(3)]
        assert sorted(itertools.chain(*ranks)) == sorted(sound)
        assert sorted(order(opened(on_corrupt="skip")[::2])) == sorted(sound[::2])


@pytest.mark.parametrize("layout", [each for each in TABLED if each != "gzip"])
def test_damage_is_named_as_in_order(tmp_path, layout):
    opened, errors = damaged(tmp_path, layout, "bit"), []
    for shuffle in (False, "blocks"):
        with pytest.raises(tfr.CorruptRecordError) as raised:
            list(opened().batches(50, shuffle=shuffle))
        errors.append(str(raised.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("layout", ["plain", "foreign"])
def test_a_record_that_does_not_fit_is_named(tmp_path, layout):
    dataset = tfr.Dataset(written(tmp_path, layout), {"id": tfr.Feature("uint8")})
    with pytest.raises(tfr.SchemaError, match=r"00000-of.*, record 256, feature 'id'"):
        order(dataset[:257])
    with pytest.raises(tfr.CorruptRecordError, match="over max_record_bytes"):
        order(tfr.Dataset(tmp_path, max_record_bytes=300))
