"""Learn a regressor's intervals from a sample of its errors. For lazy rows, a worker does it.

Each row's spread comes from the trees that left it out, or its group, so all rows serve twice: to
learn the spread, and to find how many spreads the errors reach.
"""

import functools
import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array, logarithms, named_key
from dtrees.kernels.portable_math import exponentials
from dtrees.metrics.coverage import USUAL_COVERAGE, coverage_of, coverage_sums
from dtrees.metrics.report import Report
from dtrees.model import thinning
from dtrees.model.base import Model
from dtrees.model.intervals import (
    Common,
    ConformalIntervals,
    Spread,
    codes_of,
    too_few_rows,
    values_of,
    with_prediction,
)
from dtrees.model.origin import Origin
from dtrees.model.scorer import Scorer
from dtrees.runtime.runner import Runner
from dtrees.table.schema import Schema
from dtrees.table.source import Source
from dtrees.table.survey.edges import find_edges
from dtrees.training.scoring.sampling import Errors, sample_errors
from dtrees.tree import Block, Builder, Rules, Sampling
from dtrees.tree.split.criteria import SQUARED_ERROR

_SAMPLE_ROWS = 2**16  # which give a coverage of 90% to within 0.25%
_MOST_COLUMNS, _BINS = 64, 32
_TREES, _MOST_LEAVES, _FEWEST_LEAF_ROWS, _BAG_RATE = 40, 100, 8, 0.5
_FLOOR = 0.2  # of the median error, which is added before the logarithm
_EXACT, _FEWEST_RECALLED = 1e-7, 30  # of the targets' range; and distinct targets
_COMMON_SHARE, _FEWEST_COMMON = 0.1, 10  # of the weight; and rows
_POWERS = np.arange(7) / 4  # of the forest's spread, where 0 gives every row one width
_KEPT_COVERAGES = np.append(np.arange(1, 1000) / 1000, 1 - 1 / np.arange(1000, 70_000, 1000))


class Learnt(NamedTuple):
    intervals: ConformalIntervals
    report: Report  # the coverage and width on the sample
    mean_error: float
    recalls: bool  # whether it has many targets exactly, as a full-grown tree has its own


def learn_intervals(model: Model, rows: Source, is_out_of_bag: bool, runner: Runner) -> Learnt:
    columns = np.sort(np.argsort(-model.importances(), kind="stable")[:_MOST_COLUMNS])
    features = model.thinned_schema().of_columns(columns)  # so that a loaded model learns the same
    values = functools.partial(values_of, features, columns)
    learn = functools.partial(_learn, columns, features, model.origin)
    return sample_errors(model, rows, _SAMPLE_ROWS, is_out_of_bag, values, learn, runner)


def _learn(columns: Array, features: Schema, origin: Origin, sample: Errors) -> Learnt:
    sizes, weights = np.abs(sample.targets - sample.predictions), sample.weights
    n_units = _count_independent(sample)
    if (most := n_units / (n_units + 1)) < USUAL_COVERAGE - 1e-12:
        raise too_few_rows(USUAL_COVERAGE, most)
    spread, logs = _grow_spread(features, origin, sample, sizes)

    def tried(power: float) -> tuple[float, float, Array, Array, Array]:
        spreads = exponentials(logs * power)
        order = np.argsort(ratios := sizes / spreads, kind="stable")
        coverages = (running := weights[order].cumsum()) / running[-1] * most
        kept = np.unique(np.append(coverages.searchsorted(_KEPT_COVERAGES - 1e-12), len(order)))
        kept = np.unique(kept.clip(max=len(order) - 1))
        halves = spreads * ratios[order[coverages.searchsorted(USUAL_COVERAGE - 1e-12)]]
        # The interval score, which is least for the true quantile of each row.
        scores = halves + np.maximum(sizes - halves, 0) / (1 - USUAL_COVERAGE)
        return math.fsum(weights * scores), power, coverages[kept], ratios[order[kept]], halves

    _, power, coverages, reaches, halves = min(map(tried, _POWERS), key=lambda one: one[0])
    spread = replace(spread, trees=spread.trees._replace(values=spread.trees.values * power))
    limits = bool(sample.targets.min() >= 0), _common(sample)
    intervals = ConformalIntervals(columns, features, spread, coverages, reaches, *limits)
    sums = coverage_sums(intervals.around(sample.predictions, halves), sample.targets, weights)
    n_recalled = len(np.unique(sample.targets[sizes <= _EXACT * np.ptp(sample.targets)]))
    recalls = n_recalled >= max(_FEWEST_RECALLED, len(np.unique(sample.targets)) / 4)
    return Learnt(intervals, coverage_of(sums), math.fsum(sizes) / len(sizes), recalls)


def _common(sample: Errors) -> Common | None:
    """The commonest target, if it is common at all.

    Such a row's error is only how far its prediction strays, and all trees stray more often than
    the few that left it out. So a width that holds it out of bag would miss a new one.
    """
    values, places = np.unique(sample.targets, return_inverse=True)
    weights = np.bincount(places, sample.weights)
    has_it = places == (place := weights.argmax())
    if weights[place] < _COMMON_SHARE * math.fsum(weights) or has_it.sum() < _FEWEST_COMMON:
        return None
    value, votes = float(values[place]), np.where(has_it, sample.weights, -sample.weights)
    below, above = (_farthest(side * (sample.predictions - value), votes) for side in (-1, 1))
    rounding = _EXACT * abs(value)  # of a mean of leaves that all hold it
    return Common(value, value - below - rounding, value + above + rounding)


def _farthest(distances: Array, votes: Array) -> float:
    """The positive distance up to which the votes have their largest lead, or 0 without one."""
    distinct, places = np.unique(distances[is_there := distances > 0], return_inverse=True)
    leads = np.append(0, np.bincount(places, votes[is_there]).cumsum())
    if not (n_within := leads.argmax()):
        return 0.0
    # Well past the last, so that no engine's rounding moves a leaf's rows across it.
    last, following = distinct[n_within - 1], np.append(distinct, np.inf)[n_within]
    return float(min((last + following) / 2, 2 * last))


def _count_independent(sample: Errors) -> float:
    """The groups, or else the rows. Uneven ones count as fewer (Kish, 1965)."""
    if not len(weights := sample.weights):
        return 0.0
    weights = weights / weights.max()
    if len(sample.groups):
        weights = np.bincount(np.unique(sample.groups, return_inverse=True)[1], weights)
    return math.fsum(weights) ** 2 / math.fsum(weights * weights)


def _grow_spread(
    features: Schema, origin: Origin, sample: Errors, sizes: Array
) -> tuple[Spread, Array]:
    """A forest of the errors' logarithms around their median, and its outputs out of bag."""
    values = np.column_stack([sample.values, sample.predictions])
    numbers = np.sort(values.T + 0.0, axis=1)
    numbers[list(features.levels)] = np.nan
    edges, counts = find_edges(np.ascontiguousarray(numbers), _BINS)
    schema = with_prediction(features, edges, np.append(0, counts.cumsum()))
    typical = float(np.median(sizes[sizes > 0])) if sizes.any() else 1.0
    logs = logarithms(np.minimum(sizes / typical, 1e100) + _FLOOR)
    block = Block(codes_of(schema, values), logs, np.empty(0), 0, sample.groups)

    group_rate = _BAG_RATE if len(sample.groups) else 0.0
    sampling = Sampling(True, _BAG_RATE, 2.0**10, np.empty(0), group_rate)
    rules = Rules(SQUARED_ERROR, 2, 0.0, 2.0**20, max_features=1 + values.shape[1] // 2)
    leaf_rows = max(_FEWEST_LEAF_ROWS, math.isqrt(len(block)) // 3, len(block) // 3 // _MOST_LEAVES)
    builder = Builder(
        named_key(origin.seed, "spread"),
        schema.layout,
        sampling,
        rules._replace(min_leaf_rows=leaf_rows),
    )
    spread = Spread.of(schema, builder.build_many(block, range(_TREES)), origin)
    votes = Scorer(spread.first(0).predictor, spread.target, sampling).vote(block, spread.trees)
    used_edges = thinning.for_trees(schema, spread.trees, spread.statistics).edges
    spread = replace(spread, schema=replace(schema, edges=used_edges))
    return spread, np.nan_to_num(votes.means()[:, 0])
