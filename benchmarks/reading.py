"""Reading each workload: against tf.data, the released commit, `tfrecord` and ourselves."""

from __future__ import annotations

import argparse
import io
import os
import shutil
import statistics
import subprocess
import tarfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from .measure import CORES, Peer, Timer, compare, in_turns, ratio_of
from .report import Ratios, microseconds, show, show_ratios
from .workloads import Spec, make

_RELEASED = "0760e17"
_SHARDS, _BATCH = 4, 256
# Each measure is a baseline's time over one of ours.
_QUICK = {
    "Loader": ("tf.data", "Loader"),
    "Loader, shuffled": ("tf.data, shuffled", "Loader, shuffled"),
    "that, against Grain": ("Grain", "Loader, shuffled"),
    "workers, against the release": ("released, workers", "workers"),
}
_ALL = _QUICK | {
    "workers": ("tf.data", "workers"),
    "batches": ("tf.data", "batches"),
    "batches, against the release": ("released", "batches"),
    "one core": ("tf.data, one core", "one core"),
    "gzip, Loader": ("tf.data, gzip", "gzip, Loader"),
    "gzip, batches": ("tf.data, gzip", "gzip"),
    "rows": ("tfrecord", "rows"),
    "permuted": ("batches", "permuted"),
}


def _released_package(folder: str) -> str:
    command = ["git", "-C", str(Path(__file__).parents[1]), "archive", _RELEASED, "tfrecord_lite"]
    with tarfile.open(fileobj=io.BytesIO(subprocess.check_output(command))) as archive:
        archive.extractall(f"{folder}/released", filter="data")
    return f"{folder}/released"


def _each_workload(
    options: argparse.Namespace, theirs: Peer, folder: str
) -> Iterator[tuple[str, dict[str, Spec], int, list[str]]]:
    """Have TensorFlow write each one's shards. Yield its name, features, records and paths."""
    for name in options.workloads:
        specs, columns = make(name, options.scale)
        os.mkdir(data := f"{folder}/{name}")
        shards = [f"{data}/{number}" for number in range(_SHARDS)]
        theirs.call("write_shards", name, options.scale, shards, not options.quick)
        os.sync()
        yield name, specs, _SHARDS * len(next(iter(columns.values()))), shards
        shutil.rmtree(data)


class _Sides(ExitStack):
    """A process for each side. One that is never asked is never started."""

    def __init__(self, folder: str, options: argparse.Namespace) -> None:
        super().__init__()
        self._options, start = options, self.enter_context
        self.theirs, self.ours = start(Peer("with_tensorflow")), start(Peer("with_lite"))
        self._released = start(Peer("with_lite", package=_released_package(folder)))
        self._their_core = start(Peer("with_tensorflow", one_core=True))
        self._our_core = start(Peer("with_lite", one_core=True))
        self._tfrecord, self._grain = start(Peer("with_tfrecord")), start(Peer("with_lite"))
        self.settings = ""  # Those that tf.data had in the last measurement.

    def _tuned(
        self, peer: Peer, specs: dict[str, Spec], paths: list[str], shuffle: bool = False
    ) -> Timer:
        seconds = 0.25 if self._options.quick else 0.6
        self.settings = peer.call("tune", specs, paths, shuffle, None, seconds)
        return peer.timer("read", specs, paths, self.settings, shuffle)

    def times(self, specs: dict[str, Spec], shards: list[str]) -> dict[str, list[float]]:
        theirs, ours, rounds = self.theirs, self.ours, self._options.rounds
        times, timers, gzipped = {}, {}, [f"{path}.gz" for path in shards]
        if not self._options.quick:
            sides = {"tfrecord": self._tfrecord, "rows": ours}  # Rows are slow, so have one shard.
            rows = {name: peer.timer("rows", specs, shards[0]) for name, peer in sides.items()}
            gzip = {
                "tf.data, gzip": self._tuned(theirs, specs, gzipped),
                "gzip": ours.timer("read", specs, gzipped),
                "gzip, Loader": ours.timer("loader", specs, gzipped),
            }
            times = in_turns(rows, rounds // 2 + 1) | in_turns(gzip, rounds // 2 + 1)
            timers = {
                "tf.data, one core": self._tuned(self._their_core, specs, shards),
                "one core": self._our_core.timer("read", specs, shards),
                "permuted": ours.timer("shuffled", specs, shards),
                "batches": ours.timer("read", specs, shards),
                "released": self._released.timer("read", specs, shards),
            }
        timers |= {
            "Grain": self._grain.timer("with_grain", specs, shards),
            "Loader, shuffled": ours.timer("loader", specs, shards, "blocks"),
            "tf.data, shuffled": self._tuned(theirs, specs, shards, shuffle=True),
            "tf.data": self._tuned(theirs, specs, shards),
            "Loader": ours.timer("loader", specs, shards),
            "workers": ours.timer("read", specs, shards, CORES),
            "released, workers": self._released.timer("read", specs, shards, CORES),
        }
        times |= in_turns(timers, rounds)
        for peer in (theirs, ours, self._released):
            peer.forget()  # And so their workers end.
        return times


def reading(options: argparse.Namespace, folder: str) -> None:
    measures = _QUICK if options.quick else _ALL
    details = []
    with _Sides(folder, options) as sides:

        def measure(name: str, specs: dict[str, Spec], count: int, shards: list[str]) -> Ratios:
            times = sides.times(specs, shards)
            if not options.quick:
                each = (
                    statistics.median(times[n]) / count for n in ("tf.data", "Loader", "batches")
                )
                costs = sides.ours.call("costs", specs, shards)
                details.append([name, sides.settings, *map(microseconds, each), *costs])
            return {n: ratio_of(times[a], times[b]) for n, (a, b) in measures.items()}

        rows = ((each[0], measure(*each)) for each in _each_workload(options, sides.theirs, folder))
        show_ratios("Reading", list(measures), rows)
    if details:
        header = ["", "tf.data's best", "tf.data, µs", "Loader, µs", "batches, µs"]
        show("Reading, a record", [*header, "Serial share", "Opening, ms"], details)


def feeding(options: argparse.Namespace, folder: str) -> None:
    """All sides deliver a trainer's batches. Its step takes twice tf.data's time for one."""
    orders, engines = {"": False, ", shuffled": "blocks"}, ("decoded", "native")
    shares: dict[str, Ratios] = {}

    def measure(name: str, specs: dict[str, Spec], count: int, shards: list[str]) -> Ratios:
        speeds, shares[name] = {}, {}
        for suffix, shuffle in orders.items():
            tuned = theirs.call("tune", specs, shards, bool(shuffle), _BATCH, 0.3)
            timers = {e: bridged.timer("bridge", specs, shards, e, shuffle) for e in engines}
            timers["tf.data"] = theirs.timer("read", specs, shards, tuned, bool(shuffle), _BATCH)
            times = in_turns(timers, options.rounds)
            bridged.forget()
            speeds |= {f"{e}{suffix}": ratio_of(times["tf.data"], times[e]) for e in engines}
            pause = 2 * statistics.median(times["tf.data"]) * _BATCH / count
            busy = {
                "Loader": ours.call("busy", specs, shards, shuffle, pause),
                "to_dataset": bridged.call("bridge_busy", specs, shards, shuffle, pause),
                "tf.data": theirs.call("busy", specs, shards, tuned, bool(shuffle), pause),
            }
            shares[name] |= {f"{n}{suffix}": ratio_of([share], [1]) for n, share in busy.items()}
        return speeds

    with (
        Peer("with_tensorflow") as theirs,
        Peer("with_tensorflow") as bridged,
        Peer("with_lite") as ours,
    ):
        rows = ((each[0], measure(*each)) for each in _each_workload(options, theirs, folder))
        show_ratios("to_dataset", [e + suffix for suffix in orders for e in engines], rows)
    show_ratios("Busy share", list(next(iter(shares.values()))), shares.items())


def _growth(name: str, specs: dict[str, Spec], path: str) -> list[str]:
    """Peak memory at one and ten times the records, and the time that the larger takes."""
    with open(tenfold := f"{path}-tenfold", "wb") as file:
        file.writelines([Path(path).read_bytes()] * 10)
    os.sync()
    size = 16 if name == "tensors" else 256  # 256 of those are 134 MB by themselves.
    cells = []
    for shuffle in (False, True):
        with Peer("with_lite") as small, Peer("with_lite") as large:
            sides = ((large, tenfold), (small, path))
            ratio = compare(*(p.timer("stream", specs, f, size, shuffle) for p, f in sides), 3)
            peaks = (f"{peer.call('peak_megabytes'):.0f}" for peer in (small, large))
            cells += [", ".join(peaks), f"{ratio.median:.1f}"]
    with Peer("with_lite") as peer:
        return [name, *cells, peer.call("peaks_with_workers", specs, tenfold, size)]


def memory(options: argparse.Namespace, folder: str) -> None:
    header = ["", "MB in order (1×, 10×)", "time at 10×", "MB shuffled (1×, 10×)", "time at 10×"]
    with Peer("with_tensorflow") as theirs:
        workloads = _each_workload(options, theirs, folder)
        rows = (_growth(name, specs, shards[0]) for name, specs, _, shards in workloads)
        show("Memory and growth", [*header, "MB with two workers (caller, processes)"], rows)
