"""Whether columns of numbers are in the units that a model learnt them in."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.runtime.progress import Progress
from dtrees.table.schema import Schema

_CURRENCIES = [  # each with the ways to write it
    set(ways.split())
    for ways in (
        *("USD US$ $", "CAD CA$ C$ $", "AUD AU$ A$ $", "NZD NZ$ $", "HKD HK$ $", "SGD S$ $"),
        *("MXN MX$ $", "BRL R$", "EUR €", "GBP £", "JPY JP¥ ¥", "CNY CN¥ ¥", "INR ₹", "KRW ₩"),
        *("SEK kr", "NOK kr", "DKK kr", "PLN zł", "CZK Kč"),
    )
]
_USUAL_PERCENTAGE = 0.1


def check_units(
    before: Mapping[str, str],
    now: Mapping[str, str],
    table: Any,
    schema: Schema,
    progress: Progress,
) -> None:
    """A currency may be left out, and a percentage may be written as its fraction."""
    for name, unit in now.items():
        if (old := before.get(name, "")) == unit:
            continue
        if old and unit and not any({old, unit} <= ways for ways in _CURRENCIES):
            raise InputError(
                f"Column {name!r} was in {old} in the fit, but is in {unit}. Convert it to {old}."
            )
        if "%" not in (old, unit):
            continue
        change = (
            f"{'had' if old else 'lacked'} a percent sign (%) in the fit, but "
            f"{'lacks' if old else 'has'} one here"
        )
        if not _has_scale_of_fit(table[name], _edges_of(schema, name), was_percent=bool(old)):
            fix = "Write 8.9% or 0.089, and not 8.9" if old else "Write it as in the fit"
            raise InputError(f"Column {name!r} {change}, and 8.9% is read as 0.089. {fix}.")
        progress.say(f"column {name!r} {change}; its values fit if 8.9% is 0.089")


def _edges_of(schema: Schema, name: str) -> Any:
    return schema.edges_of(schema.names.index(name)) if name in schema.names else []


def _has_scale_of_fit(column: Any, edges: Any, was_percent: bool) -> bool:
    """Whether the values are nearer in size to the fit's than to a misread by a factor of 100."""
    sums = column.map_partitions(_sum_of_exponents, meta=(None, float)).compute()
    if not (count := sums.iloc[1::2].sum()):
        return True  # zero is zero in either unit
    exponent, known = sums.iloc[::2].sum() / count, _exponents(np.unique(edges))
    if was_percent:
        return exponent < (np.median(known) if len(known) else np.log10(_USUAL_PERCENTAGE)) + 1
    return len(known) > 0 and exponent > np.median(known) - 1


def _sum_of_exponents(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    exponents = _exponents(numbers)
    return pd.Series([exponents.sum(), len(exponents)])


def _exponents(numbers: Any) -> Any:
    return np.log10(np.abs(numbers[np.isfinite(numbers) & (numbers != 0)]))
