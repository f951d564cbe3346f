"""Each node's impurity, gain and counts, which follow from what a model keeps of its leaves."""

from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.tree_view import TreeView
from dtrees.targets.target import Target
from dtrees.tree.draft import LOG_P
from dtrees.tree.split.criteria import ENTROPY, GINI

_COUNT_PRECISION = 1e-6  # of the stored weights


class NodeStatistics(NamedTuple):
    """An array by node for each statistic, with NaN where it is unknown or has no meaning."""

    measure: str  # of impurity
    impurities: Array
    gains: Array  # a split's impurity, less the weighted mean of its branches'
    log_p: Array
    counts: Array  # [node, class]


def node_statistics(model: Ensemble, view: TreeView, criterion: str) -> NodeStatistics:
    parts = split_by_target(model.leaf_target, view.values)
    found = [_impurities(part, values, view, criterion) for part, values in parts]
    measure, impurities = found[0][0], np.mean([own for _, own in found], axis=0)
    branches = np.flatnonzero(~view.is_link)[1:]
    weighted = impurities * view.weights
    below = np.bincount(view.heads[branches], weighted[branches], len(impurities))
    has_gain = (view.children > 0) & model.weights_are_rows
    gains = np.where(has_gain, np.maximum(impurities - below / view.weights, 0), np.nan)
    if measure == "variance" and view.leaf_errors is None:  # a gain needs none, as they cancel
        impurities = np.full(len(gains), np.nan)
    counts = view.values * view.weights[:, None]
    is_whole = np.isclose(counts, counts.round(), _COUNT_PRECISION, 0)
    counts = np.where(is_whole, counts.round(), counts)
    return NodeStatistics(measure, impurities, gains, view.note(LOG_P, np.nan), counts)


def split_by_target(target: Target, values: Array) -> list[tuple[Target, Array]]:
    """Each target column with its own outputs, which are along the last axis of `values`."""
    ends = np.cumsum([part.n_outputs for part in target.parts])
    return list(zip(target.parts, np.split(values, ends[:-1], axis=-1), strict=True))


def _impurities(part: Target, values: Array, view: TreeView, criterion: str) -> tuple[str, Array]:
    """The name of the measure, and each node's impurity in one target column."""
    if not len(part.labels):
        return "variance", view.variances
    if part.criteria[criterion] == ENTROPY:
        return "entropy", (values * np.log2(1 / np.where(values > 0, values, 1))).sum(axis=1)
    if part.criteria[criterion] == GINI:
        return "gini", (values * (1 - values)).sum(axis=1)
    return "error rate", 1 - values.max(axis=1)
