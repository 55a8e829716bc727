"""The chart in `docs/performance.md`."""

from __future__ import annotations

from .measure import Ratio


def draw(ratios: dict[str, Ratio], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3), layout="constrained")
    axes = figure.subplots()
    medians = [ratio.median for ratio in ratios.values()]
    spread = [
        [r.median - r.least for r in ratios.values()],
        [r.most - r.median for r in ratios.values()],
    ]
    bars = axes.barh(list(ratios), medians, xerr=spread, color="#7fb3d0", ecolor="#555555")
    axes.bar_label(bars, fmt="%.1f×", padding=4)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(title="Loader with its defaults, against tuned tf.data", xmargin=0.1)
    axes.set_xlabel("times as fast: the median and range of the rounds")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
