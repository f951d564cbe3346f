"""Memory that tasks pass on to each other, as a worker would page in each new array afresh."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_ALIGNMENT = 64


class Buffers:
    """Share it: each worker's copy starts empty, and is freed with the handle."""

    def __init__(self) -> None:
        self._spare: list[np.ndarray] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, ()

    @contextlib.contextmanager
    def joined(self, *lists: Sequence[np.ndarray]) -> Iterator[list[np.ndarray]]:
        """The arrays of each list end to end, until the block ends."""
        sizes = [sum(array.nbytes for array in arrays) for arrays in lists]
        starts = np.cumsum([0, *(size - size % _ALIGNMENT + 2 * _ALIGNMENT for size in sizes)])
        try:
            buffer = self._spare.pop()
        except IndexError:
            buffer = np.empty(0, np.uint8)
        if len(buffer) < starts[-1]:
            buffer = np.empty(starts[-1] + starts[-1] // 4, np.uint8)
        results = []
        for arrays, start, size in zip(lists, starts, sizes, strict=False):
            # NumPy copies records field by field, and plain bytes far faster.
            own, as_bytes = buffer[start : start + size], [x.ravel().view(np.uint8) for x in arrays]
            np.concatenate(as_bytes, out=own)
            results.append(own.view(arrays[0].dtype).reshape(-1, *arrays[0].shape[1:]))
        yield results
        self._spare.append(buffer)
