"""The losses by name. Where two share a name, the first that suits the target is used."""

from dtrees.targets.losses.custom import Custom, CustomLogistic
from dtrees.targets.losses.gamma import Gamma
from dtrees.targets.losses.huber import Huber
from dtrees.targets.losses.logistic import Logistic
from dtrees.targets.losses.loss import Loss
from dtrees.targets.losses.pinball import Absolute, Pinball
from dtrees.targets.losses.poisson import Poisson
from dtrees.targets.losses.softmax import Softmax
from dtrees.targets.losses.squared import Squared
from dtrees.targets.losses.tweedie import Tweedie
from dtrees.targets.target import Target

_LOSSES: list[type[Loss]] = [
    Logistic,
    Softmax,
    Squared,
    Absolute,
    Pinball,
    Huber,
    Poisson,
    Gamma,
    Tweedie,
]
_FUNCTIONS: list[type[Loss]] = [Custom, CustomLogistic]


def losses_by_name(task: str) -> dict[str, type[Loss]]:
    return {kind.name: kind for kind in _LOSSES if kind.task == task}


def loss_for(name: str, target: Target) -> type[Loss]:
    """The loss of this name for the target. Raises IndexError if none suits it."""
    kinds = [kind for kind in _LOSSES + _FUNCTIONS if kind.name == name and kind.suits(target)]
    return kinds[0]
