"""`preview`: a contact sheet of the image and 2-D features of the first records."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice, repeat, zip_longest
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._codec.buffers import Array
from .._dataset.dataset import Dataset
from .._dataset.files.discovery import Paths
from .._dataset.internals import Internals
from .._display.pictures import frames_in, is_picture, picture, scaled
from .._display.printable import harmless
from .._errors import SchemaError
from .._extras import require
from .._hints import either, hint
from .._limits import check_limit, limits, whole_number
from .._schema.column import Row
from .._schema.feature import Feature, is_text, meaning_of, ragged_tail
from .._schema.meaning import NO_MEANING, Meaning
from .._schema.ragged import innermost
from .._schema.to_array import to_array
from .._storage.fs.local import StorageOptions
from .opening import as_dataset

if TYPE_CHECKING:
    import PIL.Image

_TILE, _GAP, _LINE = 192, 10, 14
_TILE_BYTES = 4 * (_TILE + _GAP) * (_TILE + _GAP + 2 * _LINE)
_TILES_ACROSS = 6
_BOX_COLOR = "#ffe600"

_DETECTION = "image/object/"
_CORNERS = [f"{_DETECTION}bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
_LABELS = ("image/class/text", "image/class/label", "label")


class _Tile(NamedTuple):
    title: str
    value: Any
    meaning: Meaning
    boxes_from: Row | None = None


def preview(
    data: Dataset | Paths,
    n: int = 12,
    *,
    split: str | None = None,
    storage_options: StorageOptions = None,
) -> PIL.Image.Image:
    """Draw the image and 2-D features of the first records on one sheet. It needs Pillow.

    It shows labels, boxes, and some frames of each video or episode. Each float field has its own
    colour scale, and NaN is magenta.

    Args:
        data: A `Dataset`, or the paths of one.
        n: How many records to draw.
        split: The split to open, if `data` is a folder.
        storage_options: Options for fsspec, if a path is a URL.

    Examples:
        >>> ds = tfr.write("out", {"field": np.ones((20, 8, 8), np.float32)})
        >>> tfr.preview(ds, n=4).save("sheet.png")
    """
    number = whole_number(n, "n", least=1)
    require("PIL.Image", "preview", "pillow")
    dataset = as_dataset(data, split, storage_options)
    most = min(number, limits.expanded_bytes // _TILE_BYTES + 1)
    rows, schema = Internals(dataset).fitted(lambda each: (list(islice(each, most)), each.schema))
    lines = _lines(rows, schema)
    if not lines:
        raise SchemaError(
            "no feature is an image or a 2-D array.",
            hint=hint(
                "Give flat lists their shapes with {}.",
                either("Dataset(paths, schema)", "--schema"),
            ),
            path=dataset.files[0],
        )
    size = len(lines) * max(map(len, lines)) * _TILE_BYTES
    lower = hint("Lower {}", either("n", "-n"))
    check_limit("expanded_bytes", size, "the sheet takes {} bytes or more", lower)
    return _sheet(lines, schema)


def _lines(rows: list[Row], schema: Mapping[str, Feature]) -> list[list[_Tile]]:
    """Lay out the tiles. A list of frames gets a line to itself."""
    meanings = {name: meaning_of(feature) for name, feature in schema.items()}
    films = [name for name in schema if any(len(frames_in(row[name])) for row in rows)]
    stills = [name for name in schema if any(is_picture(row[name]) for row in rows)]
    # Beside real images, a list of boxes or of actions is no field to be drawn.
    tables = {n for n in stills if len(schema[n].shape) == 2 and ragged_tail(schema[n])}
    if films or set(stills) - tables:
        stills = [name for name in stills if name not in tables]
    boxed = next((name for name in stills if not meanings[name].is_mask), None)
    lines: list[list[_Tile]] = []
    for number, row in enumerate(rows):
        label = label_of(row, schema)
        tiles = [
            _Tile(
                f"{number}: {name}" + f" ({label})" * bool(label),
                row[name],
                meanings[name],
                row if name == boxed else None,
            )
            for name in stills
        ]
        if tiles and not films and lines and len(lines[-1]) + len(tiles) <= _TILES_ACROSS:
            lines[-1] += tiles
        elif tiles:
            lines.append(tiles)
        for name in films:
            frames = frames_in(row[name])
            chosen = np.linspace(0, len(frames) - 1, min(len(frames), _TILES_ACROSS)).astype(int)
            titles = [f"{number}: {name}", label] if label else [f"{number}: {name}"]
            film = [
                _Tile(f"[{at}] {title}", frames[at], meanings[name])
                for at, title in zip(chosen, chain(titles, repeat("")), strict=False)
            ]
            lines.append(film or [_Tile(titles[0], None, NO_MEANING)])
    return lines


def _sheet(lines: list[list[_Tile]], schema: Mapping[str, Feature]) -> PIL.Image.Image:
    import PIL.Image
    import PIL.ImageDraw

    width, height = _TILE + _GAP, _TILE + _GAP + 2 * _LINE + 4
    size = (max(map(len, lines)) * width + _GAP, len(lines) * height + _GAP)
    sheet = PIL.Image.new("RGB", size, "white")
    draw = PIL.ImageDraw.Draw(sheet)
    for down, line in enumerate(lines):
        for across, tile in enumerate(line):
            left, top = _GAP + across * width, _GAP + down * height
            image, words = picture(tile.value, tile.meaning)
            draw.rectangle((left, top, left + _TILE - 1, top + _TILE - 1), "#e8e8e8")
            if image is not None:
                boxes = boxes_of(tile.boxes_from, schema, *image.size) if tile.boxes_from else ()
                sheet.paste(_with_boxes(scaled(image, _TILE), boxes), (left, top))
            title = harmless(tile.title)
            title = title if len(title) <= 36 else f"{title[:10]}...{title[-23:]}"
            draw.text((left, top + _TILE + 2), title, "black")
            draw.text((left, top + _TILE + 2 + _LINE), words, "#555555")
    return sheet


def _with_boxes(image: Any, boxes: Iterable[BoundingBox]) -> Any:
    draw = require("PIL.ImageDraw", "preview", "pillow").Draw(image)
    for box in boxes:
        shares = np.nan_to_num(np.array(box[:4])).clip(0, 1).reshape(2, 2)
        left, top, right, bottom = (np.sort(shares, axis=0) * (np.array(image.size) - 1)).flat
        draw.rectangle((left, top, right, bottom), outline=_BOX_COLOR, width=2)
        if label := harmless(box.label)[:24]:
            corner = (left + 2, max(top - _LINE + 1, 0))
            draw.rectangle(draw.textbbox(corner, label), "black")
            draw.text(corner, label, _BOX_COLOR)
    return image


class BoundingBox(NamedTuple):
    """Its sides, as shares of the image's width and height."""

    left: float
    top: float
    right: float
    bottom: float
    label: str


def _word(value: Any, feature: Feature) -> str:
    names = meaning_of(feature).class_names
    if isinstance(value, np.integer) and 0 <= value < len(names):
        return names[value]
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def label_of(row: Row, schema: Mapping[str, Feature]) -> str:
    """Return the record's classes or, for an episode, its instruction."""
    scalars = [name for name in schema if not schema[name].shape and row[name] is not None]
    named = [n for n in scalars if meaning_of(schema[n]).class_names and not is_text(schema[n])]
    chosen = named or [name for name in _LABELS if name in scalars][:1]
    for name in () if chosen else schema:
        if name.endswith("instruction") and is_text(schema[name]) and row[name] is not None:
            return "".join(
                _word(text, schema[name]) for text in to_array(innermost(row[name])).flat[:1]
            )
    return ", ".join(_word(row[name], schema[name]) for name in chosen)


def boxes_of(
    row: Row, schema: Mapping[str, Feature], width: int, height: int
) -> Iterator[BoundingBox]:
    def values(name: str) -> Array:
        return to_array([] if row.get(name) is None else innermost(row[name])).reshape(-1)

    def labelled(sides: Array, labels: list[str]) -> Iterator[BoundingBox]:
        name = next((name for name in labels if len(values(name)) == len(sides)), None)
        words = (
            [_word(value, schema[name]) for value in values(name)] if name and len(sides) else []
        )
        pairs = zip_longest(sides.tolist(), words, fillvalue="")
        return (BoundingBox._make([*each, word]) for each, word in pairs)

    corners = list(map(values, _CORNERS))
    if len(set(map(len, corners))) == 1 and corners[0].dtype.kind == "f":
        yield from labelled(
            np.array(corners).T, [f"{_DETECTION}class/{n}" for n in ("text", "label")]
        )
    for name, feature in schema.items():
        if box_format := meaning_of(feature).box_format:
            sides = values(name).reshape(-1, 4).astype(np.float64)
            sides = sides[:, [1, 0, 3, 2]] if box_format.endswith("YXYX") else sides
            if box_format.endswith("XYWH"):
                sides[:, 2:] += sides[:, :2]
            sides /= 1 if box_format.startswith("REL_") else np.array([width, height] * 2)
            group = name[: name.rfind("/") + 1]
            siblings = [
                n for n in schema if n.startswith(group) and schema[n].shape == feature.shape[:-1]
            ]
            classes = [
                n for n in siblings if meaning_of(schema[n]).class_names or n.endswith("label")
            ]
            yield from labelled(sides, classes)
