"""The model of a dataset: a list of dicts of plain values. Drawing such rows, and comparing."""

import io

import numpy as np

from tests.images import pillow
from tfrecord_lite import Feature, Ragged

DTYPES = [
    *("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "bool"),
    *("float16", "float32", "float64", "complex64", "str", "bytes", "M8[s]", "m8[ms]"),
]
SHAPES = [
    *((), (), (), (1,), (3,), (2, 2)),
    *((None,), (None,), (None, 1), (None, 2), (2, None), (None, None)),
]
WORDS = ["", "a", "é☃", "x y", "=1", "a\0", "NaN", "1", "line\nbreak"]
IMAGE_FEATURES = [Feature("bytes"), Feature("bytes", optional=True), Feature("bytes", (None,))]


def _png(pixels):
    pillow.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


_GREYS = np.random.default_rng(0).integers(0, 3, (8, 2, 3, 1), np.uint8).repeat(3, 3) * 90
PIXELS = {_png(pixels): pixels.tolist() for pixels in _GREYS}


def draw_schema(random):
    schema = {"id": Feature("int64")}
    for number in range(random.randint(0, 4)):
        schema[random.choice(["f", "f", "g/h"]) + str(number)] = _draw_feature(random)
    if random.random() < 0.6:
        schema["image"] = random.choice(IMAGE_FEATURES)
    for name, dtype in (("label", "int64"), ("score", "float32")):
        if random.random() < 0.4:
            schema[name] = Feature(dtype)
    return schema


def draw_meanings(random, schema):
    """Class names and statistics, as the metadata gives them."""
    meanings = {
        "class_names": {"label": ["cat", "dog", "eel"]},
        "standardize": {"score": {"mean": random.random(), "std": 2.0}},
        "scale": {"score": 0.5} if random.random() < 0.5 else {},
    }
    return {key: {n: v for n, v in each.items() if n in schema} for key, each in meanings.items()}


def _draw_feature(random):
    dtype, shape, optional = random.choice(DTYPES), random.choice(SHAPES), random.random() < 0.3
    encodings = [None, None, None, "tensor"]
    if shape.count(None) <= 1 and dtype not in ("str", "bytes"):
        encodings.append("raw")
    if dtype not in ("uint64", "float64", "complex64"):  # A list would not hold their values.
        encodings.append("steps")
    encoding = random.choice(encodings) if shape else None
    return Feature(dtype, shape, optional=optional, encoding=encoding)


def draw_rows(random, schema, ids):
    generator = np.random.default_rng(random.getrandbits(32))

    def draw(name, feature):
        if name in ("label", "score"):
            return feature.dtype.type(
                random.randrange(3) if name == "label" else random.randrange(3, 99)
            )
        if feature.optional and random.random() < 0.3:
            return None
        shape = [random.randrange(4) if size is None else size for size in feature.shape]
        return _draw_array(generator, "image" if name == "image" else feature.dtype, shape)[()]

    return [{name: draw(name, f) for name, f in schema.items()} | {"id": number} for number in ids]


def _draw_array(generator, dtype, shape):
    def among(values, dtype=object):
        values = np.array(values, dtype)
        return values[generator.integers(len(values), size=int(np.prod(shape)))].reshape(shape)

    if isinstance(dtype, str):
        blobs = [word.encode() + b"\xff" * (n % 2) for n, word in enumerate(WORDS)]
        return among({"image": list(PIXELS), "str": WORDS, "bytes": blobs}[dtype])
    if dtype.kind in "iu":
        return among([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1, 7, 100], dtype)
    if dtype.kind in "Mm":
        return among(generator.integers(-(10**6), 10**6, 9), np.int64).view(dtype)
    if dtype.kind == "c":
        return among(generator.normal(size=9) + 1j * generator.normal(size=9), dtype)
    return among(
        [False, True] if dtype.kind == "b" else [np.nan, *generator.normal(size=19)], dtype
    )


def modelled(value):
    """A value of any reader as nested lists. Text is bytes, and times are their ticks."""
    if isinstance(value, dict):
        return {name: modelled(item) for name, item in value.items()}
    if value is None or value is np.ma.masked or type(value).__name__ == "NAType":
        return None
    if isinstance(value, np.ma.MaskedArray):
        return None if value.size and np.ma.getmaskarray(value).all() else modelled(value.data)
    if isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        array = array.astype(np.int64) if array.dtype.kind in "Mm" else array
        return array.tolist() if array.dtype.kind in "iub" else modelled(array.tolist())
    if isinstance(value, list | tuple | Ragged):
        return [modelled(item) for item in value]
    for method in ("to_list", "numpy", "to_numpy"):  # Tensors, and the times of pandas.
        if hasattr(value, method):
            return modelled(getattr(value, method)())
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, str):
        return value.encode()
    return "nan" if value != value else value


def rows_in(batches):
    rows = []
    for batch in batches:
        columns = zip(*map(_cells, batch.values()), strict=True)
        rows += [dict(zip(batch, cells, strict=True)) for cells in columns]
    return rows


def _cells(column):
    if hasattr(column, "missing"):
        pairs = zip(modelled(column.values), column.missing, strict=True)
        return [None if missing.all() else value for value, missing in pairs]
    is_tensor = hasattr(column, "to_list") or hasattr(column, "numpy")
    cells = modelled(column) if is_tensor else [modelled(column[n]) for n in range(len(column))]
    return [None if _is_blank(cell) else cell for cell in cells]


def _is_blank(cell):
    """In a batch, missing text of a fixed shape is None throughout."""
    return cell is None or (isinstance(cell, list) and bool(cell) and all(map(_is_blank, cell)))


def assert_same(found, expected, *, from_batches=False):
    """In a batch, a missing list of varying length is an empty one."""
    assert len(found) == len(expected), f"{len(found)} rows, and not {len(expected)}"
    for number, (row, wanted) in enumerate(zip(found, expected, strict=True)):
        assert row.keys() == wanted.keys(), f"features {list(row)}, and not {list(wanted)}"
        for name, value in wanted.items():
            is_same = row[name] == value or (from_batches and value is None and row[name] == [])
            assert is_same, f"row {number}, {name!r}: {row[name]!r:.150}, and not {value!r:.150}"


def by_id(rows):
    return sorted(rows, key=lambda row: row["id"])
