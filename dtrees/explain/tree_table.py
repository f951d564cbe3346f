"""Trees as a table of their nodes."""

from typing import Any

import numpy as np
import pandas as pd

from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.explain.captions import TreeOutline


@documented
def to_frame(model: Any, tree: int | None = None) -> pd.DataFrame:
    """A row for each node, with each tree's root first. A split of many branches is one node.

    $parameters

    Returns
    -------
    DataFrame
        The columns `tree`, `node`, `parent` (-1 for a root), `depth`, `rule` (how a row gets here
        from the parent), `feature` (that it splits on), `rows`, `impurity`, `gain`, `p_value`
        where tests chose the splits, and `value` or `count_<label>`. A multi-output tree has
        the columns of its predictions or probabilities.

    $example_with_classes
    >>> nodes = dtrees.to_frame(dtrees.DecisionTreeClassifier().fit(X, y))
    >>> nodes["rule"].tolist(), nodes["impurity"].tolist()
    (['all rows', 'x0 <= 1.5', 'x0 > 1.5'], [0.5, 0.0, 0.0])
    """
    fitted = Fitted(model)
    trees = fitted.with_trees("to_frame")
    if tree is None:
        trees = trees.in_memory("to_frame without a tree", 30)
    numbers = range(trees.trees.n_trees) if tree is None else [tree]
    frames = [_nodes_of(TreeOutline(fitted, number, model=trees)) for number in numbers]
    nodes = pd.concat(frames, ignore_index=True)
    return nodes if fitted.details.get("has_tests") else nodes.drop(columns="p_value")


def _nodes_of(outline: TreeOutline) -> pd.DataFrame:
    captions = sorted(outline.captions(None, None), key=lambda caption: caption.node)
    view, stats, nodes = outline.view, outline.statistics, [one.node for one in captions]
    columns = {
        "tree": outline.number,
        "node": view.numbers[nodes],
        "parent": np.append(-1, view.numbers[view.heads[nodes[1:]]]),
        "depth": view.depths[nodes],
        "rule": ["all rows", *(f"{one.parent_feature} {one.condition}" for one in captions[1:])],
        "feature": pd.Series([caption.feature for caption in captions], dtype=object),
        "rows": view.weights[nodes],
        "impurity": stats.impurities[nodes],
        "gain": stats.gains[nodes],
        "p_value": np.exp(stats.log_p[nodes]),
    }
    counts = {f"count_{name}": stats.counts[nodes, at] for at, name in enumerate(outline.classes)}
    model, values = outline.model, view.values[nodes]
    if model.target.has_treatment:  # its leaves hold the moments from which the effect follows
        values, columns["gain"] = model.through_link(values), np.nan
    names = model.target.columns if values.shape[1] > 1 else ["value"]
    return pd.DataFrame(columns | (counts or dict(zip(names, values.T, strict=True))))
