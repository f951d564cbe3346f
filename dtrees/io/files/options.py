"""The options of reading, checked alike for the command and for `dtrees.read`."""

import codecs
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from dtrees.errors import InputError
from dtrees.io.files.recognising import FORMATS

Flags = Mapping[str, Any]  # the options that were given, by the command's names without the dashes
MISSING_MARKS = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")
_FORMAT_ALIASES = {
    **{"tsv": "csv", "feather": "arrow", "jsonl": "json", "xlsx": "excel"},
    **{"dta": "stata", "sav": "spss", "sas7bdat": "sas", "xpt": "xport"},
}


@dataclass(frozen=True)
class ReadOptions:
    """How the files are written. `dtrees.read` documents each option."""

    format: str | None = None
    sheet: str | None = None
    names: Sequence[str] | None = None
    header_row: int | None = None  # from 1
    separator: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None  # a point, unless the file casts doubt on that
    thousands: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = MISSING_MARKS
    text: Sequence[str] = ()
    # Set if `decimal` and `thousands` come from a model: the separator or format of its files.
    fit_layout: str | None = None

    @staticmethod
    def of(flags: Flags) -> "ReadOptions":
        return ReadOptions(**{name.replace("-", "_"): value for name, value in flags.items()})


def _one_of(value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"give one of {', '.join(map(repr, choices))}")
    return value


def _format(name: object) -> str:
    plain = str(name).lower()
    return _one_of(_FORMAT_ALIASES.get(plain, plain), FORMATS)


def _row(number: int | str) -> int:
    if not str(number).isdecimal() or int(number) < 1:
        raise ValueError("give the number of a row, from 1")
    return int(number)


def _character(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, str(text))
    if len(character) != 1 or character.isalnum() or character == '"':
        raise ValueError("give one punctuation mark, or the word tab or space")
    return character


def _encoding(name: object) -> str:
    try:
        return codecs.lookup(str(name)).name
    except LookupError:
        raise ValueError("give a name such as utf-8, cp1252 or utf-16") from None


def as_texts(values: object) -> list[str]:
    """One value, or a collection of them, as a list of strings."""
    if isinstance(values, str) or not isinstance(values, Collection):
        return [str(values)]
    return list(map(str, values))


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


def checked_flags(given: Flags) -> dict[str, Any]:
    """The flags that are not None, each in its standard form."""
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
