"""SHAP values of a whole ensemble."""

import numpy as np

from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.prediction import Output
from dtrees.targets.naming import paired_names
from dtrees.targets.target import Target
from dtrees.tree.predict.shapley import TILE_ROWS, NodeValues, add_attributions


def shap_output(model: Ensemble) -> Output:
    names = model.schema.names
    columns = _for_each_output(model.target, [*names, "base_" if "base" in names else "base"])
    return Output.of_codes(attributions, columns)


def _for_each_output(target: Target, names: list[str]) -> list[str]:
    """The names once for each class and each target column, which they get as prefixes."""
    if len(target.labels):
        return paired_names((label, name) for label in target.labels.tolist() for name in names)
    if target.parts == [target]:
        return names
    parts = zip(target.names, target.parts, strict=True)
    return paired_names((own, one) for own, part in parts for one in _for_each_output(part, names))


def attributions(model: Ensemble, inputs: Array) -> Array:
    """SHAP values by row, feature and, for a classifier, class. The last feature is the base."""
    codes = model.tree_codes(np.asarray(inputs))
    n_rows, n_columns = codes.shape
    per_round, is_binary = model.trees_per_round, len(model.target.labels) == 2
    n_outputs = 1 if is_binary else model.leaf_target.n_outputs
    sums = np.zeros((per_round, -(-n_rows // TILE_ROWS), n_columns + 1, n_outputs, TILE_ROWS))
    base = np.zeros((per_round, n_outputs))
    for index, view in enumerate(model.views() if n_rows else ()):
        place = index % per_round  # in its round
        values = np.zeros((len(view.children), n_outputs))
        values[view.leaves] = view.leaf_outputs[:, -n_outputs:]
        base[place] += (values * view.weights[:, None]).sum(axis=0) / view.weights[0]
        by_node = NodeValues(view.weights, values, len(view.splits_by_depth))
        add_attributions(view.predictor, by_node, codes, sums[place])

    shape = sums.shape[1] * TILE_ROWS, n_columns + 1, base.size
    result = sums.transpose(1, 4, 2, 0, 3).reshape(shape)[:n_rows]
    if model.statistics:
        result = np.hstack([model.statistics.by_feature(result[:, :-1], axis=1), result[:, -1:]])
    result[:, -1] = base.ravel() + model.starting_scores(n_rows)[:, -base.size :]
    result /= model.divisor
    if is_binary:  # the first class has the opposite
        result = np.concatenate([-result, result], axis=2)
        result[:, -1, 0] += model.raw_total
    return model.target.by_output(model.attributed(result))
