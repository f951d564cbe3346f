"""--calibrate, --threshold and --costs, as steps for a fitted model."""

from dataclasses import dataclass
from typing import Any

from dtrees.cli.settings import parse_setting
from dtrees.errors import InputError
from dtrees.estimators.deciding import (
    Calibrates,
    Decider,
    HasThreshold,
    Step,
    refuse_several_targets,
)
from dtrees.runtime.runner import Runner
from dtrees.table.columns import NUMBER_TEXT
from dtrees.table.source import Source
from dtrees.training.deciding.thresholds import Merit, merit_of


@dataclass
class Decisions:
    calibrates: bool
    threshold: str | None  # a probability, or the metric that chooses one
    costs: str | None

    def __post_init__(self) -> None:
        if self.threshold is not None and self.costs is not None:
            raise InputError("--threshold and --costs both set the threshold. Give one.")
        self.fixed: float | None = None
        self._merit: Merit | None = None
        if self.costs is not None:
            pairs = (parse_setting(pair, "--costs") for pair in self.costs.split(","))
            self._merit = merit_of(dict(pairs), "balanced_accuracy")
        elif self.threshold is not None and NUMBER_TEXT.fullmatch(self.threshold):
            self.fixed = float(self.threshold)
        elif self.threshold is not None:
            self._merit = merit_of(None, self.threshold)

    @property
    def need_rows(self) -> bool:
        return self.calibrates or self._merit is not None

    @property
    def need_classes(self) -> bool:
        return self.threshold is not None or self.costs is not None

    def check(self, estimator: Any, n_targets: int) -> None:
        if self.need_classes:
            _require_classes(estimator)
        if self.calibrates and not isinstance(estimator, Calibrates):
            name = type(estimator).__name__
            raise InputError(f"A {name} cannot be calibrated. Use a classifier or a regressor.")
        if self.need_rows or self.need_classes:
            refuse_several_targets(n_targets)

    def take(self, estimator: Any, rows: Source, runner: Runner, model: Any = None) -> None:
        decider, steps = Decider(estimator), list[Step]()
        steps += [decider.calibration()] if self.calibrates else []
        steps += [decider.choice_of_threshold(self._merit)] if self._merit else []
        decider.take_on(steps, rows, runner, model)


def with_threshold(estimator: Any, threshold: float | None) -> Any:
    if threshold is not None:
        _require_classes(estimator)
        estimator.set_params(threshold=threshold)
    return estimator


def _require_classes(estimator: Any) -> None:
    if not isinstance(estimator, HasThreshold):
        name = type(estimator).__name__
        raise InputError(f"A threshold needs two classes, and a {name} has none. Leave it out.")
