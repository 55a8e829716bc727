"""Class names and statistics that either release stored keep showing, and keep serving."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, plain

pytest.importorskip("PIL")
from tests.promises.meanings_release import make_inputs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(params=["9c4b766", "0760e17"], autouse=True)
def released(request, tmp_path, monkeypatch):
    shutil.copytree(DATA / "released_meanings" / request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    make_inputs()


def test_they_show_what_they_showed():
    for name, (metadata, class_names) in json.loads(Path("shown.json").read_text()).items():
        dataset = tfr.Dataset(name)
        assert dataset.metadata == metadata
        assert class_names in (None, dataset.class_names)  # The first release had no such property.
        copy = tfr.write(f"copy of {name}", dataset)
        assert (copy.metadata, copy.class_names) == (metadata, dataset.class_names)
    assert tfr.Dataset("pets").class_names == {"label": ["cat", "dog"]}


@pytest.mark.parametrize(
    ("origin", "source", "options"),
    [
        ("standardized", "table.csv", {"scale": {"y": 2}}),
        ("scaled_first", "scaled", {}),
    ],
)
def test_they_serve_their_statistics_and_take_appends(origin, source, options):
    rows, metadata = plain(tfr.Dataset(origin)), tfr.Dataset(origin).metadata
    again = tfr.convert(source, "again", stats_from=origin, **options)
    assert plain(again) == rows
    tfr.write(origin, again, append=True)
    names = list(metadata["standardize"])
    longer = tfr.convert(source, origin, standardize=names, append=True, **options)
    assert (plain(longer), longer.metadata) == (rows * 3, metadata)


def test_statistics_under_a_name_from_before_a_rename_still_serve():
    found = tfr.convert("table.csv", "again", stats_from="renamed").to_numpy()["x"]
    assert np.array_equal(found, tfr.Dataset("renamed").to_numpy()["z"])


def test_their_classes_are_compared():
    assert tfr.convert("photos", "pets", append=True).to_numpy()["label"].tolist() == [0, 1] * 2
    shutil.move("photos/cat", "photos/eel")
    with pytest.raises(tfr.SchemaError, match="numbers the classes"):
        tfr.write("pets", tfr.sources.images("photos"), append=True)
    tfr.convert("photos", "others", rename={"label": "kind"})
    with pytest.warns(UserWarning), pytest.raises(tfr.SchemaError, match="different classes"):
        tfr.convert(["kinds", "others"], "both")
