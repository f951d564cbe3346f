"""Pictures of a fitted model, in Matplotlib. Each takes `ax=`, and returns the axes."""

from dtrees.explain.charts import (
    confusion,
    importances,
    loss_curve,
    oob_curve,
    partial_dependence,
    pruning_path,
)
from dtrees.explain.tree_picture import tree

__all__ = [
    "confusion",
    "importances",
    "loss_curve",
    "oob_curve",
    "partial_dependence",
    "pruning_path",
    "tree",
]
