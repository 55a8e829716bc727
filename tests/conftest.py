import copy
import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

import tfrecord_lite as tfr
from tfrecord_lite._cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TFRECORD_LITE_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def restore_limits():
    before = copy.copy(tfr.limits)
    yield
    for name in before.__slots__:
        setattr(tfr.limits, name, getattr(before, name))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where all the extras are installed, a test that is skipped for lack of one has failed."""
    report = yield
    strict = os.environ.get("TFRECORD_LITE_ALL_EXTRAS")
    if strict and report.skipped and "could not import" in str(report.longrepr):
        report.outcome = "failed"
    return report


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line in a new folder, checks its exit code, and gives what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(line, code=0):
        with pytest.raises(SystemExit) as exit:
            main(line.split() if isinstance(line, str) else line)
        printed = capsys.readouterr()
        assert exit.value.code == code, printed.err
        return printed

    return run


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("tfrecord_lite._storage.fs.retrying.RETRY_SECONDS", (0, 0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="module")
def store():
    """An object store that runs on loopback."""
    pytest.importorskip("s3fs")
    server = pytest.importorskip("moto.server").ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        server.start()
        yield server
        server.stop()


@pytest.fixture
def options(store):
    url = f"http://127.0.0.1:{store.get_host_and_port()[1]}"
    return {"key": "test", "secret": "test", "endpoint_url": url}


@pytest.fixture
def s3(options):
    import s3fs

    return s3fs.S3FileSystem(**options, use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


def pytest_collection_modifyitems(items):
    """The tests with TensorFlow go last, because forking after it is imported is not safe."""
    items.sort(key=lambda item: item.path.parent.name == "tensorflow")
