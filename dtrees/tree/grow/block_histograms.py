"""The histograms that one block adds to the top levels of a tree grown over many blocks."""

import math
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array, at, generic, helper, kernel, variant
from dtrees.kernels.vectors import VECTOR_BYTES, load, load_padded, store
from dtrees.tree.layout import Layout
from dtrees.tree.multi_output import MultiOutput
from dtrees.tree.rules import Rules
from dtrees.tree.sparse import Entries, SparseCodes
from dtrees.tree.split.levels import add_sample


class Query(NamedTuple):
    """The nodes and columns whose histograms are requested."""

    first_columns: Array  # for each node, where its columns start; then the total
    columns: Array
    first_cells: Array  # for each of those columns, where its cells start; then the total

    @staticmethod
    def of(columns_by_node: list[Array], layout: Layout) -> "Query":
        columns = np.concatenate(columns_by_node).astype(np.int64)
        first_columns = np.cumsum([0, *map(len, columns_by_node)])
        first_cells = np.cumsum([len(columns_by_node), *layout.n_codes[columns]])
        return Query(first_columns, columns, first_cells)


class Histograms(NamedTuple):
    """The histograms that a query requested. Those of different blocks add up."""

    cells: Array  # [cell, statistic]: sums, then the row count. The nodes' totals come first.
    extremes: Array  # [node, 2, target]: the highest, and minus the lowest
    bits: Array  # [node, 2, column]: those that are set in any code, and those that are clear

    def __add__(self, other: "Histograms") -> "Histograms":  # type: ignore[override]
        extremes = np.maximum(self.extremes, other.extremes)
        return Histograms(self.cells + other.cells, extremes, self.bits | other.bits)

    def shared_target(self, slot: int) -> float:
        """The target that all rows of the node have, or NaN if they differ."""
        highest, negated_lowest = self.extremes[slot]
        return float(-negated_lowest[0]) if (highest == -negated_lowest).all() else math.nan

    def __sizeof__(self) -> int:
        return self.cells.nbytes + self.bits.nbytes


def blank_histograms(codes: Array | SparseCodes, query: Query, rules: Rules) -> Histograms:
    n_nodes = len(query.first_columns) - 1
    n_targets = 1 if rules.multi_output is None else len(rules.multi_output.first_sums)
    return Histograms(
        np.zeros((query.first_cells[-1], rules.n_sums + 1), np.int64),
        np.full((n_nodes, 2, n_targets), -np.inf),
        np.zeros((n_nodes, 2, codes.shape[1] + VECTOR_BYTES), codes.dtype),
    )


def add_samples(
    codes: Array | SparseCodes,
    samples: Array,
    slots: Array,
    query: Query,
    rules: Rules,
    histograms: Histograms,
) -> None:
    """Add to the histograms. `slots` has each sample's node in the query from 1, or 0 for none."""
    if not isinstance(codes, SparseCodes):
        return _add_samples(codes, samples, slots, query, rules, histograms)
    order = np.argsort(slots, kind="stable")
    ends = np.bincount(slots, minlength=len(query.first_columns)).cumsum()
    by_column = np.zeros((2, codes.shape[1]), np.int64)
    return _add_sparse_samples(
        codes.by_row, samples[order], ends, query, rules, histograms, by_column
    )


@kernel
def _add_samples(
    codes: Array, samples: Array, slots: Array, query: Query, rules: Rules, histograms: Histograms
) -> None:
    cells, extremes, bits = histograms
    width = codes.shape[1]
    for position in range(len(samples)):
        if not slots[position]:
            continue
        node, sample = at(slots[position] - 1), samples[position]
        _add_to_cell(cells, node, sample, rules)
        _update_extremes(extremes[node], sample.target, rules)
        ones, zeros, row = bits[node, 0], bits[node, 1], sample.row
        for column in range(0, width, VECTOR_BYTES // codes.itemsize):
            own = load_padded(codes, row * width + column)
            store(ones, column, load(ones, column) | own)
            store(zeros, column, load(zeros, column) | (own ^ -1))
        for asked in range(query.first_columns[node], query.first_columns[at(slots[position])]):
            cell = at(query.first_cells[at(asked)] + codes[row, at(query.columns[at(asked)])])
            _add_to_cell(cells, cell, sample, rules)


@kernel
def _add_sparse_samples(
    codes: Entries,
    samples: Array,
    ends: Array,
    query: Query,
    rules: Rules,
    histograms: Histograms,
    by_column: Array,
) -> None:
    """For sparse codes. Samples are sorted by slot, and `ends` has where each slot's stop."""
    (cells, extremes, bits), counts, first_cells = histograms, by_column[0], by_column[1]
    for node in range(len(bits)):
        own = samples[ends[node] : ends[node + 1]]
        first, stop = query.first_columns[node], query.first_columns[node + 1]
        for asked in range(first, stop):
            first_cells[query.columns[asked]] = query.first_cells[asked]
        for sample in own:
            _add_to_cell(cells, at(node), sample, rules)
            _update_extremes(extremes[node], sample.target, rules)
            for entry in range(codes.starts[sample.row], codes.starts[sample.row + 1]):
                column, code = codes.indices[at(entry)], codes.codes[at(entry)]
                counts[column] += 1
                bits[node, 0, column] |= code
                bits[node, 1, column] |= ~code
                if first_cells[column]:
                    _add_to_cell(cells, at(first_cells[column] + code), sample, rules)
        for column, zero in enumerate(codes.zeros):
            if counts[column] < len(own):
                bits[node, 0, column] |= zero
                bits[node, 1, column] |= ~zero
            counts[column] = first_cells[column] = 0
        for asked in range(first, stop):
            by_code = cells[query.first_cells[asked] : query.first_cells[asked + 1]]
            _fill_zero_bin(by_code, codes.zeros[query.columns[asked]], cells[node])


@helper
def _fill_zero_bin(by_code: Array, zero: int, totals: Array) -> None:
    for statistic, rest in enumerate(totals):
        for code in range(len(by_code)):
            rest -= by_code[code, statistic]
        by_code[zero, statistic] += rest


@helper
def _add_to_cell(cells: Array, cell: int, sample: Any, rules: Rules) -> None:
    add_sample(cells, cell, sample.target, sample.weight, rules)
    cells[cell, at(cells.shape[1] - 1)] += 1


@generic
def _update_extremes(extremes: Array, target: float, rules: Rules) -> None:
    extremes[0, 0], extremes[1, 0] = max(extremes[0, 0], target), max(extremes[1, 0], -target)


@variant(_update_extremes, MultiOutput)
def _update_output_extremes(extremes: Array, row: float, rules: Rules) -> None:
    for place, target in enumerate(rules.multi_output.targets[at(int(row))]):
        extremes[0, place] = max(extremes[0, place], target)
        extremes[1, place] = max(extremes[1, place], -target)
