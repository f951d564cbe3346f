"""Multi-output sums and gains. The impurity is the mean over targets, as in scikit-learn."""

import math
from typing import Any

from dtrees.kernels import Array, at, helper, int64, variant, view
from dtrees.kernels.vectors import LANES, Vector, load, spread, to_float, where
from dtrees.tree.multi_output import MultiOutput, term_of
from dtrees.tree.rules import Rules
from dtrees.tree.split.criteria import (
    MULTI_ENTROPY,
    MULTI_SQUARED_ERROR,
    score_means,
    score_poisson,
    score_sums,
    times_log,
)
from dtrees.tree.split.histogram import Histogram, Shape, add_rows, add_to_bin
from dtrees.tree.split.node_sums import Summary, Sums, summarise, summarise_statistics
from dtrees.tree.split.rows import Rows, fetch_row_ahead


@variant(summarise, MultiOutput)
def _summarise(
    samples: Array, sums: Sums, class_weights: Array, histogram: Histogram, rules: Rules
) -> Summary:
    outputs = rules.multi_output
    totals, targets, agree = histogram.totals, outputs.targets, True
    first = targets[at(int(samples[0].target))]
    for slot in range(rules.n_sums):
        totals[slot] = 0
    for sample in samples:
        totals[0] += sample.weight
        for target in range(len(first)):
            slot, term = term_of(outputs, sample.target, target, sample.weight, rules.scale)
            totals[at(slot)] += term
            agree &= targets[at(int(sample.target)), target] == first[target]
    return Summary(len(samples), totals[0], rules.n_sums, first[0] if agree else math.nan)


@variant(summarise_statistics, MultiOutput)
def _summarise_statistics(
    statistics: Array, shared_target: float, histogram: Histogram, rules: Rules
) -> Summary:
    for slot in range(rules.n_sums):
        histogram.totals[slot] = statistics[slot]
    return Summary(statistics[-1], statistics[0], rules.n_sums, shared_target)


@variant(add_to_bin, MultiOutput)
def _add_to_bin(histogram: Histogram, cell: int, sample: Any, rules: Rules) -> None:
    histogram.cells[at(cell)] += sample.weight
    for target in range(len(rules.multi_output.first_sums)):
        slot, term = term_of(rules.multi_output, sample.target, target, sample.weight, rules.scale)
        histogram.cells[at(cell + slot * LANES)] += term


@variant(add_rows, MultiOutput)
def _add_rows(histogram: Histogram, shape: Shape, rows: Rows, columns: Array, rules: Rules) -> None:
    outputs = rules.multi_output
    cells, firsts = histogram.cells, view(histogram.running, 0, len(columns))
    for position, sample in enumerate(rows.samples):
        fetch_row_ahead(rows, position)
        for lane, column in enumerate(columns):
            place = at(position * LANES + lane)
            if shape.bins_are_codes:
                histogram.row_codes[place] = bin_ = rows.codes[at(sample.row * rows.width + column)]
            else:
                bin_ = histogram.row_bins[place]
            firsts[lane] = bin_ * shape.stride + lane
        _add_to_each(cells, firsts, int64(0), int64(sample.weight))
        if rules.min_leaf_rows > 1:
            _add_to_each(cells, firsts, shape.n_sums, int64(1))
        for target in range(len(rules.multi_output.first_sums)):
            slot, term = term_of(outputs, sample.target, target, sample.weight, rules.scale)
            _add_to_each(cells, firsts, slot, term)


@helper
def _add_to_each(cells: Array, firsts: Array, slot: int, term: int) -> None:
    for first in firsts:
        cells[at(first + slot * LANES)] += term


@variant(score_sums, MultiOutput)
def _score_sums(
    running: Array, totals: Array, left: Vector, right: Vector, weight: int, rules: Rules
) -> Vector:
    n_targets, gain = len(rules.multi_output.first_sums), spread(0.0)
    for slot in range(1, len(totals)):
        on_left, total = load(running, slot * LANES), totals[slot]
        stretch = rules.multi_output.stretches[slot - 1]
        if rules.criterion == MULTI_SQUARED_ERROR:
            gain += score_means(on_left, total, left, right) * (1 / (weight * stretch * stretch))
        elif rules.criterion == MULTI_ENTROPY:
            gain += _mixing(to_float(on_left), to_float(total - on_left))
        else:
            gain += score_poisson(on_left, total, left, right, weight) * (rules.scale / stretch)
    gain /= float(n_targets)
    if rules.criterion == MULTI_ENTROPY:
        gain -= _mixing(left, right)
        return where(gain > 0.0, gain, 0.0)
    return gain


@helper
def _mixing(left: Vector, right: Vector) -> Vector:
    return times_log(left) + times_log(right) - times_log(left + right)
