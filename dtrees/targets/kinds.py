"""The kinds of target. An estimator takes the one of its task that has its criterion."""

from typing import Any

from dtrees.families.isolation.target import Anomalies
from dtrees.families.survival.target import Survival
from dtrees.targets.classes import Classes
from dtrees.targets.counts import Counts
from dtrees.targets.target import Target
from dtrees.targets.values import Values

_KINDS: list[type[Target]] = [Classes, Values, Counts, Survival, Anomalies]


def kind_named(name: str) -> Any:
    return {kind.name: kind for kind in _KINDS}[name]


def kinds_by_criterion(task: str) -> dict[str, type[Target]]:
    """The first is the default."""
    return {name: kind for kind in _KINDS if kind.task == task for name in kind.criteria}
