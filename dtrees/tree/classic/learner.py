"""What a classic split rule is: three helpers that read a node's sums by code."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, logarithms
from dtrees.tree.layout import MOST_CODES_IN_A_SET, Layout
from dtrees.tree.rules import Rules

FOLLOWS = -1  # as the branch of missing values: they take the heaviest branch
MERIT, DETAIL = range(2)
_TABULATED = 2**16


class Limits(NamedTuple):
    """A learner's parameters, and what it must know of the table. Weights are frequencies."""

    unit: float  # the integer weight of a frequency of one
    total_weight: float
    min_split: float
    min_leaf: float
    log_alpha: float  # of the highest adjusted p that splits
    log_alpha_merge: float
    bin_values: Array  # for each code of each column, if the learner asks for them


class Bins(NamedTuple):
    """The codes of one column that a node holds, in rising order."""

    column: int
    is_ordered: bool
    by_class: bool
    n_missing: int  # 1 if the first bin holds the missing values, else 0
    codes: Array
    weights: Array
    sums: Array  # [bin]: each class's weight; or the weight, the target sum and the squares


class Work(NamedTuple):
    """The scratch arrays of a classic learner."""

    layout: Layout
    first_cells: Array
    x_log_x: Array  # of the first whole numbers, in bits
    cells: Array  # [code, sum], as integers
    marks: Array  # a bit for each code that is in `cells`, then one for each word of those
    codes: Array
    weights: Array
    sums: Array
    branches: Array  # for each bin
    order: Array
    scores: Array
    vectors: Array  # [3, sum]
    pairs: Array  # of levels
    shares: Array  # [level, sum]
    findings: Array  # [column]: its MERIT, and a DETAIL

    @staticmethod
    def allocate(layout: Layout, rules: Rules) -> "Work":
        n_codes, n_sums = int(layout.n_codes.max()), rules.n_sums
        n_levels = min(n_codes, MOST_CODES_IN_A_SET)
        return Work(
            layout,
            layout.first_cells(),
            _x_log_x(),
            cells=np.zeros((n_codes, n_sums), np.int64),
            marks=np.zeros(1024 + 16, np.int64),
            codes=np.empty(n_codes, np.int64),
            weights=np.empty(n_codes),
            sums=np.empty((n_codes, n_sums)),
            branches=np.empty(n_codes, np.int64),
            order=np.empty(n_codes + 2, np.int64),
            scores=np.empty(n_codes + 2),
            vectors=np.empty((3, n_sums)),
            pairs=np.empty(n_levels * n_levels),
            shares=np.empty((n_levels, n_sums)),
            findings=np.empty((len(layout.n_codes), 2)),
        )


class Learner(NamedTuple):
    """The steps of a split rule. Each may overwrite the bins, but not a branch's weight."""

    # (bins, limits, work) -> a column's merit, or minus infinity if it cannot split; and a detail.
    assess: Callable[..., tuple[float, float]]
    # (findings, limits, work): rule out columns, and leave the log of any p as the detail.
    compare: Callable[..., None]
    # (bins, limits, work) -> the number of branches, with each bin's in `work.branches`.
    # In an ordered column they rise, except for the missing bin.
    # With fewer than 2 branches, the next column is tried.
    divide: Callable[..., int]


@functools.cache
def _x_log_x() -> Array:
    numbers = np.arange(_TABULATED, dtype=np.float64)
    return numbers * logarithms(np.maximum(numbers, 1)) / logarithms(np.array([2.0]))
