"""A target of class labels. A leaf holds the share of each class."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd

from dtrees.errors import InputError, warn
from dtrees.kernels import Array, ExactSums
from dtrees.messages import Wording, listing
from dtrees.metrics.class_scores import ClassSums
from dtrees.metrics.report import UNSETTLED, Metric, Report
from dtrees.table.columns import Kind, as_series, kind_of, missing_in
from dtrees.table.parts import Part
from dtrees.table.roles import TARGET, read_weights, refuse_extremes, refuse_missing
from dtrees.table.survey.advice import lookalikes
from dtrees.targets.positive import LabelCounts, chosen_positive, default_positive
from dtrees.targets.target import Recoding, Target, Total
from dtrees.tree import Block
from dtrees.tree.split.criteria import ENTROPY, GINI, MISCLASSIFICATION

_MAX_CLASSES = 4096
_REGRESSOR = Wording("a regressor", "--task regression")


@dataclass(frozen=True)
class _Found:
    labels: Array
    intervals: dict[str, pd.Interval]  # by their names, if the labels are such
    counts: LabelCounts = field(default_factory=LabelCounts)

    def __add__(self, other: "_Found") -> "_Found":
        labels, intervals = _merge(self.labels, other.labels), self.intervals | other.intervals
        return _Found(labels, intervals, self.counts + other.counts)


class Classes(Target):
    name, task, output_name = "classes", "classification", "probabilities"
    code_type, error, has_classes = np.uint16, MISCLASSIFICATION, True
    criteria: ClassVar = {
        "gini": GINI,
        **dict.fromkeys(["entropy", "log_loss"], ENTROPY),
        "misclassification": MISCLASSIFICATION,
    }
    metrics: ClassVar = {
        "score": Metric("accuracy", 1),
        "baseline": Metric("accuracy of the fit's commonest class"),
        "balanced_accuracy": Metric("balanced accuracy", 1),
        "roc_auc": Metric("ROC AUC", 1),
        "average_precision": Metric("average precision", 1),
        "log_loss": Metric("log loss", -1),
        "baseline_log_loss": Metric("log loss of the fit's class shares"),
        "brier": Metric("Brier score", -1),
    }

    def __init__(self, labels: Array, intervals: pd.IntervalIndex | None = None) -> None:
        """If the classes are intervals, as from `pandas.cut`, the labels are their names."""
        self.labels, self.column_kinds = labels, [kind_of(pd.Series(labels), TARGET)]
        self.intervals = intervals
        self.classes = labels if intervals is None else np.array(intervals, object)
        plain = pd.BooleanDtype() if labels.dtype == bool else pd.StringDtype()
        self.label_type = plain if intervals is None else intervals.dtype
        self.n_outputs = self.n_pure = len(labels)
        self.columns = [f"proba_{label}" for label in labels.tolist()]
        self.positive = 1 if len(labels) == 2 else None
        self._edges: Mapping[int, Array] = {}  # for each class, those of its `Ranks`

    @property
    def positive_class(self) -> Any:
        return None if self.positive is None else self.classes.tolist()[self.positive]

    @staticmethod
    def survey(chunk: Part, sampled: Array) -> _Found:
        indices, found = _read_labels(chunk)
        counts = LabelCounts.of(found.labels, indices, read_weights(chunk))
        return _Found(_merge(np.empty(0), found.labels), found.intervals, counts)

    @classmethod
    def of(cls, findings: _Found) -> Self:
        labels = findings.labels.tolist()
        for advice in lookalikes("the target", labels):
            warn(advice)
        intervals = None
        if findings.intervals.keys() == set(labels):
            intervals = pd.IntervalIndex([findings.intervals[name] for name in labels])
        positive = default_positive(findings.labels, findings.counts)
        return cls(findings.labels, intervals).replaced(positive=positive)

    def of_blocks(self, training: Total, scored: Total) -> Recoding | None:
        """Drop the classes that only later periods have.

        If two are left, neither is positive, so that the metrics mean the same in every fold.
        """
        if self.n_outputs <= 2:
            return None
        is_kept = training(self._count) + scored(self._count) > 0
        if not 2 <= is_kept.sum() < self.n_outputs:
            return None
        intervals = None if self.intervals is None else self.intervals[is_kept]
        own = Classes(self.labels[is_kept], intervals).replaced(positive=None)
        codes = np.append(is_kept.cumsum() - 1, own.n_outputs).astype(own.code_type)
        return Recoding(own, codes.take)

    def _count(self, block: Block) -> Array:
        return np.bincount(block.targets, minlength=self.n_outputs)[: self.n_outputs]

    def strata(self, targets: Array) -> Array:
        return targets

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        indices, found = _read_labels(chunk)
        known = {label: index for index, label in enumerate(self.labels.tolist())}
        by_index = [known.get(label, len(known)) for label in found.labels.tolist()]
        unknown = found.labels[np.equal(by_index, len(known))].tolist()
        return np.array([*by_index, 0], np.uint16)[indices], unknown

    def weights_by_output(self, targets: Array, weights: Array) -> tuple[ExactSums, Array]:
        heaviest = np.zeros(self.n_outputs)
        np.maximum.at(heaviest, targets, weights)
        return ExactSums.by_label(targets, weights, self.n_outputs), heaviest

    def with_constant(self, weights: ExactSums, deviations: ExactSums, total: Total) -> Self:
        by_class = weights.fractions()
        whole = sum(by_class)
        return self.replaced(constant=np.array([float(weight / whole) for weight in by_class]))

    def choose(self, outputs: Array) -> Array:
        if self.threshold is None or (positive := self.positive) is None:
            return outputs.argmax(axis=1)
        return np.where(outputs[:, positive] >= self.threshold, positive, 1 - positive)

    def with_threshold(self, threshold: float | None) -> Self:
        """A fold that lacks the rare class needs none."""
        if threshold is not None and self.n_outputs > 2:
            raise InputError(
                f"A threshold needs two classes, and the target has {self.n_outputs:,}. Leave it "
                "out, or join the other classes into one."
            )
        is_used = threshold is not None and self.positive is not None
        return self.replaced(threshold=float(cast(float, threshold)) if is_used else None)

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        if not may_be_missing:
            return self.classes[self.choose(outputs)]
        fits_a_float = self.labels.dtype.kind in "fiu" and np.abs(self.labels).max() <= 2**53
        labels = self.classes.astype(float if fits_a_float else object)[self.choose(outputs)]
        labels[np.isnan(outputs[:, 0])] = np.nan
        return labels

    def errors(self, chosen: Array, targets: Array) -> Array:
        return chosen != targets

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> ClassSums:
        learnt = self.positive, self.constant, self._edges, self.threshold
        return ClassSums.of(outputs, targets, weights, *learnt)

    def for_another_pass(self, report: Report) -> Self | None:
        if UNSETTLED not in report:
            return None
        return self.replaced(_edges={**self._edges, **report[UNSETTLED]})


@dataclass(frozen=True)
class ClassesWith:
    """The kind of a target whose positive class or threshold the user gives."""

    positive: Any
    threshold: float | None = None
    metrics: ClassVar = Classes.metrics
    survey = staticmethod(Classes.survey)

    def of(self, findings: _Found) -> Classes:
        target = Classes.of(findings)
        if self.positive is not None:
            target = target.replaced(positive=chosen_positive(target.labels, self.positive))
        return target.with_threshold(self.threshold)


def _read_labels(chunk: Part) -> tuple[Array, _Found]:
    """Each row's index among the distinct labels, or -1 if it has none, and those labels."""
    values, column = chunk.target, as_series(chunk.target)
    refuse_missing(is_missing := missing_in(column), chunk, TARGET)
    try:
        kind = kind_of(column, TARGET)
    except TypeError as error:
        raise InputError(f"Unknown label type. {error}") from None
    if kind not in (Kind.EMPTY, Kind.NUMBER, Kind.BOOLEAN, Kind.TEXT):
        raise InputError(f"Unknown label type: {kind.plural}. Convert the target with astype(str).")
    indices, distinct = pd.factorize(column.mask(is_missing) if is_missing.any() else column)
    if kind == Kind.TEXT:
        if isinstance(distinct[0], bytes):
            raise InputError("Unknown label type: bytes. Decode the target, as with str.decode.")
        is_fixed_width = isinstance(values, np.ndarray) and values.dtype.kind == "U"
        named = [(str(label), label) for label in distinct.tolist()]
        labels = np.array([name for name, _ in named], values.dtype if is_fixed_width else object)
        intervals = {name: label for name, label in named if isinstance(label, pd.Interval)}
        return indices, _Found(labels, intervals)
    labels = np.asarray(distinct)
    if labels.dtype == object:
        labels = pd.to_numeric(labels)
    if labels.dtype.kind == "f":
        refuse_extremes(np.append(labels, 0)[indices], chunk, TARGET, by_weight=False)
        if (fractions := labels[labels != np.floor(labels)]).size:
            raise InputError(
                f"Unknown label type: continuous. The target has values such as {fractions[0]:g}. "
                "Use " + _REGRESSOR + ", or convert the target to text if these are classes."
            )
    return indices, _Found(labels, {})


def _merge(first: Array, second: Array) -> Array:
    """The sorted labels that either holds."""
    if not len(first) or not len(second):
        classes = np.unique(first if len(first) else second)
    elif (first.dtype.kind in "OU") != (second.dtype.kind in "OU"):
        examples = listing(first[:1].tolist() + second[:1].tolist())
        raise InputError(f"The target mixes text and numbers: {examples}. Convert it to one type.")
    else:
        classes = np.union1d(first, second)
    if len(classes) > _MAX_CLASSES:
        raise InputError(
            f"The target has more than {_MAX_CLASSES:,} distinct values, the limit for classes. "
            "If it is continuous, use " + _REGRESSOR + "; else join the rare classes."
        )
    return classes
