"""What a block contributes to the top of a tree that is grown over many blocks."""

import math
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, kernel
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


class Histograms(NamedTuple):
    """The answer to a query."""

    cells: Array  # [cell, statistic]: the sums, then the rows. The first are the nodes' totals.
    extremes: Array  # [node]: the highest target, and minus the lowest
    bits: Array  # [node, 2, column]: those that are set in any code, and those that are clear

    def __add__(self, other: "Histograms") -> "Histograms":  # type: ignore[override]
        extremes = np.maximum(self.extremes, other.extremes)
        return Histograms(self.cells + other.cells, extremes, self.bits | other.bits)

    def shared_target(self, slot: int) -> float:
        """That of a node whose rows all agree, else NaN."""
        highest, lowest = self.extremes[slot] * (1, -1)
        return float(lowest) if lowest == highest else math.nan

    def __sizeof__(self) -> int:
        return self.cells.nbytes + self.bits.nbytes


def blank_histograms(codes: Array, query: Query, rules: Rules) -> Histograms:
    n_nodes = len(query.first_columns) - 1
    return Histograms(
        np.zeros((query.first_cells[-1], rules.n_sums + 1), np.int64),
        np.full((n_nodes, 2), -np.inf),
        np.zeros((n_nodes, 2, codes.shape[1] + VECTOR_BYTES), codes.dtype),
    )


@kernel
def add_samples(
    codes: Array, samples: Array, slots: Array, query: Query, rules: Rules, histograms: Histograms
) -> None:
    """`slots` has each sample's node in the query, counted from 1, or 0 for none."""
    cells, extremes, bits = histograms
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
        ones, zeros = bits[node, 0], bits[node, 1]
        for column in range(0, width, VECTOR_BYTES // codes.itemsize):
            own = load_padded(codes, row * width + column)
            store(ones, column, load(ones, column) | own)
            store(zeros, column, load(zeros, column) | (own ^ -1))
        for asked in range(query.first_columns[node], query.first_columns[at(slots[position])]):
            cell = at(query.first_cells[at(asked)] + codes[row, at(query.columns[at(asked)])])
            add_sample(cells, cell, target, weight, rules)
            cells[cell, last] += 1
