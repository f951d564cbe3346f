"""What a block contributes to the top of a tree that is grown over many blocks."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, int64, kernel
from dtrees.kernels.vectors import VECTOR_BYTES, load, load_padded, store
from dtrees.tree.levels import add_sample
from dtrees.tree.rules import Layout, Rules


class Query(NamedTuple):
    """The histograms that are wanted of some open nodes."""

    first_columns: Array  # for each node, where its columns start, and one more
    columns: Array
    first_cells: Array  # for each of those, where its codes start among the cells, and one more

    @staticmethod
    def of(columns_by_node: list[Array], layout: Layout) -> "Query":
        columns = np.concatenate(columns_by_node).astype(np.int64)
        first_columns = np.cumsum([0, *map(len, columns_by_node)])
        return Query(
            first_columns, columns, np.cumsum([len(columns_by_node), *layout.n_codes[columns]])
        )


@dataclass(frozen=True)
class Tallies:
    # [cell, statistic]: the sums of `level_sums`, then the number of rows. The first cells are the
    # nodes' totals.
    cells: Array
    extremes: Array  # [node]: the highest target, and minus the lowest
    ones: Array  # [node, column]: the bits that are set in any code
    zeros: Array  # and those that are clear in any

    def __add__(self, other: "Tallies") -> "Tallies":
        extremes = np.maximum(self.extremes, other.extremes)
        ones, zeros = self.ones | other.ones, self.zeros | other.zeros
        return Tallies(self.cells + other.cells, extremes, ones, zeros)

    def __sizeof__(self) -> int:
        return self.cells.nbytes + 2 * self.ones.nbytes


def n_statistics(rules: Rules) -> int:
    return (rules.n_classes or 2) + 1


def tally(codes: Array, samples: Array, slots: Array, query: Query, rules: Rules) -> Tallies:
    """`slots` has each sample's node in the query, counted from 1, or 0 for none."""
    n_nodes = len(query.first_columns) - 1
    cells = np.zeros((query.first_cells[-1], n_statistics(rules)), np.int64)
    extremes = np.full((n_nodes, 2), -np.inf)
    ones, zeros = np.zeros((2, n_nodes, codes.shape[1] + VECTOR_BYTES), codes.dtype)
    _tally(codes, samples, slots, query, rules, cells, extremes, ones, zeros)
    return Tallies(cells, extremes, ones, zeros)


@kernel
def _tally(
    codes: Array,
    samples: Array,
    slots: Array,
    query: Query,
    rules: Rules,
    cells: Array,
    extremes: Array,
    ones: Array,
    zeros: Array,
) -> None:
    width, last = codes.shape[1], at(cells.shape[1] - 1)
    for position in range(len(samples)):
        if not slots[position]:
            continue
        node, sample = at(slots[position] - 1), samples[position]
        row, target, weight = sample.row, sample.target, sample.weight
        add_sample(cells, node, target, weight, rules)
        cells[node, last] += 1
        extremes[node, 0] = max(extremes[node, 0], target)
        extremes[node, 1] = max(extremes[node, 1], -target)
        for column in range(0, width, VECTOR_BYTES // codes.itemsize):
            bits, place = (
                load_padded(codes, row * width + column),
                int64(node) * ones.shape[1] + column,
            )
            store(ones, place, load(ones, place) | bits)
            store(zeros, place, load(zeros, place) | (bits ^ -1))
        for asked in range(query.first_columns[node], query.first_columns[at(slots[position])]):
            cell = at(query.first_cells[at(asked)] + codes[row, at(query.columns[at(asked)])])
            add_sample(cells, cell, target, weight, rules)
            cells[cell, last] += 1
