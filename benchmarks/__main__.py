"""Run the benchmarks, and print their results as Markdown tables."""

from __future__ import annotations

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator

from .evicted import BATCH, RECORDS, summary
from .images import CASES
from .measure import CORES, Peer, call_alone, compare, in_turns, ratio_of
from .reading import feeding, memory, reading
from .report import Ratios, machine, show, show_ratios
from .workloads import WORKLOADS
from .writing import writing

# The larger Example files among the public ones, each repeated to about this size.
_CORPUS_FILES = {
    "taxi": "tensorflow__tfx__transformed_examples-00000-of-00001.gz",
    "all types": "google__struct2tensor__tf_example_all_types_4096.tfrecord.gz",
    "robot": "google-deepmind__deepmind-research__example_data.tfrecords",
    "poses": "google-research__tensor2robot__pose_env_test_data.tfrecord",
    "tetrominoes": "google-deepmind__deepmind-research__tetrominoes_mini.tfrecords",
}
_CORPUS_BYTES = 40e6
_RACE_SECONDS = 8


def corpus(options: argparse.Namespace, folder: str) -> None:
    if "TFRECORD_LITE_CORPUS" not in os.environ:
        return
    with Peer("with_tensorflow") as theirs, Peer("with_lite") as ours:

        def measure(file: str) -> Ratios:
            source = os.path.join(os.environ["TFRECORD_LITE_CORPUS"], file)
            specs, size = ours.call("describe", source)
            paths = [f"{tempfile.mkdtemp(dir=folder)}/data"]
            repeats = max(round(options.scale * _CORPUS_BYTES / size), 1)
            theirs.call("repeat", source, paths[0], repeats)
            baseline = theirs.timer("read", specs, paths, theirs.call("tune", specs, paths))
            timers = {
                "Loader": ours.timer("loader", specs, paths),
                "workers": ours.timer("read", specs, paths, CORES),
                "batches": ours.timer("read", specs, paths),
            }
            times = in_turns(timers | {"tf.data": baseline}, options.rounds)
            ours.forget()
            return {name: ratio_of(times["tf.data"], times[name]) for name in timers}

        rows = ((name, measure(file)) for name, file in _CORPUS_FILES.items())
        show_ratios("Public files", ["Loader", "workers", "batches"], rows)


def episodes(options: argparse.Namespace, folder: str) -> None:
    if "TFRECORD_LITE_CORPUS" not in os.environ:
        return
    source = os.path.join(os.environ["TFRECORD_LITE_CORPUS"], "tfds/bridge_dataset/1.0.0")
    count = call_alone("episodes", "repeat", source, folder, max(round(10 * options.scale), 1))

    def rows(theirs: Peer, ours: Peer) -> Iterator[list[object]]:
        for name, decode in [("Images left encoded", False), ("Images decoded", True)]:
            timers = (
                theirs.timer("with_tfds", folder, decode),
                ours.timer("with_lite", folder, decode),
            )
            ratio = compare(*timers, options.rounds)
            yield [name, ratio, *(f"{1e3 * s / count:.2f}" for s in ratio[-2:])]

    with Peer("episodes") as theirs, Peer("episodes") as ours:
        show("Robot episodes", ["", "Against TFDS", "TFDS, ms", "Ours, ms"], rows(theirs, ours))


def images(options: argparse.Namespace, folder: str) -> None:
    def rows(theirs: Peer, ours: Peer) -> Iterator[list[object]]:
        for name, antialias in CASES:
            count = ours.call("prepare", name, folder, options.scale)
            tuned, settings = theirs.call("tune", name, folder, antialias)
            baseline = theirs.timer("with_tensorflow", name, folder, antialias, tuned)
            timer = ours.timer("with_lite", name, folder, antialias)
            ratio = compare(baseline, timer, options.rounds)
            gap = abs(theirs.call("first_batch") - ours.call("first_batch")).mean()
            micro = (f"{1e6 * seconds / count:,.0f}" for seconds in ratio[-2:])
            yield [name, antialias, ratio, *micro, f"{gap:.2f}", settings]

    header = ["", "antialias", "Against tf.data", "tf.data, µs", "Ours, µs", "Mean gap"]
    with Peer("images") as theirs, Peer("images") as ours:
        show("Images", [*header, "tf.data's best"], rows(theirs, ours))
        ours.call("prepare", "photos", folder, options.scale)
    show("Images, a long run", ["Images read", "Peak MB"], call_alone("images", "memory", folder))


def tables(options: argparse.Namespace, folder: str) -> None:
    def measure(name: str) -> Ratios:
        call_alone("tables", "prepare", name, options.scale, folder)
        with Peer("tables") as plain, Peer("tables") as ours:
            out = plain.timer("batches", folder), ours.timer("arrow_out", folder)
            into = plain.timer("parquet_in", folder, True), ours.timer("parquet_in", folder, False)
            return {
                "Arrow out": compare(*out, options.rounds),
                "Parquet in": compare(*into, options.rounds),
            }

    rows = ((name, measure(name)) for name in [*options.workloads, "texts"])
    show_ratios("Arrow and Parquet", ["Arrow out", "Parquet in"], rows)
    call_alone("tables", "prepare_large", folder)
    ways = ("Parquet in", "Parquet out", "Arrow out", "Arrow out and in")
    show(
        "2 GB", ["", "Peak MB", "Seconds"], (call_alone("tables", "large", folder, w) for w in ways)
    )


def stores(options: argparse.Namespace, folder: str) -> None:
    header = [
        "",
        "Requests",
        "Bytes ÷ the files'",
        "Seconds",
        "Seconds from disk",
        "MB before the first batch",
        "Classes",
    ]
    show("A store with 30 ms of latency", header, call_alone("stores", "measure", folder))


def evicted(options: argparse.Namespace, folder: str) -> None:
    def rows(kind: str) -> Iterator[list[object]]:
        own, links, gzip = (f"{folder}/{name}" for name in ("own", "links", "gzip"))
        size = call_alone("evicted", "write", own, kind, options.scale)
        call_alone("evicted", "as_other_tools", own, links)
        blocks = {"shuffle": "blocks"}
        raced = {  # In turns, for some seconds each.
            "in order": ("with_lite", own, {}, _RACE_SECONDS),
            '`"blocks"`': ("with_lite", own, blocks, _RACE_SECONDS),
            "tf.data": ("with_tensorflow", own, kind, _RACE_SECONDS),
            '`"blocks"`, no table': ("with_lite", links, blocks, _RACE_SECONDS),
        }
        runs = [
            [call_alone("evicted", *case) for case in raced.values()] for _ in range(options.rounds)
        ]
        for name, own_runs in zip(raced, zip(*runs, strict=True), strict=True):
            yield [f"{kind}, {name}", *summary(own_runs)]
        late = {"start": round(RECORDS[kind] * options.scale * 0.9) // BATCH}
        for name, arguments, needed in [
            ("`True`", (own, {"shuffle": True}, _RACE_SECONDS), None),
            ("a whole epoch", (own, blocks), size),
            ("a whole epoch, no table", (links, blocks), size),
            ("one of eight ranks", (own, blocks | {"rank": 3, "world_size": 8}), size / 8),
            ("the last tenth", (own, blocks | late), size / 10),
            ("ten times the records", (own, blocks, 2 * _RACE_SECONDS, 10), None),
        ]:
            yield [
                f"{kind}, {name}",
                *summary([call_alone("evicted", "with_lite", *arguments)], needed),
            ]
        shutil.rmtree(own)
        shutil.rmtree(links)
        size = call_alone("evicted", "write", gzip, kind, options.scale / 5, "gzip")
        call_alone("evicted", "as_other_tools", gzip, links)
        for name, path in [("gzip", gzip), ("gzip, no table", links)]:
            run = call_alone("evicted", "with_lite", path, blocks)
            yield [f"{kind}, {name}", *summary([run], size)]
        shutil.rmtree(gzip)
        shutil.rmtree(links)

    header = [
        "",
        "First batch, s",
        "MB read by then",
        "µs a record",
        "Bytes ÷ needed",
        "Classes",
        "Peak MB",
    ]
    show("Not in the page cache", header, (row for kind in RECORDS for row in rows(kind)))

    def plan(record_bytes: int) -> list[str]:
        call_alone("evicted", "write_manifest", f"{folder}/plan", record_bytes)
        return list(call_alone("evicted", "plan", f"{folder}/plan", record_bytes))

    header = ["Bytes a record", "Seconds", "Peak MB", "The table, MB"]
    show("Planning an epoch of a billion records", header, map(plan, (470, 10_000)))


def accuracy(options: argparse.Namespace, folder: str) -> None:
    header = ["Shards", "`True`", '`"blocks"`', "tf.data", "In order"]
    show("Accuracy, %", header, call_alone("accuracy", "measure", folder))


def cliffs(options: argparse.Namespace, folder: str) -> None:
    show("Off the usual path", ["Case", "Time"], call_alone("cliffs", "measure", folder))


def scaling(options: argparse.Namespace, folder: str) -> None:
    rows = [
        [f"Importing NumPy and {what} ÷ NumPy", call_alone("scaling", "import_time", names)]
        for what, names in [("the package", "limits"), ("its `Loader`", "Loader")]
    ]
    for name in ("large.h5", "large.npy"):
        call_alone("scaling", "make_source", f"{folder}/{name}")
        rows.append(
            [f"`convert {name}`, 2 GB", call_alone("scaling", "convert_source", f"{folder}/{name}")]
        )
    rows.append(
        ["Two workers against one, decoding JPEGs", call_alone("scaling", "two_workers", folder)]
    )
    rows.append(
        ["Opening a manifest of 40,000 shards", call_alone("scaling", "large_manifest", folder)]
    )
    show("Scale", ["Measure", "Result"], rows)


def conversions(options: argparse.Namespace, folder: str) -> None:
    from .conversions import measure

    header = ["", "CPU seconds", "CPU at 10×", "MB (1×, 10×)"]
    show("Sources and exports", header, measure(folder))


def checking(options: argparse.Namespace, folder: str) -> None:
    def row(name: str) -> list[object]:
        call_alone("checking", "prepare", name, options.scale, folder)
        with Peer("checking") as reader, Peer("checking") as ours:
            timers = {other: ours.timer("compared", folder, other) for other in "bc"}
            times = in_turns(timers | {"read": reader.timer("read_both", folder)}, options.rounds)
            ratios = [ratio_of(times[other], times["read"]) for other in timers]
            return [name, *ratios, f"{ours.call('peak'):.0f}"]

    header = ["", "The same", "All records differ", "Peak MB"]
    show("The time of `compare` ÷ reading both", header, map(row, options.workloads))
    with Peer("checking") as peer:
        ratio = compare(peer.timer("draws", True), peer.timer("draws", False), options.rounds)
    show("Strategies", ["", "Against plain Hypothesis"], [["A row of 39 floats", ratio]])


_PARTS = {
    part.__name__: part
    for part in (
        *(reading, feeding, writing, memory, corpus, episodes, images),
        *(tables, evicted, accuracy, stores, cliffs, scaling, conversions, checking),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="the main ratios, in a few minutes")
    parser.add_argument("--parts", nargs="+", choices=_PARTS, default=list(_PARTS))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the record counts")
    parser.add_argument("--rounds", type=int, default=5)
    if parser.parse_args().quick:
        parser.set_defaults(parts=["reading", "writing"], scale=0.25, rounds=1)
    options = parser.parse_args()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    print(machine(), flush=True)
    for part in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            _PARTS[part](options, folder)


if __name__ == "__main__":
    main()
