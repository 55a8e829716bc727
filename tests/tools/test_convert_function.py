"""`tfr.convert`: the command's results, from Python values."""

import inspect
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

import tfrecord_lite as tfr
from tests.helpers import plain, tree
from tfrecord_lite import Feature
from tfrecord_lite._cli import app

DEPTH = np.arange(40.0).reshape(10, 4) ** 2  # Whole numbers, which float32 holds.
ID = np.arange(10)


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savez("in.npz", depth=DEPTH, id=ID)
    np.save("id.npy", ID)


def test_each_flag_is_a_keyword():
    flags = typer.main.get_command(app).commands["convert"].params
    names = {each.opts[0].lstrip("-").replace("-", "_") for each in flags}
    keywords = set(inspect.signature(tfr.convert).parameters)
    assert keywords ^ names == {"storage_option", "storage_options"}


def test_it_writes_the_bytes_that_the_command_does(run):
    run(
        "convert in.npz -o cli --rename id=n --constant k=[1,2] --reshape depth=2,-1 "
        "--standardize depth --scale n=1/4 --fill-nan 0 --cast depth=float64 --metadata a=1 "
        "--split a=0.7,b=0.3 --shuffle --seed 3 --shard-records 4 --compression gzip"
    )
    parts = tfr.convert(
        Path("in.npz"),
        Path("python"),
        rename={"id": "n"},
        constant={"k": [1, 2]},
        reshape={"depth": (2, None)},
        standardize="depth",
        scale={"n": 0.25},
        fill_nan=0,
        cast={"depth": np.float64},
        metadata={"a": 1},
        split={"a": 0.7, "b": 0.3},
        shuffle=True,
        seed=3,
        shard_records=4,
        compression="gzip",
    )
    assert tree("python") == tree("cli")
    assert {name: len(part) for name, part in parts.items()} == {"a": 7, "b": 3}


FORMS = {
    "path": lambda: "in.npz",
    "source": lambda: tfr.sources.npz("in.npz"),
    "columns": lambda: {"depth": DEPTH, "id": ID},
    "rows": lambda: [{"depth": depth, "id": n} for depth, n in zip(DEPTH, ID, strict=True)],
    "DataFrame": lambda: pd.DataFrame({"depth": list(DEPTH), "id": ID}),
    "dataset": lambda: tfr.write("ds", {"depth": DEPTH, "id": ID}, compression="gzip"),
    "view": lambda: tfr.write("ds", {"depth": DEPTH[::-1], "id": ID[::-1]})[::-1],
    "list": lambda: [
        tfr.write("ds", {"depth": DEPTH[:3], "id": ID[:3]}),
        {"depth": DEPTH[3:], "id": ID[3:]},
    ],
    "named": lambda: {"depth": tfr.sources.npz("in.npz", columns=["depth"]), "id": "id.npy"},
    "array and path": lambda: {"depth": DEPTH, "id": Path("id.npy")},
}


@pytest.mark.parametrize("form", FORMS)
def test_statistics_come_from_the_first_part_of_any_input(form):
    split, cast = {"train": 0.6, "test": 0.4}, {"depth": "float64"}
    parts = tfr.convert(FORMS[form](), "out", standardize=["depth"], cast=cast, split=split)
    expected = tfr.write("plain", {"id": ID}).split(split.values())
    train = DEPTH[expected[0].to_numpy()["id"]]
    for part, same in zip(parts.values(), expected, strict=True):
        ids, columns = same.to_numpy()["id"], part.to_numpy()
        assert columns["id"].tolist() == ids.tolist()
        np.testing.assert_allclose(columns["depth"], (DEPTH[ids] - train.mean()) / train.std())


@pytest.mark.parametrize("form", FORMS)
def test_select_applies_to_any_input(form):
    assert plain(tfr.convert(FORMS[form](), "out", select="id").to_numpy()) == {"id": list(ID)}


def test_text_beside_an_array_is_a_column():
    assert plain(tfr.convert({"n": [1], "word": ["id.npy"]}, "out")) == [{"n": 1, "word": "id.npy"}]


def test_a_dry_run_returns_the_schema_and_writes_nothing():
    before = tree(".")
    schema = tfr.convert("id.npy", schema={"id": Feature("uint8")}, dry_run=True)
    assert (schema, tree(".")) == ({"id": Feature("uint8")}, before)


def test_saved_statistics_come_from_a_dataset_too():
    first = tfr.convert("id.npy", "first", standardize="id", cast={"id": "float64"})
    second = tfr.convert({"id": [4.5]}, "second", stats_from=first)
    assert plain(second) == [{"id": 0.0}]


def test_an_executor_writes_the_shards():
    with ThreadPoolExecutor(2) as threads:
        dataset = tfr.convert("id.npy", "out", workers=threads, shard_records=3)
    assert (len(dataset.files), dataset.to_numpy()["id"].tolist()) == (4, list(ID))


def test_a_limit_holds_only_during_the_call():
    before = tfr.limits.sparse_keys
    with pytest.raises(tfr.SchemaError, match="sparse_keys"):
        tfr.convert([{f"k{n}": 1} for n in range(40)], "out", limit={"sparse_keys": 5})
    assert tfr.limits.sparse_keys == before


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"seed": 1}, ValueError, "^seed= needs split= or shuffle=True$"),
        ({"split": [0.5, 0.5]}, TypeError, "split takes a mapping"),
        ({"split": {}}, ValueError, "add up to 1"),
        ({"scale": {"id": "2"}}, ValueError, "scale={'id': '2'}: expected a finite number"),
        ({"reshape": {"id": (-1, -1)}}, ValueError, "at most one -1"),
        ({"cast": {"id": "int7"}}, ValueError, "cast={'id': 'int7'}"),
        ({"text_encoding": "utf-8"}, ValueError, "text_encoding= cannot apply to a .npy file"),
        ({"limit": {"speed": 1}}, ValueError, "no limit 'speed'"),
        ({"rename": {"di": "n"}}, tfr.SchemaError, "no such feature"),
    ],
)
def test_a_mistake_is_refused_in_python_s_words(options, error, words):
    with pytest.raises(error, match=words):
        tfr.convert("id.npy", "out", **options)
    assert not Path("out").exists()


def test_an_iterator_is_refused_before_it_is_used_up():
    rows = iter([{"id": 1}])
    with pytest.raises(TypeError, match="only once"):
        tfr.convert(rows, "out", standardize="id")
    assert list(rows) == [{"id": 1}]


def test_a_hint_is_worded_for_its_caller(run):
    Path("t.csv").write_text("x\n1\n2\n3\n4o\n")
    with pytest.raises(tfr.SchemaError) as from_source:
        tfr.sources.csv("t.csv")
    with pytest.raises(tfr.SchemaError) as from_convert:
        tfr.convert("t.csv", "out")
    errors = [pickle.loads(pickle.dumps(each.value)) for each in (from_source, from_convert)]
    assert [error.hint for error in errors] == [
        "To keep the column as text, pass dtypes={'x': 'str'}.",
        "To keep the column as text, pass cast={'x': 'str'}.",
    ]
    assert errors[0].args == errors[1].args
    assert str(errors[0]).endswith(f"{errors[0].args[0]} {errors[0].hint}")
    assert run("convert t.csv -o out", 1).err.endswith("as text, pass --cast x=str.\n")
    assert len(tfr.convert("t.csv", "out", cast={"x": "str"})) == 4


@pytest.mark.process
def test_a_worker_s_hint_is_worded_for_the_caller_too(run):
    np.save("x.npy", np.full(4, 0.1))
    assert "Use --cast x=float64" in run("convert x.npy -o a --workers 2 --shard-records 1").err
    with pytest.warns(tfr.PrecisionWarning, match="Use cast={'x': 'float64'}"):
        tfr.convert("x.npy", "b", workers=2, shard_records=1)


@pytest.mark.parametrize(
    ("given", "rename", "name"),
    [("t.csv", {"a": "z"}, "z"), ({"t": "t.csv"}, {}, "t/a"), ("t.jsonl", {"a": "z"}, "z")],
)
def test_a_hint_uses_the_name_that_the_option_needs(given, rename, name):
    Path("t.csv").write_text("a,b\n1,1\n2,2\n3,3\nfoo,4\n")
    Path("t.jsonl").write_text('{"a": []}\n')
    with pytest.raises(tfr.SchemaError, match=f"cast={{'{name}'"):
        tfr.convert(given, "out", rename=rename)
    assert tfr.convert(given, "out", rename=rename, cast={name: "str"}).schema[name].dtype == "str"


@pytest.mark.process
def test_shards_that_a_worker_kept_to_itself_are_not_committed():
    pytest.importorskip("fsspec")
    tfr.write("memory://kept", {"id": [7]}, overwrite=True)
    with pytest.raises(FileNotFoundError, match="must share"):
        tfr.convert("id.npy", "memory://kept", workers=2, shard_records=1, overwrite=True)
    assert plain(tfr.Dataset("memory://kept")) == [{"id": 7}]


def test_text_with_a_missing_value_is_a_column(tmp_path):
    assert tfr.convert({"n": [None, "a"]}, tmp_path / "out").to_numpy()["n"].tolist() == [None, "a"]
