import compileall
import contextlib
import copy
import functools
import gc
import os
import uuid
import warnings

import pytest
import typer
from hypothesis import HealthCheck, settings

import tfrecord_lite as tfr
from tests.servers import S3
from tfrecord_lite._cli import main

pytest.register_assert_rewrite("tests.model")
pytest_plugins = ["tests.marks"]

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TFRECORD_LITE_EXAMPLES", 60)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
# Hypothesis also draws the constants of whatever is imported, which depends on the tests before.
with contextlib.suppress(ImportError):
    from hypothesis.internal.conjecture import providers

    providers._get_local_constants = lambda: providers._local_constants

# Typer would build every command anew for each line, which takes longer than running most.
typer.main.get_command = functools.cache(typer.main.get_command)


def pytest_sessionstart(session):
    """Compile the package once. With PYTHONDONTWRITEBYTECODE, each new process would do it."""
    if not hasattr(session.config, "workerinput"):
        compileall.compile_dir(os.path.dirname(tfr.__file__), quiet=2)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would go through all the modules and tests.
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def restore_limits():
    before = copy.copy(tfr.limits)
    yield
    for name in before.__slots__:
        setattr(tfr.limits, name, getattr(before, name))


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
def no_warnings():
    """Makes every warning an error, once the garbage of earlier tests has given its own."""
    gc.collect()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        yield


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr("tfrecord_lite._storage.fs.retrying.RETRY_SECONDS", (0, 0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session")
def store():
    """An object store that runs on loopback."""
    pytest.importorskip("s3fs")
    with pytest.MonkeyPatch.context() as patch, S3() as server:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("NO_PROXY", "127.0.0.1")
        yield server


@pytest.fixture
def options(store):
    return {"key": "test", "secret": "test", "endpoint_url": store.url}


@pytest.fixture
def s3(options):
    import s3fs

    return s3fs.S3FileSystem(**options, use_listings_cache=False)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


@pytest.fixture(scope="session")
def tf():
    """TensorFlow, with a second CPU that can stand in for another device."""
    tensorflow = pytest.importorskip("tensorflow")
    two = [tensorflow.config.LogicalDeviceConfiguration()] * 2
    tensorflow.config.set_logical_device_configuration(
        tensorflow.config.list_physical_devices("CPU")[0], two
    )
    gc.freeze()
    return tensorflow


@pytest.fixture(scope="session")
def to_dataset(tf):
    from tfrecord_lite.tensorflow import to_dataset

    return to_dataset
