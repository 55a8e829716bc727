"""What a URL keeps and hides, what a server's answers mean, and how much is asked of it."""

import os
import shutil
import sys
import threading
import traceback
import types
import uuid
import zipfile

import numpy as np
import pytest

import tfrecord_lite as tfr
from benchmarks.web_server import WebServer
from tests.helpers import foreign_file, ids
from tests.servers import Proxy, ftp_server
from tfrecord_lite._storage.fs.remote import locate
from tfrecord_lite._storage.fs.url import Url

fsspec = pytest.importorskip("fsspec")
pytestmark = [pytest.mark.store, pytest.mark.usefixtures("quick_retries")]


@pytest.fixture
def server(tmp_path):
    pytest.importorskip("aiohttp")
    with WebServer(tmp_path) as server:
        yield server


@pytest.mark.parametrize(
    ("url", "sibling"),
    [
        ("https://me:pw@host:1/a/b?c=d/e::f", "https://me:pw@host:1/a/x%20%23?c=d/e::f"),
        ("http://[::1]:80/b", "http://[::1]:80/x%20%23"),
        ("zip://b::https://host/c.zip?d", "zip://x #::https://host/c.zip?d"),
        ("simplecache::zip://a/b/::s3://c/d.zip", "simplecache::zip://a/x #::s3://c/d.zip"),
        ("memory:///b", "memory://x #"),
    ],
)
def test_only_the_path_of_a_url_changes(url, sibling):
    assert (Url.parse(url).name, str(Url.parse(url).parent.child("x #"))) == ("b", sibling)


def test_names_that_need_escapes(server, tmp_path):
    tfr.write(tmp_path / "a b", {"id": range(4)}, shard_records=2, shard_name="é #{index} 5%")
    for url in (f"{server.url}/a b", f"{server.url}/a%20b", (tmp_path / "a b").as_uri()):
        assert ids(tfr.Dataset(tfr.Dataset(url).files).batches(9)) == [0, 1, 2, 3]


def test_a_url_that_is_signed_for_one_file_and_for_get(server, tmp_path):
    tfr.write(tmp_path / "a.tfrecord", {"id": range(9)})
    signed = "/a.tfrecord?sig=a%2Fb%3a"
    server.fault = lambda request: None if request[:2] == ("GET", signed) else 403
    with pytest.warns(UserWarning, match=r"a.tfrecord\?\*\*\*: .*403.*schema is inferred"):
        dataset = tfr.Dataset(server.url + signed)
    assert (dataset[7], ids(dataset.batches(9))) == ({"id": 7}, list(range(9)))
    assert tfr.describe(dataset)["records"] == 9


@pytest.mark.filterwarnings("ignore:.*schema is inferred")
def test_one_object_opens_with_no_right_to_list(s3, bucket, options, store, tmp_path):
    s3.put(str(foreign_file(tmp_path / "a", [{"id": 1}])), f"{bucket}/a.tfrecord")
    with Proxy(store.server_port) as proxy:
        proxy.fault = lambda request: None if request.target.endswith("/a.tfrecord") else 403
        access = {"storage_options": options | {"endpoint_url": proxy.url}}
        assert tfr.Dataset(f"{bucket}/a.tfrecord", **access)[0] == {"id": 1}
        with pytest.raises(PermissionError, match="403"):
            tfr.Dataset(f"{bucket}/folder", **access)
        for name in ("ours", "one.tfrecord"):
            written = tfr.write(f"{bucket}/{name}", {"s": ["a"]}, storage_options=options)
            keys = {f"/{key}" for key in s3.find(bucket)}
            proxy.fault = lambda request, keys=keys: None if request.target in keys else 403
            for path in (f"{bucket}/{name}", written.files[0]):
                assert list(tfr.Dataset(path, **access)) == [{"s": "a"}]


def check_splits_open(folder, **access):
    assert ids(tfr.Dataset(folder, split="train", **access).batches(9)) == [0, 1]
    assert ids(tfr.Dataset(folder, split="train[1:]+test", **access).batches(9)) == [1, 2]
    assert tfr.describe(folder, split="test", **access)["records"] == 1
    for split in ("other", "train+other", "all"):
        with pytest.raises(PermissionError, match="403"):
            tfr.Dataset(folder, split=split, **access)


def test_splits_open_on_a_server_that_refuses_folders(server, tmp_path):
    tfr.write(tmp_path / "d/train", {"id": [0, 1]})
    tfr.write(tmp_path / "d/test", {"id": [2]})
    server.fault = lambda request: 403 if (tmp_path / request.target[1:]).is_dir() else None
    check_splits_open(f"{server.url}/d")
    assert tfr.verify(f"{server.url}/d", split="test").records == 1


def test_splits_open_with_no_right_to_list(s3, bucket, options, store):
    tfr.write(f"{bucket}/d/train", {"id": [0, 1]}, storage_options=options)
    tfr.write(f"{bucket}/d/test", {"id": [2]}, storage_options=options)
    keys = {f"/{key}" for key in s3.find(bucket)}
    with Proxy(store.server_port) as proxy:
        proxy.fault = lambda request: None if request.target in keys else 403
        check_splits_open(f"{bucket}/d", storage_options=options | {"endpoint_url": proxy.url})


@pytest.mark.parametrize("status", [401, 403, 429, 503])
@pytest.mark.parametrize("name", ["", "/_manifest.json", ".tfrecord"])
def test_only_a_404_means_not_there(server, tmp_path, status, name):
    tfr.write(tmp_path / "d", {"id": range(9)})
    server.fault = lambda request: status if request.target.endswith(name) else None
    with pytest.raises(OSError, match=str(status)) as raised:
        list(tfr.Dataset(f"{server.url}/d"))
    assert type(raised.value) is (PermissionError if status < 429 else OSError)


def test_secrets_are_never_shown(server, tmp_path, run):
    dataset = tfr.write(tmp_path / "d", {"id": range(9)})
    url = server.url.replace("://", "://me:hunter2@") + "/d?name='a b'&token=hunter2"
    remote = tfr.Dataset(url)
    shown = [repr(remote), remote._repr_html_(), str(tfr.describe(url)), run(["inspect", url]).out]
    run(["convert", url, "-o", "copy", "--standardize", "id"])
    shown.append((tmp_path / "copy/_manifest.json").read_text())
    with open(dataset.files[0], "r+b") as file:
        file.write(b"x")
    shown += [str(tfr.verify(url)), *run(["verify", url], 1), *run(["head", url], 1)]
    shown += run(["count", url, "--storage-option", "hunter2"], 2)
    shown += run(["count", url, "--storage-option", "wrong=hunter2"], 2)
    with ftp_server(tmp_path) as ftp:
        shown += run(["index", f"{ftp.url}/copy"])
        for status, path in [
            (None, url),
            (403, url),
            (500, url),
            (0, url),
            (None, f"{ftp.url}/no"),
        ]:
            server.fault = lambda request, status=status: status
            with pytest.raises((OSError, tfr.TFRecordError)) as raised:
                list(tfr.Dataset(path))
            shown += [repr(raised.value), *traceback.format_exception(raised.value)]
    assert [text for text in shown if "hunter2" in text] == []


def test_a_server_that_ignores_ranges_sends_the_file_once(server, tmp_path):
    server.ranges = False
    tfr.write(tmp_path / "a.tfrecord", {"id": np.arange(2000), "x": np.ones((2000, 256), "f4")})
    dataset = tfr.Dataset(f"{server.url}/a.tfrecord")
    assert ids(dataset[::-100].batches(7)) == list(range(1999, 0, -100))
    assert ids(dataset.batches(999)) == list(range(2000))
    assert sum(server.sent) < 1.01 * (tmp_path / "a.tfrecord").stat().st_size


def test_reading_in_order_asks_ahead_and_for_each_byte_once(server, tmp_path, monkeypatch):
    monkeypatch.setattr("tfrecord_lite._storage.fs.ranged_file._LARGEST_READ_BYTES", 2**18)
    columns = {"id": np.arange(3000), "x": np.ones((3000, 1024), "f4")}
    size = sum(
        len(record) + 16 for record in tfr.write(tmp_path, columns, shard_records=1000).records()
    )
    batches, has_asked = tfr.Dataset(server.url).batches(1000), threading.Event()
    server.sent.clear()
    server.fault = lambda request: (
        has_asked.set() if "00002" in request.target and request.range else None
    )
    seen = ids([next(batches), next(batches)])
    assert has_asked.wait(30)  # For the third shard, though nothing reads on.
    assert seen + ids(batches) == list(range(3000))
    assert sum(server.sent) == size


def test_a_file_that_is_replaced_midway_is_an_error(server, tmp_path, monkeypatch):
    monkeypatch.setattr("tfrecord_lite._storage.fs.ranged_file._LARGEST_READ_BYTES", 2**16)
    foreign_file(tmp_path / "a", [bytes(1000)] * 20_000)
    records = tfr.read_records(f"{server.url}/a")
    next(records)
    foreign_file(tmp_path / "a", [b"x" * 1000] * 20_000)
    with pytest.raises(OSError, match="replaced while"):
        list(records)


def test_azure_keeps_the_source_until_a_copy_is_done(monkeypatch):
    """This stands in for adlfs, whose copy is pending until its status has been asked for twice."""
    from fsspec.asyn import get_loop
    from fsspec.implementations.memory import MemoryFileSystem

    pending, finished = {}, []

    class Blob:
        def __init__(self, container, blob):
            self.path = f"/{container}/{blob}"

        async def __aenter__(self):
            return self

        async def __aexit__(self, *error):
            pass

        async def get_blob_properties(self):
            copy = pending[self.path].pop(0)
            finished.append(copy and copy())
            status = "success" if copy else "pending"
            return types.SimpleNamespace(copy=types.SimpleNamespace(status=status))

    class Slow(MemoryFileSystem):
        protocol, cachable, loop = "az", False, get_loop()
        service_client = types.SimpleNamespace(get_blob_client=Blob)

        @classmethod
        def _strip_protocol(cls, path):
            return super()._strip_protocol(path.removeprefix("az://"))

        def split_path(self, path):
            return *path.lstrip("/").split("/", 1), None

        def cp_file(self, source, target):
            pending[target] = [None, lambda: MemoryFileSystem.cp_file(self, source, target)]

    monkeypatch.setitem(sys.modules["fsspec.registry"]._registry, "az", Slow)
    url = f"az://{uuid.uuid4().hex}/data"
    for numbers in ([1, 2], [3, 4]):
        dataset = tfr.write(url, {"id": numbers}, shard_records=1, overwrite=True)
        assert ids(dataset.batches(9)) == numbers
    assert finished and not any(pending.values())


def test_a_shuffle_fetches_each_gzip_member_once(server, tmp_path):
    noise = np.random.default_rng(0).integers(0, 64, (2000, 3072), np.uint8)
    (file,) = tfr.write(tmp_path, {"id": np.arange(2000), "x": noise}, compression="gzip").files
    assert sorted(ids(tfr.Dataset(server.url).batches(99, shuffle=True))) == list(range(2000))
    assert sum(server.sent) < 1.01 * os.path.getsize(file)


def test_a_cache_lets_go_of_a_broken_download(server, tmp_path, monkeypatch):
    foreign_file(tmp_path / "a", [{"id": n} for n in range(99)])
    answer, cut = server.answer, []

    def cut_once(request, handler):
        status, headers, body = answer(request, handler)
        if request.method == "GET" and len(body) > 999 and not cut:
            cut.append(setattr(handler, "close_connection", True))
            return status, headers | {"Content-Length": str(len(body))}, body[:999]
        return status, headers, body

    monkeypatch.setattr(server, "answer", cut_once)
    assert (len(list(tfr.read_records(f"simplecache::{server.url}/a"))), len(cut)) == (99, 1)


def test_a_silent_server_is_given_up(server, monkeypatch):
    monkeypatch.setattr("tfrecord_lite._storage.fs.stores.web._SILENT_SECONDS", 0.05)
    server.latency = 2
    with pytest.raises(OSError, match="Timeout"):
        tfr.Dataset(f"{server.url}/a")


def test_an_archive_from_a_server_that_ignores_ranges(server, tmp_path):
    tfr.write(tmp_path / "d", {"id": [1]})
    server.ranges = False
    shutil.make_archive(tmp_path / "a", "zip", tmp_path, "d")
    assert list(tfr.Dataset(f"zip://d::simplecache::{server.url}/a.zip")) == [{"id": 1}]


def test_a_changed_member_of_an_archive_is_another_source(tmp_path):
    def fingerprint(content):
        with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
            archive.writestr(zipfile.ZipInfo("x"), content)
        return locate(f"zip://x::{tmp_path}/a.zip").fingerprint()

    assert fingerprint("a") == fingerprint("a") != fingerprint("b")
