"""Targets, weights and groups: their checks, and classes as numbers."""

from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError, listing
from dtrees.kernels import Array
from dtrees.table.columns import Kind, as_levels, as_numbers, kind_of

_MAX_CLASSES = 4096
_LARGEST = 1e100  # squares and sums of anything smaller stay finite


def read_numbers(values: Any, first_row: int) -> Array:
    """A regression target."""
    return _finite_numbers(values, first_row, "The target", " For classes, use a classifier.")


def read_weights(values: Any, first_row: int) -> Array:
    """Empty if there are none."""
    if values is None:
        return np.empty(0)
    weights = _finite_numbers(values, first_row, "sample_weight", "")
    if (weights < 0).any():
        raise InputError(
            f"sample_weight is negative ({weights[weights < 0][0]:g}) at "
            f"{_first_of(weights < 0, first_row)}. Weights must be zero or more."
        )
    return weights


def read_groups(values: Any, first_row: int) -> Array:
    """A number for each row that depends on its group's value alone. Empty if there are none."""
    if values is None or not len(values):
        return np.empty(0, np.int64)
    column = pd.Series(values, copy=False)
    _refuse_gaps(column.isna().to_numpy(), first_row, "groups")
    indices, names = as_levels(column, kind_of(column, "groups"))
    _refuse_gaps(indices < 0, first_row, "groups")
    return pd.util.hash_array(np.array(names, object), categorize=False).view(np.int64)[indices]


def read_labels(values: Any, first_row: int) -> tuple[Array, Array]:
    """Each row's index into the distinct labels, and those labels."""
    column = pd.Series(values, copy=False)
    _refuse_gaps(column.isna().to_numpy(), first_row, "The target")
    try:
        kind = kind_of(column, "The target")
    except TypeError as error:
        raise InputError(f"Unknown label type. {error}") from None
    if kind not in (Kind.EMPTY, Kind.NUMBER, Kind.BOOLEAN, Kind.TEXT):
        raise InputError(f"Unknown label type: {kind.plural}. Convert the target with astype(str).")
    indices, distinct = pd.factorize(column)
    if kind == Kind.TEXT:
        if isinstance(distinct[0], bytes):
            raise InputError("Unknown label type: bytes. Decode the target, as with str.decode.")
        is_fixed_width = isinstance(values, np.ndarray) and values.dtype.kind == "U"
        names = [str(label) for label in distinct.tolist()]
        return indices, np.array(names, values.dtype if is_fixed_width else object)
    labels = np.asarray(distinct)
    if labels.dtype == object:
        labels = pd.to_numeric(labels)
    if labels.dtype.kind == "f":
        _refuse_extremes(labels[indices], first_row, "The target")
        if (fractions := labels[labels != np.floor(labels)]).size:
            raise InputError(
                f"Unknown label type: continuous. The target has values such as {fractions[0]:g}. "
                "Use a regressor, or convert the target to text if these are classes."
            )
    return indices, labels


def merge_classes(first: Array, second: Array) -> Array:
    """The sorted labels that either holds."""
    if not len(first) or not len(second):
        classes = np.unique(first if len(first) else second)
    elif (first.dtype.kind in "OU") != (second.dtype.kind in "OU"):
        examples = listing(first[:1].tolist() + second[:1].tolist())
        raise InputError(f"The target mixes text and numbers: {examples}. Convert it to one type.")
    else:
        classes = np.union1d(first, second)
    if len(classes) > _MAX_CLASSES:
        raise InputError(
            f"The target has more than {_MAX_CLASSES:,} distinct values, the limit for classes. "
            "If it is continuous, use a regressor; else join the rare classes."
        )
    return classes


def encode_labels(values: Any, first_row: int, classes: Array) -> tuple[Array, list[Any]]:
    """Each row's class, which is `len(classes)` for an unknown label, and the unknown labels."""
    indices, labels = read_labels(values, first_row)
    known = {label: index for index, label in enumerate(classes.tolist())}
    by_index = np.array([known.get(label, len(classes)) for label in labels.tolist()], np.uint16)
    return by_index[indices], labels[by_index == len(classes)].tolist()


def _finite_numbers(values: Any, first_row: int, subject: str, advice: str) -> Array:
    column = pd.Series(values, copy=False)
    kind = kind_of(column, subject)
    if not kind.fits(Kind.NUMBER):
        raise InputError(f"{subject} holds {kind.plural}. Convert it to numbers.{advice}")
    numbers = as_numbers(column, kind) + 0.0  # a copy of our own, with one kind of zero
    _refuse_extremes(numbers, first_row, subject)
    return numbers


def _refuse_gaps(is_gap: Array, first_row: int, subject: str) -> None:
    if is_gap.any():
        raise InputError(
            f"{subject} has missing values (NaN), the first at "
            f"{_first_of(is_gap, first_row)}. Drop those rows, or fill the gaps."
        )


def _refuse_extremes(numbers: Array, first_row: int, subject: str) -> None:
    _refuse_gaps(np.isnan(numbers), first_row, subject)
    if (is_extreme := np.abs(numbers) > np.float64(_LARGEST)).any():
        raise InputError(
            f"{subject} contains infinity or a value past {_LARGEST:g}, the first at "
            f"{_first_of(is_extreme, first_row)}. Drop those rows, or clip the values."
        )


def _first_of(is_bad: Array, first_row: int) -> str:
    return f"row {first_row + int(is_bad.argmax()):,}, counting the rows of data from 0"
