"""A multi-output target of numbers or of labels. A leaf holds their outputs side by side."""

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums
from dtrees.metrics.by_target import ScoresByTarget
from dtrees.metrics.class_scores import Accuracy
from dtrees.metrics.report import Metric, Report, Scores
from dtrees.runtime.adding import Each
from dtrees.table.parts import Part
from dtrees.table.target_columns import by_target
from dtrees.targets.classes import Classes
from dtrees.targets.naming import paired_names
from dtrees.targets.target import Target, TargetKind, Total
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

    kind: TargetKind
    names: list[str]
    own_kinds: Sequence[TargetKind] = ()  # for each column, if they differ in their options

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
        if target.has_classes:
            return target
        return target.of_sample(np.column_stack(list(map(np.concatenate, findings.items))))


def side_by_side(parts: list[Target], names: Sequence[str]) -> Target:
    kind: Any = MultiOutputClasses if parts[0].has_classes else MultiOutputValues
    return kind(parts, names)


def _read_each(
    readers: Sequence[Callable[[Part], Any]], chunk: Part, names: Sequence[str]
) -> list[Any]:
    """Read each column with its reader, and put the column's name in any error."""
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


class _MultiOutput(Target):
    name, code_type = "several", np.float64  # stored models have this name

    def __init__(self, parts: list[Target], names: Sequence[str]) -> None:
        self._parts, self.names, self.code_shape = parts, list(names), (len(parts),)
        self.ends = np.cumsum([part.n_outputs for part in parts])
        self.n_outputs = int(self.ends[-1])
        self.column_kinds = [kind for part in parts for kind in part.column_kinds]
        self.columns = self.prediction_columns = [f"prediction_{name}" for name in names]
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

    def with_constant(self, weights: ExactSums, deviations: ExactSums, total: Total) -> Self:
        pairs = zip(self.parts, total(self._sums_by_part).items, strict=True)
        parts = [part.with_constant(own.items[0], own.items[1], total) for part, own in pairs]
        return self.replaced(_parts=parts)

    def _sums_by_part(self, block: Block) -> Each:
        weights, sums = block.all_weights(), []
        for part, column in zip(self.parts, block.targets.T, strict=True):
            targets = column.astype(part.code_type)
            by_output = part.weights_by_output(targets, weights)[0]
            sums.append(Each([by_output, part.deviations(targets, weights)]))
        return Each(sums)

    def choose(self, outputs: Array) -> Array:
        return np.column_stack([part.choose(own) for part, own in self._with_outputs(outputs)])

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        columns = [part.decide(own, may_be_missing) for part, own in self._with_outputs(outputs)]
        are_alike = len({column.dtype.kind for column in columns}) == 1
        return np.column_stack([one if are_alike else one.astype(object) for one in columns])

    def errors(self, chosen: Array, targets: Array) -> Array:
        errors = (part.errors(chosen[:, at], targets[:, at]) for at, part in enumerate(self.parts))
        return sum(errors, np.zeros(len(targets))) / len(self.parts)

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        pairs = zip(self._with_outputs(outputs), np.ascontiguousarray(targets.T), strict=True)
        each = [part.scores(own, column, weights) for (part, own), column in pairs]
        if self.has_classes:
            each.append(Accuracy.of(self.choose(outputs) == targets, weights))
        return ScoresByTarget(self.names, list(self.metrics), Each(each))

    def for_another_pass(self, report: Report) -> Self | None:
        pairs = zip(self.names, self.parts, strict=True)
        finer = [part.for_another_pass(report["by_target"][name]) for name, part in pairs]
        parts = [new or old for new, old in zip(finer, self.parts, strict=True)]
        return self.replaced(_parts=parts) if any(finer) else None


def _as_means(metrics: dict[str, Metric]) -> dict[str, Metric]:
    return {
        name: Metric(f"{one.title}, over the targets", one.sign) for name, one in metrics.items()
    }


class MultiOutputValues(_MultiOutput):
    task, output_name, error = Values.task, Values.output_name, Values.error
    metrics: ClassVar = _as_means(Values.metrics)
    multi_output: MultiOutput

    def __init__(
        self, parts: list[Target], names: Sequence[str], stretches: Array | None = None
    ) -> None:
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
        """The sums over all targets together, which bound those of each one."""
        signed = (targets - self.multi_output.centres) * self.multi_output.stretches
        return Values().deviations(signed.ravel(), weights.repeat(len(self.parts)))

    def check(self, deviations: ExactSums) -> None:
        self.parts[0].check(deviations)


class MultiOutputClasses(_MultiOutput):
    task, output_name, error, has_classes = Classes.task, Classes.output_name, Classes.error, True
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
