"""A time to an event, which may be censored on the right.

Splits follow each row's log-rank score (Hothorn and Lausen, 2003), which is fixed before growing
and makes it a weighted regression. A leaf holds its rows' Kaplan-Meier curve.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from dtrees.errors import InputError
from dtrees.families.survival.hazards import SCORE, STEP, TIME, Hazards
from dtrees.kernels import Array, ExactSums, named_key, row_uniforms
from dtrees.messages import Wording
from dtrees.metrics.concordance import N_TIME_BINS, Pairs, as_rows
from dtrees.metrics.report import Metric
from dtrees.runtime.adding import Each
from dtrees.table.columns import Kind
from dtrees.table.parts import Part
from dtrees.table.roles import TARGET, finite_numbers, read_weights, refuse
from dtrees.table.target_columns import by_target
from dtrees.targets.target import Recoding, Total
from dtrees.targets.values import Values
from dtrees.tree import Block
from dtrees.tree.split.criteria import SQUARED_ERROR

SAMPLE_ROWS = 2**16  # with an event, and as many without
_MOST_KNOTS = 1024
_SAMPLE_KEY = named_key("survival")
_CODING = "Give 1 or True where it happened, and 0 or False where the time is censored. "
_ORDER = Wording("y has the event first, and then the time.", "--event names that column.")


@dataclass(frozen=True)
class _Sample:
    """The rows with the lowest hashes. Events are sampled apart, as they may be rare."""

    rows: Array  # [row]: its hash, time and weight
    n_rows: int  # that it stands for

    @staticmethod
    def of(rows: Array, n_rows: int) -> "_Sample":
        return _Sample(rows[rows[:, 0].argsort()[:SAMPLE_ROWS]], n_rows)

    def __add__(self, other: "_Sample") -> "_Sample":
        return _Sample.of(np.vstack([self.rows, other.rows]), self.n_rows + other.n_rows)

    def weights(self) -> Array:
        return self.rows[:, 2] * (self.n_rows / max(len(self.rows), 1))


class Timeline(NamedTuple):
    knots: Array  # times of events
    cumulative_hazards: Array  # of the whole table at each knot, by Nelson and Aalen's estimate
    times: Array  # the grid, over which a risk is summed
    middles: Array  # of each point's events
    edges: Array  # of the bins in which many rows are compared

    @staticmethod
    def of(events: _Sample, censored: _Sample, n_times: int) -> "Timeline":
        seen = np.append(events.rows[:, 1], censored.rows[:, 1])
        distinct, places = np.unique(seen, return_inverse=True)
        leaving = np.bincount(places, np.append(events.weights(), censored.weights()))
        happening = np.bincount(places[: len(events.rows)], events.weights(), len(distinct))
        hazards = (happening / leaving[::-1].cumsum()[::-1]).cumsum()
        ordered = np.sort(events.rows[:, 1]) if events.n_rows else distinct[-1:]  # as in a fold
        knots, times = _quantiles(ordered, _MOST_KNOTS), _quantiles(ordered, n_times)
        ends = ordered.searchsorted(times, "right")
        middles = ordered[(np.append(0, ends[:-1]) + ends - 1) // 2]
        edges = _quantiles(np.sort(seen), N_TIME_BINS - 1)
        return Timeline(knots, hazards[distinct.searchsorted(knots)], times, middles, edges)

    def cumulative_hazard(self, times: Array) -> Array:
        return np.append(0, self.cumulative_hazards)[self.knots.searchsorted(times, "right")]


def _quantiles(ordered: Array, most: int) -> Array:
    """At most `most` evenly spaced quantiles, or all distinct values if those are fewer."""
    if len(distinct := np.unique(ordered)) <= most:
        return distinct
    return np.unique(ordered[np.arange(1, most + 1) * len(ordered) // most - 1])


class Survival(Values):
    name, task, output_name, error = "survival", "survival", "risk", None  # type: ignore[assignment]
    criteria: ClassVar = {"log_rank": SQUARED_ERROR}
    metrics: ClassVar = {"score": Metric("concordance", 1), "concordance": Metric("concordance", 1)}
    code_shape, n_strata, has_curves = (3,), 2, True
    column_kinds = None, Kind.NUMBER

    has_events = True

    def __init__(self, timeline: Timeline, names: Sequence[str], n_times: int = 0) -> None:
        super().__init__()
        self.n_times = n_times or len(timeline.times)  # the most that a grid may have
        self.timeline, self.names, exposures = timeline, names, timeline.cumulative_hazards
        self.hazards = Hazards(timeline.times, exposures[len(exposures) // 2], exposures[-1])

    def of_sample(self, targets: Array) -> Self:
        return self

    def of_blocks(self, training: Total, scored: Total) -> Recoding:
        events, censored = training(_survey_block).items
        own = Survival(Timeline.of(events, censored, self.n_times), self.names, self.n_times)
        return Recoding(own, own._recoded)

    def _recoded(self, targets: Array) -> Array:
        return self._encoded(targets[:, STEP] % 2 == 1, targets[:, TIME])

    def strata(self, targets: Array) -> Array:
        return (targets[:, STEP] % 2).astype(np.uint16)

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        return self._encoded(*_read(chunk, self.names)), []

    def _encoded(self, events: Array, times: Array) -> Array:
        line, targets = self.timeline, np.empty((len(times), 3))
        targets[:, SCORE], targets[:, TIME] = events - line.cumulative_hazard(times), times
        # Only the step's parity is read. The rest is in stored models' checksums of their rows.
        points = (line.times.searchsorted(times) + 1).clip(max=len(line.times))
        at_risk = line.middles.searchsorted(times, "right")
        targets[:, STEP] = np.where(events, 2 * points + 1, 2 * at_risk)
        return targets

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        return super().deviations(targets[:, SCORE], weights)

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Any:
        weights = np.ones(len(targets)) if weights is None else weights
        rows = as_rows(targets[:, TIME], targets[:, STEP] % 2, outputs[:, 0], weights)
        usual_risk = float(self.timeline.cumulative_hazard(self.timeline.times).cumsum()[-1])
        return Pairs(rows[weights > 0], None, self.timeline.edges, usual_risk or 1.0).bounded()


@dataclass(frozen=True)
class SurvivalOn:
    """The kind of a survival target with a grid of at most `n_times` times."""

    n_times: int
    names: Sequence[str] = ()
    metrics: ClassVar = Survival.metrics

    def survey(self, chunk: Part, sampled: Array) -> Each:
        events, times = _read(chunk, self.names)
        weights = np.ones(len(chunk)) if chunk.weights is None else read_weights(chunk)
        return _samples(events, times, weights, chunk.first_row)

    def of(self, findings: Each) -> Survival:
        events, censored = findings.items
        if not events.n_rows:
            raise InputError(f"No row has an event in {self.names[0]!r}. {_CODING}" + _ORDER)
        return Survival(Timeline.of(events, censored, self.n_times), self.names, self.n_times)


def _samples(events: Array, times: Array, weights: Array, first_row: int) -> Each:
    """One sample of the rows with an event, and one of the others."""
    rows = np.column_stack([row_uniforms(_SAMPLE_KEY, first_row, len(times)), times, weights])
    sides = (rows[side & (weights > 0)] for side in (events, ~events))
    return Each([_Sample.of(side, len(side)) for side in sides])


def _survey_block(block: Block) -> Each:
    events, times = block.targets[:, STEP] % 2 == 1, block.targets[:, TIME]
    return _samples(events, times, block.all_weights(), block.first_row)


def _read(chunk: Part, names: Sequence[str]) -> tuple[Array, Array]:
    """Whether each row had the event, and its time."""
    of_event, of_time = by_target(chunk, list(names))
    event, time = f"{TARGET}'s event {names[0]!r}", f"{TARGET}'s time {names[1]!r}"
    events = finite_numbers(of_event.target, chunk, event, f" {_CODING}" + _ORDER)
    is_other = (events != 0) & (events != 1)
    refuse(is_other, chunk, f"{event} is neither 0 nor 1", _CODING + _ORDER, values=events)
    times = finite_numbers(
        of_time.target, chunk, time, " Give the time since the start, as in days."
    )
    advice = "Count time from the start of each row's observation, or drop those rows."
    refuse(times < 0, chunk, f"{time} is negative", advice, values=times)
    return events == 1, times
