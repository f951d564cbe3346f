"""The public functions that take a fitted estimator."""

from typing import Any

from dtrees.errors import InputTypeError
from dtrees.estimators.base import TreeEstimator
from dtrees.model.exports import onnx_export, treelite_export
from dtrees.targets.target import Report
from dtrees.training.scoring import evaluation


def evaluate(model: Any, X: Any, y: Any) -> Report:
    """The figures of `oob_report_`, on other rows. Nothing per row reaches the client."""
    estimator = checked(model)
    with estimator._runner() as runner:
        report = evaluation.evaluate(estimator._model, estimator._source(X, y), runner)
    return estimator._model.target.labelled(report)


def to_treelite(model: Any) -> Any:
    """The model as a `treelite.Model`. `docs/export.md` describes its input."""
    return treelite_export.build(checked(model)._model)


def to_onnx(model: Any) -> Any:
    """The model as an `onnx.ModelProto`. `docs/export.md` describes its input."""
    return onnx_export.build(checked(model)._model)


def checked(model: Any) -> TreeEstimator:
    if not isinstance(model, TreeEstimator):
        raise InputTypeError(
            f"Expected a fitted dtrees estimator, got a {type(model).__name__}. "
            "Take it out of its pipeline, or read its file with dtrees.load."
        )
    return model
