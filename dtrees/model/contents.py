"""The stored form of a model: metadata in JSON's types, and named arrays."""

from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array


class Contents(NamedTuple):
    metadata: dict[str, Any]
    arrays: dict[str, Array]

    def __or__(self, other: "Contents") -> "Contents":
        return Contents(self.metadata | other.metadata, self.arrays | other.arrays)

    def array(self, key: str, dtype: type, ndim: int = 1) -> Array:
        """The array under this key, checked so that a kernel can take it."""
        array = self.arrays[key]
        require(array.dtype == dtype and array.ndim == ndim)
        # A read-only array would make Numba compile each kernel a second time.
        return np.require(array, requirements=["C", "A", "W"])

    def optional_array(self, key: str, dtype: type, ndim: int = 1) -> Array | None:
        return self.array(key, dtype, ndim) if key in self.arrays else None


class Keys:
    """Where the fields of a type lie in the metadata, each given as `field=key`."""

    def __init__(self, **keys: str) -> None:
        self._keys = keys

    def pack(self, value: object) -> dict[str, Any]:
        return {key: getattr(value, field) for field, key in self._keys.items()}

    def unpack(self, metadata: dict[str, Any]) -> dict[str, Any]:
        return {field: metadata[key] for field, key in self._keys.items()}


class ArrayKeys:
    """Where the fields of a type lie among the arrays, each as `field=(key, dtype, ndim)`."""

    def __init__(self, **keys: tuple[str, type, int]) -> None:
        self._keys = keys

    def pack(self, value: object) -> dict[str, Array]:
        return {key: getattr(value, field) for field, (key, _, _) in self._keys.items()}

    def unpack(self, stored: Contents) -> dict[str, Any]:
        return {field: stored.array(*key) for field, key in self._keys.items()}


def require(condition: object) -> None:
    """Raise ValueError, which the loader reports as damage, unless a stored value is sound."""
    if not condition:
        raise ValueError("an index or a size is out of range")
