"""A classifier's figures, from counts that add up alike for any partitioning."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.runtime.adding import Additive
from dtrees.targets.class_counts import THRESHOLDS, count_classes, middles_of_bins
from dtrees.targets.curves import Curve
from dtrees.targets.target import Report

_MOST_CURVES = 8


@dataclass(frozen=True)
class ClassSums(Additive):
    confusion: Array  # [true, predicted], with a last row for labels that the model lacks
    histograms: Array  # [class, whether a row has it, bin of its probability]
    by_threshold: Array  # [whether a row has the last class, thresholds that it reaches]
    log_loss: ExactSums

    @staticmethod
    def of(outputs: Array, targets: Array, weights: Array | None = None) -> "ClassSums":
        confusion, histograms, by_threshold, log_loss = count_classes(outputs, targets, weights)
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

    def curves(self) -> list[tuple[int, Curve]]:
        """Of two classes the second's, and else those of the commonest, each against the rest."""
        n_classes, _, n_bins = self.histograms.shape
        ranked = np.argsort(-self.confusion.sum(axis=1)[:n_classes], kind="stable")
        chosen, middles = (
            np.sort(ranked[:_MOST_CURVES])[int(n_classes == 2) :],
            middles_of_bins(n_bins),
        )
        return [
            (int(label), Curve.of(counts.sum(axis=0), counts[1], middles))
            for label, counts in zip(chosen, self.histograms[chosen], strict=True)
            if counts.any(axis=1).all()
        ]


@dataclass(frozen=True)
class Accuracy(Additive):
    sums: ExactSums  # the weight of all rows, and of those that are right

    def figures(self) -> Report:
        weight, right = self.sums.fractions()
        return {"score": _ratio(right, weight)}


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
