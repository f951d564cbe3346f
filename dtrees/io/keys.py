"""Stored keys: how they map to fields, and the types that their arrays must have."""

from typing import Any

import numpy as np

from dtrees.kernels import Array

_TYPES: dict[int, dict[type, tuple[str, ...]]] = {  # of the arrays, by their number of dimensions
    1: {
        np.int64: (
            *("nodes", "curves", "edge_starts", "first_entries"),
            *("term_starts", "factor_columns", "factor_kinds"),
        ),
        np.float64: (
            *("column_shares", "edges", "class_weights", "baseline", "points", "leaf_errors"),
            *("knots", "importances"),
        ),
        np.float32: ("leaf_weights", "shares", "exponents"),
        np.uint32: ("split_columns", "kept_edges", "used_numbers"),
        np.uint16: ("places",),
        np.uint8: ("edge_digits", "knot_digits"),
    },
    2: {
        np.int64: ("starts", "sets", "bags", "pieces"),
        np.float64: ("values", "notes", "coefficients"),
        np.uint16: ("ranks",),
    },
}


class Keys:
    """The stored keys of a type. Each is given as `field=key`, in the stored order."""

    def __init__(self, **keys: str) -> None:
        self._keys = keys

    def pack(self, value: Any) -> dict[str, Any]:
        return {key: getattr(value, field) for field, key in self._keys.items()}

    def unpack(self, stored: dict[str, Any]) -> dict[str, Any]:
        return {field: stored[key] for field, key in self._keys.items()}


def typed(arrays: dict[str, Array]) -> dict[str, Array]:
    require(all(name in _TYPES[one.ndim][one.dtype.type] for name, one in arrays.items()))
    # A read-only array would make Numba compile each kernel a second time.
    return {name: np.require(array, requirements=["C", "A", "W"]) for name, array in arrays.items()}


def require(condition: Any) -> None:
    if not condition:
        raise ValueError("an index or a size is out of range")
