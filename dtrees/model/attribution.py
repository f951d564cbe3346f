"""SHAP values of a whole ensemble."""

import numpy as np

from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.tree.predict.shapley import TILE_ROWS, add_attributions


def attributions(model: Ensemble, codes: Array) -> Array:
    """[row, feature], and [class] for a classifier. The last feature is the base value."""
    n_rows, n_columns = codes.shape
    n_turns, is_binary = model.trees_per_round, model.n_classes == 2
    n_outputs = 1 if is_binary else max(model.n_leaf_classes, 1)
    sums = np.zeros((n_turns, -(-n_rows // TILE_ROWS), n_columns + 1, n_outputs, TILE_ROWS))
    base = np.zeros((n_turns, n_outputs))
    for index in range(model.trees.n_trees if n_rows else 0):
        view, turn = model.view(index), index % n_turns
        leaf_values = model.leaf_outputs(view)[:, -n_outputs:]
        values = np.zeros((len(view.children), n_outputs))
        values[view.leaves] = leaf_values
        depth, weights = len(view.splits_by_depth), view.weights
        base[turn] += (values * weights[:, None]).sum(axis=0) / weights[0]
        add_attributions(view.tree, depth, weights, values, model.schema.layout, codes, sums[turn])

    shape = sums.shape[1] * TILE_ROWS, n_columns + 1, base.size
    result = sums.transpose(1, 4, 2, 0, 3).reshape(shape)[:n_rows]
    result[:, -1] = base.ravel() + (model.booster.baseline if model.booster else 0)
    if not model.booster:
        result /= model.trees.n_trees
    if is_binary:  # the first class has the opposite, and for a forest the rest of the base
        result = np.concatenate([-result, result], axis=2)
        result[:, -1, 0] += not model.booster
    return result if model.n_classes else result[:, :, 0]
