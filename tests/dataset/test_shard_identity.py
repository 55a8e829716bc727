"""A shard is the one that the manifest names, however it is read."""

import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import COMPRESSIONS, flipped, ids
from tfrecord_lite._dataset.files.shard import Shard

COUNT = 3000


def copy(dataset, **options):
    return tfr.write(Path(dataset.files[0]).parent.parent / "copy", dataset, **options)


WHOLE = {
    "shuffled": lambda ds: list(ds.batches(500, shuffle=True)),
    "a view of the shard": lambda ds: ds[COUNT - 9 :].to_numpy(),
    "reversed": lambda ds: ds[::-1].to_numpy(),
    "copied": lambda ds: copy(ds, shard_records=700),
    "copied by workers": lambda ds: copy(ds, shard_records=700, transform=dict, workers=2),
    "copied in another order": lambda ds: copy(ds[::-1], shard_records=700),
}
PARTLY = {
    "by index": lambda ds: ds[COUNT + 5],
    "a few": lambda ds: ds.__getitems__([1, COUNT + 5]),
    "a split": lambda ds: ds.split([0.5, 0.5])[0].to_numpy(),
    "from a later batch": lambda ds: list(ds.batches(COUNT + 5, start=1)),
    "pickled": lambda ds: pickle.loads(pickle.dumps(ds[COUNT + 5 : COUNT + 9])).to_numpy(),
}


def marked(ways):
    return [pytest.param(w, marks=[pytest.mark.process] * ("workers" in w)) for w in ways]


def written(path, noise, compression=None):
    """Two shards of 200 kB whose size is the same whatever the noise."""
    columns = {"id": np.arange(2 * COUNT) % COUNT + 128, "noise": noise}
    return tfr.write(path, columns, shard_records=COUNT, compression=compression, overwrite=True)


@pytest.fixture
def noise():
    return np.random.default_rng(0).integers(0, 256, (2 * COUNT, 20), np.uint8)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("way", marked({**WHOLE, **PARTLY}))
@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("from_first_release", [False, True])
def test_a_swapped_shard(tmp_path, noise, way, compression, from_first_release):
    shutil.copy(*written(tmp_path / "d", noise, compression).files)
    if from_first_release:
        manifest = json.loads((tmp_path / "d/_manifest.json").read_text())
        for shard in manifest["shards"]:
            del shard["ends"]
        (tmp_path / "d/_manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(tfr.CorruptRecordError, match="00001-of.*not the records"):
        {**WHOLE, **PARTLY}[way](tfr.Dataset(tmp_path / "d"))
    assert not (tmp_path / "copy").exists()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("way", marked(WHOLE))
def test_one_other_record_in_the_middle_shows_to_a_reader_of_all(tmp_path, noise, way):
    dataset = written(tmp_path / "d", noise)
    noise[COUNT + COUNT // 2] ^= 1
    shutil.copy(written(tmp_path / "other", noise).files[1], dataset.files[1])
    with pytest.raises(tfr.CorruptRecordError, match="not the records"):
        WHOLE[way](dataset)


def test_a_swap_between_two_reads(tmp_path, noise):
    dataset = written(tmp_path / "d", noise)
    WHOLE["shuffled"](dataset)
    shutil.copy(*dataset.files)
    with pytest.raises(tfr.CorruptRecordError, match="not the records"):
        dataset[-1]


def test_a_sound_shard_is_not_read_through_for_it(tmp_path, noise, monkeypatch):
    dataset = written(tmp_path / "d", noise)
    monkeypatch.setattr(Shard, "_read", None)
    for read in (*PARTLY.values(), WHOLE["shuffled"], lambda ds: copy(ds, shard_records=COUNT)):
        read(dataset)


def test_one_damaged_record_does_not_hide_the_others(tmp_path):
    path = Path(tfr.write(tmp_path, {"id": range(50)}).files[0])
    path.write_bytes(flipped(path.read_bytes(), 8 * (31 * 8 - 1)))
    assert ids(tfr.Dataset(tmp_path)[8:].batches(99)) == list(range(8, 50))
    with pytest.raises(tfr.CorruptRecordError, match="record 7.*payload checksum"):
        tfr.Dataset(tmp_path)[7]
