"""Move a cut between two coarse bins to the best code within either.

Else a sharp threshold would stay on the coarse grid, with too few rows astray to split off later.
Only the rows of those two bins count here, and each lane of `fine_cells` stands for one cut.
"""

from typing import NamedTuple

from dtrees.kernels import at, helper, int64
from dtrees.kernels.intrinsics import count_bits, load_word
from dtrees.kernels.lanes import as_int32, lane_numbers, load_lanes, store_lanes
from dtrees.kernels.shuffles import permuted
from dtrees.kernels.vectors import LANES, lane_bits, load, load_spaced, store, where
from dtrees.tree.compact.bins import PAIR, Bins
from dtrees.tree.compact.cuts import Cut
from dtrees.tree.compact.rows import Span
from dtrees.tree.compact.targets import Targets, write_terms
from dtrees.tree.compact.workspace import FINE_BINS, N_CODES, ROWS_IN_A_RUN, Compact


class Zone(NamedTuple):
    """The codes of the occupied bins on both sides of a cut. Each bin has at most 16."""

    first_left: int
    first_right: int
    stop: int


@helper
def gather_zone(span: Span, lane: int, zone: Zone, compact: Compact) -> Span:
    """Copy the zone's rows to past both halves, with their codes in place of their starts."""
    first = end = 2 * compact.half
    for position in range(0, span.n_rows, LANES):
        codes = as_int32(load_spaced(compact.picked, position * LANES + lane))
        is_in_node = span.n_rows - position > lane_numbers()
        inside = lane_bits((codes >= zone.first_left) & (zone.stop > codes) & is_in_node)
        order = as_int32(load_lanes(compact.orders, (inside ^ (2**LANES - 1)) * LANES))
        store_lanes(compact.starts, end, permuted(codes, order))
        for array in (compact.weights, compact.targets):
            store_lanes(array, end, permuted(load_lanes(array, span.first + position), order))
        end += count_bits(inside)
    return Span(first, end - first)


@helper
def fine_code(bin_: int, lane: int, zone: Zone) -> int:
    """The last code on the left of the cut that this cell of `fine_cells` stands for."""
    return (zone.first_right if bin_ >> 1 else zone.first_left) + (bin_ & 1) * LANES + lane


@helper
def fill_fine_cells(
    rows: Span, zone: Zone, coarse: Cut, bins: Bins, targets: Targets, compact: Compact
) -> None:
    """Sum the left side of each cut, with the missing values where `coarse` has them."""
    cells, words, stride = compact.cells, compact.fine_words, bins.stride >> 1
    for first in range(0, bins.stride, PAIR):
        cell = first + 2 * coarse.lane
        lower = load_word(cells, cell + (coarse.last_left - 1) * bins.stride)
        lower -= load_word(cells, cell) * coarse.missing_right
        for bin_ in range(FINE_BINS):
            store(words, bin_ * stride + (first >> 1), lower)
        totals = load_word(cells, cell + bins.last * bins.stride)
        words[at(FINE_BINS * stride + (first >> 1))] = totals
    for first in range(rows.first, rows.first + rows.n_rows, ROWS_IN_A_RUN):
        n_rows = min(ROWS_IN_A_RUN, rows.first + rows.n_rows - first)
        write_terms(Span(first, n_rows), targets, compact)
        for row in range(n_rows):
            code, offset = compact.starts[at(first + row)], int64(compact.offsets[at(row)])
            terms = load_word(compact.terms, 2 * row)
            _add_from(code, terms, offset * (bins.n_pairs > 1), stride, zone, compact)
            if bins.stride > bins.n_pairs * PAIR:
                _add_from(code, int64(1), bins.n_pairs * LANES, stride, zone, compact)


@helper
def _add_from(code: int, word: int, first: int, stride: int, zone: Zone, compact: Compact) -> None:
    """Add a pair of numbers to every cut that has this code on its left."""
    for bin_ in range(FINE_BINS):
        is_left = lane_numbers() >= code - fine_code(bin_, int64(0), zone)
        sums = load(compact.fine_words, first + bin_ * stride)
        store(compact.fine_words, first + bin_ * stride, where(is_left, sums + word, sums))


@helper
def middle_code(rows: Span, last_left: int, compact: Compact) -> int:
    """The code halfway from the zone's last on the left of a cut to its first on the right."""
    low, high = int64(0), int64(N_CODES)
    for position in range(rows.first, rows.first + rows.n_rows):
        code = int64(compact.starts[at(position)])
        low = max(low, code * (code <= last_left))
        high = min(high, code + N_CODES * (code <= last_left))
    return (low + high - 1) >> 1
