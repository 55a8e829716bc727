"""Draw the manual's pictures. Usage: make_pictures.py [FOLDER]"""

import contextlib
import re
import sys
import tempfile
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tfrecord_lite as tfr

DOCS = Path(__file__).resolve().parent
BLUE, ORANGE, GREY = "#2f6fb0", "#e08a2c", "#555555"


def preview(path: Path) -> None:
    """Follow the tutorial as far as its contact sheet."""
    tutorial = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    exec(re.findall(r"(?s)# draw\.py\n(.*?)```", tutorial)[0], {})
    split = {"train": 0.8, "test": 0.2}
    parts = tfr.convert("shapes", "records", shuffle=True, split=split, stratify="label")
    tfr.preview(parts["train"]).save(path)


def shuffles(path: Path) -> None:
    """Plot one epoch of each, with a window so small that its blocks can be seen."""
    tfr.limits.window_bytes = "48KiB"
    count = 2400
    ds = tfr.write("data", {"id": np.arange(count), "filler": np.zeros((count, 64), np.uint8)})
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    for axes, shuffle in zip(panels, ("blocks", True), strict=True):
        order = np.concatenate([batch["id"] for batch in ds.batches(100, shuffle=shuffle, seed=0)])
        axes.scatter(range(count), order, s=3, color=BLUE, linewidths=0)
        axes.set(title=f"shuffle={shuffle!r}".replace("'", '"'), xlabel="Place in the epoch")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("Place in the files")
    figure.savefig(path, dpi=130)


def speed(path: Path) -> None:
    """Plot the first table of the performance page."""
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    table = re.findall(r"(?m)(?:^\|.*\n)+", page)[0].replace("*", "")
    rows = [line.strip("| ").split(" | ") for line in table.splitlines()[2:]]
    ratios = np.array([[float(cell.split()[0]) for cell in row[1:]] for row in rows])
    figure = Figure(figsize=(8, 4), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True, sharey=True)
    places = np.arange(len(rows))
    for axes, title, pair in zip(
        panels, ("Loader", "to_dataset"), np.hsplit(ratios, 2), strict=True
    ):
        series = zip(pair.T, ("In order", "Shuffled"), (BLUE, ORANGE), (-0.2, 0.2), strict=True)
        for values, label, colour, shift in series:
            bars = axes.barh(places + shift, values - 1, 0.38, left=1, color=colour, label=label)
            axes.bar_label(bars, [f"{value:.1f}×" for value in values], padding=2, fontsize=8)
        axes.axvline(1, color=GREY, linewidth=1)
        axes.set(title=title, xscale="log", xlim=(ratios.min() / 1.5, ratios.max() * 1.5))
        axes.set_xticks([0.5, 1, 2, 4], ["0.5×", "1×", "2×", "4×"])
        axes.minorticks_off()
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_yticks(places, [row[0] for row in rows])
    panels[0].invert_yaxis()
    panels[1].legend(frameon=False)
    figure.supxlabel("Speed against tuned tf.data. Left of the line, we are slower.", fontsize=10)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    out = Path(sys.argv[1] if sys.argv[1:] else DOCS / "pictures").resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for picture in (preview, shuffles, speed):
            picture(out / f"{picture.__name__}.png")
