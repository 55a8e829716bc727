import json
import os
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import ids, plain, tree
from tfrecord_lite import Feature


@pytest.fixture(autouse=True)
def arrays(run):
    np.save("x.npy", np.arange(400, dtype="f4").reshape(100, 4))
    np.save("id.npy", np.arange(100))
    np.savez(
        "all.npz", id=np.arange(100), v=np.where(np.arange(100) % 10, np.arange(100.0), np.nan)
    )


def test_named_sources_go_side_by_side_and_unnamed_in_turn(run):
    printed = run("convert a=x.npy b=id.npy -o joined")
    assert (printed.out, printed.err) == ("", "joined: 100 records in 1 file\n")
    assert plain(tfr.Dataset("joined")[1]) == {"a": [4, 5, 6, 7], "b": 1}
    np.save("more.npy", np.arange(100, 105))
    run("convert id.npy more.npy -o both.tfrecord.gz")
    assert ids(tfr.Dataset("both.tfrecord.gz").batches(50)) == list(range(105))
    assert "'a' has 100, 'b' has 5" in run("convert a=x.npy b=more.npy -o no", 1).err


def test_options_and_dry_run(run):
    Path("s.json").write_text('{"k": {"dtype": "int16"}}')
    line = (
        "convert x=x.npy id=id.npy y=x.npy -o out --select x,id --rename x=image "
        "--reshape image=2,-1 --cast image=uint16 --encoding image=tensor --constant k=7 "
        "--constant s=text --schema s.json --scale id=1/2 "
        "--shard-records 60 --shard-name {s}-{index} --metadata note=[1]"
    )
    dry = tfr.Schema.from_json(run(f"{line} --dry-run").out)
    assert not os.path.exists("out")
    run(line)
    dataset = tfr.Dataset("out")
    assert (
        dry
        == dataset.schema
        == {
            "image": Feature("uint16", (2, None), encoding="tensor"),
            "id": Feature("float32"),
            "k": Feature("int16"),
            "s": Feature("str"),
        }
    )
    assert plain(dataset[1]) == {"image": [[4, 5], [6, 7]], "id": 0.5, "k": 7, "s": "text"}
    assert dataset.files == [os.path.join("out", f"text-{n}") for n in range(2)]
    assert dataset.metadata["note"] == [1]


@pytest.mark.parametrize(
    "options",
    [
        "",
        "--dry-run",
        "--label kind",
        "--split a=0.5,b=0.5",
        "--standardize kg",
        "--standardize kg --split a=0.5,b=0.5",
        "--shards 3 --workers 2",
    ],
)
def test_fill_nan_says_that_it_leaves_empty_cells(run, tmp_path, options):
    (tmp_path / "gaps.csv").write_text("age,kg,kind,h\n2,4.5,,1.5\n,,dog,2.5\n3,5.5,cat,3.5\n")
    said = run(f"convert gaps.csv -o out --fill-nan 0 {options}").err
    assert said.count("--fill-nan replaces NaN, and leaves any missing values of ['age', 'kg'") == 1
    assert "--fill-nan" not in run("convert gaps.csv -o other --fill-nan h=0").err


def test_fill_nan_takes_no_pass_of_its_own(tmp_path, monkeypatch):
    (path := tmp_path / "rows.jsonl").write_text('{"x": 1.5}\n{"x": 2.5}\n')
    source, passes = tfr.sources.jsonl(path), []
    chunks = type(source).chunks
    monkeypatch.setattr(type(source), "chunks", lambda *each: passes.append(1) or chunks(*each))

    def passes_with(**options):
        passes.clear()
        tfr.convert(path, tmp_path / "out", overwrite=True, **options)
        return len(passes)

    assert passes_with(fill_nan=0) == passes_with(scale={"x": 2}) > 0


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_warning_points_at_the_callers_line(tmp_path, shuffle):
    with pytest.warns(UserWarning, match="leaves any missing") as caught:
        tfr.convert([{"x": 1.5}, {"x": None}], tmp_path / "out", fill_nan=0, shuffle=shuffle)
    assert caught.pop(UserWarning).filename == __file__


def test_fill_nan_fills_nan_and_not_none(tmp_path):
    rows = [{"x": x} for x in (1.5, None, np.nan)]
    with pytest.warns(UserWarning, match=r"fill_nan= replaces NaN, .* of \['x'\]"):
        filled = tfr.convert(rows, tmp_path / "out", fill_nan=0)
    assert [row["x"] for row in filled] == [1.5, None, 0]


def test_a_default_fills_the_gaps_that_fill_nan_cannot(tmp_path):
    (path := tmp_path / "gaps.csv").write_text("id,age\n0,3\n1,\n2,NA\n")
    with pytest.raises(tfr.SchemaError, match="'age'.*give the feature a default in the schema"):
        tfr.convert(path, tmp_path / "out", fill_nan={"age": 0})
    tfr.convert(path, tmp_path / "out", schema={"age": tfr.Feature("int64", default=-1)})
    assert tfr.Dataset(tmp_path / "out").to_numpy()["age"].tolist() == [3, -1, -1]


def test_statistics_are_saved_and_can_be_used_again(run):
    run("convert all.npz -o first --standardize v --fill-nan -2")
    values = np.load("all.npz")["v"]
    mean, std = np.nanmean(values), np.nanstd(values)
    first = tfr.Dataset("first")
    assert first.metadata["standardize"] == {"v": pytest.approx({"mean": mean, "std": std})}
    np.testing.assert_allclose(
        first.to_numpy()["v"], np.nan_to_num((values - mean) / std, nan=-2), 1e-6
    )
    np.save("v.npy", [mean, mean + std])
    run("convert v.npy -o second --stats-from first")
    assert tfr.Dataset("second").to_numpy()["v"].tolist() == pytest.approx([0, 1], abs=1e-6)


def test_split_and_shuffle_write_what_the_views_give(run):
    run("convert all.npz -o whole")
    line = "--split train=0.7,val=0.15,test=0.15 --seed 4 --standardize v"
    run(f"convert all.npz -o split {line}")
    run(f"convert whole -o mixed {line} --shuffle")
    views = tfr.Dataset("whole").split([0.7, 0.15, 0.15], seed=4)
    for name, view in zip(("train", "val", "test"), views, strict=True):
        assert ids(tfr.Dataset(f"split/{name}").batches(9)) == ids(view.batches(9))
        assert ids(tfr.Dataset(f"mixed/{name}").batches(9)) == ids(
            view.batches(9, shuffle=True, seed=4)
        )
        saved = tfr.Dataset(f"split/{name}").metadata["standardize"]["v"]["mean"]
        assert saved == pytest.approx(np.nanmean(views[0].to_numpy()["v"])), "from train alone"
    assert sorted(os.listdir()) == ["all.npz", "id.npy", "mixed", "split", "whole", "x.npy"]


@pytest.mark.process
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_workers_and_resume(run):
    run("convert x=x.npy -o one --scale x=2 --shard-records 10")
    run("convert x=x.npy -o two --scale x=2 --shard-records 10 --workers 2 --resume")
    assert tree("one") == tree("two")


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ("absent.npy", 1, "absent.npy: No such file"),
        ("x.npy --cast x=uint8", 1, "record 64, feature 'x': 259 is outside"),
        ("x.npy --cast x=uint8 --split a=0.5,b=0.5", 1, "feature 'x'"),
        ("x.npy --reshape x=3", 1, "cannot be reshaped"),
        ("x.npy --cast y=uint8", 1, "no such feature"),
        ("x.npy --select y", 1, "no such feature"),
        ("all.npz --rename v=id", 1, "two features"),
        ("x.npy --cast x", 2, "NAME=VALUE"),
        ("x.npy --cast x=flot", 2, "--cast x=flot"),
        ("x.npy --split a=0.5", 2, "add up to 1"),
        ("x.npy --shard-bytes huge", 2, "positive size"),
        ("x.npy --limit speed=5", 2, "the limits are"),
        ("x.npy --nonsense", 2, "No such option"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(run, options, code, words):
    before = os.listdir()
    assert words in run(f"convert {options} -o out", code).err
    assert os.listdir() == before


def test_existing_output_needs_overwrite(run):
    run("convert id.npy -o out")
    assert "--overwrite" in run("convert x.npy -o out", 1).err
    run("convert x.npy -o out --overwrite")
    assert list(json.loads(run("head out -n 1").out)) == ["x"]
