"""A mistake gets one line, whose hint works. An option either applies or is refused."""

import json
import os
import signal
import struct
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import typer

import tfrecord_lite as tfr
from tests.helpers import foreign_file, plain, python
from tfrecord_lite import sources
from tfrecord_lite._cli import app

# The flags that only some kinds of source have a use for.
ONLY_FOR = {
    "--separator ,": {"csv"},
    "--decimal .": {"csv"},
    "--date-order dmy": {"csv"},
    "--header-line 1": {"csv"},
    "--names x --header-line 1": {"csv"},
    "--text-encoding utf-8": {"csv", "jsonl"},
    "--decode": {"images"},
    "--resize 2x2": {"images"},
    "--color grey": {"images"},
    "--fit crop --resize 2x2": {"images"},
    "--image-format png": {"images"},
    "--quality 50 --image-format jpeg": {"images"},
    "--skip-bad-images": {"images"},
    "--mask image": {"images"},
    "--allow-pickle": {"pkl", "npy", "npz"},
    "--conventions": {"h5"},
    "--no-conventions": {"h5"},
    "--limit record_bytes=1MB": {"tfrecord"},
}
# For each of the rest, how its effect shows. X stands for a feature of the source.
FOR_ALL = {
    "--select X": lambda ds, x: list(ds.schema) == [x],
    "--load f=f{X}": lambda ds, x: ds[1]["f"] == b"one",
    "--load f=f{X} --drop X": lambda ds, x: x not in ds.schema,
    "--label X": lambda ds, x: len(ds.class_names[x]) == 2,
    "--labels-from reversed": lambda ds, x: ds.to_numpy()[x].tolist() == [1, 0],
    "--rename X=y": lambda ds, x: "y" in ds.schema,
    "--constant k=7": lambda ds, x: ds[0]["k"] == 7,
    "--reshape X=1,1": lambda ds, x: ds[0][x].shape == (1, 1),
    "--standardize X": lambda ds, x: ds.to_numpy()[x].tolist() == [-1, 1],
    "--reshape X=1 --standardize X --per-channel X": lambda ds, x: (
        ds.metadata["standardize"][x] == {"mean": [0.5], "std": [0.5]}
    ),
    "--stats-from saved": lambda ds, x: ds.to_numpy()[x].tolist() == [-1, 1],
    "--scale X=3": lambda ds, x: ds[1][x] == 3,
    "--scale X=1 --fill-nan 0": lambda ds, x: ds.metadata["fill_nan"] == {"": 0},
    "--cast X=int8": lambda ds, x: ds.schema[x].dtype == "int8",
    "--encoding X=raw": lambda ds, x: ds.schema[x].encoding == "raw",
    "--schema schema.json": lambda ds, x: ds.schema[x].dtype == "int16",
    "--metadata k=1": lambda ds, x: ds.metadata["k"] == 1,
    "--shards 3": lambda ds, x: len(ds.files) == 3,
    "--shard-records 1": lambda ds, x: len(ds.files) == 2,
    "--shard-bytes 1": lambda ds, x: len(ds.files) == 2,
    "--shard-name s{index}": lambda ds, x: ds.files[0].endswith("s0"),
    "--compression gzip": lambda ds, x: ds.files[0].endswith(".gz"),
    "--shuffle --seed 1": lambda ds, x: ds.to_numpy()[x].tolist() == [1, 0],
}
TESTED_ELSEWHERE = {
    *("--out", "--split", "--split-by", "--workers", "--scheduler", "--resume", "--overwrite"),
    *("--dry-run", "--progress", "--storage-option", "--from-split", "--append"),
    *("--stratify", "--stable"),
}


def make_source(kind):
    """Two records, in which a feature holds 0 and 1. Gives the path and that feature's name."""
    path, values = f"x.{kind}", np.arange(2)
    frame = pd.DataFrame({"x": values})
    if kind == "images":
        for label in "ab":
            os.makedirs(f"{path}/{label}")
            pytest.importorskip("PIL.Image").new("L", (2, 2)).save(f"{path}/{label}/1.png")
        return path, "label"
    if kind == "h5":
        with h5py.File(path, "w") as file:
            file["x"] = values
        return path, "x"
    pytest.importorskip("pyarrow" if kind == "parquet" else "numpy")
    {
        "npy": lambda: np.save(path, values),
        "npz": lambda: np.savez(path, x=values),
        "pkl": lambda: frame.to_pickle(path),
        "csv": lambda: frame.to_csv(path, index=False),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
        "parquet": lambda: frame.to_parquet(path),
        "tfrecord": lambda: tfr.write(path, frame),
    }[kind]()
    return path, "x"


def test_no_flag_is_left_out_of_these_tables():
    listed = {word for line in (*ONLY_FOR, *FOR_ALL) for word in line.split()} | TESTED_ELSEWHERE
    flags = [each.opts[0] for each in typer.main.get_command(app).commands["convert"].params]
    assert [flag for flag in flags if flag.startswith("-") and flag not in listed] == []


@pytest.mark.parametrize(
    "kind", ["h5", "npy", "npz", "pkl", "csv", "jsonl", "parquet", "images", "tfrecord"]
)
def test_every_flag_against_every_kind_of_source(run, kind):
    path, x = make_source(kind)
    line = f"convert {path} -o out --overwrite" + " --allow-pickle" * (kind == "pkl")
    for flag, kinds in ONLY_FOR.items():
        told = run(f"{line} {flag}", 0 if kind in kinds else 2).err
        assert ("cannot apply" in told) == (kind not in kinds)
    Path("schema.json").write_text(json.dumps({x: {"dtype": "int16"}}))
    tfr.write("saved", {"a": [1]}, metadata={"standardize": {x: {"mean": 0.5, "std": 0.5}}})
    classes = {x: ["b", "a"] if kind == "images" else ["1", "0"]}
    tfr.write("reversed", {x: [0]}, metadata={"class_names": classes})
    Path("f0").write_text("zero"), Path("f1").write_text("one")
    for flags, has_effect in FOR_ALL.items():
        run(f"{line} {flags.replace('X', x)}")
        assert has_effect(tfr.Dataset("out"), x), flags


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("convert x.npy -o out --seed 1", 2, "--seed needs"),
        ("convert x.npy -o out --fill-nan 0", 1, "applies to floats"),
        ("convert x.npy -o out --fill-nan x=0", 1, "applies to floats"),
        ("convert x.npy -o out --storage-option a=b", 2, "applies to URLs"),
        ("count d --storage-option a=b", 2, "applies to URLs"),
        ("convert x.npy -o out --workers 2 --scheduler a", 2, "cannot go with"),
        ("convert x.npy -o out.tfrecord --workers 2", 0, "change nothing"),
        ("convert x.npy --dry-run --compression zip", 2, "compression must be"),
        ("convert x.npy -o out.csv.gz", 2, "`export`"),
        ("convert x.npy -o out --split a.tfrecord=1", 2, "plain names"),
        ("convert x.npy -o out --split a\x1b=1", 2, "plain names"),
        ("convert x.npy -o out --shard-name {index:999999999}", 2, "widths"),
        ("convert x.npy -o out --shard-name {x}{index:{x}}", 2, "widths"),
        ("convert absent -o out --decode", 1, "No such file"),
        ("convert a=d b=x.npy -o out --limit record_bytes=1", 1, "max_record_bytes"),
        ("convert t.csv -o out --header-line 0", 2, "at least 1"),
        ('convert t.csv -o out --separator "', 2, "separator"),
        ("convert t.csv -o out --text-encoding rot13", 2, "unknown text encoding"),
        ("convert x.npy -o out --constant k=" + "[" * 100 + "]" * 100, 1, "nest more than"),
        ("convert x.npy -o out --shard-bytes " + "9" * 400, 2, "positive size"),
        ("convert x.npy -o out --constant k=[]", 1, "--cast k=int64"),
        ("convert x.npy -o out --constant k=[] --cast k=int64", 0, "2 records"),
        ("export bare -o out.parquet", 1, "no features"),
        ("convert x.npy -o out --stats-from d", 1, "no saved statistics"),
    ],
)
def test_one_line_for_a_mistake(run, line, code, words):
    np.save("x.npy", np.arange(2))
    Path("t.csv").write_text("x\n1\n")
    tfr.write("bare", iter([{}]))
    tfr.write("d", {"x": [1, 2]}, metadata={"standardize": {"x": {"mean": "a"}}})
    assert words in run(line, code).err.splitlines()[0]


def test_an_option_that_open_has_no_use_for(tmp_path):
    np.save(tmp_path / "x.npy", [1])
    with pytest.warns(UserWarning, match="separator cannot apply to a .npy file"):
        sources.open(tmp_path / "x.npy", separator=";", color=None)


@pytest.mark.parametrize(
    ("content", "hint", "flags", "values"),
    [
        ('{"x": []}\n{"x": []}', "--cast x=int64", "--cast x=int64", [[], []]),
        (f'{{"x": [{2**63}]}}', "--cast x=uint64", "--cast x=uint64", [[2**63]]),
        (f'{{"x": {2**70}}}', "--cast x=float64", "--cast x=float64", [2**70]),
        ('{"x": [["a"], []]}\n{}', "--encoding x=steps", "--encoding x=steps", [[["a"], []], None]),
        ('{"x": 0.1}', "--cast x=float64", "--cast x=float64", [0.1]),
        ("x,y\nkg,m\n1,2\n3,4\n5,6", "--header-line 2", "--header-line 2 --names x,y", [1, 3, 5]),
    ],
)
def test_a_hint_works_when_it_is_followed(run, content, hint, flags, values):
    Path("in").write_text(content)
    assert hint in run("convert in -o first", 0 if "0.1" in content else 1).err
    assert "warning" not in run(f"convert in -o out {flags}").err
    assert [plain(row["x"]) for row in tfr.Dataset("out")] == values


def test_tables_with_codes_and_with_a_ruled_line(run):
    rows = [f"{n},{'PC ' * (n % 4 == 0)}{17000 + n}" for n in range(60)]
    Path("t.csv").write_text("\n".join(["id,ticket", "--,------", *rows]))
    assert "line 2 has only dashes" in run("convert t.csv -o out").err
    assert list(tfr.Dataset("out")[:2]) == [
        {"id": 0, "ticket": "PC 17000"},
        {"id": 1, "ticket": "17001"},
    ]


@pytest.mark.parametrize(
    ("start", "words"),
    [
        (b"CDF\x02" + bytes(40), "nccopy"),
        (b"MATLAB 5.0 MAT-file" + bytes(200), "-v7.3"),
        (struct.pack(">II", 300, 90) + b"\xac\x02" + bytes(88), "Snappy"),
    ],
)
def test_a_format_that_is_not_read_is_named(run, start, words):
    Path("in").write_bytes(start)
    assert words in run("convert in -o out", 1).err
    assert words in run("count in", 1).err


def test_hints_about_records(tmp_path):
    path = foreign_file(tmp_path / "f", [{"m": tfr.encode_tensor(np.ones((2, 3), "i4"))}])
    with pytest.raises(tfr.SchemaError, match=r"Feature\('int32', \(2, 3\), encoding='tensor'\)"):
        tfr.Dataset(path, {"m": tfr.Feature("int32", (2, 3), encoding="raw")})[0]
    with pytest.raises(tfr.SchemaError, match="keys are: 'm'"):
        tfr.Dataset(path, {"M": tfr.Feature("bytes")}, columns=["M"]).to_numpy()
    record = tfr.encode_sequence_example({"id": 1}, {"steps": [[1]]})
    with pytest.warns(UserWarning, match="steps"):
        assert list(tfr.decode_example(record)) == ["id"]


@pytest.mark.parametrize("name", ["../a", "a\\..\\b", "/a", "a//b", "a/", ".", "", "a\0", "a\x1b"])
def test_data_cannot_steer_a_name(run, name):
    tfr.write("d", {name: [1], "key": [name]})
    for suffix in ("h5", "npz"):
        assert "--rename" in run(f"export d -o out.{suffix}", 1).err
    if name.strip("."):
        run("convert d -o out --shard-name {key}.tfrecord", 1)
    assert os.listdir() == ["d"]


def test_what_a_text_export_cannot_bring_back_is_named(run):
    columns = {
        "n": [1, None],
        "word": ["a", "b,c"],
        "day": np.array([0, 9], "M8[D]"),
        "f": np.float32([0.1, 2]),
    }
    dataset = tfr.write("d", {**columns, "digits": ["1", "2"], "pair": [[1, 2]] * 2})
    assert "['digits', 'pair'] will" in run("export d -o all.csv").err
    assert "['day'] will be text" in run("export d -o all.jsonl").err
    assert run(f"export d -o plain.csv --select {','.join(columns)}").err == ""
    run("convert plain.csv -o back")
    assert plain(tfr.Dataset("back")) == [{n: row[n] for n in columns} for row in plain(dataset)]


@pytest.mark.process
@pytest.mark.parametrize("room", [0, 2000, 300_000])
@pytest.mark.parametrize("suffix", ["h5", "npz", "parquet", "csv", "jsonl"])
def test_a_full_disk(run, suffix, room):
    resource = pytest.importorskip("resource", reason="Windows has no limit on a file's size")
    pytest.importorskip("pyarrow" if suffix == "parquet" else "numpy")
    random = np.random.default_rng(0)
    columns = {"x": random.random((3000, 30), "f4"), "v": [[1] * (n % 9) for n in range(1, 3001)]}
    tfr.write("d", {**columns, "s": ["text"] * 3000}, shard_records=1000)

    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    command = ["-B", "-m", "tfrecord_lite", "export", "d", "-o", f"d.{suffix}"]
    done = python(*command, preexec_fn=limit_files)  # Without -B it would leave cut bytecode.
    assert (done.returncode, len(done.stderr.splitlines()), os.listdir()) == (1, 1, ["d"]), (
        done.stderr
    )
    assert "File too large" in done.stderr
