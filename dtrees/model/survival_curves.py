"""The ability to give survival curves, for callers that serve any model."""

import functools
from dataclasses import replace
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.model.prediction import Output


@runtime_checkable
class GivesSurvival(Protocol):
    @property
    def times(self) -> Array:
        """The times at which it gives its curves by default."""

    def survival_at(self, inputs: Array, times: Array, /) -> Array:
        """[row, time]: the chance that the event has not yet happened."""


def survival_output(model: GivesSurvival, times: Any) -> Output:
    """The curves at a user's times, or with None at the model's own."""
    given = model.times if times is None else np.ravel(times)
    are_numbers = given.dtype.kind not in "mMb"
    points = pd.to_numeric(given, errors="coerce").astype(np.float64)
    if not (are_numbers and len(points) and (points >= 0).all()):
        raise InputError(
            Wording("times", "--times") + f" is {times!r}, which is not valid. Give numbers of "
            "at least 0, in the unit of the fit's times."
        )
    columns = [f"survival_{point:.15g}" for point in points]
    output = Output.of_codes(functools.partial(_survival_at, times=points), columns)
    return replace(output, name="survival", axis=("time_since_start", points))


def _survival_at(model: GivesSurvival, inputs: Array, times: Array) -> Array:
    return model.survival_at(inputs, times)
