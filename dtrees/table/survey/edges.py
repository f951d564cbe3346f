"""The bin edges of numeric columns, and the distinct values that they are found from."""

import math
from dataclasses import dataclass

import numpy as np

from dtrees.kernels import Array, at, helper, kernel
from dtrees.kernels.vectors import reinterpret
from dtrees.table.numbers import TILE_ROWS, Grid, number_at

_MOST_TAIL_EDGES = 8
_FREE = -1  # marks an empty slot of a hash set: the bits of a NaN, which is never added
_HASH_MULTIPLIER = 0x2545F4914F6CDD1D
_COLUMNS_AT_ONCE = 16  # a cache line of a row


@dataclass(frozen=True)
class Distinct:
    """The distinct values of each column, until there are more than `limit`."""

    values: Array  # [column, value], padded with NaN
    has_more: Array
    limit: int

    @staticmethod
    def of(grids: list[tuple[Array, Grid]], has_more: Array, limit: int) -> "Distinct":
        """The distinct values of some grids, each given with its columns' positions.

        Columns that `has_more` already marks are skipped.
        """
        most = min(limit, max((grid.n_rows for _, grid in grids), default=0))
        values, counts = np.full((len(has_more), most), np.nan), np.zeros(len(has_more), np.int64)
        slots = np.empty((_COLUMNS_AT_ONCE, 4 << most.bit_length()), np.int64)
        for places, grid in grids:
            _collect_distinct(places, grid, slots, values, counts, has_more)
        values[has_more] = np.nan
        return Distinct(values[:, : counts[~has_more].max(initial=0)].copy(), has_more, limit)

    def __add__(self, other: "Distinct") -> "Distinct":
        both = np.arange(len(self.values)), Grid.of(np.hstack([self.values, other.values]).T)
        return Distinct.of([both], self.has_more | other.has_more, self.limit)


def find_edges(ordered: Array, max_bins: int) -> tuple[Array, Array]:
    """The edges of several columns end to end, and how many each has.

    Each row of `ordered` holds a column's values in ascending order, then NaN.
    """
    n_columns, n_values = ordered.shape
    edges = np.empty(n_columns * min(max_bins, n_values))
    counts = np.empty(n_columns, np.int64)
    _find_edges(ordered, max_bins, np.empty(n_values + 1, np.int64), edges, counts)
    return edges[: counts.sum()], counts


@kernel
def _collect_distinct(
    places: Array, grid: Grid, slots: Array, values: Array, counts: Array, has_more: Array
) -> None:
    for first in range(0, len(places), len(slots)):
        for slot in range(slots.size):
            slots.flat[slot] = _FREE
        for first_row in range(0, grid.n_rows, TILE_ROWS):
            for index, column in enumerate(places[first : first + len(slots)]):
                if not has_more[column]:
                    start, found = grid.starts[first + index], values[column]
                    count = _add_tile(grid, start, first_row, slots[index], found, counts[column])
                    counts[column], has_more[column] = count, count > len(found)


@helper
def _add_tile(
    grid: Grid, start: int, first_row: int, slots: Array, found: Array, count: int
) -> int:
    """Add a tile's values to a hash set and its list. Returns the count, 1 too high if full."""
    mask = len(slots) - 1
    for row in range(first_row, min(first_row + TILE_ROWS, grid.n_rows)):
        value = number_at(grid, start, row) + 0.0  # makes -0.0 and 0.0 one value
        if value != value:
            continue
        bits = reinterpret(value)
        slot = ((bits ^ (bits >> 32)) * _HASH_MULTIPLIER >> 40) & mask
        while slots[at(slot)] != bits:
            if slots[at(slot)] != _FREE:
                slot = (slot + 1) & mask
            elif count == len(found):
                return count + 1
            else:
                slots[at(slot)], found[at(count)] = bits, value
                count += 1
    return count


@kernel
def _find_edges(ordered: Array, max_bins: int, runs: Array, edges: Array, counts: Array) -> None:
    n_edges = 0
    for column in range(len(ordered)):
        values = ordered[column]
        n_runs = _find_runs(values, runs)
        if n_runs <= max_bins:
            for run in range(1, n_runs):
                edges[n_edges + run - 1] = _edge_before(values, runs[run])
            counts[column] = max(n_runs - 1, 0)
        else:
            counts[column] = _quantiles(values, runs[: n_runs + 1], max_bins, edges[n_edges:])
        n_edges += counts[column]


@helper
def _find_runs(values: Array, runs: Array) -> int:
    """Write where each run of equal values starts and the last ends. Returns their number."""
    n_runs = n_values = 0
    previous = math.nan
    while n_values < len(values) and not math.isnan(values[at(n_values)]):
        runs[at(n_runs)] = n_values
        n_runs += values[at(n_values)] != previous
        previous = values[at(n_values)]
        n_values += 1
    runs[n_runs] = n_values
    return n_runs


@helper
def _edge_before(values: Array, position: int) -> float:
    low, high = values[at(position - 1)], values[at(position)]
    middle = low / 2 + high / 2
    return (middle if low <= middle < high else low) + 0.0


@helper
def _quantiles(values: Array, runs: Array, max_bins: int, edges: Array) -> int:
    """Bins of equal mass, with the first and last halved again and again towards the tails.

    A value counts for no more than one bin's mass, or a common one would use up the others' bins.
    """
    n_runs, total = len(runs) - 1, runs[-1]
    n_tail = 0
    while n_tail < min(_MOST_TAIL_EDGES, max_bins // 16) and total >> (n_tail + 1) >= max_bins:
        n_tail += 1
    n_even = max_bins - 2 * n_tail
    cap = total
    while cap > total // n_even + 1:
        cap, total = total // n_even + 1, 0
        for run in range(n_runs):
            total += min(runs[at(run + 1)] - runs[run], cap)

    n_edges = n_passed = mass = 0
    goal = _goal(n_passed, n_tail, n_even)
    for run in range(1, n_runs):
        mass += min(runs[run] - runs[at(run - 1)], cap)
        if mass * n_even >= goal * total:
            edges[at(n_edges)] = _edge_before(values, runs[run])
            n_edges += 1
            while mass * n_even >= goal * total:
                n_passed += 1
                goal = _goal(n_passed, n_tail, n_even)
    return n_edges


@helper
def _goal(index: int, n_tail: int, n_even: int) -> float:
    """The mass below an edge, in even bins: ... 1/4, 1/2, 1, 2, 3 ... n - 1/2, n - 1/4 ..."""
    even = index - n_tail + 1
    if even < 1:
        return 1 / (2 << -even)
    if even < n_even:
        return float(even)
    return n_even - 1 / (2 << (even - n_even)) if even < n_even + n_tail else math.inf
