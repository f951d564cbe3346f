"""Plots of a fitted model, in Matplotlib. Each takes `ax=`, and returns the axes."""

from dtrees.explain.attributions import shap
from dtrees.explain.charts import confusion, importances, loss_curve, oob_curve, pruning_path
from dtrees.explain.curve_charts import calibration, lift, precision_recall, roc
from dtrees.explain.dependence_chart import partial_dependence
from dtrees.explain.qini_chart import qini
from dtrees.explain.survival_chart import survival
from dtrees.explain.tree_picture import tree

__all__ = [
    "calibration",
    "confusion",
    "importances",
    "lift",
    "loss_curve",
    "oob_curve",
    "partial_dependence",
    "precision_recall",
    "pruning_path",
    "qini",
    "roc",
    "shap",
    "survival",
    "tree",
]
