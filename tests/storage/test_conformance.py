"""One job on every kind of store, and again with each kind of request failing in turn."""

import contextlib
import itertools
import re
import shutil
import socket
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import pytest

import tfrecord_lite as tfr
from benchmarks.web_server import WebServer
from tests.helpers import ids
from tests.servers import Hub, Proxy, ftp_server
from tfrecord_lite import Feature

pytest.importorskip("fsspec")
pytestmark = [pytest.mark.store, pytest.mark.usefixtures("quick_retries")]

STORES = [
    *("local", "file", "memory", "cached", "s3", "gs", "ftp"),
    *("http", "signed http", "http without ranges", "zip", "zip over http", "hf"),
]


class Store(NamedTuple):
    url: Callable[[str], str]
    options: dict | None = None
    server: Any = None
    origin: Path | None = None  # For a store that is only read, where its files are written.
    publish: Callable[[], object] = lambda: None
    lists: bool = True


def google_cloud(stack):
    pytest.importorskip("gcsfs")
    emulator = pytest.importorskip("gcp_storage_emulator.server")
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
    server = emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="bucket")
    server.start()
    stack.callback(server.stop)
    proxy = stack.enter_context(Proxy(port))
    return Store("gs://bucket/{}".format, {"endpoint_url": proxy.url, "token": "anon"}, proxy)


def read_only(kind, folder, stack):
    origin = folder / "origin"
    pytest.importorskip("huggingface_hub" if kind == "hf" else "aiohttp")
    if kind == "hf":
        hub = stack.enter_context(Hub(origin))
        options = {"endpoint": hub.url, "token": False}
        return Store("hf://datasets/us/data/{}".format, options, hub, origin)
    server = stack.enter_context(WebServer(folder, ranges=kind != "http without ranges"))
    if "zip" in kind:
        archive = f"{server.url if 'http' in kind else folder}/a.zip"
        publish = lambda: shutil.make_archive(folder / "a", "zip", origin)  # noqa: E731
        return Store(lambda path: f"zip://{path}::{archive}", None, server, origin, publish)
    query = "?sig=a%2Fb%3D&x=1" * (kind == "signed http")
    server.fault = lambda request: None if request.target.endswith(query) else 403
    return Store(
        lambda path: f"{server.url}/origin/{path}{query}", None, server, origin, lists=False
    )


@pytest.fixture
def place(request, kind, tmp_path):
    with contextlib.ExitStack() as stack:
        roots = {"local": tmp_path, "file": tmp_path.as_uri(), "memory": f"memory://{uuid.uuid4()}"}
        roots["cached"] = f"simplecache::{roots['memory']}"
        if kind in roots:
            yield Store(lambda path: f"{roots[kind]}/{path}")
        elif kind == "s3":
            bucket, options, store = map(request.getfixturevalue, ("bucket", "options", "store"))
            proxy = stack.enter_context(Proxy(store.server_port))
            # The library's own retries are turned off, so that ours are what is tested.
            once = {"config_kwargs": {"retries": {"max_attempts": 0}}, "endpoint_url": proxy.url}
            yield Store(lambda path: f"{bucket}/{path}", options | once, proxy)
        elif kind == "gs":
            yield google_cloud(stack)
        elif kind == "ftp":
            server = stack.enter_context(ftp_server(tmp_path))
            yield Store(lambda path: f"{server.url}/{path}", None, server)
        else:
            yield read_only(kind, tmp_path, stack)


def job(place, folder, compression=None):
    access, everything = {"storage_options": place.options}, list(range(40))
    schema = {"id": Feature("int16")}

    def write(numbers, **options):
        target = place.origin / folder if place.origin else place.url(folder)
        options |= {
            "schema": schema,
            "compression": compression,
            **({} if place.origin else access),
        }
        names = [
            re.split(r"[/\\]", file)[-1]
            for file in tfr.write(target, {"id": numbers}, **options).files
        ]
        place.publish()
        return names

    write(range(9), shard_records=3)
    with pytest.raises(FileExistsError):
        write([1])
    names = write(everything, shard_records=25, overwrite=True)
    dataset = tfr.Dataset(place.url(folder), **access)
    assert (dataset.schema, ids(dataset.batches(16)), dataset[30]) == (
        schema,
        everything,
        {"id": 30},
    )
    assert sorted(ids(dataset.batches(16, shuffle=True, seed=0))) == everything
    last = tfr.Dataset(dataset.files[1], **access)
    assert (last.schema, len(last), dataset.files[1].count(names[1])) == (schema, 15, 1)
    assert tfr.verify(place.url(folder), **access) == tfr.Report(40, [])
    if place.lists:
        assert len(tfr.Dataset(place.url(f"{folder}/*1-of-*"), **access)) == 15
    with pytest.raises(FileNotFoundError):
        tfr.Dataset(place.url(f"{folder}/absent.tfrecord"), **access)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("kind", STORES)
def test_write_overwrite_open_glob_shuffle_and_verify(place, compression):
    job(place, "deep/data", compression)
    if place.lists:
        assert len(tfr.Dataset(place.url("d*/**/*.tfrecord*"), storage_options=place.options)) == 40


def kind_of_request(request):
    """An FTP command, or a method and its target less the folder's name and any random one."""
    if isinstance(request, str):
        return request
    target = re.sub("run[0-9]+|[0-9a-f]{16,}|-[0-9]+-of-[0-9]+|upload_id=.*", "", request.target)
    return request.method, target, bool(request.range)


@pytest.mark.parametrize(
    ("kind", "status"),
    [("http", 503), ("http", 429), ("http", 0), ("zip over http", 503), ("s3", 500), ("ftp", 451)],
)
def test_a_request_that_fails_once_changes_nothing(place, status):
    kinds = {}
    place.server.fault = lambda request: kinds.setdefault(kind_of_request(request))
    job(place, "run0")
    assert len(kinds) > 1
    # Each run fails a third of the kinds, once each, at the first or at a later request.
    for number, (part, skipped) in enumerate(itertools.product(range(3), (0, 2)), 1):
        counts = {each: itertools.count() for each in list(kinds)[part::3]}

        def fault(request, counts=counts, skipped=skipped):
            count = counts.get(kind_of_request(request))
            return status if count and next(count) == skipped else None

        place.server.fault = fault
        job(place, f"run{number}")


@pytest.mark.parametrize("kind", ["http", "zip", "hf"])
def test_a_store_that_cannot_commit_is_refused_before_any_upload(place):
    tfr.write(place.origin / "old", {"id": [1]})
    place.publish()
    for name in ("new", "new.tfrecord"):
        with pytest.raises(OSError, match="cannot be written|a commit of its own"):
            tfr.write(place.url(name), {"id": [1]}, storage_options=place.options)
    assert all(
        "paths-info" in r.target or r.method in ("GET", "HEAD") for r in place.server.requests
    )


@pytest.mark.parametrize("kind", ["hf"])
def test_a_size_is_one_request_to_the_hub(place):
    from tfrecord_lite._storage.fs.remote import locate

    tfr.write(place.origin / "a.tfrecord", {"id": [1]})
    file = locate(place.url("a.tfrecord"), place.options)
    before = file.stamp()
    place.server.requests.clear()
    tfr.write(place.origin / "a.tfrecord", {"id": [2]}, overwrite=True)
    assert (file.stamp() != before, len(place.server.requests)) == (True, 1)
