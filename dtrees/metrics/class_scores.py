"""A classifier's metrics, from counts that are the same for any partitioning."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np

from dtrees.kernels import Array, ExactSums, logarithms
from dtrees.metrics.class_counts import SMALLEST_PROBABILITY, THRESHOLDS, count_classes
from dtrees.metrics.curves import Curve
from dtrees.metrics.ranks import Ranks, at_least, finer_edges
from dtrees.metrics.report import UNSETTLED, Report, Scores
from dtrees.runtime.adding import Additive

_MOST_CURVES = 8
_BINS_IN_ALL = 2**19  # with fewer, 100 classes often need a second pass


@dataclass(frozen=True)
class ClassSums:
    confusion: Array  # [true, predicted], with a last row for labels that the model lacks
    by_threshold: Array  # [whether a row has the positive class, thresholds that it reaches]
    losses: ExactSums  # the log loss, and the squared errors of all probabilities
    ranks: dict[int, Ranks]  # by class; only the positive one's, if there is one
    training_shares: Array | None
    has_positive: bool
    threshold: float | None = None

    @staticmethod
    def of(
        outputs: Array,
        targets: Array,
        weights: Array | None,
        positive: int | None,
        training_shares: Array | None,
        edges: Mapping[int, Array],
        threshold: float | None = None,
    ) -> "ClassSums":
        """`edges` are those of the bins, for the classes whose bins an earlier pass chose."""
        counts = count_classes(outputs, targets, positive or 0, weights, threshold)
        if weights is not None:
            outputs, targets, weights = (one[weights > 0] for one in (outputs, targets, weights))
            weights = weights.astype(np.int64)
        ranked = range(outputs.shape[1]) if positive is None else [positive]
        most_bins = max(2**8, min(2**15, _BINS_IN_ALL // len(ranked)))
        ranks = {
            at: Ranks.of(outputs[:, at], targets == at, weights, most_bins, edges.get(at))
            for at in ranked
        }
        sums = counts.confusion, counts.by_threshold, ExactSums(counts.losses)
        return ClassSums(*sums, ranks, training_shares, positive is not None, threshold)

    def __add__(self, other: "ClassSums") -> "ClassSums":
        return replace(
            self,
            confusion=self.confusion + other.confusion,
            by_threshold=self.by_threshold + other.by_threshold,
            losses=self.losses + other.losses,
            ranks={label: own + other.ranks[label] for label, own in self.ranks.items()},
        )

    def __sizeof__(self) -> int:
        return self.confusion.nbytes + sum(one.__sizeof__() for one in self.ranks.values())

    def metrics(self) -> Report:
        """A metric that the rows do not define is None. Those with a value by class are lists."""
        n_rows, n_classes = int(self.confusion.sum()), self.confusion.shape[1]
        right, rows_by_class = self.confusion.diagonal(), self.confusion.sum(axis=1)[:n_classes]
        recall, (log_loss, squares) = _ratios(right, rows_by_class), self.losses.floats()
        ranked = [one for one in self.ranks.values() if one.is_defined]
        baseline, baseline_log_loss = self._baselines()
        metrics = {
            "score": _ratio(right.sum(), n_rows),
            "baseline": baseline,
            "rows_by_class": rows_by_class.tolist(),
            "confusion_matrix": self.confusion[:n_classes].tolist(),
            "precision": _ratios(right, self.confusion.sum(axis=0)),
            "recall": recall,
            "balanced_accuracy": _mean([share for share in recall if share is not None]),
            "log_loss": _ratio(log_loss, n_rows),
            "baseline_log_loss": baseline_log_loss,
            "brier": _ratio(squares, n_rows * (1 + self.has_positive)),  # as in scikit-learn
            "roc_auc": _mean([one.roc_auc() for one in ranked]),
            "average_precision": _mean([one.average_precision() for one in ranked]),
        }
        if self.has_positive:
            others, positives = at_least(self.by_threshold)
            metrics["thresholds"] = {
                "threshold": THRESHOLDS.tolist(),
                "precision": _ratios(positives[1:], positives[1:] + others[1:]),
                "recall": [_ratio(found, positives[0]) for found in positives[1:]],
            }
        if self.threshold is not None:
            metrics["threshold"] = self.threshold
        finer = finer_edges(self.ranks)
        return metrics | ({UNSETTLED: finer} if finer else {})

    def _baselines(self) -> tuple[float | None, float | None]:
        """The accuracy and log loss of giving every row the shares of the training rows."""
        if (shares := self.training_shares) is None:
            return None, None
        counts = self.confusion.sum(axis=1)
        losses = -logarithms(np.maximum(np.append(shares, 0), SMALLEST_PROBABILITY))
        n_rows = int(counts.sum())
        return _ratio(counts[shares.argmax()], n_rows), _ratio(math.fsum(counts * losses), n_rows)

    def curves(self) -> list[tuple[int, Curve]]:
        """The positive class's curve, or else those of the commonest classes against the rest."""
        counts = self.confusion.sum(axis=1)
        chosen = sorted(sorted(self.ranks, key=lambda label: -counts[label])[:_MOST_CURVES])
        return [(at, self.ranks[at].curve()) for at in chosen if self.ranks[at].is_defined]


@dataclass(frozen=True)
class Accuracy(Additive):
    sums: ExactSums  # the weight of all rows, and of those that are right

    @staticmethod
    def of(is_right: Array, weights: Array | None) -> "Accuracy":
        """`is_right` is [row, target]. A row is right if all of its targets are."""
        weights = np.ones(len(is_right)) if weights is None else weights
        return Accuracy(ExactSums.of(weights, weights[is_right.all(axis=1)]))

    def metrics(self) -> Report:
        weight, right = self.sums.fractions()
        return {"score": _ratio(right, weight)}


def curves_in(scores: Scores) -> list[tuple[int, Curve]]:
    """The curves by class, if these sums hold any."""
    return scores.curves() if isinstance(scores, ClassSums) else []


def stored_curves(scores: Scores) -> dict[str, list[list[Any]]]:
    """The curves as an entry among the attributes of a fit."""
    return {"curves": [[output, *curve] for output, curve in curves_in(scores)]}


def _ratio(part: float | Fraction, whole: float | Fraction) -> float | None:
    return float(part / whole) if whole else None


def _ratios(parts: Array, wholes: Array) -> list[float | None]:
    return [_ratio(part, whole) for part, whole in zip(parts, wholes, strict=True)]


def _mean(values: list[float]) -> float | None:
    return _ratio(math.fsum(values), len(values))
