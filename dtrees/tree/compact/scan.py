"""The best cut in a compact node's histogram, two bins at a time."""

import numpy as np

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.compiling import outlined
from dtrees.kernels.intrinsics import load_word
from dtrees.kernels.lanes import as_float32, joined, lane_numbers
from dtrees.kernels.vectors import Vector, lane_bits, lane_of, load, spread, unzip, where
from dtrees.tree.compact.bins import PAIR, Bins, Limits, clear_bins, fill_bins, first_code, is_exact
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
from dtrees.tree.compact.refining import Zone, fill_fine_cells, fine_code, gather_zone, middle_code
from dtrees.tree.compact.rows import Span
from dtrees.tree.compact.targets import Targets
from dtrees.tree.compact.workspace import FINE_BINS, Compact
from dtrees.tree.nodes import MISSING

_YES, _NO = np.True_, np.False_  # Numba would compile a helper anew for Python's True and False


@outlined
def search_bins(span: Span, weight: int, targets: Targets, limits: Limits, compact: Compact) -> Cut:
    """For the picked codes."""
    bins, cells = fill_bins(span, targets, limits, compact), compact.cells
    min_leaf_rows = limits.min_leaf_rows
    in_missing_bin = spread(np.int32(0))
    for pair in range(bins.n_pairs):
        in_missing_bin |= load(cells, pair * PAIR)
    first, second = unzip(in_missing_bin, in_missing_bin)
    missing_lanes = lane_bits((first | second) > 0)

    cuts = _scan(no_cuts(), bins, _NO, span.n_rows, weight, min_leaf_rows, cells)
    if missing_lanes:
        cuts = _scan(cuts, bins, _YES, span.n_rows, weight, min_leaf_rows, cells)
    cut = best_cut(cuts, missing_lanes, weight)
    if cut.last_left != MISSING:
        right_bin = cut.last_left + 1
        while right_bin < bins.last and _is_empty(right_bin, cut.lane, bins, cells):
            right_bin += 1
        if is_exact(cut.lane, bins):
            middle = (cut.last_left + right_bin - 3) >> 1
            cut = with_last_left(cut, int64(lane_of(bins.low, cut.lane)) + middle)
        else:
            has_missing = (missing_lanes >> cut.lane) & 1
            cut = _refined(
                cut, right_bin, has_missing, span, weight, targets, bins, limits, compact
            )
    clear_bins(bins, cells)
    return cut


@helper
def _refined(
    coarse: Cut,
    right_bin: int,
    has_missing: int,
    span: Span,
    weight: int,
    targets: Targets,
    bins: Bins,
    limits: Limits,
    compact: Compact,
) -> Cut:
    """The best cut at any code of its last bin on the left, or of `right_bin`."""
    lane, cut = coarse.lane, coarse
    right = first_code(right_bin, lane, bins), first_code(right_bin + 1, lane, bins)
    zone = Zone(first_code(coarse.last_left, lane, bins), right[0], right[1])
    rows, last_left = gather_zone(span, lane, zone, compact), zone.first_right - 1
    fill_fine_cells(rows, zone, coarse, bins, targets, compact)
    fine_bins = Bins(bins.low, bins.scale, int64(FINE_BINS), bins.n_pairs, bins.stride)
    cuts = _scan(
        no_cuts(), fine_bins, _NO, span.n_rows, weight, limits.min_leaf_rows, compact.fine_cells
    )
    fine = best_cut(cuts, int64(0), weight)
    if fine.score > coarse.score:
        last_left = fine_code(fine.last_left, fine.lane, zone)
        missing_right = coarse.missing_right if has_missing else fine.missing_right
        cut = Cut(fine.score, lane, last_left, missing_right, fine.left_weight)
    return with_last_left(cut, middle_code(rows, last_left, compact))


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
