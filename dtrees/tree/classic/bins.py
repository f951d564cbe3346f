"""A column's `Bins` in a node: from the node's rows, or from its summed histograms."""

from dtrees.kernels import Array, at, helper, int64, plain_helper
from dtrees.kernels.intrinsics import lowest_bit
from dtrees.tree.classic.learner import Bins, Limits, Work
from dtrees.tree.nodes import MISSING
from dtrees.tree.rules import FINE_STEPS, Rules
from dtrees.tree.split.criteria import by_class
from dtrees.tree.split.levels import add_sample

_WORDS = 1024


@plain_helper
def bins_of_rows(
    rows: tuple[Array, Array], column: int, rules: Rules, limits: Limits, work: Work
) -> Bins:
    """A column's bins from a node's rows. A two-level bitmap yields the codes in order."""
    (codes, samples), cells, marks = rows, work.cells, work.marks
    for position in range(len(samples)):
        sample = samples[position]
        code = int64(codes[sample.row, at(column)])
        add_sample(cells, code, sample.target, sample.weight, rules)
        marks[at(code >> 6)] |= 1 << (code & 63)
        marks[at(_WORDS + (code >> 12))] |= 1 << ((code >> 6) & 63)
    n_bins = int64(0)
    for high in range(((work.layout.n_codes[column] - 1) >> 12) + 1):
        words, marks[_WORDS + high] = marks[_WORDS + high], 0
        while words:
            word = at(64 * high + lowest_bit(words))
            bits, marks[word] = marks[word], 0
            while bits:
                code = 64 * int64(word) + lowest_bit(bits)
                _store_bin(cells, code, n_bins, rules, limits, work)
                work.codes[at(n_bins)] = code
                for statistic in range(rules.n_sums):
                    cells[at(code), statistic] = 0
                n_bins, bits = n_bins + 1, bits & (bits - 1)
            words &= words - 1
    return _first_bins(n_bins, column, rules, work)


@plain_helper
def bins_of_cells(cells: Array, column: int, rules: Rules, limits: Limits, work: Work) -> Bins:
    """A column's bins from histograms.

    `cells` has all columns' codes end to end, with the row count as the last statistic.
    """
    own, n_bins = cells[work.first_cells[column] :], int64(0)
    for code in range(work.layout.n_codes[column]):
        if own[code, rules.n_sums]:
            _store_bin(own, code, n_bins, rules, limits, work)
            work.codes[n_bins] = code
            n_bins += 1
    return _first_bins(n_bins, column, rules, work)


@helper
def _store_bin(
    cells: Array, code: int, place: int, rules: Rules, limits: Limits, work: Work
) -> None:
    sums, weight, per_unit = work.sums, 0.0, 1 / limits.unit  # which is a power of two
    for statistic in range(rules.n_sums):
        sums[at(place), statistic] = value = cells[at(code), statistic] * per_unit
        weight += value
    if not by_class(rules):
        weight = sums[at(place), 0]
        squares = sums[at(place), 2] + sums[at(place), 3] / FINE_STEPS
        sums[at(place), 2], sums[at(place), 3] = squares / rules.square_scale, 0.0
    work.weights[at(place)] = weight


@helper
def _first_bins(n_bins: int, column: int, rules: Rules, work: Work) -> Bins:
    is_ordered, n_missing = work.layout.level_starts[column] == 0, int64(work.codes[0] == MISSING)
    codes, weights, sums = work.codes[:n_bins], work.weights[:n_bins], work.sums[:n_bins]
    return Bins(int64(column), is_ordered, by_class(rules), n_missing, codes, weights, sums)


@helper
def add_up(bins: Bins, first: int, totals: Array) -> float:
    """Sum the bins from this one on. Returns their weight."""
    weight = 0.0
    clear(totals)
    for place in range(first, len(bins.codes)):
        weight += bins.weights[at(place)]
        add_bin(bins, place, 1.0, totals)
    return weight


@helper
def add_bin(bins: Bins, place: int, sign: float, totals: Array) -> None:
    for statistic in range(len(totals)):
        totals[statistic] += sign * bins.sums[at(place), statistic]


@helper
def clear(values: Array) -> None:
    for place in range(len(values)):
        values[place] = 0


@helper
def cut_after(bins: Bins, last_left: int, branches: Array) -> None:
    for place in range(len(bins.codes)):
        branches[place] = place > last_left
