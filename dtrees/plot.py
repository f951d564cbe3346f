"""Pictures of a fitted model, in Matplotlib. They need the extra `plot`."""

# ruff: noqa: F401
from dtrees.explain.charts import (
    confusion,
    importances,
    loss_curve,
    oob_curve,
    partial_dependence,
    pruning_path,
)
from dtrees.explain.tree_picture import tree

__all__ = [name for name in dir() if not name.startswith("_")]
