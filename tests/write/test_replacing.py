"""Several outputs commit as one, names are never patterns, and only our own files are removed."""

import contextlib
import itertools
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.faults import until_struck
from tests.helpers import foreign_file, ids, tree
from tfrecord_lite._cli import app

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore:.*fork:DeprecationWarning", "ignore:.*no part of this split"
)
ALL = list(range(20))


def convert(line):
    if app(["convert", *line.split()], standalone_mode=False) == 130:
        raise KeyboardInterrupt


def parts_at(folder, **options):
    found = {}
    for name in ("train", "val", "test"):
        with contextlib.suppress(FileNotFoundError):
            found[name] = ids(tfr.Dataset(f"{folder}/{name}", **options).batches(99))
    return found


def resplit(folder, flags=""):
    return (
        f"{folder}/train {folder}/test -o {folder} --split train=.6,val=.2,test=.2 --seed 1 "
        f"--overwrite {flags}"
    )


@pytest.mark.process
@pytest.mark.parametrize(
    ("fault", "compression"), [("death", "gzip"), ("full", "none"), ("interrupt", "none")]
)
def test_a_fault_at_each_step_of_a_split_over_its_own_source(run, fault, compression):
    tfr.write("all", {"id": ALL})
    convert(f"all -o old --split train=.5,test=.5 --shard-records 6 --compression {compression}")
    shutil.copytree("old", "new")
    convert(resplit("new"))
    old, new, outcomes = parts_at("old"), parts_at("new"), []
    assert sorted(itertools.chain(*new.values())) == ALL
    for number in itertools.count():
        shutil.copytree("old", folder := f"at{number}")
        if not until_struck(lambda: convert(resplit(folder)), number, fault):
            break
        outcomes.append(parts_at(folder))
        assert outcomes[-1] in (old, new)
        assert sorted(ids(tfr.Dataset(f"{folder}/*").batches(9, shuffle=True))) == ALL
        # Writing one part must leave the others as they were read, and a split clears up.
        tfr.write(f"{folder}/test", tfr.Dataset(f"{folder}/test"), overwrite=True)
        assert parts_at(folder) == outcomes[-1]
        convert(
            f"old/train old/test -o {folder} --split train=.6,val=.2,test=.2 --seed 1 --overwrite"
        )
        assert tree(folder) == tree("new")
    assert (outcomes[0], outcomes[-1]) == (old, new)


def failing_at(number, fault, answer):
    """A store that refuses its changes from that one on, or makes that one and loses the reply."""
    changes = itertools.count()

    def failing(request, handler):
        count = -1 if request.method in ("GET", "HEAD") else next(changes)
        if count < number or (count > number and fault == "lost reply"):
            return answer(request, handler)
        if fault == "lost reply":
            answer(request, handler)
        return 403, {}, b""

    return failing, changes


@pytest.mark.parametrize("fault", ["death", "lost reply"])
def test_a_fault_at_each_request_to_a_store(run, store, s3, bucket, options, fault):
    flags = " ".join(f"--storage-option={key}={value}" for key, value in options.items())
    tfr.write("all", {"id": ALL})
    convert("all -o old --split train=.5,test=.5")
    shutil.copytree("old", "new")
    convert(resplit("new"))
    old, new, outcomes = parts_at("old"), parts_at("new"), []
    for number in itertools.count():
        folder = f"{bucket}/at{number}"
        s3.pipe({f"{folder}/{name}": content for name, content in tree("old").items()})
        failing, changes = failing_at(number, fault, store.answer)
        with pytest.MonkeyPatch.context() as patch, contextlib.suppress(PermissionError):
            patch.setattr(store, "answer", failing)
            convert(resplit(folder, flags))
        outcomes.append(parts_at(folder, storage_options=options))
        assert outcomes[-1] in (old, new)
        if next(changes) <= number:
            break
    assert (outcomes[0], outcomes[-1], len(outcomes) > 30) == (old, new, True)
    assert len(s3.find(folder)) == len(tree("new"))


def test_a_part_that_fails_leaves_every_old_part(run):
    tfr.write("all", {"id": ALL})
    run("convert all -o d --split train=.5,test=.5")
    last = parts_at("d")["test"][0]
    tfr.write("keyed", {"id": ALL, "key": ["a/b" if n == last else "fine" for n in ALL]})
    before = tree("d")
    run("convert keyed -o d --split train=.5,test=.5 --shard-name {key} --overwrite", 1)
    assert tree("d") == before


def test_a_part_that_is_left_from_another_split_is_named(run):
    tfr.write("all", {"id": ALL})
    run("convert all -o d --split train=.5,val=.5")
    assert (
        f"d{os.sep}val is no part"
        in run("convert all -o d --split train=.5,test=.5 --overwrite").err
    )


def test_a_dataset_that_is_split_into_its_own_folder_is_named(run):
    tfr.write("d", {"id": ALL})
    assert "d is no part" in run("convert d -o d --split train=.5,test=.5").err


def test_a_scratch_copy_takes_no_ones_folder(run):
    np.save("id.npy", ALL)
    for folder in (".out-scratch", "out/a"):
        os.makedirs(folder)
        Path(folder, "notes.txt").write_text("mine")
    run("convert id.npy -o out --split a=.5,b=.5")
    run("convert id.npy -o out --split a=.5,b=.5 --cast id=bool --overwrite", 1)
    assert [name for name in tree(".") if "notes" in name] == [
        ".out-scratch/notes.txt",
        "out/a/notes.txt",
    ]


@pytest.mark.parametrize("beside_ours", [False, True])
def test_a_shard_that_only_has_our_kind_of_name_is_not_removed(tmp_path, beside_ours):
    if beside_ours:
        tfr.write(tmp_path, {"id": [1]})
    foreign_file(tmp_path / "part-00001-of-00002.tfrecord", [{"id": 7}])
    before = tree(tmp_path)
    with pytest.raises(FileExistsError, match="never removed"):
        tfr.write(tmp_path, {"id": [2]}, overwrite=True)
    assert tree(tmp_path) == before


def test_a_dataset_with_a_damaged_manifest_can_be_replaced(tmp_path):
    tfr.write(tmp_path, {"id": ALL}, shard_records=5)
    (tmp_path / "_manifest.json").write_text("{")
    assert len(tfr.write(tmp_path, {"id": [1]}, overwrite=True).files) == 1
    assert len(tree(tmp_path)) == 2


@pytest.mark.store
@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("name", ["run[1]", "run*"])
def test_a_name_is_no_pattern(request, tmp_path, name, remote):
    if "*" in name and os.name == "nt" and not remote:
        pytest.skip("Windows has no such names")
    root = request.getfixturevalue("bucket") if remote else tmp_path
    access = {"storage_options": request.getfixturevalue("options") if remote else None}
    tfr.write(f"{root}/run1/train", {"id": [1]}, **access)
    other = tfr.Writer(f"{root}/run1/next", **access)
    other.write({"id": 3})
    for part in ("train", "next"):
        tfr.write(f"{root}/{name}/{part}", {"id": [2]}, **access)
    other.close()
    for path, expected in (
        ("run1/*", [3, 1]),
        (f"{name}/train/*.tfrecord", [2]),
        (f"{name}/*", [2, 2]),
    ):
        assert ids(tfr.Dataset(f"{root}/{path}", **access).batches(9)) == expected
    with pytest.raises(FileNotFoundError):
        tfr.Dataset(f"{root}/{name}/absent", **access)


def test_indexes_appear_together(run):
    foreign_file(Path("a.tfrecord"), [{"id": 1}])
    Path("b.tfrecord").write_bytes(Path("a.tfrecord").read_bytes()[:-1])
    run("index a.tfrecord b.tfrecord", 1)
    assert sorted(os.listdir()) == ["a.tfrecord", "b.tfrecord"]
