"""The best cut in a compact node's histogram, two bins at a time."""

import numpy as np

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import load_word
from dtrees.kernels.lanes import as_float32, joined, lane_numbers
from dtrees.kernels.vectors import Vector, lane_bits, load, spread, unzip, where
from dtrees.tree.compact.bins import PAIR, Bins, clear_bins, code_between, fill_bins
from dtrees.tree.compact.cuts import (
    MISSING_RIGHT,
    NO_CUT,
    Cut,
    Cuts,
    best_cut,
    no_cuts,
    replace_cuts,
    score_cuts,
    with_last_left,
)
from dtrees.tree.compact.rows import Span
from dtrees.tree.compact.targets import Targets
from dtrees.tree.compact.workspace import Compact

_YES, _NO = np.True_, np.False_  # Numba would compile a helper anew for Python's True and False


@outlined
def search_bins(
    span: Span, n_lanes: int, weight: int, targets: Targets, min_leaf_rows: int, compact: Compact
) -> Cut:
    """For the first `n_lanes` lanes of the picked codes."""
    bins, cells = fill_bins(span, n_lanes, targets, min_leaf_rows > 1, compact), compact.cells
    in_missing_bin = spread(np.int32(0))
    for pair in range(bins.n_pairs):
        in_missing_bin |= load(cells, pair * PAIR)
    first, second = unzip(in_missing_bin, in_missing_bin)
    missing_lanes = lane_bits((first | second) > 0)

    cuts = _scan(no_cuts(), bins, _NO, span.n_rows, weight, min_leaf_rows, cells)
    if missing_lanes:
        cuts = _scan(cuts, bins, _YES, span.n_rows, weight, min_leaf_rows, cells)
    cut = best_cut(cuts, missing_lanes, weight)
    last_bin = cut.last_left
    while last_bin + 1 < bins.last and _is_empty(last_bin + 1, cut.lane, bins, cells):
        last_bin += 1
    clear_bins(bins, cells)
    return with_last_left(cut, code_between(cut.last_left, last_bin, cut.lane, bins))


@helper
def _is_empty(bin_: int, lane: int, bins: Bins, cells: Array) -> bool:
    cell, change = bin_ * bins.stride + 2 * lane, int64(0)
    for pair in range(bins.n_pairs):
        change |= load_word(cells, cell + pair * PAIR) ^ load_word(
            cells, cell + pair * PAIR - bins.stride
        )
    return change == 0


@helper
def _on_left(
    bin_: int, pair: int, missing_right: np.bool_, bins: Bins, cells: Array
) -> tuple[Vector, Vector]:
    """A pair's two sums, left of the cuts after this bin and the next."""
    cell = bin_ * bins.stride + pair * PAIR
    one, other = load(cells, cell), load(cells, cell + bins.stride)
    if missing_right:
        one, other = one - load(cells, pair * PAIR), other - load(cells, pair * PAIR)
    return unzip(one, other)


@helper
def _scan(
    best: Cuts,
    bins: Bins,
    missing_right: np.bool_,
    n_rows: int,
    weight: int,
    min_leaf_rows: int,
    cells: Array,
) -> Cuts:
    total, zeros = int64(cells[at(bins.last * bins.stride + 1)]), lane_numbers() * 0
    places = joined(zeros, zeros + 1) + MISSING_RIGHT * missing_right
    for step in range(bins.last >> 1):
        bin_ = 2 * step
        left_weight, second = _on_left(bin_, int64(0), missing_right, bins, cells)
        if bins.n_pairs == 1:
            score = score_cuts(left_weight, second, weight, total)
        else:
            left_weight += second
            for pair in range(1, bins.n_pairs):
                first, second = _on_left(bin_, pair, missing_right, bins, cells)
                left_weight += first + second
            score = _score_classes(bin_, left_weight, weight, missing_right, bins, cells)
        if min_leaf_rows > 1:
            left_rows = _on_left(bin_, bins.n_pairs, missing_right, bins, cells)[0]
            room = (left_rows - min_leaf_rows) | (n_rows - min_leaf_rows - left_rows)
            score = where(room >= 0, score, NO_CUT)
        best = replace_cuts(best, score > best.score, Cuts(score, places, left_weight))
        places += 2
    return best


@helper
def _score_classes(
    bin_: int, left_weight: Vector, weight: int, missing_right: np.bool_, bins: Bins, cells: Array
) -> Vector:
    """Gini's score, which is the sum of each class's as a target of 0 and 1."""
    left, right = as_float32(left_weight), as_float32(weight - left_weight)
    squares = spread(np.float32(0))
    for pair in range(bins.n_pairs):
        totals = bins.last * bins.stride + pair * PAIR
        for which, on_left in enumerate(_on_left(bin_, pair, missing_right, bins, cells)):
            on_right = cells[at(totals + which)] - on_left
            contrast = as_float32(on_left) * right - as_float32(on_right) * left
            squares += contrast * contrast
    return squares / (left * right)
