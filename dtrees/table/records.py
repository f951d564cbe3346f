"""Rows given as dicts, as they arrive from JSON, turned into a DataFrame."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.messages import listing
from dtrees.table.container_types import UserData, is_sparse
from dtrees.table.selection import labels_of

_MISSPELLING_RATIO = 0.75  # the similarity of a four-letter word with two letters swapped


def from_records(X: UserData, needed: Sequence[str]) -> UserData:
    """A DataFrame if X is a record or a list of records, and otherwise X itself.

    A record is a dict of scalars, or a Series with column names for its index.
    """
    if is_sparse(X):  # SciPy's DOK format is a dict
        return X
    if isinstance(X, pd.Series) and len(X) and pd.api.types.infer_dtype(X.index) == "string":
        X = X.to_dict()
    if isinstance(X, Mapping) and not any(map(pd.api.types.is_list_like, X.values())):
        X = [X]
    if isinstance(X, list | tuple) and len(X) and isinstance(X[0], Mapping | pd.Series):
        if not all(isinstance(row, Mapping | pd.Series) for row in X):
            raise InputError("X mixes rows that name their values with others. Make each a dict.")
        records = [dict(row) for row in X]
        return _with_absent_keys(_as_frame(records), records, needed)
    return X


def _as_frame(records: list[dict[Any, Any]]) -> pd.DataFrame:
    """Beside a missing value, pandas would round long ids to floats."""
    table = pd.DataFrame(records)
    for name, column in table.select_dtypes(float).items():
        if (np.abs(column.to_numpy()) >= 2**53).any():
            table[name] = pd.array([record.get(name) for record in records])
    return table


def _with_absent_keys(
    table: pd.DataFrame, records: list[dict[Any, Any]], needed: Sequence[str]
) -> pd.DataFrame:
    """Add the needed columns that no record has, but refuse keys that look misspelt."""
    wanted = set(needed)
    for keys in dict.fromkeys(map(tuple, records)) if wanted else ():
        own = set(map(str, keys))
        absent = wanted - own
        if own and absent == wanted:
            raise InputError(
                f"A record has the keys {listing(keys)}, but the model needs {listing(needed)}. "
                "Name them alike."
            )
        for name in sorted(absent):
            if alike := [key for key in own - wanted if _is_misspelling(key, name)]:
                raise InputError(
                    f"A record lacks the key {name!r}, but has {min(alike)!r}. Rename that, or "
                    f"give {name!r} the value None if it is missing."
                )
    labels = set(labels_of(table))
    absent_in_all = [name for name in needed if name not in labels]
    return table.reindex(columns=[*table.columns, *absent_in_all]) if absent_in_all else table


def _is_misspelling(key: str, name: str) -> bool:
    matcher = SequenceMatcher(None, key.strip().casefold(), name.casefold())
    return matcher.ratio() >= _MISSPELLING_RATIO
