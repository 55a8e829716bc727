"""How a feature's values are spread: quantiles and a histogram, or the commonest texts.

All come from a sample, which holds every value until there are too many.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import Any

import numpy as np

from .._codec.buffers import Array
from .sampling import Sample

QUANTILES = (0.01, 0.25, 0.5, 0.75, 0.99)
_SAMPLED, _BINS, _COMMONEST = 2**15, 10, 10
_LONGEST_COUNTED = 200  # A longer text is a document or a file, and would take memory.


class Numbers:
    def __init__(self) -> None:
        self._sample, self._count = Sample(_SAMPLED, np.take), 0

    def add(self, values: Array) -> None:
        self._sample.add(values, len(values))
        self._count += len(values)

    def summary(self, least: Any, most: Any) -> dict[str, Any]:
        """`least` and `most` are exact, and the sample may have missed them."""
        if not self._count:
            return {}
        values = np.sort(np.concatenate(self._sample.parts))
        found = {"quantiles": {share: _quantile(values, share) for share in QUANTILES}}
        finite = values[np.isfinite(values)] if math.isinf(least) or math.isinf(most) else values
        summary: dict[str, Any] = dict(found)
        if len(finite):
            ends = [
                end if math.isfinite(end) else float(finite[n])
                for n, end in [(0, least), (-1, most)]
            ]
            edges = _edges(*ends)
            below = np.append(finite.searchsorted(edges[:-1]), len(finite))
            below[0] = 0
            counts = np.diff(np.rint(below * (self._count / len(values))).astype(np.int64))
            summary["histogram"] = {"edges": edges.tolist(), "counts": counts.tolist()}
        return summary | {"estimated": list(summary) if self._sample.rate < 1 else []}


def _quantile(ordered: Array, share: float) -> float:
    """Interpolate as `np.quantile` does, which takes far longer to start."""
    below, part = divmod(share * (len(ordered) - 1), 1)
    low, high = float(ordered[int(below)]), float(ordered[int(below) + bool(part)])
    return low if low == high or math.isinf(low) else low * (1 - part) + high * part


def _edges(least: Any, most: Any) -> Array:
    """Return the bounds of equal bins. A few whole numbers get one bin each."""
    if isinstance(least, int) and most - least < _BINS and abs(most) < 2**52:
        return np.arange(least, most + 2, dtype=float)
    shares = np.linspace(0, 1, 2 if least == most else _BINS + 1)
    return np.maximum.accumulate(float(least) * (1 - shares) + float(most) * shares)


class Texts:
    def __init__(self) -> None:
        self._sample = Sample(_SAMPLED, _short_ones)
        self._count, self._total, self._shortest, self._longest = 0, 0, math.inf, 0

    def add(self, values: Array) -> None:
        lengths = np.fromiter(map(len, values.tolist()), np.int64, len(values))
        self._count, self._total = self._count + len(values), self._total + int(lengths.sum())
        self._shortest = min(self._shortest, int(lengths.min()))
        self._longest = max(self._longest, int(lengths.max()))
        self._sample.add(values, len(values))

    def summary(self) -> dict[str, Any]:
        if not self._count:
            return {}
        counts = Counter(text for part in self._sample.parts for text in part.tolist())
        counts.pop(None, None)
        is_exact, scale = self._sample.rate == 1, self._count / max(self._sample.count, 1)
        # A value that a sample has once or twice is there by chance.
        common = [(text, n) for text, n in counts.most_common(_COMMONEST) if is_exact or n > 2]
        mean = self._total / self._count
        return {
            "commonest": [(text, round(count * scale)) for text, count in common],
            "text_lengths": {"min": self._shortest, "max": self._longest, "mean": mean},
            "estimated": [] if is_exact else ["commonest"],
        }


def _short_ones(texts: Array, positions: Array) -> Array:
    """Take some texts, with None in place of each long one."""
    kept = (
        t if t is None or len(t) <= _LONGEST_COUNTED else None for t in texts[positions].tolist()
    )
    return np.fromiter(kept, object, len(positions))
