"""Read and check the columns other than the features: weights, offsets, groups and order.

Targets use the same checks.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.table.columns import Kind, as_levels, as_numbers, as_series, kind_of, missing_in
from dtrees.table.container_types import Values
from dtrees.table.parts import Part

TARGET = "The target"
_WEIGHTS = Wording("sample_weight", "--weight")
_OFFSET, _ORDER = Wording("offset", "--offset"), Wording("order", "--order")
_DROPPING = Wording("Pass missing_target='drop'", "Pass --drop-missing-target")
LARGEST = 1e100  # squares and sums of anything smaller stay finite


class BadRows(NamedTuple):
    """The rows of a column that have one problem, such as a negative weight."""

    problem: str
    advice: str
    first: int
    n_rows: int
    value: str = ""  # the value in the first row, if the message should show it

    def error(self, counted: str = "the rows of data") -> InputError:
        """The error. It carries this tuple, so that the findings of all chunks can be combined."""
        rows = f" in {self.n_rows:,} rows, the first" if self.n_rows > 1 else ""
        place = f"{rows}{self.value} at row {self.first:,}, counting {counted} from 0. "
        error = InputError(self.problem + place + self.advice)
        error.__dict__["bad_rows"] = self
        return error


def refuse(
    is_bad: Array,
    chunk: Part,
    problem: str,
    advice: str,
    by_weight: bool = True,
    values: Array | None = None,
) -> None:
    """Raise if any row is bad. With `by_weight`, rows of zero weight pass, as no fit uses them."""
    if is_bad.any() and by_weight and chunk.weights is not None:
        is_bad = is_bad & (read_weights(chunk) > 0)
    if is_bad.any():
        first = int(is_bad.argmax())
        value = "" if values is None else f" ({values[first]:g})"
        raise BadRows(problem, advice, chunk.first_row + first, int(is_bad.sum()), value).error()


def refuse_missing(is_missing: Array, chunk: Part, subject: str) -> None:
    is_target = subject.startswith(TARGET)
    dropping = _DROPPING + " to drop those rows" if is_target else "Drop those rows"
    problem, advice = subject + " has missing values (NaN)", dropping + ", or fill them in."
    refuse(is_missing, chunk, problem, advice, by_weight=subject != _WEIGHTS)


def refuse_extremes(numbers: Array, chunk: Part, subject: str, by_weight: bool) -> Array:
    """Raise for infinite or huge numbers. Return a mask of those that passed for their weight."""
    is_extreme = np.abs(numbers) > np.float64(LARGEST)
    problem = subject + f" contains infinity or a value past {LARGEST:g}"
    refuse(is_extreme, chunk, problem, "Drop those rows, or clip the values.", by_weight)
    return is_extreme


def finite_numbers(values: Values, chunk: Part, subject: str, advice: str = "") -> Array:
    """The column as floats. A missing or extreme value raises, or is 0 if its row has no weight."""
    column = as_series(values)
    kind = kind_of(column, subject)
    if not kind.fits(Kind.NUMBER):
        raise InputError(subject + f" holds {kind.plural}. Convert it to numbers." + advice)
    numbers = as_numbers(column, kind) + 0.0  # a copy, with -0.0 turned into 0.0
    is_missing = np.isnan(numbers)
    refuse_missing(is_missing, chunk, subject)
    is_extreme = refuse_extremes(numbers, chunk, subject, by_weight=subject != _WEIGHTS)
    numbers[is_missing | is_extreme] = 0
    return numbers


def read_weights(chunk: Part) -> Array:
    """Each row's weight, or an empty array if there are none."""
    if chunk.weights is None:
        return np.empty(0)
    weights = finite_numbers(chunk.weights, chunk, _WEIGHTS)
    problem, advice = _WEIGHTS + " is negative", "Weights must be zero or more."
    refuse(weights < 0, chunk, problem, advice, by_weight=False, values=weights)
    return weights


def read_offsets(chunk: Part) -> Array:
    """Each row's offset, or an empty array if there are none."""
    if chunk.offset is None:
        return np.empty(0)
    return finite_numbers(chunk.offset, chunk, _OFFSET)


def read_times(chunk: Part) -> Array:
    """The column `order` as numbers that sort the same way, or an empty array if there is none."""
    if chunk.order is None:
        return np.empty(0)
    column = as_series(chunk.order)
    refuse_missing(missing_in(column), chunk, _ORDER)
    if (kind := kind_of(column, _ORDER)) == Kind.TEXT:
        raise InputError(_ORDER + " holds text. Convert it to dates or numbers.")
    return np.nan_to_num(as_numbers(column, kind))


def no_weight() -> InputError:
    return InputError("Every " + _WEIGHTS + " is zero. Give at least one row a non-zero weight.")


def read_groups(chunk: Part) -> Array:
    """A hash of each row's group, or an empty array if there are no groups."""
    if chunk.groups is None or not len(chunk):
        return np.empty(0, np.int64)
    column = as_series(chunk.groups)
    refuse_missing(missing_in(column), chunk, "groups")
    if pd.api.types.infer_dtype(column) == "bytes":  # hashed by `repr`, or bags would change
        column = column.map(repr, na_action="ignore")
    indices, names = as_levels(column, kind_of(column, "groups"))
    hashes = pd.util.hash_array(np.array([*names, ""], object), categorize=False)
    return hashes.view(np.int64)[indices]
