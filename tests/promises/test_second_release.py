"""Every release must open what commit `0760e17` stored, and choose the records that it chose."""

import pickle
import shutil

import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, ids, load, plain
from tests.promises import second_release as released
from tests.promises.second_release import LAYOUTS, ROWS, SCHEMA

FOLDER = DATA / "released_2"
SEEDS = load("released_2/seeds.json")


@pytest.mark.parametrize("name", ["appended", "gzip", "indexed.tfrecord"])
def test_its_data_opens(tmp_path, name):
    shutil.copytree(FOLDER, tmp_path, dirs_exist_ok=True)
    (tmp_path / "_indexed_tfrecord.idx").touch()  # Git keeps no times.
    dataset = tfr.Dataset(tmp_path / name)
    assert (dataset.schema, dataset.class_names) == (SCHEMA, {"label": ["even", "odd"]})
    assert plain(dataset) == plain([dataset[n] for n in range(120)]) == ROWS
    assert tfr.verify(tmp_path / name) == tfr.Report(120, [])
    if "." not in name:
        assert plain(tfr.write(tmp_path / name, ROWS[:3], append=True)) == ROWS + ROWS[:3]


def test_its_splits_and_its_tfds_folder_open():
    parts = [plain(tfr.Dataset(FOLDER / "splits", split=name)) for name in ("train", "test")]
    assert (len(parts[1]), sorted(parts[0] + parts[1], key=lambda row: row["id"])) == (30, ROWS)
    tfds = tfr.Dataset(FOLDER / "tfds", split="train")
    assert (ids(tfds.batches(50)), tfds.class_names) == ([*range(120)], {"label": ["even", "odd"]})


def test_its_pickles_load(tmp_path):
    old = pickle.loads((FOLDER / "values.pickle").read_bytes())
    assert old == released.pickled_values(tfr.Dataset(FOLDER / "gzip"))
    assert tfr.write(tmp_path, ROWS, schema=old[0]).class_names == {"label": ["even", "odd"]}


@pytest.fixture(params=LAYOUTS)
def case(request, tmp_path):
    shutil.copytree(FOLDER, tmp_path / "data", ignore=shutil.ignore_patterns("*.idx"))
    return released.opened(tmp_path / "data", request.param), SEEDS[request.param]


def test_seeds_choose_the_same(case, tmp_path):
    dataset, expected = case
    assert released.choices(dataset, tmp_path / "out") == expected["batches"]


@pytest.mark.framework
@pytest.mark.process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_seeds_choose_the_same_for_torch(case):
    pytest.importorskip("torch")
    assert released.torch_choices(case[0]) == case[1]["torch"]


def test_seeds_choose_the_same_for_tensorflow(tf, case):
    assert released.tensorflow_choices(case[0]) == case[1]["tensorflow"]
