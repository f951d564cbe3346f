"""The options of reading, checked alike for the command and for `dtrees.read`."""

import codecs
from collections.abc import Callable, Collection, Mapping
from typing import Any

from dtrees.errors import InputError

# Not from `recognising`, which the command's help would then wait for.
FORMAT_NAMES = (
    *("csv", "parquet", "arrow", "json", "arff", "libsvm", "excel"),
    *("stata", "spss", "sas", "xport"),
)
_FORMAT_ALIASES = {
    **{"tsv": "csv", "feather": "arrow", "jsonl": "json", "xlsx": "excel"},
    **{"dta": "stata", "sav": "spss", "sas7bdat": "sas", "xpt": "xport"},
}


def _one_of(value: Any, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"give one of {', '.join(map(repr, choices))}")
    return value


def _format(name: Any) -> str:
    return _one_of(_FORMAT_ALIASES.get(plain := str(name).lower(), plain), FORMAT_NAMES)


def _row(number: Any) -> int:
    if not str(number).isdecimal() or int(number) < 1:
        raise ValueError("give the number of a row, from 1")
    return int(number)


def _character(text: Any) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, str(text))
    if len(character) != 1 or character.isalnum() or character == '"':
        raise ValueError("give one punctuation mark, or the word tab or space")
    return character


def _encoding(name: Any) -> str:
    try:
        return codecs.lookup(str(name)).name
    except LookupError:
        raise ValueError("give a name such as utf-8, cp1252 or utf-16") from None


def as_texts(values: Any) -> list[str]:
    """One value or several."""
    is_single = isinstance(values, str) or not isinstance(values, Collection)
    return [str(values)] if is_single else list(map(str, values))


CHECKS: dict[str, Callable[[Any], Any]] = {
    "format": _format,
    "sheet": str,
    "names": as_texts,
    "header-row": _row,
    "separator": _character,
    "encoding": _encoding,
    "decimal": lambda mark: _one_of(mark, (".", ",")),
    "thousands": _character,
    "date-order": lambda order: _one_of(order, ("day-first", "month-first")),
    "missing": as_texts,
    "text": as_texts,
}


def checked_flags(given: Mapping[str, Any]) -> dict[str, Any]:
    """By the names of `CHECKS`, in their plain form. Those that are None are left out."""
    flags: dict[str, Any] = {}
    for name, value in given.items():
        try:
            flags |= {} if value is None else {name: CHECKS[name](value)}
        except ValueError as error:
            raise InputError(f"--{name} cannot be {value!r}: {error}.") from None
    if "names" in flags and "header-row" in flags:
        raise InputError("--names and --header-row each name the columns. Give one.")
    if flags.get("decimal", ".") == flags.get("thousands"):
        raise InputError("--thousands is the decimal mark too. Set --decimal as well.")
    return flags
