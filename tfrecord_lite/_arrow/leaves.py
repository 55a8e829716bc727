"""Finding the features in an Arrow field, from its type alone."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._schema.feature import Shape
from .._schema.inputs import field_name

TENSOR, UUID, BOOL8 = "arrow.fixed_shape_tensor", "arrow.uuid", "arrow.bool8"
_UNDERSTOOD = (TENSOR, UUID, BOOL8, "arrow.json", "datasets.features.")


class ArrowLeaf(NamedTuple):
    """One feature: the values under a `column`, along a `path` of struct fields."""

    name: str
    column: str
    path: tuple[int, ...]
    field: Any  # The last on that path.
    kind: Any  # The type of its values, under any lists.
    shape: Shape = ()
    of_objects: bool = False  # Whether the path leads through a list.
    lost: str | None = None  # An extension type on the way, which means more than its values.


def is_list(kind: Any) -> bool:
    """Return True for any of Arrow's list types. A map counts, as a list of keys and values."""
    from pyarrow import types

    return bool(hasattr(kind, "value_field") or types.is_map(kind))


def is_encoded(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_dictionary(kind) or types.is_run_end_encoded(kind))


def is_wide_decimal(kind: Any) -> bool:
    """Return True for a decimal type whose values may or may not fit int64 or float64."""
    from pyarrow import types

    return bool(types.is_decimal(kind) and kind.precision > (15 if kind.scale else 18))


def leaves_of(field: Any, *, whole: bool) -> Iterator[ArrowLeaf]:
    """Yield a field's features. With `whole`, a list of structs is not split into its fields."""
    return _under(
        ArrowLeaf(field.name, field.name, (), field, field.type, lost=_unregistered(field)), whole
    )


def _under(leaf: ArrowLeaf, whole: bool) -> Iterator[ArrowLeaf]:
    from pyarrow import types

    kind = leaf.kind
    extension = getattr(kind, "extension_name", None)
    if extension == TENSOR:
        sizes = [kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))]
        yield leaf._replace(kind=kind.value_type, shape=(*leaf.shape, *sizes))
    elif extension and extension not in (UUID, BOOL8):
        lost = leaf.lost if extension.startswith(_UNDERSTOOD) else extension
        yield from _under(leaf._replace(kind=kind.storage_type, lost=lost), whole)
    elif is_encoded(kind):
        yield from _under(leaf._replace(kind=kind.value_type), whole)
    elif is_list(kind):
        shape = (*leaf.shape, getattr(kind, "list_size", None))
        yield from _under(leaf._replace(kind=kind.field(0).type, shape=shape), whole)
    elif types.is_struct(kind) and not (whole and leaf.shape):
        for index, field in enumerate(kind):
            name, path = field_name(leaf.name, field.name), (*leaf.path, index)
            inner = ArrowLeaf(
                name, leaf.column, path, field, field.type, leaf.shape, bool(leaf.shape)
            )
            yield from _under(inner._replace(lost=leaf.lost or _unregistered(field)), whole)
    else:
        yield leaf


def _unregistered(field: Any) -> str | None:
    name: str = (field.metadata or {}).get(b"ARROW:extension:name", b"").decode(errors="replace")
    return None if name.startswith(_UNDERSTOOD) else name or None
