"""The columns beside the features: weights and groups, and the checks that targets share."""

from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError, Wording
from dtrees.kernels import Array
from dtrees.table.columns import Kind, as_levels, as_numbers, kind_of

_WEIGHTS = Wording("sample_weight", "--weight")
_LARGEST = 1e100  # squares and sums of anything smaller stay finite


def read_weights(values: Any, first_row: int) -> Array:
    """Empty if there are none."""
    if values is None:
        return np.empty(0)
    weights = finite_numbers(values, first_row, _WEIGHTS, "")
    if (weights < 0).any():
        raise InputError(
            _WEIGHTS + f" is negative ({weights[weights < 0][0]:g}) at "
            f"{first_of(weights < 0, first_row)}. Weights must be zero or more."
        )
    return weights


def no_weight() -> InputError:
    return InputError("Every " + _WEIGHTS + " is zero. Give at least one row a non-zero weight.")


def read_groups(values: Any, first_row: int) -> Array:
    """A number for each row that depends on its group's value alone. Empty if there are none."""
    if values is None or not len(values):
        return np.empty(0, np.int64)
    column = pd.Series(values, copy=False)
    refuse_gaps(column.isna().to_numpy(), first_row, "groups")
    indices, names = as_levels(column, kind_of(column, "groups"))
    refuse_gaps(indices < 0, first_row, "groups")
    return pd.util.hash_array(np.array(names, object), categorize=False).view(np.int64)[indices]


def finite_numbers(values: Any, first_row: int, subject: str, advice: str) -> Array:
    column = pd.Series(values, copy=False)
    kind = kind_of(column, subject)
    if not kind.fits(Kind.NUMBER):
        raise InputError(subject + f" holds {kind.plural}. Convert it to numbers." + advice)
    numbers = as_numbers(column, kind) + 0.0  # a copy of our own, with one kind of zero
    refuse_extremes(numbers, first_row, subject)
    return numbers


def refuse_gaps(is_gap: Array, first_row: int, subject: str) -> None:
    if is_gap.any():
        raise InputError(
            subject + " has missing values (NaN), the first at "
            f"{first_of(is_gap, first_row)}. Drop those rows, or fill the gaps."
        )


def refuse_extremes(numbers: Array, first_row: int, subject: str) -> None:
    refuse_gaps(np.isnan(numbers), first_row, subject)
    if (is_extreme := np.abs(numbers) > np.float64(_LARGEST)).any():
        raise InputError(
            subject + f" contains infinity or a value past {_LARGEST:g}, the first at "
            f"{first_of(is_extreme, first_row)}. Drop those rows, or clip the values."
        )


def first_of(is_bad: Array, first_row: int) -> str:
    return f"row {first_row + int(is_bad.argmax()):,}, counting the rows of data from 0"
