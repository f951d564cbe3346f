"""A pool of large arrays that tasks reuse, which saves the page faults of new memory."""

import contextlib
import math
import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

_MOST_SPARE = 3
_PADDING = 64  # bytes, so that a SIMD load from the last row stays inside the buffer


class Buffers:
    """Pass it to `Runner.share`. Each worker's copy starts empty and is freed with the handle."""

    def __init__(self) -> None:
        self._spare: deque[np.ndarray] = deque(maxlen=_MOST_SPARE)

    def __reduce__(self) -> tuple[Any, ...]:
        return Buffers, ()

    def empty(self, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
        """Like `np.empty`. The memory returns to the pool once the array and its views are gone."""
        n_items = math.prod(shape)
        buffer = self._take(n_items * dtype.itemsize + _PADDING)
        array = np.frombuffer(buffer.data, dtype, n_items)
        weakref.finalize(array, self._spare.append, buffer)
        return array.reshape(shape)

    def joined(self, arrays: Sequence[np.ndarray]) -> np.ndarray:
        result = self.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
        return np.concatenate(arrays, out=result)

    def _take(self, n_bytes: int) -> np.ndarray:
        with contextlib.suppress(IndexError):  # another thread took the last
            for _ in range(len(self._spare)):
                if n_bytes <= len(buffer := self._spare.popleft()) <= 2 * n_bytes:
                    return buffer
                self._spare.append(buffer)
        return np.empty(n_bytes + n_bytes // 8, np.uint8)  # with room for reuse by a larger array
