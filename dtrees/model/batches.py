"""Warn if a column that matters is all missing, all unknown or in other units in a batch."""

import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd

from dtrees.errors import DataWarning, InputError, warn
from dtrees.kernels import Array
from dtrees.messages import listing
from dtrees.runtime.current import is_in_task
from dtrees.table.columns import Kind, as_levels, column_at, missing_in
from dtrees.table.container_types import is_sparse
from dtrees.table.from_text import in_kind_of_fit
from dtrees.table.levels import Levels
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.table.sizes import exponents_of

_FEWEST_ROWS = 10  # in fewer, a missing value or a new level is no sign of a fault


def warn_of_blank_columns(schema: Schema, importances: Callable[[], Array], part: Part) -> None:
    if len(part) < _FEWEST_ROWS or is_sparse(part.table):
        return
    blank, unknown = list(_all_missing(schema, part)), list(_all_unknown(schema, part))
    hundredfold = list(_hundredfold(schema, part))
    if not (blank or unknown or hundredfold):
        return
    is_used = importances() > 0
    if names := [schema.names[column] for column in blank if is_used[column]]:
        _warn(
            f"{listing(names)}: every value is missing in a batch of rows, whereas the fit saw "
            "next to no missing values there. The predictions may be poor. Check where the "
            "column comes from."
        )
    if names := [schema.names[column] for column in unknown if is_used[column]]:
        _warn(
            f"{listing(names)}: a batch of rows has none of the levels that the fit saw. The "
            "predictions may be poor. Check how the column is coded."
        )
    if names := [schema.names[column] for column in hundredfold if is_used[column]]:
        _warn(
            f"{listing(names)}: the fit had a percent sign (%) there, and read 8.9% as 0.089, but "
            "a batch of rows has far larger values. If they are percentages, divide them by 100."
        )


def _column(part: Part, column: int) -> pd.Series:
    return column_at(part.table, part.features[column])


def _all_missing(schema: Schema, part: Part) -> Iterator[int]:
    if schema.had_no_missing is None:
        return
    first = np.asarray(getattr(part.table, "iloc", part.table)[0])
    starts_missing = pd.isna(first)[part.features[: len(schema.names)]]
    for column in np.flatnonzero(starts_missing & schema.had_no_missing).tolist():
        if missing_in(_column(part, column)).all():
            yield column


def _all_unknown(schema: Schema, part: Part) -> Iterator[int]:
    for column, levels in schema.levels.items():
        values, kind = _column(part, column), Kind(schema.kinds[column])
        if levels.is_forgotten or (
            isinstance(first := values.iloc[0], str) and first in levels.codes
        ):
            continue
        try:
            # The first rows nearly always settle it.
            names = _levels_in(values.iloc[:_FEWEST_ROWS], kind, levels)[1]
            if any(levels.name_for(name, kind) is not None for name in names):
                continue
            indices, names = _levels_in(values, kind, levels)
        except InputError:  # encoding reads such a column, or says what is wrong with it
            continue
        if (indices >= 0).sum() >= _FEWEST_ROWS and not levels.knows_any(names, kind):
            yield column


def _hundredfold(schema: Schema, part: Part) -> Iterator[int]:
    """Columns of percentages that were not divided by 100. Their values must be over 100% too,
    since a batch may hold only the largest ones."""
    if not schema.percentages:
        return
    for column, known in zip(*schema.sizes(np.array(schema.percentages)), strict=True):
        numbers = pd.to_numeric(_column(part, column), errors="coerce")
        found = exponents_of(numbers.to_numpy(float, na_value=np.nan))
        found = found[~np.isnan(found)]
        if len(found) >= _FEWEST_ROWS and found.mean() > np.fmax(known + 1, 0):
            yield column


def _levels_in(values: pd.Series, kind: Kind, levels: Levels) -> tuple[Array, list[str]]:
    return as_levels(in_kind_of_fit(values, "", kind, levels), kind)


def _warn(message: str) -> None:
    """A worker's warning goes to the client, as nobody reads its log."""
    if is_in_task():
        sys.modules["distributed"].warn(message, DataWarning)
    else:
        warn(message)
