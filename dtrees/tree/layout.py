"""What a kernel is told about the columns."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array

MOST_CODES_IN_A_SET = 1024


class Layout(NamedTuple):
    """The columns of the codes.

    The levels of all category columns lie end to end in one list, whose slot 0 is unused.
    """

    n_codes: Array  # for each column, with the missing code
    level_starts: Array  # for each column, where its levels start; 0 if it has an order of its own
    category_columns: Array
    n_levels: int

    @staticmethod
    def of(n_codes: Array, is_category: Array) -> "Layout":
        n_codes = np.array(n_codes, np.int64)
        sizes = n_codes * is_category
        starts = (1 + np.cumsum(sizes) - sizes) * is_category
        return Layout(n_codes, starts, np.flatnonzero(is_category), 1 + int(sizes.sum()))

    def equals(self, other: "Layout") -> bool:
        same_codes = np.array_equal(self.n_codes, other.n_codes)
        return same_codes and np.array_equal(self.level_starts, other.level_starts)

    @property
    def may_vary(self) -> Array:
        """Whether each column has two codes or more, besides the missing one."""
        return self.n_codes > 2

    def first_cells(self) -> Array:
        """Where each column starts in a list of all columns' codes, and then the total."""
        return np.append(0, np.cumsum(self.n_codes)).astype(np.uint32)

    def unchanged_ranks(self) -> Array:
        by_column = map(np.arange, self.n_codes[self.category_columns])
        return np.concatenate([[0], *by_column]).astype(np.uint16)

    @property
    def set_words(self) -> int:
        """The 64-bit words in a set of levels. Columns with too many are ordered once per tree."""
        sizes = self.n_codes[self.category_columns]
        return -(-int(sizes[sizes <= MOST_CODES_IN_A_SET].max(initial=0)) // 64)
