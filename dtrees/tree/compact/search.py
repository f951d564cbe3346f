"""The best split of a compact node, by the search that suits its size."""

from typing import NamedTuple

from dtrees.kernels import Array, at, helper, int64
from dtrees.kernels.compiling import outlined
from dtrees.kernels.vectors import LANES
from dtrees.tree.compact.bins import Limits, count_bins
from dtrees.tree.compact.columns import find_candidates, next_candidates, pick_codes
from dtrees.tree.compact.cuts import NO_CUT, Cut, no_cut
from dtrees.tree.compact.rows import Scale, Span, row_at
from dtrees.tree.compact.scan import search_bins
from dtrees.tree.compact.targets import Targets, count_pairs
from dtrees.tree.compact.tiny import MOST_TINY_ROWS, search_tiny
from dtrees.tree.compact.workspace import N_CODES, Compact
from dtrees.tree.nodes import MISSING, split_node
from dtrees.tree.rules import Rules
from dtrees.tree.split.candidates import Candidates
from dtrees.tree.split.criteria import by_class


class Node(NamedTuple):
    number: int  # in the draft
    span: Span
    depth: int
    key: int
    scale: Scale
    may_vary: int  # a bit for each column that varied in its parent


@helper
def find_split(
    node: Node, targets: Targets, rules: Rules, candidates: Candidates, compact: Compact
) -> tuple[int, Cut, int]:
    """The best split, its cut and the columns that vary. Its lane of `picked` has its codes."""
    span, key, weight = node.span, node.key, node.scale.weight
    n_candidates, varying = find_candidates(
        span, node.may_vary, key, rules.max_features, candidates, compact
    )
    is_tiny = (span.n_rows <= MOST_TINY_ROWS) & (rules.min_leaf_rows == 1)
    best, n_bins, undrawn = no_cut(), count_bins(span.n_rows), varying
    columns, best_columns, first = int64(0), int64(0), int64(0)
    while first < n_candidates:
        n_lanes = min(LANES, n_candidates - first)
        columns, undrawn = next_candidates(undrawn, key, first, n_lanes, candidates, compact)
        pick_codes(span, columns, compact)
        if is_tiny & (count_pairs(targets) == 1):
            cut = search_tiny(span, weight, targets, compact)
        else:
            limits = Limits(n_lanes, n_bins, rules.min_leaf_rows)
            cut = search_bins(span, weight, targets, limits, compact)
        if cut.score > best.score:
            best, best_columns = cut, columns
        first += LANES
        # One far code can put all others into one bin, and leave no cut that has enough rows.
        if (best.score < 0) & (first >= n_candidates) & (n_bins < N_CODES):
            n_bins, undrawn, first = int64(N_CODES), varying, int64(0)
    if best_columns != columns:
        _pick_again(span, best_columns, compact)
    column = (best_columns >> 8 * best.lane) & 0xFF
    return split_node(column, best.last_left, best.missing_right), best, varying


@outlined
def _pick_again(span: Span, columns: int, compact: Compact) -> None:
    pick_codes(span, columns, compact)


@helper
def split_two(
    node: Node, samples: Array, rules: Rules, candidates: Candidates, compact: Compact
) -> tuple[int, float, int, int]:
    """The split, its gain or else NO_CUT, and the two rows from left to right.

    Every column splits two rows with the same gain, and the first candidate would win the tie.
    """
    span, key = Span(node.span.first, int64(2)), node.key
    one, other = row_at(span.first, compact), row_at(span.first + 1, compact)
    if samples[one].target == samples[other].target:
        return int64(0), NO_CUT, one, other
    n_candidates, varying = find_candidates(span, node.may_vary, key, int64(1), candidates, compact)
    if not n_candidates:
        return int64(0), NO_CUT, one, other
    column = next_candidates(varying, key, int64(0), int64(1), candidates, compact)[0] & 0xFF
    first = int64(compact.codes[at(compact.starts[at(span.first)] + column)])
    second = int64(compact.codes[at(compact.starts[at(span.first + 1)] + column)])
    left, right = (one, other) if first < second else (other, one)
    weights = float(samples[left].weight), float(samples[right].weight)
    has_both = min(first, second) != MISSING
    middle, right_is_heavier = (first + second - 1) >> 1, weights[0] < weights[1]
    split = split_node(column, middle * has_both, int64(has_both & right_is_heavier))
    contrast = (samples[one].target - samples[other].target) * rules.scale
    squared = 2.0 if by_class(rules) else contrast * contrast
    return split, weights[0] * weights[1] / (weights[0] + weights[1]) * squared, left, right
