"""The best threshold for two classes, from their weights by bin of the probability."""

import math
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording, suggestion
from dtrees.metrics.ranks import Ranks, at_least


class Outcomes(NamedTuple):
    """The weight of each outcome, for each threshold."""

    true_positive: Array
    false_positive: Array
    false_negative: Array
    true_negative: Array


Merit = Callable[[Outcomes], Array]  # more is better


def _balanced_accuracy(of: Outcomes) -> Array:
    recall = of.true_positive / (of.true_positive + of.false_negative)
    return recall + of.true_negative / (of.true_negative + of.false_positive)


def _f1(of: Outcomes) -> Array:
    return of.true_positive / (2 * of.true_positive + of.false_positive + of.false_negative)


def _accuracy(of: Outcomes) -> Array:
    return of.true_positive + of.true_negative


MERITS = {"balanced_accuracy": _balanced_accuracy, "f1": _f1, "accuracy": _accuracy}
_USUAL_COSTS = dict.fromkeys(Outcomes._fields, 0) | {"false_positive": 1, "false_negative": 1}


def merit_of(costs: Any, scoring: str) -> Merit:
    if (scoring := "accuracy" if scoring == "score" else str(scoring)) not in MERITS:
        raise InputError(f"No threshold is chosen by {scoring!r}. {suggestion(scoring, MERITS)}")
    if costs is None:
        return MERITS[scoring]
    if scoring != "balanced_accuracy":
        raise InputError("costs and scoring both say what is best. Leave out one of them.")
    costs = _USUAL_COSTS | _checked(costs)
    if costs["false_negative"] <= costs["true_positive"] or (
        costs["false_positive"] <= costs["true_negative"]
    ):
        raise InputError(
            "With these costs, a wrong answer is no worse than the right one. Give each error a "
            "cost above 0, and a gain as a negative cost."
        )
    return lambda of: -np.sum([float(costs[name]) * one for name, one in of._asdict().items()], 0)


def _checked(costs: Any) -> dict[str, Any]:
    is_valid = isinstance(costs, Mapping) and costs
    if not (is_valid and all(isinstance(x, Real) and math.isfinite(x) for x in costs.values())):
        example = "{'false_negative': 10, 'false_positive': 1}"
        raise InputError(
            f"The costs {costs!r} are not valid. Give finite numbers, as in "
            + Wording(example + ".", "--costs false_negative=10,false_positive=1.")
        )
    for name in costs.keys() - _USUAL_COSTS.keys():
        raise InputError(f"{name!r} is no outcome with a cost. {suggestion(name, _USUAL_COSTS)}")
    return dict(costs)


def best_threshold(ranks: Ranks, merit: Merit) -> float:
    """Halfway between the last row that it should pass, and the first that it should flag."""
    false, true = np.pad(at_least(ranks.weights), [(0, 0), (0, 1)]).astype(float)
    merits = merit(Outcomes(true, false, true[0] - true, false[0] - false))
    lowest, highest = ranks.bounds()
    if highest[-1] >= 1:  # no threshold would then flag nothing
        merits = merits[:-1]
    best = np.flatnonzero(merits == merits.max())
    place = int(best[len(best) // 2])
    below, above = highest[place - 1], np.append(lowest, 1.0)[place]
    return float(max((below + above) / 2, np.nextafter(below, 1))) if place else 0.0
