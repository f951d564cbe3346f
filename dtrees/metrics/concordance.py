"""Harrell's concordance, from sums that are the same for any partitioning.

Of two rows, the one with the earlier event should have the higher risk. Few rows are compared
exactly. Past that, they are counted in bins of time and of risk, within which they tie.
"""

from dataclasses import dataclass, replace

import numpy as np

from dtrees.kernels import Array, at, helper, kernel
from dtrees.metrics.report import Report

MOST_EXACT_ROWS = 2**17
N_TIME_BINS = 256
_OCTAVES, _BINS_AN_OCTAVE = range(-7, 9), 64  # of a risk, over that of the whole table
ROW = np.dtype([("time", float), ("event", bool), ("risk", float), ("weight", np.int64)])


@dataclass(frozen=True)
class Pairs:
    rows: Array  # those that are not yet counted
    counts: Array | None  # [bin of time, event, bin of risk]
    time_edges: Array
    usual_risk: float

    def __add__(self, other: "Pairs") -> "Pairs":
        counts = [one.counts for one in (self, other) if one.counts is not None]
        summed = sum(counts[1:], counts[0]) if counts else None
        return replace(self, rows=np.concatenate([self.rows, other.rows]), counts=summed).bounded()

    def bounded(self) -> "Pairs":
        """The same pairs, with the rows counted in bins if there are too many to keep."""
        if self.counts is None and len(self.rows) <= MOST_EXACT_ROWS:
            return self
        n_risks = len(_OCTAVES) * _BINS_AN_OCTAVE
        shape = N_TIME_BINS, 2, n_risks
        counts = np.zeros(shape, np.int64) if self.counts is None else self.counts.copy()
        fractions, octaves = np.frexp(np.maximum(self.rows["risk"] / self.usual_risk, 1e-9))
        risks = ((octaves - _OCTAVES.start + 2 * fractions - 1) * _BINS_AN_OCTAVE).astype(np.int64)
        times = self.time_edges.searchsorted(self.rows["time"])
        events = self.rows["event"].view(np.uint8)
        np.add.at(counts, (times, events, risks.clip(0, n_risks - 1)), self.rows["weight"])
        return Pairs(np.empty(0, ROW), counts, self.time_edges, self.usual_risk)

    def metrics(self) -> Report:
        """There is no `error_by_trees`, since a single row has no error."""
        rows = self.rows
        if self.counts is not None:
            cells = np.nonzero(self.counts)
            rows = as_rows(*cells, self.counts[cells])
        score = concordance(rows)
        return {"score": score, "baseline": 0.5, "concordance": score, "error_by_trees": None}


def as_rows(*columns: Array) -> Array:
    """An array of `ROW`, from the times, events, risks and whole weights."""
    return np.asarray(np.rec.fromarrays(list(columns), ROW))


def concordance(rows: Array) -> float | None:
    """None if no two rows can be compared. A tie in risk counts half."""
    rows = rows[np.lexsort((rows["weight"], rows["risk"], rows["event"], -rows["time"]))]
    ranks = np.unique(rows["risk"], return_inverse=True)[1] + 1
    times, events, weights = (rows[name].copy() for name in ("time", "event", "weight"))
    right, compared = _compare(times, events, weights, ranks, np.zeros(len(rows) + 1, np.int64))
    return right / compared if compared else None


@kernel
def _compare(
    times: Array, events: Array, weights: Array, ranks: Array, later: Array
) -> tuple[float, float]:
    """From the latest time back. `later` is a Fenwick tree of the rows that outlived an event."""
    right, compared, n_added = 0.0, 0.0, 0
    for row in range(len(times)):
        while events[row] and (times[n_added] > times[row] or not events[n_added]):
            rank = ranks[n_added]
            while rank < len(later):
                later[at(rank)] += weights[n_added]
                rank += rank & -rank
            n_added += 1
        if events[row]:
            lower = _sum_up_to(later, ranks[row] - 1) / 2 + _sum_up_to(later, ranks[row]) / 2
            right += weights[row] * lower
            compared += weights[row] * float(_sum_up_to(later, len(later) - 1))
    return right, compared


@helper
def _sum_up_to(tree: Array, rank: int) -> int:
    total = 0
    while rank:
        total += tree[at(rank)]
        rank &= rank - 1
    return total
