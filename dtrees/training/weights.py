"""Weights with a mean below 1 act as if scaled to 1, where a weight counts as a number of rows."""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from dtrees.kernels import Array
from dtrees.table.parts import Part
from dtrees.table.roles import read_weights
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import total_weight
from dtrees.tree import Block

_LEAST_USUAL_MEAN = 1 - 1e-9  # as weights that were scaled to 1 may have been rounded down


def weight_of_a_row(table: EncodedTable, by_class: Array) -> float:
    """What counts as one row: 1, or if it is less, the mean of the weights that are not 0.

    `by_class` are factors on the weights, or empty.
    """
    total_weight(table.totals, by_class)  # which refuses a total of zero
    sums, n_rows = table.totals.weights.fractions(), table.totals.n_rows
    if len(by_class):
        sums = [one * Fraction(factor) for one, factor in zip(sums, by_class.tolist(), strict=True)]
        n_rows = n_rows if by_class.all() else table.total(count_weighted, by_class)
    mean = sum(sums, Fraction(0)) / n_rows  # exact, so that equal weights become exactly 1
    return float(mean) if mean < _LEAST_USUAL_MEAN else 1.0


def with_scaled_weights(table: EncodedTable, row_weight: float | None = None) -> EncodedTable:
    """The table with its weights divided by `row_weight`. Its checksum and codes stay the same."""
    row_weight = row_weight or weight_of_a_row(table, np.empty(0))
    if row_weight == 1:
        return table
    blocks = table.runner.keep([(_divided, block, row_weight) for block in table.blocks])
    table = replace(table, blocks=blocks, read_again=None)
    totals = table.total(Totals.of, table.target)
    return replace(table, totals=replace(totals, checksum=table.totals.checksum))


def count_weighted(rows: Block | Part, by_class: Array | None = None) -> int:
    """Count the rows of nonzero weight. For a block, `by_class` gives factors on the weights."""
    if isinstance(rows, Part):
        return len(rows) if rows.weights is None else int(np.count_nonzero(read_weights(rows)))
    has_weight = rows.all_weights() > 0
    if by_class is not None:
        has_weight &= by_class[rows.targets] > 0
    return int(np.count_nonzero(has_weight))


def _divided(block: Block, row_weight: float) -> Block:
    return replace(block, weights=block.all_weights() / row_weight)
