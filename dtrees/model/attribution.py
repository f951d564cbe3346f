"""SHAP values of a whole ensemble."""

import numpy as np

from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.prediction import Output
from dtrees.tree.predict.shapley import TILE_ROWS, NodeValues, add_attributions


def shap_output(model: Ensemble) -> Output:
    names = model.schema.names
    columns = model.target.for_each_output([*names, "base_" if "base" in names else "base"])
    return Output.of_codes(attributions, columns)


def attributions(model: Ensemble, codes: Array) -> Array:
    """[row, feature], and [class] for a classifier. The last feature is the base value."""
    n_rows, n_columns = (codes := np.asarray(codes)).shape
    n_turns, is_binary = model.trees_per_round, len(model.target.labels) == 2
    n_outputs = 1 if is_binary else model.leaf_target.n_outputs
    sums = np.zeros((n_turns, -(-n_rows // TILE_ROWS), n_columns + 1, n_outputs, TILE_ROWS))
    base = np.zeros((n_turns, n_outputs))
    for index, view in enumerate(model.views() if n_rows else ()):
        turn = index % n_turns
        values = np.zeros((len(view.children), n_outputs))
        values[view.leaves] = view.leaf_outputs[:, -n_outputs:]
        base[turn] += (values * view.weights[:, None]).sum(axis=0) / view.weights[0]
        by_node = NodeValues(view.weights, values, len(view.splits_by_depth))
        add_attributions(view.predictor, by_node, codes, sums[turn])

    shape = sums.shape[1] * TILE_ROWS, n_columns + 1, base.size
    result = sums.transpose(1, 4, 2, 0, 3).reshape(shape)[:n_rows]
    result[:, -1] = base.ravel() + model.starting_scores(n_rows)[:, -base.size :]
    result /= model.divisor
    if is_binary:  # the first class has the opposite
        result = np.concatenate([-result, result], axis=2)
        result[:, -1, 0] += model.raw_total
    return model.target.by_output(result)
