import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import DATA, foreign_file, plain

HOSTILE = "\x1b[2J\x9b\u202e[bold]x[/bold]"
COLUMNS = {
    "n": np.ma.array(np.int16([1, 2, 3]), mask=[0, 1, 0]),
    "grid": np.arange(12, dtype="f4").reshape(3, 2, 2),
    "f": np.float32([0.1, np.nan, -1]),
    "tokens": [np.int32([1, 2]), np.int32([3, 4]), np.int32([])],
    "text": ["é", "NA", "a\nb"],
    "blob": [b"\xff\0x", b"", b"abc"],
}


@pytest.fixture
def data(run):
    return tfr.write("data", COLUMNS)


def test_count_head_and_stats(run, data):
    assert run("count data").out == "3\n"
    first, second = map(json.loads, run("head data -n 2 --select n,f,blob").out.splitlines())
    assert first == {"n": 1, "f": 0.1, "blob": {"base64": "/wB4"}}
    assert second == {"n": None, "f": "NaN", "blob": ""}
    assert run("stats data").out.splitlines()[1].split() == ["n", "2", "1", "0", "1", "3", "2", "1"]
    assert json.loads(run("stats data --json").out)["f"]["nan"] == 1


def test_inspect_says_enough_to_write_a_schema(run):
    row = {
        "png": b"\x89PNG\r\n\x1a\n",
        "jpg": b"\xff\xd8\xff",
        "word": "cat",
        "raw": b"\x01\xfe" * 8,
    }
    rows = [row | {"v": [1] * n, "t": tfr.encode_tensor(np.eye(2))} for n in (1, 4)]
    foreign_file(Path("theirs"), rows)
    text = run("inspect theirs").out
    for words in ("PNG", "JPEG", "'cat'", "raw data of 16 bytes", "1 to 4 values", "float64[2, 2]"):
        assert words in text
    facts = json.loads(run("inspect theirs --json").out)
    assert (facts["records"], facts["compression"], facts["files"]) == (2, None, ["theirs"])
    assert tfr.Schema.from_json(json.dumps(facts["schema"])) == tfr.Dataset("theirs").schema
    assert "not Examples" in run(f"inspect {DATA}/awkward/text_payload.tfrecord").out


def test_inspect_shows_flags_durations_and_sounds(run):
    soundfile = pytest.importorskip("soundfile")
    soundfile.write("a.flac", np.zeros(10), 8000)
    waits, clip = np.array([5, "NaT", 2], "m8[s]"), Path("a.flac").read_bytes()
    tfr.write("data", {"ok": [True, False, True], "wait": waits, "clip": [clip] * 3})
    assert json.loads(run("inspect data --json").out)["notes"] == {
        "ok": "False to True",
        "wait": "2 seconds to 5 seconds",
        "clip": f"FLAC audio of {len(clip)} bytes",
    }


def test_text_from_the_data_stays_text(run):
    tfr.write("data", {HOSTILE: [HOSTILE]}, metadata={"k": HOSTILE})
    for line in (
        "head data",
        "inspect data",
        "inspect data --json",
        "stats data",
        "convert data --dry-run",
    ):
        text = run(line).out
        assert (text.replace("\n", "").isprintable(), "[bold]x[/bold]" in text) == (True, True)
    assert run("head data --select absent", 1).err.rstrip("\n").isprintable()
    assert json.loads(run("head data").out) == {HOSTILE: HOSTILE}


def test_an_exported_cell_cannot_run_as_a_formula(run):
    texts = ["=1+1", "+1", "-1", "@x", "\t=1", " =1"]
    tfr.write("data", {"=name": texts, "bytes": [t.encode() for t in texts], "n": [-1] * 6})
    run("export data -o out.csv")
    with open("out.csv", newline="") as file:
        assert list(csv.reader(file)) == [
            ["'=name", "bytes", "n"],
            *([f"'{t}"] * 2 + ["-1"] for t in texts),
        ]


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_export_and_convert_back(run, data, suffix):
    if suffix == "parquet":
        pytest.importorskip("pyarrow")
    run(f"export data -o out.{suffix}")
    run(f"convert out.{suffix} -o again")
    assert plain(tfr.Dataset("again")) == plain(data)
    assert "--overwrite" in run(f"export data -o out.{suffix}", 1).err


def test_export_to_array_files(run, data):
    run("export data -o out.h5")
    run("export data -o out.npz")
    with h5py.File("out.h5") as hdf5, np.load("out.npz") as npz:
        for file in (hdf5, npz):
            assert (file["grid"].dtype, file["grid"][:].tolist()) == (
                "f4",
                COLUMNS["grid"].tolist(),
            )
            assert file["n_missing"][:].tolist() == [False, True, False]
            assert file["tokens_shape"][:].tolist() == [[2], [2], [0]]
        assert (plain(hdf5["tokens"][:]), npz["tokens"].tolist()) == (
            plain(COLUMNS["tokens"]),
            [1, 2, 3, 4],
        )
        assert hdf5["text"].asstr()[:].tolist() == npz["text"].tolist() == COLUMNS["text"]
        assert list(map(bytes, hdf5["blob"])) == npz["blob"].tolist() == COLUMNS["blob"]


def test_preview_shows_nan(run):
    pillow = pytest.importorskip("PIL.Image")
    field = np.linspace(0, 1, 64, dtype="f4").reshape(1, 8, 8)
    field[:, :4] = np.nan
    tfr.write("data", {"field": field})
    run("preview data -o sheet.png")
    counts = {color: count for count, color in pillow.open("sheet.png").getcolors(10**6)}
    assert counts[255, 0, 255] == 192 * 96
    tfr.write("flat", {"x": [1]})
    assert "no feature is an image" in run("preview flat -o other.png", 1).err


def test_verify_and_repair(run):
    shutil.copy(DATA / "awkward" / "payload_bit_flipped.tfrecord", "bad.tfrecord")
    for command in ("count", "inspect", "head", "stats"):
        assert "bad.tfrecord, record 2, offset 60" in run(f"{command} bad.tfrecord", 1).err
    report = json.loads(run("verify bad.tfrecord --json", 1).out)
    assert (report["ok"], report["records"], report["damage"][0]["bytes_lost"]) == (False, 4, 30)
    assert "30 bytes are lost" in run("repair bad.tfrecord -o good.tfrecord").out
    assert run("verify good.tfrecord").out == "4 sound records, no damage\n"
    assert "max_record_bytes" in run("count bad.tfrecord --limit record_bytes=5", 1).err


@pytest.mark.process
def test_a_closed_pipe_is_no_error(tmp_path):
    tfr.write(tmp_path, {"id": np.arange(100_000)})
    command = [sys.executable, "-m", "tfrecord_lite", "head", tmp_path, "-n", "100000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b'{"id": 0}\n'
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
