"""Scores from tallies of rows. Tallies are exact, so they add up alike for any partitioning."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.kernels.exact import ExactSums
from dtrees.runtime.adding import Additive
from dtrees.targets.class_counts import THRESHOLDS, count_classes

Report = dict[str, Any]
_BY_CLASS = ("rows_by_class", "precision", "recall")


@dataclass(frozen=True)
class ErrorSums(Additive):
    """A regression's sums: weights, squared and absolute errors, targets, squares, errors."""

    sums: ExactSums

    @staticmethod
    def of(
        outputs: Array, targets: Array, centre: float, weights: Array | None = None
    ) -> "ErrorSums":
        weights = np.ones(len(targets)) if weights is None else weights
        errors, deviations = outputs[:, 0] - targets, targets - centre
        terms = (errors * errors, np.abs(errors), deviations, deviations * deviations, errors)
        return ErrorSums(ExactSums.of(weights, *(weights * term for term in terms)))

    def figures(self) -> Report:
        weight, squared, absolute, amount, squares, _ = self.sums.fractions()
        if not weight:
            return dict.fromkeys(("score", "baseline", "rmse", "mae"))
        spread = squares - amount * amount / weight
        is_constant = spread <= squares / 2**50  # what is left is the rounding of the squares
        return {
            "score": float(not squared) if is_constant else float(1 - squared / spread),
            "baseline": float(is_constant),
            "rmse": math.sqrt(squared / weight),
            "mae": float(absolute / weight),
        }

    def pinball_loss(self, quantile: float) -> float:
        weight, _, absolute, _, _, signed = self.sums.fractions()
        return float((absolute / 2 - (Fraction(quantile) - Fraction(1, 2)) * signed) / weight)


@dataclass(frozen=True)
class ClassSums(Additive):
    confusion: Array  # [true, predicted], with a last row for labels that the model lacks
    histograms: Array  # [class, whether a row has it, bin of its probability]
    by_threshold: Array  # [whether a row has the last class, thresholds that it reaches]
    log_loss: ExactSums

    @staticmethod
    def of(outputs: Array, targets: Array) -> "ClassSums":
        confusion, histograms, by_threshold, log_loss = count_classes(outputs, targets)
        return ClassSums(confusion, histograms, by_threshold, ExactSums(log_loss))

    def figures(self) -> Report:
        """A figure that the rows do not define is None. Those by class are lists."""
        n_rows, n_classes = int(self.confusion.sum()), self.confusion.shape[1]
        right, rows_by_class = self.confusion.diagonal(), self.confusion.sum(axis=1)[:n_classes]
        recall = _ratios(right, rows_by_class)
        histograms = self.histograms[1:] if n_classes == 2 else self.histograms
        ranked = [counts for counts in histograms if counts.any(axis=1).all()]
        figures = {
            "score": _ratio(right.sum(), n_rows),
            "baseline": _ratio(rows_by_class.max(), n_rows),
            "rows_by_class": rows_by_class.tolist(),
            "confusion_matrix": self.confusion[:n_classes].tolist(),
            "precision": _ratios(right, self.confusion.sum(axis=0)),
            "recall": recall,
            "balanced_accuracy": _mean([share for share in recall if share is not None]),
            "log_loss": _ratio(self.log_loss.floats()[0], n_rows),
            "roc_auc": _mean([_roc_auc(*counts) for counts in ranked]),
            "average_precision": _mean([_average_precision(*counts) for counts in ranked]),
        }
        if n_classes == 2:
            others, positives = _at_least(self.by_threshold)
            figures["thresholds"] = {
                "threshold": THRESHOLDS.tolist(),
                "precision": _ratios(positives[1:], positives[1:] + others[1:]),
                "recall": [_ratio(found, positives[0]) for found in positives[1:]],
            }
        return figures


def tally(outputs: Array, targets: Array, n_classes: int, centre: float) -> ClassSums | ErrorSums:
    return ClassSums.of(outputs, targets) if n_classes else ErrorSums.of(outputs, targets, centre)


def error_curve(loss_changes: ExactSums, newly_scored: Array) -> list[float | None]:
    """The mean loss after each tree, over the rows that had a prediction by then."""
    loss, curve = Fraction(0), []
    for change, n_rows in zip(loss_changes.fractions(), newly_scored.cumsum(), strict=True):
        loss += change
        curve.append(float(loss / int(n_rows)) if n_rows else None)
    return curve


def labelled(report: Report, classes: Array | None) -> Report:
    """The report as users see it, with the figures by class as dictionaries."""
    labels = [] if classes is None else classes.tolist()
    return {
        name: dict(zip(labels, value, strict=True)) if name in _BY_CLASS else value
        for name, value in report.items()
    }


def _at_least(counts: Array) -> Array:
    return counts[..., ::-1].cumsum(axis=-1)[..., ::-1]


def _roc_auc(others: Array, positives: Array) -> float:
    beaten = others.cumsum() - others / 2  # a tie counts half
    return math.fsum(positives * beaten) / int(positives.sum()) / int(others.sum())


def _average_precision(others: Array, positives: Array) -> float:
    precision = _at_least(positives) / np.maximum(_at_least(positives + others), 1)
    return math.fsum(positives * precision) / int(positives.sum())


def _ratio(part: Any, whole: Any) -> float | None:
    return float(part / whole) if whole else None


def _ratios(parts: Array, wholes: Array) -> list[float | None]:
    return [_ratio(part, whole) for part, whole in zip(parts, wholes, strict=True)]


def _mean(values: list[float]) -> float | None:
    return _ratio(math.fsum(values), len(values))
