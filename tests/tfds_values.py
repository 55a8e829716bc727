"""Compare our rows with what TFDS decodes, given as `{dtype, shape, value}` leaves."""

import numpy as np

import tfrecord_lite as tfr

from .helpers import DATA, ROOT

SAMPLES = ["toy_images", "toy_zoo", "toy_rlds"]


def sample(name):
    return (ROOT / "examples" if name == "toy_images" else DATA / "tfds") / name / "1.0.0"


def flattened(node, name=""):
    """Return `{name: (dtype, value)}`. A list of steps becomes a list for each name."""
    if isinstance(node, list):
        steps = [flattened(step, name) for step in node]
        names = steps[0] if steps else ()
        return {n: (steps[0][n][0], [step[n][1] for step in steps]) for n in names}
    if "dtype" in node and "value" in node and isinstance(node["dtype"], str):
        return {name: (node["dtype"], node["value"])}
    children = (flattened(child, f"{name}/{key}".lstrip("/")) for key, child in node.items())
    return {key: leaf for child in children for key, leaf in child.items()}


def as_text(value):
    if isinstance(value, list):
        return list(map(as_text, value))
    return value.decode("latin-1") if isinstance(value, bytes) else value


def dtype_of(value):
    while isinstance(value, tfr.Ragged):
        value = value.values
    is_text = isinstance(value, str | bytes) or value.dtype.hasobject
    return "string" if is_text else np.dtype(value.dtype).name
