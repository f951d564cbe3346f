"""A tree as it comes from the grower, with the exact sums that grafting and pruning need."""

from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.tree.nodes import MAX_NODES

# The notes on a split of a classic tree.
IS_LINK = 0  # whether it continues its parent's multiway split
LOG_P = 1
OWN_LEVEL = 2  # 1 plus the code of the heaviest branch's only level, which unseen levels join
SAW_MISSING = 3  # whether its rows had missing values
N_NOTES = 4


class Draft(NamedTuple):
    """Nodes are numbered in pairs, in the order that a left-first walk splits them."""

    nodes: Array
    gains: Array  # for each node; zero for a leaf
    weights: Array  # for each node
    sets: Array  # [node, word], with no words unless levels are ordered at each node
    notes: Array  # [node, note], with none for CART
    sums: Array  # for each row of leaf values: the weight of each class, or the target sums
    shared_targets: Array  # for each such row: the target if all its rows agree, else NaN

    @staticmethod
    def allocate(
        n_nodes: int, n_values: int, width: int, set_words: int, n_notes: int = 0
    ) -> "Draft":
        """An unwritten draft. `width` is the length of a row of leaf values."""
        return Draft(
            np.empty(n_nodes, np.int64),
            np.empty(n_nodes),
            np.empty(n_nodes, np.int64),
            np.zeros((n_nodes, set_words), np.int64),
            np.zeros((n_nodes, n_notes)),
            np.empty((n_values, max(width, 1)), np.int64),
            np.empty(n_values),
        )

    def first(self, n_nodes: int, n_values: int) -> "Draft":
        """A view of the part that was written."""
        by_node = (array[:n_nodes] for array in self.by_node)
        return Draft(*by_node, self.sums[:n_values], self.shared_targets[:n_values])  # type: ignore[call-arg]

    @property
    def by_node(self) -> tuple[Array, ...]:
        return self.nodes, self.gains, self.weights, self.sets, self.notes

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self)


def too_many_nodes() -> InputError:
    return InputError(
        f"A tree would have over {MAX_NODES:,} nodes. "
        "Raise min_samples_leaf, or set max_depth or max_samples."
    )
