"""Whether columns of numbers are in the units that a model learnt them in."""

from collections.abc import Callable, Mapping

import dask.dataframe as dd
import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.runtime.progress import Progress
from dtrees.table.columns import Kind
from dtrees.table.container_types import Table
from dtrees.table.schema import Schema
from dtrees.table.sizes import exponents_of

_CURRENCIES = [  # each with the ways to write it
    set(ways.split())
    for ways in (
        *("USD US$ $", "CAD CA$ C$ $", "AUD AU$ A$ $", "NZD NZ$ $", "HKD HK$ $", "SGD S$ $"),
        *("MXN MX$ $", "BRL R$", "EUR €", "GBP £", "JPY JP¥ ¥", "CNY CN¥ ¥", "INR ₹", "KRW ₩"),
        *("SEK kr", "NOK kr", "DKK kr", "PLN zł", "CZK Kč"),
    )
]
_USUAL_EXPONENT = -1.0  # that of 10%


def check_units(
    before: Mapping[str, str],
    now: Mapping[str, str],
    table: Table,
    schema_of: Callable[[], Schema],
    progress: Progress,
) -> None:
    """A currency may be left out, and a percentage may be written as its fraction.

    `schema_of` gives the fit's. If that is thinned, a column that the model ignores is not checked.
    """
    if not (changed := [name for name, unit in now.items() if before.get(name, "") != unit]):
        return
    schema = schema_of()
    columns, sizes = schema.sizes(np.arange(len(schema.names)))
    exponents = {schema.names[at]: float(size) for at, size in zip(columns, sizes, strict=True)}
    numbers = {schema.names[column] for column in np.flatnonzero(schema.kinds == Kind.NUMBER)}
    for name in changed:
        old, unit = before.get(name, ""), now[name]
        if name in numbers and name not in exponents:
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
        # Of a target or a weight, the size is not kept.
        known = exponents.get(name, _USUAL_EXPONENT if old else np.nan)
        if not _has_scale_of_fit(table[name], known, was_percent=bool(old)):
            may_be_fraction = old and not np.isnan(known)
            fix = (
                "Write 8.9% or 0.089, and not 8.9" if may_be_fraction else "Write it as in the fit"
            )
            raise InputError(f"Column {name!r} {change}, and 8.9% is read as 0.089. {fix}.")
        progress.say(f"column {name!r} {change}; its values fit if 8.9% is 0.089")


def _has_scale_of_fit(column: dd.Series, known: float, was_percent: bool) -> bool:
    """Whether the values are nearer in size to the fit's than to a misread by a factor of 100.

    `known` is the fit's exponent. If it is NaN, they are not.
    """
    exponent = column.map_partitions(_exponents, meta=(None, float)).mean().compute()
    if np.isnan(exponent):
        return True  # zero is zero in either unit
    return bool(exponent < known + 1 if was_percent else exponent > known - 1)


def _exponents(column: pd.Series) -> pd.Series:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    return pd.Series(exponents_of(numbers))
