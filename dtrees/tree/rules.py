"""What a kernel is told about the table, and about the tree that it should grow."""

import math
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, helper
from dtrees.tree.sparse import joined

UNLIMITED = 2**62
MOST_CODES_IN_A_SET = 1024
# Of the fraction that a sum of squares keeps apart, or an outlier would swamp it.
FINE_STEPS = 2.0**28
Bounds = tuple[float, float]  # on the values of a node and of all below it
UNBOUNDED = -math.inf, math.inf


@dataclass(frozen=True)
class Block:
    """Consecutive rows of an encoded table."""

    codes: Any  # [row, column], uint8 or uint16: an array, or `SparseCodes`
    targets: Array  # uint16 classes or float64, which may have a second axis
    weights: Array  # float64, or empty when every row weighs one
    first_row: int  # the position of the first row in the whole table
    groups: Array = field(default_factory=lambda: np.empty(0, np.int64))  # hashes, or empty
    values: Array = field(default_factory=lambda: np.empty((0, 0)))  # behind the codes, or empty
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
        return np.array_equal(
            [self.n_codes, self.level_starts], [other.n_codes, other.level_starts]
        )

    def first_cells(self) -> Array:
        """Where each column starts in a list of all columns' codes, and one more."""
        return np.append(0, np.cumsum(self.n_codes)).astype(np.uint32)

    def unchanged_ranks(self) -> Array:
        """Ranks that leave each level its code."""
        by_column = map(np.arange, self.n_codes[self.category_columns])
        return np.concatenate([[0], *by_column]).astype(np.uint16)

    @property
    def set_words(self) -> int:
        """The 64-bit words for a set of levels. A column with very many keeps one order a tree."""
        sizes = self.n_codes[self.category_columns]
        return -(-int(sizes[sizes <= MOST_CODES_IN_A_SET].max(initial=0)) // 64)


class Rules(NamedTuple):
    """How one tree grows. Weights and gains are in the integer units of its samples."""

    criterion: int
    n_sums: int  # that a histogram keeps for each bin
    centre: float  # a target that is summed counts as (target - centre) * scale
    scale: float
    max_features: int
    max_depth: int = UNLIMITED
    max_leaves: int = UNLIMITED
    min_split_rows: int = 2
    min_leaf_rows: int = 1
    min_leaf_weight: int = 1
    min_gain: float = 0.0
    random_cuts: bool = False  # one for each candidate, as in extra trees
    set_words: int = 0  # if not 0, levels are ordered at each node, and their sets take this many
    l2: float = 0.0  # added to the weight of each side of a cut
    square_scale: float = 0.0  # if not 0, two more sums hold the targets' squares times this
    l1: float = 0.0  # taken off the size of each side's target sum
    level_noise: float = 0.0  # by which levels are shrunk: see `split/shrinking.py`
    directions: Array = np.empty(0)  # by column: 1 to rise, -1 to fall or 0; empty if all are free
    several: Any = None  # a `Several`, if there are several targets

    def on(self, targets: Array) -> "Rules":
        """For samples that point into these targets."""
        return self if self.several is None else self._replace(several=self.several.on(targets))


class TreePlan(NamedTuple):
    """What follows for one tree from the sums over its whole bag."""

    root_key: int
    bag_key: int
    rules: Rules
    ranks: Array
    class_factors: Array  # for `balanced_subsample`, else empty


@helper
def weighted_target(target: float, weight: int, rules: Rules) -> int:
    """As an integer."""
    return int((target - rules.centre) * rules.scale * weight)
