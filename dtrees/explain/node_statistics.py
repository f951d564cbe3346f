"""Each node's impurity, gain and counts, which follow from what a model keeps of its leaves."""

import math
from typing import Any, NamedTuple

import numpy as np

from dtrees.estimators.fitted import Fitted
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.tree_view import TreeView
from dtrees.targets.classes import Classes
from dtrees.tree.draft import LOG_P

_COUNT_PRECISION = 1e-6  # of the stored weights


class NodeStatistics(NamedTuple):
    """NaN where a figure is unknown or has no meaning."""

    measure: str  # of impurity
    impurities: Array
    gains: Array  # a split's impurity, less the weighted mean of its branches'
    log_p: Array
    counts: Array  # [node, class]


def node_statistics(estimator: Any, model: Ensemble, view: TreeView) -> NodeStatistics:
    fitted = Fitted(estimator)
    criterion = (fitted.details | fitted.fit.parameters).get("criterion", "")
    measure, impurities = model.leaf_target.impurities(
        criterion, view.values, lambda: view.variances
    )
    branches = np.flatnonzero(~view.is_link)[1:]
    below = np.bincount(
        view.heads[branches], (impurities * view.weights)[branches], len(impurities)
    )
    is_known = (view.children > 0) & model.weights_are_rows
    gains = np.where(is_known, np.maximum(impurities - below / view.weights, 0), math.nan)
    if model.leaf_target.task != Classes.task and view.leaf_errors is None:
        impurities = np.full(len(gains), math.nan)
    counts = view.values * view.weights[:, None]
    is_whole = np.isclose(counts, counts.round(), _COUNT_PRECISION, 0)
    counts = np.where(is_whole, counts.round(), counts)
    return NodeStatistics(measure, impurities, gains, view.note(LOG_P, math.nan), counts)
