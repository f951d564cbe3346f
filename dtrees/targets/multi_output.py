"""Several numbers, or several labels, for a target. A leaf holds their outputs side by side."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums
from dtrees.metrics.class_scores import Accuracy
from dtrees.metrics.report import Metric, Report, Scores
from dtrees.runtime.adding import Each
from dtrees.table.parts import Part
from dtrees.table.target_columns import by_target
from dtrees.targets.classes import Classes
from dtrees.targets.naming import paired_names
from dtrees.targets.target import Target
from dtrees.targets.values import Values
from dtrees.tree import Block
from dtrees.tree.multi_output import MultiOutput
from dtrees.tree.split import criteria

_MOST_TARGETS, _MOST_OUTPUTS = 1024, 4096
_MOST_DOUBLINGS = 200  # of a stretch, whose square must stay finite
_CRITERIA = {
    **dict.fromkeys((criteria.SQUARED_ERROR, criteria.GINI), criteria.MULTI_SQUARED_ERROR),
    criteria.ENTROPY: criteria.MULTI_ENTROPY,
    criteria.POISSON: criteria.MULTI_POISSON,
}


@dataclass(frozen=True)
class MultiOutputOf:
    """The kind of a target that has these columns, each of one `kind`."""

    kind: Any
    names: list[str]
    own_kinds: Sequence[Any] = ()  # for each column, if they differ in their options

    def __post_init__(self) -> None:
        if len(self.names) > _MOST_TARGETS:
            raise InputError(
                f"y has {len(self.names):,} columns, and the limit is {_MOST_TARGETS:,} targets. "
                "If its rows and columns are swapped, transpose it; else fit them in groups."
            )

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.kind.metrics

    def survey(self, chunk: Part, sampled: Array) -> Each:
        survey = functools.partial(self.kind.survey, sampled=sampled)
        return Each(_read_each([survey] * len(self.names), chunk, self.names))

    def of(self, findings: Each) -> Target:
        kinds = self.own_kinds or [self.kind] * len(self.names)
        parts = [kind.of(found) for kind, found in zip(kinds, findings.items, strict=True)]
        target = side_by_side(parts, self.names)
        if target.n_outputs > _MOST_OUTPUTS:
            raise InputError(
                f"The targets have {target.n_outputs:,} classes in all, and the limit is "
                f"{_MOST_OUTPUTS:,}. Join the rare classes, or fit the targets in groups."
            )
        if isinstance(target, MultiOutputValues):
            return target.of_sample(np.column_stack(list(map(np.concatenate, findings.items))))
        return target


def side_by_side(parts: list[Target], names: Sequence[str]) -> Target:
    kind: Any = MultiOutputClasses if isinstance(parts[0], Classes) else MultiOutputValues
    return kind(parts, names)


def _read_each(readers: list[Any], chunk: Part, names: Sequence[str]) -> list[Any]:
    """An error names its column."""
    results = []
    for read, own, name in zip(readers, by_target(chunk, list(names)), names, strict=True):
        try:
            results.append(read(own))
        except InputError as error:
            prefix, bad = f"Column {name!r}: ", getattr(error, "bad_rows", None)
            if bad is not None:
                raise bad._replace(problem=prefix + bad.problem).error() from None
            raise InputError(prefix + error.args[0]) from None
    return results


@dataclass(frozen=True)
class _ScoresByTarget:
    names: Sequence[str]
    each: Each
    of_whole_rows: Each  # any scores that need all of a row's targets

    def __add__(self, other: "_ScoresByTarget") -> "_ScoresByTarget":
        rows = self.of_whole_rows + other.of_whole_rows
        return _ScoresByTarget(self.names, self.each + other.each, rows)

    def metrics(self) -> Report:
        """The means of the targets' single figures, and all of theirs in `by_target`."""
        reports, result = [scores.metrics() for scores in self.each.items], dict[str, Any]()
        for name in (Classes.metrics | Values.metrics).keys() & reports[0].keys():
            known = [report[name] for report in reports if report[name] is not None]
            result[name] = math.fsum(known) / len(known) if known else None
        result = {name: result[name] for name in reports[0] if name in result}
        for scores in self.of_whole_rows.items:
            result |= {"baseline": None} | scores.metrics()
        return result | {"by_target": dict(zip(self.names, reports, strict=True))}


class _MultiOutput(Target):
    name, code_type, centre, n_pure, chart = "several", np.float64, 0.0, 0, ""

    def __init__(self, parts: list[Target], names: Sequence[str]) -> None:
        self._parts, self.names, self.code_shape = parts, list(names), (len(parts),)
        self.ends = np.cumsum([part.n_outputs for part in parts])
        self.n_outputs, self.n_sums, self.labels = (
            int(self.ends[-1]),
            int(self.ends[-1]) + 1,
            np.empty(0),
        )
        self.columns = self.prediction_columns = [f"prediction_{name}" for name in names]
        self.label_type: Any = None
        own = parts[0].criteria.items()
        vars(self)["criteria"] = {name: _CRITERIA[one] for name, one in own if one in _CRITERIA}

    @property
    def parts(self) -> list[Target]:
        return self._parts

    def _with_outputs(self, outputs: Array) -> Iterator[tuple[Target, Array]]:
        pieces = np.split(outputs, self.ends[:-1], axis=-1)
        return zip(self.parts, map(np.ascontiguousarray, pieces), strict=True)

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        found = _read_each([part.encode for part in self.parts], chunk, self.names)
        targets = np.column_stack([column for column, _ in found]).astype(np.float64)
        return targets, [label for _, unknown in found for label in unknown]

    def are_unknown(self, targets: Array) -> Array:
        return (targets == [part.n_outputs for part in self.parts]).any(axis=1)

    def weights_by_output(self, targets: Array, weights: Array) -> tuple[ExactSums, Array]:
        return ExactSums.of(weights), weights.max(initial=0, keepdims=True)

    def with_constant(
        self, weights: ExactSums, deviations: ExactSums, total: Callable[..., Any]
    ) -> Self:
        pairs = zip(self.parts, total(self._sums_by_part).items, strict=True)
        parts = [part.with_constant(own.items[0], own.items[1], total) for part, own in pairs]
        return self.replaced(_parts=parts)

    def _sums_by_part(self, block: Block) -> Each:
        weights, sums = block.all_weights(), []
        for index, part in enumerate(self.parts):
            own = _column_of(block, index, part).targets
            sums.append(
                Each([part.weights_by_output(own, weights)[0], part.deviations(own, weights)])
            )
        return Each(sums)

    def impurity(self, criterion: int, weights: Array, total: Callable[..., Any]) -> float:
        name = next(name for name, one in self.criteria.items() if one == criterion)
        impurities = []
        for index, part in enumerate(self.parts):
            own = functools.partial(total, _of_column, index, part)
            by_output = own(functools.partial(_weights_by_output, part)).floats()
            impurities.append(part.impurity(part.criteria[name], by_output, own))
        return math.fsum(impurities) / len(impurities)

    def choose(self, outputs: Array) -> Array:
        return np.column_stack([part.choose(own) for part, own in self._with_outputs(outputs)])

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        columns = [part.decide(own, may_be_missing) for part, own in self._with_outputs(outputs)]
        are_alike = len({column.dtype.kind for column in columns}) == 1
        return np.column_stack([one if are_alike else one.astype(object) for one in columns])

    def by_output(self, values: Array) -> Array:
        return values

    def for_each_output(self, names: list[str]) -> list[str]:
        pairs = zip(self.names, self.parts, strict=True)
        return paired_names(
            (target, name) for target, part in pairs for name in part.for_each_output(names)
        )

    def in_words(self, outputs: Array) -> tuple[str, str]:
        return ", ".join(part.in_words(own)[0] for part, own in self._with_outputs(outputs)), ""

    def impurities(
        self, criterion: str, outputs: Array, variances: Callable[[], Array]
    ) -> tuple[str, Array]:
        found = [
            part.impurities(criterion, own, variances) for part, own in self._with_outputs(outputs)
        ]
        return found[0][0], np.mean([impurities for _, impurities in found], axis=0)

    def errors(self, chosen: Array, targets: Array) -> Array:
        errors = (part.errors(chosen[:, at], targets[:, at]) for at, part in enumerate(self.parts))
        return sum(errors, np.zeros(len(targets))) / len(self.parts)

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        pairs = zip(self._with_outputs(outputs), np.ascontiguousarray(targets.T), strict=True)
        each = [part.scores(own, column, weights) for (part, own), column in pairs]
        weights = np.ones(len(targets)) if weights is None else weights
        return _ScoresByTarget(
            self.names, Each(each), self._of_whole_rows(outputs, targets, weights)
        )

    def weighted_score(self, outputs: Array, block: Block) -> Scores:
        pairs = enumerate(self._with_outputs(outputs))
        each = [part.weighted_score(own, _column_of(block, at, part)) for at, (part, own) in pairs]
        rows = self._of_whole_rows(outputs, block.targets, block.all_weights())
        return _ScoresByTarget(self.names, Each(each), rows)

    def _of_whole_rows(self, outputs: Array, targets: Array, weights: Array) -> Each:
        return Each([])

    def for_another_pass(self, report: Report) -> Self | None:
        pairs = zip(self.names, self.parts, strict=True)
        finer = [part.for_another_pass(report["by_target"][name]) for name, part in pairs]
        parts = [new or old for new, old in zip(finer, self.parts, strict=True)]
        return self.replaced(_parts=parts) if any(finer) else None

    def in_units(self, report: Report, unit: float) -> Report:
        return self._for_each(report, lambda part, own: part.in_units(own, unit))

    def labelled(self, report: Report) -> Report:
        return self._for_each(report, lambda part, own: part.labelled(own))

    def _for_each(self, report: Report, change: Callable[[Target, Report], Report]) -> Report:
        pairs = zip(self.names, self.parts, strict=True)
        own = report["by_target"]
        return report | {"by_target": {name: change(part, own[name]) for name, part in pairs}}


def _column_of(block: Block, index: int, part: Target) -> Block:
    return replace(block, targets=block.targets[:, index].astype(part.code_type))


def _of_column(block: Block, index: int, part: Target, function: Callable[[Block], Any]) -> Any:
    return function(_column_of(block, index, part))


def _weights_by_output(part: Target, block: Block) -> ExactSums:
    return part.weights_by_output(block.targets, block.all_weights())[0]


def _as_means(metrics: dict[str, Metric]) -> dict[str, Metric]:
    return {
        name: Metric(f"{one.title}, over the targets", one.sign) for name, one in metrics.items()
    }


class MultiOutputValues(_MultiOutput):
    task, output_name, error = Values.task, Values.output_name, Values.error
    metrics: ClassVar = _as_means(Values.metrics)
    multi_output: MultiOutput

    def __init__(self, parts: list[Target], names: Sequence[str], stretches: Any = None) -> None:
        super().__init__(parts, names)
        stretches = np.ones(len(parts)) if stretches is None else stretches
        self.multi_output = MultiOutput.of_numbers(
            np.array([part.zero for part in parts]), stretches
        )

    def of_sample(self, targets: Array) -> Self:
        parts = [part.of_sample(own) for part, own in zip(self.parts, targets.T, strict=True)]
        reaches = np.abs(targets - [part.zero for part in parts]).max(axis=0)
        doublings = (np.frexp(reaches.max())[1] - np.frexp(reaches)[1]) * (reaches > 0)
        return type(self)(parts, self.names, np.ldexp(1.0, np.minimum(doublings, _MOST_DOUBLINGS)))

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        """Of all targets together, which bounds those of each."""
        signed = (targets - self.multi_output.centres) * self.multi_output.stretches
        return Values().deviations(signed.ravel(), weights.repeat(len(self.parts)))

    def check(self, deviations: ExactSums) -> None:
        self.parts[0].check(deviations)

    def check_squares(self, reach: float, purpose: str) -> None:
        self.parts[0].check_squares(reach, purpose)


class MultiOutputClasses(_MultiOutput):
    task, output_name, error = Classes.task, Classes.output_name, Classes.error
    metrics: ClassVar = _as_means(Classes.metrics) | {
        "score": Metric("share of rows with every label right", 1)
    }

    def __init__(self, parts: list[Target], names: Sequence[str]) -> None:
        super().__init__(parts, names)
        self.multi_output = MultiOutput.of_labels([part.n_outputs for part in parts])
        pairs = zip(names, parts, strict=True)
        outputs = ((name, label) for name, part in pairs for label in part.labels.tolist())
        self.columns = [f"proba_{name}" for name in paired_names(outputs)]
        types = (
            part.label_type if part.labels.dtype.kind in "OU" else pd.array(part.labels).dtype
            for part in parts
        )
        self.label_type = dict(zip(self.prediction_columns or (), types, strict=True))

    def strata(self, targets: Array) -> Array:
        """The first target's classes."""
        return targets[:, 0].astype(np.uint16)

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        return ExactSums.zeros(3)

    def _of_whole_rows(self, outputs: Array, targets: Array, weights: Array) -> Each:
        is_right = (self.choose(outputs) == targets).all(axis=1)
        return Each([Accuracy(ExactSums.of(weights, weights[is_right]))])
