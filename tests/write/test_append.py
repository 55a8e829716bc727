"""After any fault, an append leaves the old dataset or the longer one."""

import errno
import functools
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.faults import Death, strike_at, until_struck
from tests.helpers import COMPRESSIONS, DATA, foreign_file, ids, plain, processes, tree
from tfrecord_lite import Feature
from tfrecord_lite._storage.fs.local import Location

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore:.*fork:DeprecationWarning"
)

OLD, NEW, LAST = [0, 1, 2], [3, 4, 5, 6], [7]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def append(path, numbers, **options):
    return tfr.write(path, {"id": numbers}, append=True, **options)


def seen_at(path, **options):
    return ids(tfr.Dataset(path, **options).batches(4))


@pytest.mark.process
@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_old_shards_stay_as_they_are_and_readers_go_on(compression):
    old = append("d", OLD, compression=compression, shard_records=2, metadata={"v": 1})
    before, reading = {file: os.stat(file) for file in old.files}, iter(old)
    assert next(reading) == {"id": 0}
    append("d", NEW, shard_records=2, workers=2), append("d", [])
    with tfr.Writer("d", append=True) as writer:
        writer.write({"id": 7})
    dataset = tfr.write("d", old[:1], append=True)
    assert (ids(dataset.batches(4)), dataset.metadata) == ([*OLD, *NEW, *LAST, 0], {"v": 1})
    assert ([row["id"] for row in reading], len(old), old[2]) == ([1, 2], 3, {"id": 2})
    for file, then in before.items():
        assert (os.stat(file).st_ino, os.stat(file).st_mtime_ns) == (then.st_ino, then.st_mtime_ns)
    assert dataset.files == sorted(map(str, Path("d").glob("*.tfrecord*")))
    assert (tfr.verify("d").ok, len(dataset.files), len(os.listdir("d"))) == (True, 6, 7)
    assert len(tfr.write("d", {"id": [1]}, overwrite=True).files) == len(os.listdir("d")) - 1 == 1


@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        (None, None, "part-00002.tfrecord"),
        ("train-{index:03d}-of-{count:03d}.rec", None, "train-002.rec"),
        ("id-{id}.rec", None, "part-00002.tfrecord"),
        (None, "more-{index}-{id}.rec", "more-2-7.rec"),
    ],
)
def test_the_new_names(first, then, expected):
    tfr.write("d", {"id": [5, 9]}, shard_records=1, shard_name=first)
    assert Path(append("d", LAST, shard_name=then).files[-1]).name == expected
    with pytest.raises(tfr.SchemaError, match="to 2 shards"):
        append("d", LAST, shard_name=expected)


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        ({"id": [1], "more": [1]}, {}, "'more': an append keeps the schema"),
        ({"id": [1]}, {"transform": lambda b: b | {"more": [1]}}, "'more': an append keeps"),
        ({"id": [1, None]}, {}, "record 1, feature 'id': the value is missing"),
        ([{}], {}, "'id': the value is missing"),
        ({"id": [300]}, {}, "outside the range of int8"),
        ({"id": [[1, 2]]}, {}, "expected int8"),
        ({"id": [1]}, {"schema": {"id": Feature("int64")}}, "keeps the schema"),
        ({"id": [1]}, {"metadata": {"v": 2}}, "keeps the metadata"),
        ({"id": [1]}, {"compression": "gzip"}, "has the compression None"),
        ({"id": [1]}, {"overwrite": True}, "cannot go with"),
    ],
)
def test_what_does_not_fit_is_refused(data, options, words):
    tfr.write("d", {"id": np.int8(OLD)})
    before = tree("d")
    with pytest.raises(ValueError, match=words):
        tfr.write("d", data, append=True, **options)
    assert tree("d") == before


def test_what_cannot_be_appended_to():
    with pytest.raises(ValueError, match="one file"):
        append("a.tfrecord", NEW)
    os.mkdir("foreign"), foreign_file(Path("foreign/a.tfrecord"), [{"id": 1}])
    with pytest.raises(FileExistsError, match="no manifest lists"):
        append("foreign", NEW)
    tfr.export(append("d", OLD), "t/1.0.0", format="tfds")
    with pytest.raises(tfr.TFRecordError, match="TFDS"):
        append("t/1.0.0", NEW)
    os.remove(tfr.Dataset("d").files[0])
    with pytest.raises(tfr.CorruptRecordError, match="missing"):
        append("d", NEW)
    Path("d/_manifest.json").write_text("{")
    with pytest.raises(tfr.TFRecordError, match="damaged"):
        append("d", NEW)


def test_an_empty_start_and_other_encodings():
    tfr.write("d", []), tfr.write("d", {"x": np.uint8([[1, 2]])}, append=True)
    other = tfr.write("other", {"x": [[3, 4]]})
    assert plain(tfr.write("d", other, append=True)) == [{"x": [1, 2]}, {"x": [3, 4]}]


@pytest.mark.parametrize("name", ["plain", "gzip", "zlib", "unsettled"])
def test_a_dataset_of_the_first_release(name):
    old = tfr.Dataset(shutil.copytree(DATA / "format_1" / name, "d"))
    rows = list(old)
    dataset = tfr.write("d", rows[::-1], append=True)
    assert (dataset.schema, dataset.metadata) == (old.schema, {"note": "golden"})
    assert plain(dataset) == plain(rows + rows[::-1])
    assert tfr.verify("d").ok
    assert '"format_version": 1' in Path("d/_manifest.json").read_text()


@pytest.mark.process
@pytest.mark.parametrize("fault", ["death", "full", "interrupt"])
@pytest.mark.parametrize("resume", [False, True])
def test_a_fault_at_each_step(fault, resume, monkeypatch):
    listing = Location.listing  # In order, as on Windows and on stores.
    monkeypatch.setattr(Location, "listing", lambda folder: dict(sorted(listing(folder).items())))
    outcomes = []
    for number in itertools.count():
        reader = tfr.write(path := str(number), {"id": OLD}, shard_records=2)
        write = functools.partial(append, path, NEW, shard_records=2, resume=resume)
        if not until_struck(write, number, fault):
            break
        outcomes.append(seen_at(path))
        assert outcomes[-1] in (OLD, OLD + NEW)
        assert ids(reader.batches(2)) == OLD
        has_plan = Path(path, "_manifest.staging", "plan.json").exists()
        if resume and has_plan:
            assert ids(write().batches(4)) == OLD + NEW  # And never twice.
        before = seen_at(path)
        assert ids(append(path, LAST).batches(4)) == before + LAST
        assert len(os.listdir(path)) == len(tfr.Dataset(path).files) + 1
    assert (outcomes[0], outcomes[-1]) == (OLD, OLD + NEW)


def store_steps():
    """The requests that change a store. A rename is a copy, and then a removal."""
    from tfrecord_lite._storage.fs.stores.clouds import ObjectStore

    return [(ObjectStore, name) for name in ("put", "create", "rename", "remove")]


@pytest.fixture
def with_old(s3, bucket):
    """Puts the old dataset in a folder of the store, in a twentieth of the requests of a write."""
    append("old", OLD)

    def with_old(name):
        s3.pipe({f"{bucket}/{name}/{file}": content for file, content in tree("old").items()})
        return f"{bucket}/{name}"

    return with_old


def test_a_death_at_each_request_to_a_store(with_old, options):
    def die(*arguments, **keywords):
        for owner, name in store_steps():
            patch.setattr(owner, name, die)
        raise Death

    outcomes = []
    for number in itertools.count():
        url = with_old(number)
        with pytest.MonkeyPatch.context() as patch:
            strike_at(patch, number, die, after=False, steps=store_steps())
            try:
                append(url, NEW, storage_options=options, shard_records=2)
                break
            except Death:
                pass
        outcomes.append(seen_at(url, storage_options=options))
        assert outcomes[-1] in (OLD, OLD + NEW)
        assert ids(append(url, LAST, storage_options=options).batches(4)) == outcomes[-1] + LAST
        assert tfr.verify(url, storage_options=options).ok
    assert (outcomes[0], outcomes[-1]) == (OLD, OLD + NEW)


def test_a_second_appender_at_each_request_to_a_store(with_old, options):
    """A store has no lock. Whoever returns has its records there, and whoever raises has not."""
    results = set()
    for number in itertools.count():
        url = with_old(number)
        other, expected = functools.partial(append, url, LAST, storage_options=options), OLD + LAST
        with pytest.MonkeyPatch.context() as patch:
            calls = strike_at(
                patch, number, functools.cache(other), after=False, steps=store_steps()
            )
            try:
                append(url, NEW, storage_options=options, shard_records=2)
                expected = expected + NEW
            except OSError as error:
                assert "another writer" in str(error)
        if next(calls) <= number:
            break
        assert sorted(seen_at(url, storage_options=options)) == sorted(expected)
        assert tfr.verify(url, storage_options=options).ok
        results.add(len(expected))
    assert results == {4, 8}


def test_a_slow_commit_cannot_undo_a_later_writers(bucket, options, monkeypatch):
    """The second writer has only begun when the first, which thinks it is alone, commits."""
    from tfrecord_lite._storage.fs.remote import RemoteLocation

    append(url := f"{bucket}/d", OLD, storage_options=options)
    rename, writers = RemoteLocation.rename, []

    def late_rename(source, target):
        if not writers:
            writers.append(tfr.Writer(url, append=True, storage_options=options))
        rename(source, target)

    monkeypatch.setattr(RemoteLocation, "rename", late_rename)
    with pytest.raises(OSError, match="another writer"):
        append(url, NEW, storage_options=options)
    with writers[0] as writer:
        writer.write({"id": 7})
    assert seen_at(url, storage_options=options) == OLD + LAST


APPENDER = """
import errno, sys, time, tfrecord_lite as tfr
for number in range(int(sys.argv[1]), 30, 3):
    while True:
        try:
            tfr.write("d", {"id": [number]}, append=True)
            break
        except OSError as error:
            assert error.errno == errno.EBUSY, error
            time.sleep(0.01)
print(0)
"""


@pytest.mark.process
def test_appenders_in_several_processes():
    if os.name == "nt":
        pytest.skip("Windows replaces no manifest that another process is reading")
    append("d", [-1])
    processes(APPENDER, [[0], [1], [2]])
    assert sorted(seen_at("d")) == list(range(-1, 30))


def test_an_append_while_a_reader_opens_and_a_replacement_while_one_is_planned(monkeypatch):
    append("d", OLD)
    listing = Location.listing

    def after(action):
        def late_listing(folder):
            monkeypatch.undo(), os.chdir(here), action()
            return listing(folder)

        here = os.getcwd()
        monkeypatch.setattr(Location, "listing", late_listing)

    after(lambda: append("d", NEW))
    assert seen_at("d") in (OLD, OLD + NEW)

    class Replacing(list):
        def __getitem__(self, rows):
            if len(tfr.Dataset("d")) > 1:
                tfr.write("d", {"id": ["text"]}, overwrite=True)
            return super().__getitem__(rows)

    with pytest.raises(tfr.TFRecordError, match="replaced the dataset meanwhile"):
        append("d", Replacing(LAST))
    assert plain(tfr.Dataset("d")) == [{"id": "text"}]


def test_convert_appends_with_the_datasets_classes_statistics_and_types(run):
    Path("a.csv").write_text("y,x,code,exact\ncat,1,a7,0.1\ndog,3,b,0.2\n")
    Path("b.csv").write_text("y,x,code,exact\ndog,5,12,0.3\n")
    options = "-o d --append --standardize x --cast exact=float64"
    run(f"convert a.csv {options} --label y")
    run(f"convert b.csv {options} --shuffle")
    assert plain(tfr.Dataset("d")[2]) == {"y": 1, "x": 3, "code": "12", "exact": 0.3}
    assert "and the new records are not" in run("convert b.csv -o d --append").err
    for more, words in [
        ("--cast x=float16", "keeps the schema"),
        ("--scale x=2", "keeps the metadata"),
        ("--label code", "no class names"),
        ("--rename x=z", "'z': an append keeps the schema"),
    ]:
        assert words in run(f"convert b.csv -o d --append {more}", 1).err
    Path("b.csv").write_text("y,x,code,exact\nowl,5,12,0.3\n")
    assert "'owl' is none of the classes" in run(f"convert b.csv {options}", 1).err
    assert len(tfr.Dataset("d")) == 4


def test_labels_of_other_classes_are_refused_or_numbered_anew():
    tfr.convert([{"y": "cat"}, {"y": "dog"}], "d", label="y")
    dogs = tfr.convert([{"y": "dog"}], "dogs", label="y")
    with pytest.raises(tfr.SchemaError, match=r"numbers the classes \['cat', 'dog'\]"):
        tfr.write("d", dogs, append=True)
    assert tfr.convert("dogs", "d", append=True).to_numpy()["y"].tolist() == [0, 1, 1]
    assert tfr.convert({"y": [1]}, "d", append=True).class_names == {"y": ["cat", "dog"]}


def test_empty_lists_of_objects_and_the_parts_of_a_split():
    halves = {"split": {"a": 0.5, "b": 0.5}, "append": True}
    tfr.convert([{"o": [{"n": 1}]}] * 2, "d", **halves)
    Path("more.jsonl").write_text('{"o": []}\n' * 2)
    for part in tfr.convert("more.jsonl", "d", **halves).values():
        assert plain(part) == [{"o/n": [1]}, {"o/n": []}]
    assert len(tfr.write("d/a", iter([{"o": []}]), append=True)) == 3


def test_integers_that_may_be_names_or_numbers_and_the_parent_of_splits():
    tfr.convert({"y": [1, 2, 3]}, "d", label="y")
    with pytest.warns(UserWarning, match="names of classes, so 2 becomes 1"):
        assert tfr.convert({"y": [2]}, "d", append=True)[3]["y"] == 1
    tfr.convert({"id": NEW}, "parts", split={"a": 0.5, "b": 0.5})
    with pytest.raises(tfr.TFRecordError, match="holds the splits"):
        append("parts", LAST)


def test_the_loser_of_two_first_appends_can_try_again():
    class Overtaken(list):
        def __getitem__(self, rows):
            if not os.path.exists("d"):
                append("d", OLD)
            return super().__getitem__(rows)

    with pytest.raises(OSError, match="Nothing was appended") as caught:
        append("d", Overtaken(NEW))
    assert caught.value.errno == errno.EBUSY
    assert ids(append("d", NEW).batches(9)) == [*OLD, *NEW]
