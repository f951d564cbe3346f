"""The formulas from a model's features to its outputs, classes and intervals."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.metrics.coverage import USUAL_COVERAGE
from dtrees.model.base import Model
from dtrees.model.formulas import Features, Value, Writer
from dtrees.model.statistics import with_shared_codes
from dtrees.targets.calibration import MOST_LOG_ODDS, Calibration
from dtrees.targets.target import Target

_MOST_EXPONENT = 700.0  # as in `kernels/portable_math.py`; past it, PostgreSQL would fail


class Choice(NamedTuple):
    labels: Array
    place: Value  # of each row's label


class Results(NamedTuple):
    outputs: list[Value]
    choices: list[Choice]  # for each target, if `predict` gives no output itself
    bounds: dict[str, Value]


def results_of(
    model: Model, writer: Writer, features: Features, offset: Value | None, coverage: float | None
) -> Results:
    raw = model.exported_scores(writer, features)
    raw = raw if offset is None else [(raw[0] + offset).shared()]
    outputs = model.exported_outputs(raw) or _LINKS[model.link](raw)
    outputs = outputs[-model.target.n_outputs :]  # a booster of one class
    if model.target.calibration is not None:
        outputs = _calibrated(outputs, model.target.calibration)
    ends = itertools.accumulate((part.n_outputs for part in model.target.parts), initial=0)
    by_part = zip(model.target.parts, itertools.pairwise(ends), strict=True)
    choices = [one for part, own in by_part for one in _choice(part, outputs[slice(*own)])]
    return Results(outputs, choices, _bounds(model, features, outputs[0], coverage))


def _exp(value: Value) -> Value:
    return value.clip(-_MOST_EXPONENT, _MOST_EXPONENT).then("exp").shared()


def _as_shares(values: list[Value]) -> list[Value]:
    total = values[0].then("sum", *values[1:]).shared()
    return [(value / total).shared() for value in values]


def _softmax(raw: list[Value]) -> list[Value]:
    most = raw[0].then("max", *raw[1:]).shared()
    return _as_shares([_exp(one - most) for one in raw])


_LINKS: dict[str, Callable[[list[Value]], list[Value]]] = {
    "identity": list,
    "log": lambda raw: [_exp(one) for one in raw],
    "logit": lambda raw: _softmax([raw[0] * 0, raw[0]]),
    "softmax": _softmax,
}


def _calibrated(outputs: list[Value], curves: Calibration) -> list[Value]:
    chances = []
    for label, margin, intercept, slope, knots, bends in zip(*curves, strict=True):
        place = ((outputs[label] + margin) / (1 - outputs[label] + margin)).then("log").shared()
        hinges = [
            (place - knot).then("max", 0) * bend for knot, bend in zip(knots, bends, strict=True)
        ]
        log_odds = (place * slope + intercept).then("sum", *hinges)
        chances.append(
            (1 / ((0 - log_odds.clip(-MOST_LOG_ODDS, MOST_LOG_ODDS)).then("exp") + 1)).shared()
        )
    if len(chances) > 1:
        return _as_shares(chances)
    return [1 - chances[0], chances[0]] if curves.classes[0] else [chances[0], 1 - chances[0]]


def _choice(target: Target, outputs: list[Value]) -> list[Choice]:
    select = outputs[0].writer.select
    if target.cutoff is not None:
        return [Choice(np.array([1, -1]), select([(outputs[0] > target.cutoff, 1)], 0))]
    if not target.has_classes:
        return []
    if target.threshold is not None and (positive := target.positive) is not None:
        cases, otherwise = [(outputs[positive] >= target.threshold, positive)], 1 - positive
    else:
        most = outputs[0].then("max", *outputs[1:]).shared()
        cases, otherwise = [(one >= most, place) for place, one in enumerate(outputs)], 0
    return [Choice(target.labels, select(cases, otherwise))]


def _bounds(
    model: Model, features: Features, prediction: Value, coverage: float | None
) -> dict[str, Value]:
    if (intervals := model.intervals) is None:
        if coverage is not None:
            raise InputError(
                "Only a calibrated regressor exports intervals. Leave out "
                + Wording("coverage.", "--interval.")
            )
        return {}
    reach = intervals.reach(USUAL_COVERAGE if coverage is None else coverage)
    codes, columns = with_shared_codes(features, model), intervals.columns.tolist()
    [logs] = intervals.spread.exported_scores(
        prediction.writer, lambda at: codes(columns[at]) if at < len(columns) else prediction
    )
    half_width = (_exp(logs) * reach).shared()
    low, high, select = prediction - half_width, prediction + half_width, prediction.writer.select
    if intervals.stops_at_zero:
        low = select([(prediction >= 0, low.then("max", 0))], low)
    if common := intervals.common:
        cases = (
            (prediction > common.highest, prediction),
            (prediction >= common.lowest, common.value),
        )
        held = select(cases, prediction).shared()
        low, high = low.then("min", held), high.then("max", held)
    return {"low": low, "high": high}
