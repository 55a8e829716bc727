"""Object stores and web servers, each started here on loopback."""

import functools
import http.server
import json
import threading

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import COMPRESSIONS, foreign_file, framed, ids, python
from tfrecord_lite import sources

pytestmark = pytest.mark.store


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_write_read_and_overwrite(s3, bucket, options, compression):
    url, everything = f"{bucket}/data", list(range(300))
    settings = {"storage_options": options, "compression": compression}
    tfr.write(url, {"id": range(9)}, shard_records=3, **settings)
    with pytest.raises(FileExistsError):
        tfr.write(url, {"id": [1]}, **settings)
    dataset = tfr.write(url, {"id": everything}, shard_records=200, overwrite=True, **settings)
    others = [name for name in s3.find(bucket) if not name.endswith("/_manifest.blocks")]
    assert (len(others), len(s3.find(bucket))) == (3, 3 + (compression is None))
    assert (ids(dataset.batches(64)), dataset[250]) == (everything, {"id": 250})
    assert sorted(ids(dataset.batches(64, shuffle=True))) == everything
    assert len(tfr.Dataset(f"{url}/*1-of-*", storage_options=options)) == 100
    assert tfr.verify(url, storage_options=options) == tfr.Report(300, [])
    s3.pipe(dataset.files[1], s3.cat(dataset.files[1])[:-9])
    assert [d.file for d in tfr.verify(url, storage_options=options).damage] == dataset.files[1:]


def test_a_folder_of_more_than_a_thousand_objects(s3, bucket, options):
    s3.pipe(
        {f"{bucket}/many/{n}.tfrecord": framed(tfr.encode_example({"id": n})) for n in range(1005)}
    )
    dataset = tfr.Dataset(
        f"{bucket}/many", {"id": tfr.Feature("int64")}, columns=["id"], storage_options=options
    )
    assert ids(dataset.batches(500)) == list(range(1005))


def test_sources_and_commands(s3, bucket, options, tmp_path):
    np.save(tmp_path / "id.npy", np.arange(20))
    s3.put(str(tmp_path / "id.npy"), f"{bucket}/id.npy")
    flags = [f"--storage-option={key}={json.dumps(value)}" for key, value in options.items()]
    for line in (
        f"convert {bucket}/id.npy -o {bucket}/a.tfrecord",
        f"index {bucket}/a.tfrecord",
        f"export {bucket}/a.tfrecord -o {bucket}/a.h5",
    ):
        result = python("-m", "tfrecord_lite", *line.split(), *flags)
        assert result.returncode == 0, result.stderr
    assert s3.cat(f"{bucket}/_a_tfrecord.idx").startswith(b"0 31\n31 31\n")
    exported = sources.open(f"{bucket}/a.h5", storage_options=options)
    assert ids(tfr.write(tmp_path / "out", exported).batches(7)) == list(range(20))


def test_of_two_writers_only_the_later_commits(s3, bucket, options):
    first = tfr.Writer(f"{bucket}/data", storage_options=options)
    first.write({"id": 1})
    tfr.write(f"{bucket}/data", {"id": [2]}, storage_options=options)
    with pytest.raises(OSError, match="another writer"):
        first.close()
    assert list(tfr.Dataset(f"{bucket}/data", storage_options=options)) == [{"id": 2}]


@pytest.mark.parametrize("drops", [2, 99])
def test_a_dropped_connection_is_retried_or_raised(tmp_path, quick_retries, drops):
    pytest.importorskip("fsspec")
    pytest.importorskip("aiohttp")
    content, left = (
        foreign_file(tmp_path / "a", [{"id": n} for n in range(9)]).read_bytes(),
        [drops],
    )

    class Dropping(http.server.SimpleHTTPRequestHandler):
        def copyfile(self, source, output):
            left[0] -= 1
            output.write(content[: 31 * 4] if left[0] >= 0 else content)  # On a record boundary.

    with http.server.ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(Dropping, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/a"
            if drops == 2:
                assert ids(tfr.Dataset(url).batches(4)) == list(range(9))
            else:
                with pytest.raises(OSError, match="reading at offset 0 failed"):
                    list(tfr.read_records(url))
        finally:
            server.shutdown()
