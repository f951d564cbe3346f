"""Memory that tasks pass on to each other, as a worker would page in each new array afresh."""

import contextlib
import math
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_SPARE = 3
_PADDING = 64  # for a vector that is loaded from the last row


class Buffers:
    """Share it: each worker's copy starts empty, and is freed with the handle."""

    def __init__(self) -> None:
        self._spare: deque[np.ndarray] = deque(maxlen=_MOST_SPARE)

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, ()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Its memory comes back once the array and all its views are gone."""
        n_items = math.prod(shape)
        buffer = self._take(n_items * dtype.itemsize + _PADDING)
        array = np.frombuffer(buffer.data, dtype, n_items)
        weakref.finalize(array, self._spare.append, buffer)
        return array.reshape(shape)

    def joined(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        result = self.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
        # NumPy copies records field by field, and plain bytes far faster.
        target, *sources = (array.ravel().view(np.uint8) for array in (result, *arrays))
        np.concatenate(sources, out=target)
        return result

    def _take(self, n_bytes: int) -> np.ndarray:
        with contextlib.suppress(IndexError):  # another thread took the last
            for _ in range(len(self._spare)):
                if n_bytes <= len(buffer := self._spare.popleft()) <= 2 * n_bytes:
                    return buffer
                self._spare.append(buffer)
        return np.empty(n_bytes + n_bytes // 8, np.uint8)  # so that it serves a larger one too
