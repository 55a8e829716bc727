"""A dataset as HTML, for a notebook. Every word that comes from the data is escaped."""

from __future__ import annotations

import base64
import html
import importlib.util
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain, islice, repeat
from typing import Any

import numpy as np

from .._errors import TFRecordError
from .._schema.column import Row
from .._schema.feature import Feature, meaning_of, type_text
from .._schema.meaning import Meaning
from .pictures import frames_in, is_picture, picture, scaled
from .printable import harmless, shortened

_ROWS, _MOST_FEATURES, _THUMBNAIL, _FRAMES = 3, 100, 64, 3


def as_html(
    facts: list[str], schema: Callable[[], Mapping[str, Feature]], rows: Iterable[Row]
) -> str:
    """Return HTML with the `facts` and a table of the first rows, or their read error."""
    try:
        table = _table(schema(), list(islice(rows, _ROWS)))
    except (TFRecordError, OSError, ImportError) as error:
        table = f"<p>{_text(error)}</p>"
    return f"<div><p><b>Dataset</b> {_text(', '.join(facts))}</p>{table}</div>"


def _text(value: object) -> str:
    # A notebook would set what lies between dollar signs as a formula.
    return html.escape(harmless(str(value))).replace("$", "<span>$</span>")


def _table(schema: Mapping[str, Feature], rows: list[Row]) -> str:
    lines = [["feature", "type", *map(str, range(len(rows)))]]
    for name, feature in islice(schema.items(), _MOST_FEATURES):
        meaning = meaning_of(feature)
        classes = f", {len(meaning.class_names):,} classes" * bool(meaning.class_names)
        kind = type_text(feature.dtype, feature.shape) + classes
        lines.append([_text(name), _text(kind), *(_cell(row[name], meaning) for row in rows)])
    if (more := len(schema) - _MOST_FEATURES) > 0:
        lines.append([f"and {more:,} more"])
    return _joined(lines)


def html_table(rows: Sequence[Sequence[object]]) -> str:
    """Return rows of plain values as HTML. The first is the header."""
    return _joined([["" if cell is None else _text(cell) for cell in row] for row in rows])


def _joined(lines: list[list[str]]) -> str:
    cells = (
        "".join(f'<{tag} style="text-align:left">{cell}</{tag}>' for cell in line)
        for tag, line in zip(chain(["th"], repeat("td")), lines, strict=False)
    )
    return "<table>" + "".join(f"<tr>{line}</tr>" for line in cells) + "</table>"


def _cell(value: Any, meaning: Meaning) -> str:
    is_table = isinstance(value, np.ndarray) and value.ndim == 2 and min(value.shape) < 16
    pictures = [value] if is_picture(value) and not is_table else frames_in(value)[:_FRAMES]
    if len(pictures) and importlib.util.find_spec("PIL"):
        return " ".join(_thumbnail(each, meaning) for each in pictures)
    if isinstance(value, np.integer) and 0 <= value < len(meaning.class_names):
        return _text(f"{value} ({meaning.class_names[value]})")
    return _text(json.dumps(shortened(value), ensure_ascii=False))


def _thumbnail(value: Any, meaning: Meaning) -> str:
    image, caption = picture(value, meaning)
    if image is None:
        return _text(caption)
    scaled(image, _THUMBNAIL).save(png := io.BytesIO(), "PNG")
    url = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return f'<img style="display:inline" src="{url}" title="{html.escape(caption)}">'
