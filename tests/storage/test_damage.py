import gzip
import io
import zipfile

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import COMPRESSIONS, DATA, flipped, framed, load, plain, recorded_warnings, tree
from tests.storage.test_records import Trickle, written
from tfrecord_lite._storage import frame_writer

EXPECTED = load("awkward/expected.json")
RECORDS = [b"first", b"", framed(b"inner", b"frames"), bytes(376), b"last"]
CAUSE_WORDS = {
    "not an Example; read_records gives the bytes": "not an Example.*read_records",
    "no Example field in any record; not a table of empty rows": "no record has a field",
    "needs 16 bytes, found 32; int64 would fit": "needs 16 bytes, found 32. int64.* would fit",
}


def salvage(data):
    with recorded_warnings() as caught:
        records = list(tfr.read_records(io.BytesIO(data), on_corrupt="skip"))
    assert {warning.category for warning in caught} <= {tfr.CorruptionWarning}
    return records, [str(warning.message) for warning in caught]


def until_error(items):
    delivered = []
    with pytest.raises(tfr.CorruptRecordError) as caught:
        for item in items:
            delivered.append(item)
    return delivered, caught.value


@pytest.mark.parametrize("name", EXPECTED)
def test_awkward_file(tmp_path, name):
    path, expected = DATA / "awkward" / name, EXPECTED[name]
    if "rows" in expected:
        rows = [
            {
                n: [i.encode() if isinstance(i, str) else i for i in v]
                if isinstance(v, list)
                else v
                for n, v in row.items()
            }
            for row in expected["rows"]
        ]
        assert plain(tfr.Dataset(path)) == rows
    if "record_lengths" in expected:
        assert [len(record) for record in tfr.read_records(path)] == expected["record_lengths"]
    if "error_on_decode" in expected:
        schema = (
            {"corpus": tfr.Feature("int32", (2, 2), encoding="raw")}
            if "schema" in expected
            else None
        )
        with pytest.raises(
            getattr(tfr, expected["error_on_decode"]), match=CAUSE_WORDS[expected["cause"]]
        ):
            list(tfr.Dataset(path, schema))
    if "error" not in expected:
        assert tfr.verify(path).ok
        return
    place = (str(path), expected["record"], expected["offset"])
    rows, error = until_error(tfr.Dataset(path))
    assert (error.path, error.record, error.offset) == place
    assert expected["cause"] in str(error)
    assert [row["i"] for row in rows] == list(range(1, expected["record"] + 1))
    with pytest.warns(tfr.CorruptionWarning, match=expected["cause"]):
        dataset = tfr.Dataset(path, on_corrupt="skip")
        assert [row["i"] for row in dataset] == expected["salvaged"]
        assert [dataset[n]["i"] for n in range(len(dataset))] == expected["salvaged"]
    report = tfr.repair(path, tmp_path / "out.tfrecord")
    assert [row["i"] for row in tfr.Dataset(tmp_path / "out.tfrecord")] == expected["salvaged"]
    assert report == tfr.verify(path)
    assert [(damage.file, damage.record, damage.offset) for damage in report.damage] == [place]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_every_truncation_is_detected(compression):
    data = written(RECORDS, compression)
    between_records = {len(framed(*RECORDS[:count])) for count in range(len(RECORDS))}
    for size in range(1, len(data)):
        if compression is None and size in between_records:
            continue
        for file in (io.BytesIO(data[:size]), Trickle(data[:size], 7)):
            records, error = until_error(tfr.read_records(file))
            assert records == RECORDS[: error.record]
        assert salvage(data[:size])[0] == records


def test_every_bit_flip_is_detected_and_costs_one_record():
    records = RECORDS[3:4] + RECORDS[:3] + RECORDS[4:]  # The first starts like a zlib stream.
    data, ends = framed(*records), np.cumsum([len(record) + 16 for record in records])
    for bit in [*range(8 * 20), *range(8 * 380, 8 * len(data))]:
        hit = int(np.searchsorted(ends, bit // 8, side="right"))
        delivered, error = until_error(tfr.read_records(io.BytesIO(flipped(data, bit))))
        assert (delivered, error.record) == (records[:hit], hit)
        kept, messages = salvage(flipped(data, bit))
        assert kept == records[:hit] + records[hit + 1 :]
        assert len(messages) == 1
        assert f"{len(records[hit]) + 16} bytes are lost" in messages[0]


@pytest.mark.parametrize("size", [4, 16, 48, 4080])
def test_equal_damage_in_two_records_does_not_cancel(size):
    data = framed(*[bytes([7]) * size] * 12)
    for byte in (8, 12, 11 + size, 12 + size):
        for second in range(2, 12):
            bit, stride = 8 * byte, 8 * (size + 16)
            kept, messages = salvage(flipped(flipped(data, stride + bit), second * stride + bit))
            assert (len(kept), len(messages)) == (10, 2)


def test_swapped_footers_are_detected():
    a, b = framed(b"aaaa"), framed(b"bbbb")
    assert salvage(framed(b"x") + a[:-4] + b[-4:] + b[:-4] + a[-4:])[0] == [b"x"]


@pytest.mark.parametrize(
    "filler", [bytes(3_000_000), np.random.default_rng(0).bytes(3_000_000)], ids=["zeros", "noise"]
)
def test_salvage_gets_through_megabytes(filler):
    kept, messages = salvage(framed(b"a") + filler + framed(b"b", b"c"))
    assert kept == [b"a", b"b", b"c"]
    assert len(messages) == 1
    assert "3,000,000 bytes are lost" in messages[0]


def test_bytes_cut_from_a_record_or_put_into_it():
    records = [bytes([n]) * 100 for n in range(1, 7)]
    data = framed(*records)
    assert salvage(data[:140] + data[200:])[0] == records[:1] + records[2:]
    assert salvage(data[:140] + b"extra" + data[140:])[0] == records[:1] + records[2:]


@pytest.mark.parametrize("compression", ["gzip", "zlib"])
def test_a_bad_trailer_or_stray_bytes_lose_no_record(compression):
    data = written(RECORDS, compression)
    for damaged in (flipped(data, 8 * len(data) - 1), data + b"junk", data + bytes(100)):
        assert until_error(tfr.read_records(io.BytesIO(damaged)))[0] == RECORDS
        kept, messages = salvage(damaged)
        assert (kept, len(messages)) == (RECORDS, 1)


@pytest.mark.parametrize("place", [n / 20 for n in range(18)])
def test_salvage_goes_on_after_a_damaged_gzip_member(tmp_path, monkeypatch, place):
    monkeypatch.setattr(frame_writer, "MEMBER_BYTES", 2000)
    path = tmp_path / "a.tfrecord.gz"
    tfr.write(path, {"id": np.arange(1000)})
    data = bytearray(path.read_bytes())
    start = int(place * len(data))
    data[start : start + 20] = b"\xff" * 20
    path.write_bytes(data)
    with pytest.warns(tfr.CorruptionWarning):
        kept = [int(row["id"]) for row in tfr.Dataset(path, on_corrupt="skip")]
    assert kept == sorted(set(kept))
    assert (kept[-1], 1000 - 2 * 67 <= len(kept) < 1000) == (999, True)


def zipped():
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("a", "b")
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"<!DOCTYPE html><html>404</html>", "HTML"),
        (zipped(), "zip"),
        (b"PAR1" + bytes(50), "Parquet"),
        (b"\x89HDF\r\n\x1a\n" + bytes(50), "HDF5"),
        (b"0 18545\n18545 37353\n", "index"),
        (gzip.compress(b"name,size\nab,1\n"), "text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(content, words):
    with pytest.raises(
        tfr.CorruptRecordError, match=f"not a TFRecord file: it looks like .*{words}"
    ):
        list(tfr.read_records(io.BytesIO(content)))


def test_verify_reports_all_the_damage_and_repair_leaves_its_input(tmp_path):
    folder = tmp_path / "data"
    names = tfr.write(folder, {"id": np.arange(50, dtype="u1")}, shard_records=10).files
    files = [folder / name for name in names]
    files[0].write_bytes(flipped(flipped(files[0].read_bytes(), 8 * 45), 8 * 170))
    files[1].write_bytes(files[1].read_bytes()[: 31 * 4])
    files[2].rename(folder / "stray.tfrecord")
    files[3].write_bytes(files[4].read_bytes())
    before, report = tree(folder), tfr.verify(folder)
    found = [
        (damage.file, damage.record, damage.offset, damage.bytes_lost) for damage in report.damage
    ]
    assert found == [
        (names[2], None, None, 310),
        (str(folder / "stray.tfrecord"), None, None, 0),
        (names[0], 1, 31, 31),
        (names[0], 5, 155, 31),
        (names[1], 4, 124, 186),
        (names[3], None, None, 0),
    ]
    assert (report.ok, report.records) == (False, 32)
    assert tfr.repair(folder, tmp_path / "fixed") == report
    assert tfr.Dataset(tmp_path / "fixed").schema == {"id": tfr.Feature("uint8")}
    assert tfr.verify(tmp_path / "fixed") == tfr.Report(32, [])
    for out in (folder, files[0], folder / "inside.tfrecord"):
        with pytest.raises(ValueError, match="input"):
            tfr.repair(folder, out, overwrite=True)
    assert tree(folder) == before


def test_verify_checks_the_records_against_the_schema(tmp_path):
    tfr.write(tmp_path, {"x": [1, 300, 2, 400]})
    manifest = tmp_path / "_manifest.json"
    manifest.write_text(manifest.read_text().replace("int64", "uint8"))
    report = tfr.verify(tmp_path)
    assert [(damage.record, "'x'" in damage.cause) for damage in report.damage] == [
        (1, True),
        (3, True),
    ]
