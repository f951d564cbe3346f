"""The average effect and the Qini curve, from doubly robust scores (Yadlowsky and others, 2021).

Standard errors come from sums by *bucket*, each of which has whole groups. They are independent, so
their squares serve as those of the groups would, and their number is bounded.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import warn
from dtrees.families.causal.overlap import Bounds
from dtrees.families.causal.target import Effect
from dtrees.kernels import Array, ExactSums
from dtrees.kernels.distributions import normal_deviate
from dtrees.metrics.report import Report
from dtrees.runtime.adding import Each, total
from dtrees.runtime.runner import Handle, Runner
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.training.settings import ROOM_FOR_A_SUM, power_of_two_within
from dtrees.tree import Block

_SAMPLE_ROWS, _RANK_BINS, _CURVE_POINTS = 2**14, 256, 64
_BUCKETS_IN_ALL, _FEWEST_BUCKETS, _MOST_BUCKETS = 2**20, 2**10, 2**16
_MOST_WITHOUT_OVERLAP = 0.01  # of the weight
_FEWEST_UNITS = 5  # rows or groups, on each side of the treatment


class Scored(NamedTuple):
    """Rows without their codes. One that has no effect has the weight 0."""

    rows: Block  # whose targets are the scores, and whose `folds` are the places of their slices
    effects: Array
    balances: Array
    is_above: Array  # whether it had more of the treatment than its features predict

    @staticmethod
    def of(block: Block, effects: Array, bounds: Bounds, slices: Array | None = None) -> "Scored":
        outcomes, doses, balances = block.targets.T
        variances = kept = balances.clip(bounds.low, bounds.high)
        if bounds.is_binary:
            doses, variances = doses + (balances - kept), kept * (1 - kept)
        weights, known = block.all_weights() * ~np.isnan(effects), np.nan_to_num(effects)
        scores = known + doses / variances * (outcomes - doses * known)
        folds = np.zeros(len(block), np.uint16) if slices is None else slices
        no_codes = np.empty((len(block), 0), np.uint8)
        rows = Block(
            no_codes, scores * (weights > 0), weights, block.first_row, block.groups, folds=folds
        )
        return Scored(rows, effects, balances.copy(), doses > 0)

    def __sizeof__(self) -> int:
        return self.rows.__sizeof__() + sum(one.nbytes for one in self[1:])


class Rows(NamedTuple):
    pieces: list[Handle]  # each a list of `Scored`
    n_rows: int
    n_slices: int
    bounds: Bounds
    is_out_of_bag: bool
    runner: Runner

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        shared = self.runner.share(arguments)
        return self.runner.total([(_on_each, function, piece, shared) for piece in self.pieces])


def _on_each(function: Callable[..., Any], piece: list[Scored], arguments: tuple[Any, ...]) -> Any:
    return total(function(one, *arguments) for one in piece)


def reports_of(rows: Rows) -> dict[int, Report]:
    """A report for each slice that has rows. It warns of those whose average is undefined."""
    share = _SAMPLE_ROWS / rows.n_rows
    sample, sizes, counts, extents = rows.total(_survey, share, rows.n_slices, rows.bounds).items
    sample = np.sort(np.concatenate(sample))
    edges = np.unique(
        sample[np.arange(1, _RANK_BINS) * len(sample) // _RANK_BINS] if len(sample) else []
    )
    # The deviations from a slice's mean are at most twice the scores, and the Qini's a little more.
    weight, size = (
        power_of_two_within(ROOM_FOR_A_SUM / 8 / max(x, 1e-280)) for x in sizes.floats()
    )
    weights, gains, excluded = (
        rows.total(_sum_by_bin, edges, rows.n_slices, weight, size, rows.bounds)
        / np.array([weight, size, weight])[:, None, None]
    )
    running = weights.cumsum(axis=1)
    totals = np.maximum(running[:, -1:], 1e-300)
    ranks, means = (running - weights / 2) / totals - 0.5, gains.cumsum(axis=1)[:, -1:] / totals
    qinis = (ranks * gains).cumsum(axis=1)[:, -1:] / totals

    n_buckets = int(np.clip(_BUCKETS_IN_ALL // rows.n_slices, _FEWEST_BUCKETS, _MOST_BUCKETS))
    by_bucket = rows.total(_sum_by_bucket, edges, ranks, means[:, 0], qinis[:, 0], n_buckets, size)
    has_few = np.count_nonzero(by_bucket[:2], axis=2).min(axis=0) < _FEWEST_UNITS
    lacks_overlap = excluded.cumsum(axis=1)[:, -1] > _MOST_WITHOUT_OVERLAP * totals[:, 0]
    _warn(counts, lacks_overlap, has_few & ~lacks_overlap & (counts[0] > 0))
    reports = {}
    for at in np.flatnonzero(counts[0]).tolist():
        n_rows, n_scored, n_extreme = counts[:, at].tolist()
        error, qini_error = _standard_errors(by_bucket[:, at], size * float(totals[at, 0]))
        # Out of bag, a row's score also shapes the ranks of its neighbours, as theirs does its own.
        qini_error *= math.sqrt(2) if rows.is_out_of_bag else 1
        mean, qini, reach = float(means[at, 0]), float(qinis[at, 0]), normal_deviate(0.025) * error
        lowest, highest = np.max(extents, axis=0)[:, at].tolist()
        values = mean, error, mean - reach, mean + reach, -lowest, highest, qini, qini_error
        report: Report = dict(zip(Effect.metrics, values, strict=True))
        is_defined = not (has_few[at] or lacks_overlap[at])
        report |= {
            name: None
            for name in report
            if not (rows.bounds.is_binary and n_scored if "propensity" in name else is_defined)
        }
        report["qini_curve"] = _curve(weights[at], gains[at]) if is_defined else None
        counted = {"rows_scored": n_scored, "rows_unscored": n_rows - n_scored}
        reports[at] = (
            report | {"score": report["qini"], "rows_without_overlap": n_extreme} | counted
        )
    return reports


def _warn(counts: Array, lacks_overlap: Array, has_few: Array) -> None:
    start = "The average effect is undefined" + " in some slices" * (len(has_few) > 1)
    if lacks_overlap.any():
        _, n_scored, n_extreme = counts[:, lacks_overlap].sum(axis=1).tolist()
        warn(
            f"{start}: in {n_extreme:,} of {n_scored:,} rows, the features all but decide the "
            "treatment, so nothing shows what those rows would do with another. Their own effects "
            "are guesses too. Fit again without such rows, or without any feature that follows "
            "from the treatment."
        )
    if has_few.any():
        warn(
            f"{start}: it needs {_FEWEST_UNITS} rows with the treatment and as many without, or "
            "as many groups if there are groups. With fewer, the rows' own effects are guesses too."
        )


def _standard_errors(by_bucket: Array, unit: float) -> list[float]:
    n_units = int(np.count_nonzero(by_bucket[0] + by_bucket[1]))
    squares = (math.fsum(np.square(sums[sums != 0] / unit)) for sums in by_bucket[2:])
    return [math.sqrt(one * n_units / max(n_units - 1, 1)) for one in squares]


def _curve(weights: Array, gains: Array) -> dict[str, list[float]]:
    """The gain for each row of the table, if a share is treated from the highest effect down."""
    sums = np.array([weights, gains])[:, ::-1][:, weights[::-1] > 0].cumsum(axis=1)
    places = np.unique(np.linspace(0, sums.shape[1] - 1, _CURVE_POINTS).round().astype(int))
    shares, gained = np.pad(sums[:, places] / sums[0, -1], [(0, 0), (1, 0)]).tolist()
    return {"share": shares, "gain": gained}


def _survey(scored: Scored, share: float, n_slices: int, bounds: Bounds) -> Each:
    rows, effects, balances, _ = scored
    is_scored, extents = rows.weights > 0, np.full((2, n_slices), -np.inf)
    for own, sign in zip(extents, (-1, 1), strict=True):
        np.maximum.at(own, rows.folds[is_scored], sign * balances[is_scored])
    masks = slice(None), is_scored, is_scored & bounds.exclude(balances)
    counts = np.array([np.bincount(rows.folds[mask], minlength=n_slices) for mask in masks])
    sizes = ExactSums.of(rows.weights, rows.weights * np.abs(rows.targets))
    return Each([[effects[drawn_rows(rows, share)]], sizes, counts, [extents]])


def _summed(places: Array, n_places: int, *terms: Array) -> Array:
    sums = np.zeros((len(terms), n_places), np.int64)
    for own, values in zip(sums, terms, strict=True):
        np.add.at(own, places, values.astype(np.int64))
    return sums


def _sum_by_bin(
    scored: Scored, edges: Array, n_slices: int, weight: float, size: float, bounds: Bounds
) -> Array:
    """[weight, score and weight without overlap; slice; bin of effects]"""
    rows, n_bins = scored.rows, len(edges) + 1
    places = rows.folds.astype(np.int64) * n_bins + edges.searchsorted(scored.effects)
    terms = weight, rows.targets * size, bounds.exclude(scored.balances) * weight
    return _summed(places, n_slices * n_bins, *(rows.weights * one for one in terms)).reshape(
        3, n_slices, n_bins
    )


def _sum_by_bucket(
    scored: Scored,
    edges: Array,
    ranks: Array,
    means: Array,
    qinis: Array,
    n_buckets: int,
    size: float,
) -> Array:
    """[rows on either side of the treatment, deviations in the mean and the Qini; slice; bucket]"""
    rows, slices = scored.rows, scored.rows.folds.astype(np.int64)
    identities = rows.groups if len(rows.groups) else rows.first_row + np.arange(len(rows))
    deviations = rows.targets - means[slices]
    in_qini = ranks[slices, edges.searchsorted(scored.effects)] * deviations - qinis[slices]
    sides = (rows.weights > 0) & scored.is_above, (rows.weights > 0) & ~scored.is_above
    terms = *sides, rows.weights * deviations * size, rows.weights * in_qini * size
    sums = _summed(slices * n_buckets + identities % n_buckets, len(means) * n_buckets, *terms)
    return sums.reshape(4, len(means), n_buckets)
