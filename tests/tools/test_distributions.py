"""Quantiles, histograms and the commonest texts in `stats`."""

import json

import numpy as np
import pytest

import tfrecord_lite as tfr
from tests.helpers import small_chunks


@pytest.mark.parametrize("count", [1000, 300_000])
def test_numbers_agree_with_numpy_or_say_that_they_are_estimates(monkeypatch, count):
    small_chunks(monkeypatch, count // 7)
    values = np.sort(np.random.default_rng(0).lognormal(size=count))
    found = tfr.stats({"x": np.append(values, np.nan)})["x"]
    is_exact, histogram = count == 1000, found["histogram"]
    assert found["estimated"] == ([] if is_exact else ["quantiles", "histogram"])
    for share, value in found["quantiles"].items():
        assert not is_exact or value == pytest.approx(np.quantile(values, share))
        assert np.mean(values <= value) == pytest.approx(share, abs=0.01)
    counts, edges = np.histogram(values)
    assert histogram["edges"] == pytest.approx(edges) and sum(histogram["counts"]) == count
    assert histogram["counts"] == pytest.approx(counts, abs=0 if is_exact else count / 100)


@pytest.mark.parametrize(
    ("values", "edges", "counts"),
    [
        ([3, 3, 5], [3, 4, 5, 6], [2, 0, 1]),
        ([True, False], [0, 1, 2], [1, 1]),
        ([0.5, 0.5], [0.5, 0.5], [2]),
        ([-np.inf, 1, np.inf], [1, 1], [1]),
    ],
)
def test_histograms_of_few_values(values, edges, counts):
    assert tfr.stats({"x": values})["x"]["histogram"] == {"edges": edges, "counts": counts}


def test_the_widest_range():
    found = tfr.stats({"x": [-1.7e308, 1.7e308]})["x"]
    assert found["quantiles"][0.5] == 0 and found["histogram"]["counts"] == [1, *[0] * 8, 1]


def test_text():
    found = tfr.stats({"t": [["a", "bcd"], None, ["a", "x" * 300]]})["t"]
    assert (found["commonest"], found["estimated"]) == ([("a", 2), ("bcd", 1)], [])
    assert found["text_lengths"] == {"min": 1, "max": 300, "mean": 76.25}
    many = tfr.stats({"t": [str(n if n % 4 else "often") for n in range(200_000)]})["t"]
    assert (many["estimated"], len(many["commonest"])) == (["commonest"], 1)
    assert many["commonest"][0] == ("often", pytest.approx(50_000, rel=0.05))


def test_they_are_drawn_in_a_terminal_and_in_a_notebook(run):
    dataset = tfr.write("a", {"x": [0, 0, 0, 0, 2], "<b>": [b"\x1b<i>", b"\xff"] * 2 + [b""]})
    assert "\u2588_\u2582" in (said := run("stats a").out) and "\x1b" not in said
    page = tfr.stats(dataset)._repr_html_()
    assert "\u2588_\u2582" in page and "<b>" not in page and "<i>" not in page
    assert json.loads(run("stats a --json").out)["x"]["quantiles"]["0.5"] == 0
