"""Other kinds of split, found by rearranging a histogram so that the usual scan serves.

- For a random cut (Geurts, Ernst and Wehenkel, 2006), the bins on each side are merged into one.
- For the best set of levels, the bins are sorted by their mean target. A cut in that order is
  optimal for regression and two classes.

A random forest passes None for the `BinSorter`, and so none of this is compiled for it.
"""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, at, below, helper, int64
from dtrees.kernels.vectors import LANES, lane_of, load, spread, store, where
from dtrees.tree.layout import Layout
from dtrees.tree.nodes import column_of, cut_of, missing_goes_right, with_set
from dtrees.tree.rules import Rules
from dtrees.tree.split.histogram import Histogram, Shape, clear, code_of_bin, note_codes
from dtrees.tree.split.levels import score_by_principal_axis
from dtrees.tree.split.scan import Split, better_split, bin_weights

_FIRST_CUT_DRAW = 2**32  # past the positions of a node's key that draw its candidates
_SORT_GAPS = (301, 132, 57, 23, 10, 4, 1)  # Ciura's gap sequence for Shellsort


class BinSorter(NamedTuple):
    best_set: Array  # of the best split so far
    ordered_codes: Array  # [lane, place]: the levels that the node holds, in their new order
    by_lane: Array  # how many those are, or else the last bin to the left of a random cut
    codes: Array  # [level], for one lane at a time; the same for those below
    statistics: Array
    weights: Array
    deviations: Array
    scores: Array
    order: Array
    axis: Array

    @staticmethod
    def allocate(rules: Rules) -> "BinSorter | None":
        if not (rules.random_cuts or rules.set_words):
            return None
        n_levels, n_sums = 64 * rules.set_words, max(rules.n_sums, 2)
        return BinSorter(
            best_set=np.zeros(rules.set_words, np.int64),
            ordered_codes=np.zeros((LANES, n_levels), np.int64),
            by_lane=np.zeros(LANES, np.int64),
            codes=np.zeros(n_levels, np.int64),
            statistics=np.zeros((n_levels, n_sums + 1), np.int64),
            weights=np.zeros(n_levels, np.int64),
            deviations=np.zeros((n_levels, n_sums)),
            scores=np.zeros(n_levels),
            order=np.zeros(n_levels, np.int64),
            axis=np.zeros(n_sums),
        )


class Searched(NamedTuple):
    """The node whose split is wanted."""

    key: int
    n_rows: int
    weight: int


@helper
def search(
    best: Split,
    histogram: Histogram,
    shape: Shape,
    columns: Array,
    node: Searched,
    layout: Layout,
    rules: Rules,
    sorter: BinSorter | None,
) -> Split:
    """The better of `best` and the best split on these columns. Clears the histogram."""
    if sorter is not None:
        shape = _rearrange(histogram, shape, columns, node, layout, rules, sorter)
    found = better_split(best, histogram, shape, columns, node.n_rows, node.weight, rules)
    clear(histogram, shape)
    if sorter is not None:
        for lane, column in enumerate(columns):
            has_won = found.score > best.score and column == column_of(found.node)
            if has_won and _takes_sets(column, layout, rules):
                return Split(found.score, _note_set(found.node, lane, sorter))
    return found


@helper
def _takes_sets(column: int, layout: Layout, rules: Rules) -> bool:
    return layout.level_starts[column] > 0 and layout.n_codes[column] <= 64 * rules.set_words


@helper
def _rearrange(
    histogram: Histogram,
    shape: Shape,
    columns: Array,
    node: Searched,
    layout: Layout,
    rules: Rules,
    sorter: BinSorter,
) -> Shape:
    for lane, column in enumerate(columns):
        note_codes(histogram, shape, lane)
        if rules.random_cuts:
            sorter.by_lane[lane] = _draw_cut(histogram, shape, lane, column, node.key, rules)
        elif _takes_sets(column, layout, rules):
            _sort_levels(histogram, shape, lane, node.weight, rules, sorter)
    if not rules.random_cuts:
        return Shape(shape.n_bins, shape.n_sums, shape.stride, shape.bins_are_codes, int64(0))
    _merge_sides(histogram, shape, sorter.by_lane)
    return Shape(int64(3), shape.n_sums, shape.stride, np.False_, int64(0))


@helper
def _is_occupied(histogram: Histogram, shape: Shape, bin_: int, lane: int, rules: Rules) -> bool:
    return lane_of(bin_weights(histogram, shape, bin_, rules), lane) > 0


@helper
def _draw_cut(
    histogram: Histogram, shape: Shape, lane: int, column: int, key: int, rules: Rules
) -> int:
    """Draw a cut between the node's lowest and highest code. Returns the last bin to its left."""
    first, last = int64(1), shape.n_bins - 1
    while first < last and not _is_occupied(histogram, shape, first, lane, rules):
        first += 1
    while last > first and not _is_occupied(histogram, shape, last, lane, rules):
        last -= 1
    lowest = code_of_bin(histogram, shape, first, lane)
    span = code_of_bin(histogram, shape, last, lane) - lowest
    cut = lowest + below(key, _FIRST_CUT_DRAW + column, span)
    while last > first and (
        code_of_bin(histogram, shape, last, lane) > cut
        or not _is_occupied(histogram, shape, last, lane, rules)
    ):
        last -= 1
    histogram.bin_codes[LANES + lane], histogram.bin_codes[2 * LANES + lane] = cut, cut + 1
    return last


@helper
def _merge_sides(histogram: Histogram, shape: Shape, last_left_bins: Array) -> None:
    cells, last_left = histogram.cells, load(last_left_bins, 0)
    for statistic in range(0, shape.stride, LANES):
        left = both = spread(0)
        for bin_ in range(1, shape.n_bins):
            both += load(cells, bin_ * shape.stride + statistic)
            left = where(last_left >= bin_, both, left)
            store(cells, bin_ * shape.stride + statistic, 0)
        store(cells, shape.stride + statistic, left)
        store(cells, 2 * shape.stride + statistic, both - left)


@helper
def _sort_levels(
    histogram: Histogram, shape: Shape, lane: int, weight: int, rules: Rules, sorter: BinSorter
) -> None:
    """Move a lane's occupied bins to the front, in the order of their scores."""
    cells, n_levels = histogram.cells, int64(0)
    for bin_ in range(1, shape.n_bins):
        level_weight = lane_of(bin_weights(histogram, shape, bin_, rules), lane)
        if level_weight:
            sorter.codes[n_levels] = code_of_bin(histogram, shape, bin_, lane)
            sorter.weights[n_levels] = level_weight
            for statistic in range(shape.stride // LANES):
                cell = at(bin_ * shape.stride + statistic * LANES + lane)
                sorter.statistics[n_levels, statistic], cells[cell] = cells[cell], 0
            n_levels += 1
    _score_levels(n_levels, histogram.totals[: shape.n_sums], weight, rules, sorter)
    _sort(sorter.scores, sorter.order[:n_levels])
    sorter.by_lane[lane] = n_levels
    for place, level in enumerate(sorter.order[:n_levels]):
        sorter.ordered_codes[lane, place] = sorter.codes[level]
        histogram.bin_codes[(place + 1) * LANES + lane] = place + 1
        for statistic in range(shape.stride // LANES):
            cell = at((place + 1) * shape.stride + statistic * LANES + lane)
            cells[cell] = sorter.statistics[level, statistic]


@helper
def _score_levels(
    n_levels: int, totals: Array, weight: int, rules: Rules, sorter: BinSorter
) -> None:
    statistics, weights, scores = sorter.statistics, sorter.weights, sorter.scores
    if len(totals) == 2:
        for level in range(n_levels):
            scores[level] = statistics[level, 1] / (weights[level] + rules.l2)
        return
    deviations = sorter.deviations[:n_levels, : len(totals)]
    for level in range(n_levels):
        for slot in range(len(totals)):
            share = statistics[level, slot] / weights[level]
            deviations[level, slot] = share - totals[slot] / weight
    score_by_principal_axis(deviations, weights, sorter.axis, scores)


@helper
def _sort(scores: Array, order: Array) -> None:
    for place in range(len(order)):
        order[place] = place
    for gap in _SORT_GAPS:
        for start in range(gap, len(order)):
            level, place = order[start], start
            while place >= gap and scores[at(order[at(place - gap)])] > scores[at(level)]:
                order[at(place)] = order[at(place - gap)]
                place -= gap
            order[at(place)] = level


@helper
def _note_set(node: int, lane: int, sorter: BinSorter) -> int:
    """Turn a cut of sorted levels into a set. Levels that the node lacks go with the missing."""
    words, missing_right = sorter.best_set, missing_goes_right(node)
    for word in range(len(words)):
        words[word] = -missing_right
    for place in range(sorter.by_lane[lane]):
        code = sorter.ordered_codes[lane, place]
        words[code >> 6] ^= ((place >= cut_of(node)) ^ missing_right) << (code & 63)
    return with_set(node)


@helper
def keep_set(words: Array, sorter: BinSorter | None) -> None:
    if sorter is not None:
        for word in range(len(words)):
            words[word] = sorter.best_set[word]
