import gc
import gzip
import io
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfrecord_lite as tfr
from tests.helpers import COMPRESSIONS, framed, header, tree
from tfrecord_lite._codec import frame_blocks
from tfrecord_lite._codec.spans import Spans
from tfrecord_lite._storage import compression as compression_module
from tfrecord_lite._storage import frame_reader, frame_writer

INFLATE = {None: bytes, "gzip": gzip.decompress, "zlib": zlib.decompress}


class Trickle:
    """A pipe-like file: no seeking, and a few bytes at a time."""

    def __init__(self, data, step):
        self.file, self.step = io.BytesIO(data), step

    def read(self, size):
        return self.file.read(min(size, self.step))


def written(records, compression=None):
    with tfr.RecordWriter(file := io.BytesIO(), compression=compression) as writer:
        for record in records:
            writer.write(record)
    return file.getvalue()


def test_known_frames():
    expected = "000000000000000029039807d8ea82a2 0500000000000000eab2043e68656c6c6fbb1f1c19"
    assert written([b"", b"hello"]) == bytes.fromhex(expected)


@given(st.lists(st.binary(max_size=300)), st.sampled_from(COMPRESSIONS), st.integers(1, 400))
def test_records_round_trip_whole_and_in_pieces(records, compression, block):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(frame_reader, "_SMALLEST_BLOCK", block)
        patch.setattr(frame_reader, "_LARGEST_BLOCK", block)
        patch.setattr(frame_writer, "MEMBER_BYTES", block)
        data = written(records, compression)
        assert INFLATE[compression](data) == framed(*records)
        assert list(tfr.read_records(io.BytesIO(data))) == records
        assert list(tfr.read_records(Trickle(data, block))) == records


@pytest.mark.parametrize("kind", ["noise", "zeros", "frames", "one large"])
def test_many_small_frames_are_found_whatever_they_hold(kind):
    random = np.random.default_rng(0)
    records = [random.bytes(size) for size in random.integers(0, 60, 5000)]
    if kind == "zeros":
        records = [record[:3] + bytes(len(record)) + record[:1] for record in records]
    elif kind == "frames":
        records = [framed(record) for record in records]
    elif kind == "one large":
        records[2500] = bytes(70_000)
    assert list(tfr.read_records(io.BytesIO(framed(*records)))) == records


@pytest.mark.parametrize("length", [376, 24184, 40056, 55928, 35615, 559903])
def test_a_plain_file_may_start_like_a_compressed_one(length):
    assert list(tfr.read_records(io.BytesIO(framed(bytes(length))))) == [bytes(length)]


@pytest.mark.parametrize("library", ["fastest", "zlib"])
def test_streams_that_tensorflow_stops_short_in(monkeypatch, library):
    if library == "zlib":
        monkeypatch.setattr(compression_module, "fast_zlib", lambda: zlib)
    data, small_window = framed(b"one", b"two"), zlib.compressobj(wbits=9)
    for stream in (
        gzip.compress(data[:25]) + gzip.compress(b"") + gzip.compress(data[25:]),
        zlib.compress(data[:19]) + zlib.compress(data[19:]),
        small_window.compress(data) + small_window.flush(),
    ):
        assert list(tfr.read_records(io.BytesIO(stream))) == [b"one", b"two"]


def test_a_file_appears_only_when_the_writer_succeeds(tmp_path):
    path = tmp_path / "new" / "a.tfrecord.gz"
    with pytest.raises(KeyError), tfr.RecordWriter(path) as writer:
        writer.write(b"lost")
        raise KeyError
    assert list(tmp_path.iterdir()) == []
    with tfr.RecordWriter(path) as writer:
        writer.write(reused := bytearray(b"kept"))
        reused[:] = b"gone"
        with pytest.raises(TypeError):
            writer.write("text")
        assert not path.exists()
    assert {n: gzip.decompress(c) for n, c in tree(path.parent).items()} == {
        path.name: framed(b"kept")
    }
    assert path.read_bytes()[4:8] == bytes(4), "no time in the header"
    with pytest.raises(FileExistsError):
        tfr.RecordWriter(path)
    with pytest.raises(ValueError, match="closed"):
        writer.write(b"late")


def test_replacing_a_file_drops_its_manifest(tmp_path):
    path = tmp_path / "a.tfrecord"
    tfr.write(path, {"old": [1, 2]})
    with tfr.RecordWriter(path, overwrite=True) as writer:
        writer.write(tfr.encode_example({"new": 3}))
    assert list(tfr.Dataset(path)) == [{"new": 3}]


@pytest.mark.parametrize("kind", [tfr.RecordWriter, tfr.Writer])
def test_a_writer_that_is_dropped_says_so(tmp_path, kind):
    with pytest.warns(UserWarning, match="never closed"):
        kind(tmp_path / "a.tfrecord")
        gc.collect()
    assert list(tmp_path.iterdir()) == []


def test_checks_can_be_turned_off():
    no_checksums = b"\x02" + bytes(11) + b"ab" + bytes(4)
    assert list(tfr.read_records(io.BytesIO(no_checksums), verify=False)) == [b"ab"]
    with pytest.raises(tfr.CorruptRecordError):
        list(tfr.read_records(io.BytesIO(no_checksums)))


def test_the_record_limit_and_false_lengths():
    data = framed(b"a", bytes(2000), b"b")
    records = tfr.read_records(io.BytesIO(data), max_record_bytes="1kB")
    assert next(records) == b"a"
    with pytest.raises(tfr.CorruptRecordError, match="record 1.*max_record_bytes"):
        next(records)
    with pytest.raises(tfr.CorruptRecordError, match="truncated"):
        list(tfr.read_records(io.BytesIO(header(2**60) + b"x"), max_record_bytes=2**61))


@pytest.mark.parametrize(
    "options", [{"compression": "lz4"}, {"on_corrupt": "ignore"}, {"max_record_bytes": "big"}]
)
def test_bad_options_fail_at_the_call(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        tfr.read_records(io.BytesIO(), **options)


@pytest.mark.parametrize("lead", [0, 1])
def test_small_frames_of_every_length_are_found_without_the_loop(lead):
    random = np.random.default_rng(0)
    records = [random.bytes(size).replace(b"\0", b"a") for size in [lead, *range(2, 2000)]]
    assert any(header(len(record))[8] == 0 for record in records)  # Its zeros run on.
    data = Spans.of([framed(*records)])
    bounds = frame_blocks._bounds_of_small_frames(data.data, 16 + lead, int(data.ends[0]))
    assert (np.diff(bounds) - 16).tolist() == list(range(2, 2000))


@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize("size", [2**16, 2**16 + 300, 3_000_041, 2**24 + 5])
@pytest.mark.parametrize("before", [b"abcd", b"abcde"])
def test_a_long_record_among_short_ones(tmp_path, verify, size, before):
    records = [b"a", b"bc", before, b"x" * size, b"d"] + [b"e" * (n % 99) for n in range(3000)]
    (tmp_path / "a").write_bytes(framed(*records))
    assert list(tfr.read_records(tmp_path / "a", verify=verify)) == records
