"""A label for a target. A leaf holds the share of each class."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dtrees.errors import InputError, warn
from dtrees.kernels import Array, ExactSums
from dtrees.kernels.portable_math import LN_2, logarithms
from dtrees.messages import Wording, listing
from dtrees.metrics.class_scores import Accuracy, ClassSums
from dtrees.metrics.curves import Curve
from dtrees.metrics.report import UNSETTLED, Metric, Report
from dtrees.table.columns import Kind, as_series, kind_of, missing_in
from dtrees.table.parts import Part
from dtrees.table.roles import TARGET, read_weights, refuse_extremes, refuse_missing
from dtrees.table.survey.advice import lookalikes
from dtrees.targets.naming import paired_names
from dtrees.targets.positive import LabelCounts, chosen_positive, default_positive
from dtrees.targets.target import Target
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
    name, task, output_name, chart = "classes", "classification", "probabilities", "confusion"
    code_type, error, centre = np.uint16, MISCLASSIFICATION, 0.0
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
        """Intervals, as from `pandas.cut`, have their names for labels."""
        self.labels, self.column_kind = labels, kind_of(pd.Series(labels), TARGET)
        self.intervals, self.n_outputs = intervals, len(labels)
        self.classes = labels if intervals is None else np.array(intervals, object)
        self.label_type = pd.StringDtype() if intervals is None else intervals.dtype
        self.n_sums = self.n_pure = len(labels)
        self.columns = [f"proba_{label}" for label in labels.tolist()]
        self.positive = 1 if len(labels) == 2 else None
        self._edges: Mapping[int, Array] = {}  # by class, of the bins of its probability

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

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        return ExactSums.zeros(3)

    def with_constant(
        self, weights: ExactSums, deviations: ExactSums, total: Callable[..., Any]
    ) -> Self:
        by_class = weights.fractions()
        whole = sum(by_class)
        return self.replaced(constant=np.array([float(weight / whole) for weight in by_class]))

    def impurity(self, criterion: int, weights: Array, total: Callable[..., Any]) -> float:
        shares = weights[weights > 0] / math.fsum(weights)
        if criterion == ENTROPY:
            return -math.fsum(shares * logarithms(shares)) / LN_2
        return 1 - (math.fsum(shares * shares) if criterion == GINI else shares.max())

    def choose(self, outputs: Array) -> Array:
        return outputs.argmax(axis=1)

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        if not may_be_missing:
            return self.classes[self.choose(outputs)]
        fits_a_float = self.labels.dtype.kind in "fiu" and np.abs(self.labels).max() <= 2**53
        labels = self.classes.astype(float if fits_a_float else object)[self.choose(outputs)]
        labels[np.isnan(outputs[:, 0])] = np.nan
        return labels

    def by_output(self, values: Array) -> Array:
        return values

    def for_each_output(self, names: list[str]) -> list[str]:
        return paired_names((label, name) for label in self.labels.tolist() for name in names)

    def in_words(self, outputs: Array) -> tuple[str, str]:
        return str(self.labels[outputs.argmax()]), f" ({outputs.max():.0%})"

    def impurities(
        self, criterion: str, outputs: Array, variances: Callable[[], Array]
    ) -> tuple[str, Array]:
        if self.criteria[criterion] == ENTROPY:
            bits = np.log2(1 / np.where(outputs > 0, outputs, 1))
            return "entropy", (outputs * bits).sum(axis=1)
        if self.criteria[criterion] == GINI:
            return "gini", (outputs * (1 - outputs)).sum(axis=1)
        return "error rate", 1 - outputs.max(axis=1)

    def errors(self, chosen: Array, targets: Array) -> Array:
        return chosen != targets

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> ClassSums:
        return ClassSums.of(self, outputs, targets, weights, self._edges)

    def weighted_score(self, outputs: Array, block: Block) -> Accuracy:
        weights = block.all_weights()
        return Accuracy(ExactSums.of(weights, weights[self.choose(outputs) == block.targets]))

    def for_another_pass(self, report: Report) -> Self | None:
        if UNSETTLED not in report:
            return None
        return self.replaced(_edges={**self._edges, **report[UNSETTLED]})

    def curves(self, scores: ClassSums) -> list[tuple[int, Curve]]:
        return scores.curves()

    def in_units(self, report: Report, unit: float) -> Report:
        counts = ("rows_by_class", "confusion_matrix")
        return report | {name: (np.array(report[name]) / unit).tolist() for name in counts}

    def labelled(self, report: Report) -> Report:
        labels, by_class = self.labels.tolist(), ("rows_by_class", "precision", "recall")
        report = report | {name: dict(zip(labels, report[name], strict=True)) for name in by_class}
        return report | {"positive": None if self.positive is None else labels[self.positive]}


@dataclass(frozen=True)
class ClassesWith:
    """The kind of a target whose positive class the user names."""

    positive: Any

    @property
    def metrics(self) -> dict[str, Metric]:
        return Classes.metrics

    def survey(self, chunk: Part, sampled: Array) -> _Found:
        return Classes.survey(chunk, sampled)

    def of(self, findings: _Found) -> Classes:
        target = Classes.of(findings)
        return target.replaced(positive=chosen_positive(target.labels, self.positive))


def _read_labels(chunk: Part) -> tuple[Array, _Found]:
    """Each row's index into the distinct labels, or -1 for a gap that weighs nothing, and those."""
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
