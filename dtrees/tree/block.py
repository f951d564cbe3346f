"""Rows as the kernels take them."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.tree.sparse import joined


@dataclass(frozen=True)
class Block:
    """Consecutive rows of an encoded table."""

    codes: Any  # [row, column], uint8 or uint16: an array, or `SparseCodes`
    targets: Array  # uint16 classes or float64, which may have a second axis
    weights: Array  # float64, or empty when every row weighs one
    first_row: int  # the position of the first row in the whole table
    groups: Array = field(default_factory=lambda: np.empty(0, np.int64))  # hashes, or empty
    values: Array = field(default_factory=lambda: np.empty((0, 0)))  # before binning, or empty
    level_numbers: Array = field(default_factory=lambda: np.empty((0, 0), np.uint32))  # or empty
    offsets: Array = field(default_factory=lambda: np.empty(0))  # on the raw scores, or empty
    times: Array = field(default_factory=lambda: np.empty(0))  # that order the rows, or empty
    folds: Array = field(default_factory=lambda: np.empty(0, np.uint16))  # if a fit holds rows out

    def __len__(self) -> int:
        return len(self.codes)

    def __sizeof__(self) -> int:
        return sum(getattr(self, name).nbytes for name in _BY_ROW)

    def all_weights(self) -> Array:
        return self.weights if len(self.weights) else np.ones(len(self))

    def cut(self, start: int, stop: int) -> "Block":
        """A view of some rows, counted from the start of the block."""
        arrays = {name: getattr(self, name)[start:stop] for name in _BY_ROW}
        return Block(first_row=self.first_row + start, **arrays)

    def runs(self, n_rows: int) -> "list[Block]":
        return [self.cut(start, start + n_rows) for start in range(0, len(self), n_rows)]

    def take(self, is_taken: Array, first_row: int) -> "Block":
        """A copy of some rows, as a block of another table."""
        arrays = {name: getattr(self, name) for name in _BY_ROW}
        taken = {name: one[is_taken] if len(one) else one for name, one in arrays.items()}
        return Block(first_row=first_row, **taken)

    @staticmethod
    def join(blocks: "list[Block]") -> "Block":
        if len(blocks) == 1:
            return blocks[0]
        arrays = {name: joined([getattr(one, name) for one in blocks]) for name in _BY_ROW}
        return Block(first_row=blocks[0].first_row, **arrays)


_BY_ROW = [one.name for one in fields(Block) if one.name != "first_row"]
