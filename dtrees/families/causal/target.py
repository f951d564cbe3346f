"""An outcome with its treatment, whose one output is the treatment's effect."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums
from dtrees.messages import Wording, listing
from dtrees.metrics.report import Metric
from dtrees.runtime.adding import Each
from dtrees.table.columns import as_levels, as_series, kind_of
from dtrees.table.parts import Part
from dtrees.table.roles import finite_numbers, read_weights, refuse, refuse_missing
from dtrees.targets.target import Total
from dtrees.targets.values import Values, read_numbers

# A row's targets. Once the first two are centred, the third is its propensity, or for a dose the
# variance of that.
OUTCOME, TREATMENT, BALANCE = range(3)
_TREATMENT = Wording("treatment", "--treatment")
PROPENSITY = Wording("propensity", "--propensity")
_TREATED = Wording("treated=", "--treated")
_CODING = " Or give " + _TREATED + " the value that the treated rows have."
_SHOWN_ARMS = 4


class Given(NamedTuple):
    """What holds for all rows."""

    propensity: float | None = None
    treated: str | None = None  # the name of the treated arm


_NOTHING = Given()


class Effect(Values):
    name, task, output_name = "effect", "treatment effects", "effect"
    code_shape, error = (3,), None  # type: ignore[assignment]
    metrics: ClassVar = {
        "average_effect": Metric("average effect"),
        "average_effect_standard_error": Metric("its standard error"),
        "average_effect_low": Metric("its 95% interval, from"),
        "average_effect_high": Metric("its 95% interval, to"),
        "lowest_propensity": Metric("lowest propensity"),
        "highest_propensity": Metric("highest propensity"),
        "qini": Metric("Qini coefficient"),
        "qini_standard_error": Metric("standard error of the Qini"),
    }
    has_treatment, n_observed = True, BALANCE

    def __init__(
        self, centre: float = 0.0, is_binary: bool = True, given: Given = _NOTHING
    ) -> None:
        super().__init__(centre)
        self.is_binary, self.given = is_binary, given

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        return _read(chunk, self.given)[0], []

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        return super().deviations(targets[:, OUTCOME], weights)

    def with_constant(self, weights: ExactSums, deviations: ExactSums, total: Total) -> Self:
        return self


class Moments(Values):
    """What a leaf holds: the means of the centred treatment w and outcome y, of wy and of w²."""

    n_outputs = 4


@dataclass(frozen=True)
class _Doses:
    lowest: float
    highest: float
    is_binary: bool
    has_propensities: bool
    arms: list[str]  # the first few in order, if they have names

    def __add__(self, other: "_Doses") -> "_Doses":
        extremes = min(self.lowest, other.lowest), max(self.highest, other.highest)
        arms = sorted({*self.arms, *other.arms})[:_SHOWN_ARMS]
        return _Doses(*extremes, self.is_binary and other.is_binary, self.has_propensities, arms)


@dataclass(frozen=True)
class EffectOf:
    """The kind of an `Effect`."""

    given: Given
    metrics: ClassVar = Effect.metrics

    def survey(self, chunk: Part, sampled: Array) -> Each:
        (targets, arms), weights = _read(chunk, self.given), read_weights(chunk)
        doses = targets[weights > 0 if len(weights) else slice(None), TREATMENT]
        extremes = doses.min(initial=math.inf), doses.max(initial=-math.inf)
        is_known = self.given.propensity is not None or chunk.propensity is not None
        found = _Doses(*extremes, bool(np.isin(doses, (0, 1)).all()), is_known, arms)
        return Each([[targets[sampled, OUTCOME]], found])

    def of(self, findings: Each) -> Effect:
        (outcomes, doses), treated = findings.items, self.given.treated
        if treated is not None and (len(doses.arms) != 2 or treated not in doses.arms):
            raise InputError(
                _TREATMENT + f" must have two values, of which one is {treated!r}, but it has "
                f"{listing(doses.arms)}. Keep two arms, each in one spelling."
            )
        if doses.lowest == doses.highest:
            raise InputError(
                _TREATMENT + f" is {doses.lowest:g} in every row, so there is nothing to compare. "
                "Give rows with the treatment and without it."
            )
        if doses.has_propensities and not doses.is_binary:
            raise InputError(
                PROPENSITY + " is a chance of treatment, but this treatment is a dose, from "
                f"{doses.lowest:g} to {doses.highest:g}. Code it as 0 and 1, or leave that out."
            )
        return Effect(Values.of(outcomes).centre, doses.is_binary, self.given)


def _read(chunk: Part, given: Given) -> tuple[Array, list[str]]:
    """The targets, in which an unknown propensity is -1, and any names of arms."""
    targets = np.full((len(chunk), 3), -1.0 if given.propensity is None else given.propensity)
    targets[:, OUTCOME] = read_numbers(chunk)
    targets[:, TREATMENT], arms = _read_treatments(chunk, given.treated)
    if chunk.propensity is not None:
        targets[:, BALANCE] = chances = finite_numbers(chunk.propensity, chunk, PROPENSITY)
        problem, advice = PROPENSITY + " is outside 0 to 1", "Give each row's chance of treatment."
        refuse((chances < 0) | (chances > 1), chunk, problem, advice, values=chances)
    return targets, arms


def _read_treatments(chunk: Part, treated: str | None) -> tuple[Array, list[str]]:
    column, weights = as_series(chunk.treatment), read_weights(chunk)
    if treated is None:
        doses = finite_numbers(column, chunk, _TREATMENT, _CODING)
        if isinstance(column.dtype, pd.CategoricalDtype):
            problem = _TREATMENT + " is categorical, and has a value other than 0 and 1"
            advice = "Convert a dose to numbers." + _CODING
            refuse(~np.isin(doses, (0, 1)), chunk, problem, advice, values=doses)
        return doses, []
    indices, names = as_levels(column, kind_of(column, _TREATMENT))
    refuse_missing(indices < 0, chunk, _TREATMENT)
    used = np.unique(indices[weights > 0] if len(weights) else indices).tolist()
    is_treated = np.array([name == treated for name in [*names, None]])[indices]
    return is_treated, sorted(names[index] for index in used)[:_SHOWN_ARMS]
