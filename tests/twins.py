"""Plain, slow versions of the kernels."""

import numpy as np
import scipy.stats

from dtrees.tree.nodes import column_of, cut_of, left_child, missing_goes_right


def splitmix(key, position):
    bits = (key + (position + 1) * 0x9E3779B97F4A7C15) % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def bag_weights(forest, tree, weights):
    """What each row weighs in a tree's bag, for a bag of as many draws as there are rows."""
    if not forest._model.origin.sampling.bootstrap:
        return weights
    key = int(forest._model.trees.bags[tree, 0])
    uniforms = np.array([splitmix(key, row) >> 11 for row in range(len(weights))]) / 2**53
    expected = weights * np.count_nonzero(weights) / weights.sum()
    counts = np.where(weights > 0, scipy.stats.poisson.ppf(uniforms, np.minimum(expected, 2)), 0)
    return counts * np.maximum(1, expected / 2)


def ranked_codes(forest, tree, X):
    """The codes of X as one tree sees them."""
    schema = forest._model.schema
    codes = np.zeros(X.shape, schema.code_type)
    schema.encode(X, codes)
    codes = codes.astype(np.int64)
    for column in schema.layout.category_columns:
        levels = schema.layout.level_starts[column] + codes[:, column]
        codes[:, column] = forest._model.trees.ranks[tree, levels]
    return codes


def walk(forest, tree, codes):
    """Each node's index and depth, the rows that reach it, and for a split those that go right."""
    nodes = forest._model.trees.cut(tree, tree + 1).nodes
    pending = [(0, 0, np.arange(len(codes)))]
    while pending:
        index, depth, rows = pending.pop()
        node, right = nodes[index], None
        if child := left_child(node):
            values = codes[rows, column_of(node)]
            right = np.where(values == 0, missing_goes_right(node) == 1, values > cut_of(node))
            pending += [(child, depth + 1, rows[~right]), (child + 1, depth + 1, rows[right])]
        yield index, depth, rows, right


def tree_outputs(forest, tree, X):
    one, n_classes = forest._model.trees.cut(tree, tree + 1), forest._model.target.n_pure
    values = np.vstack([np.eye(n_classes, max(n_classes, 1)), one.values])
    outputs = np.empty((len(X), values.shape[1]))
    for index, _, rows, right in walk(forest, tree, ranked_codes(forest, tree, X)):
        if right is None:
            outputs[rows] = values[one.nodes[index]]
    return outputs


def impurity(y, weights, criterion):
    """Times the weight."""
    if criterion == "squared_error":
        return (weights * (y - np.average(y, weights=weights)) ** 2).sum()
    shares = np.bincount(y, weights) / weights.sum()
    by_criterion = {
        "gini": lambda: 1 - (shares**2).sum(),
        "entropy": lambda: scipy.stats.entropy(shares, base=2),
        "misclassification": lambda: 1 - shares.max(),
    }
    return weights.sum() * by_criterion[criterion]()


def gain(y, weights, right, criterion):
    children = sum(impurity(y[side], weights[side], criterion) for side in (right, ~right))
    return impurity(y, weights, criterion) - children


def best_gain(codes, y, weights, criterion, min_leaf):
    """Of every cut in every column, with missing values on either side. None if there is no cut."""
    gains = []
    for values in codes.T:
        for cut in np.unique(values):
            for right in (values > cut, (values > cut) | (values == 0)):
                if min(right.sum(), (~right).sum()) >= min_leaf:
                    gains.append(gain(y, weights, right, criterion))
    return max(gains, default=None)


def coarse_bins(codes):
    """The bin of each code in a compact node of these rows. Missing values keep their own."""
    n_bins = next((n for most, n in [(48, 16), (512, 32), (2048, 64)] if len(codes) <= most), 256)
    low, high = np.where(codes > 0, codes, 256).min(axis=0), codes.max(axis=0)
    scale = np.minimum(n_bins * 256 // np.maximum(high + 1 - low, 1), 256)
    return np.where(codes > 0, 1 + (codes - low) * scale // 256, 0)
