"""The chart in `docs/performance.md`."""

from __future__ import annotations

from .measure import Ratio


def draw(panels: dict[str, dict[str, Ratio]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3), layout="constrained")
    for axes, (title, ratios) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        medians = [ratio.median for ratio in ratios.values()]
        spread = [
            [r.median - r.least for r in ratios.values()],
            [r.most - r.median for r in ratios.values()],
        ]
        bars = axes.barh(list(ratios), medians, xerr=spread, color="#3b7ea1", ecolor="#999999")
        axes.bar_label(bars, fmt="%.1f×", padding=4)
        axes.axvline(1, color="black", linewidth=1)
        axes.set(title=title, xlabel="times as fast (1 = TensorFlow)", xmargin=0.15)
        axes.invert_yaxis()
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)
