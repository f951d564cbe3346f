"""What differs between engines. SQLGlot quotes names and text, and writes tables of values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from dtrees.errors import InputError
from dtrees.extras import import_extra
from dtrees.table.columns import Kind

_NOT_NAN = "NULLIF(CAST({0} AS {double}), CAST('NaN' AS {double}))"
_BOOLEAN = "CAST(CAST({0} AS INTEGER) AS {double})"
_EPOCH = "CAST(EXTRACT(EPOCH FROM {0}) AS {double})"
_ONLY_TEXT = (  # as DuckDB reads a file's "1.10" as 1.1, and "10:00" as 10:00:00
    "CASE WHEN {0} IS NOT NULL AND TYPEOF({0}) ~ '(DOUBLE|FLOAT|DECIMAL|TIME|DATE).*' "
    "THEN ERROR({name} || ' was text in the fit. Read it as VARCHAR.') ELSE CAST({0} AS TEXT) END"
)
_TIMES = Kind.DATE, Kind.ZONED_DATE, Kind.DURATION, Kind.TIME_OF_DAY


def _sqlite_seconds(start: str, place: int) -> str:
    """SQLite holds times as text or as numbers, and its own parser rounds them to milliseconds."""
    zone = f"LTRIM(SUBSTR({{0}}, {place}), '.0123456789')"
    zone = (  # with the colon that it needs
        f"CASE WHEN {zone} GLOB '[+-]??' THEN {zone} || ':00' WHEN {zone} GLOB '[+-]????' "
        f"THEN SUBSTR({zone}, 1, 3) || ':' || SUBSTR({zone}, 4) ELSE {zone} END"
    )
    whole = f"{start}SUBSTR({{0}}, 1, {place - 1}) || {zone}"
    rest = f"CASE WHEN SUBSTR({{0}}, {place}, 1) = '.' THEN CAST(SUBSTR({{0}}, {place}) AS REAL)"
    text = f"STRFTIME('%s', {whole}) + {rest} ELSE 0.0 END"
    return f"CASE WHEN TYPEOF({{0}}) = 'text' THEN {text} ELSE CAST({{0}} AS REAL) END"


@dataclass(frozen=True)
class Dialect:
    name: str
    double: str
    most_splits: int
    readers: dict[Kind, str]  # from a column to a double, besides that of numbers
    number: str = _NOT_NAN
    most_characters: float = math.inf
    fence: str = ""  # ends a step, lest the planner copy its formulas into each of their uses
    marks: tuple[str, ...] = ()  # that the engine acts on even inside quotes
    marks_in_names: tuple[str, ...] = ()
    decimals: str = ""  # the cast that a literal needs, if it would be a slow decimal
    ignores_case: bool = True  # even in a quoted name
    functions: dict[str, str] = field(default_factory=dict)

    def column(self, column: str, kind: Kind, name: str) -> str:
        if kind == Kind.TEXT and kind not in self.readers:
            return f"CAST({column} AS {self.type_of('TEXT')})"
        if kind in _TIMES and kind not in self.readers:
            raise InputError(
                f"Column {name!r} holds {kind.plural}, for which {self.name} has no type that "
                "dtrees reads. Fit on it as a number of seconds."
            )
        usual = _BOOLEAN if kind == Kind.BOOLEAN else self.number
        return self.readers.get(kind, usual).format(
            column, double=self.double, name=self.literal(name)
        )

    def check_names(self, names: list[str]) -> None:
        """Of the columns that a query reads."""
        seen: dict[str, str] = {}
        for name in names:
            if not name:
                raise InputError(
                    "A query needs each column's name, and one has none. Fit with one."
                )
            if (other := seen.setdefault(name.lower(), name)) != name and self.ignores_case:
                raise InputError(
                    f"{self.name} takes {other!r} and {name!r} for one column. Rename either, "
                    "and fit again."
                )

    def type_of(self, name: str) -> str:
        return _expressions().DataType.build(name).sql(self.name)

    def identifier(self, name: str) -> str:
        name = self._checked(name, *self.marks_in_names)
        return _expressions().to_identifier(name, quoted=True).sql(self.name)

    def literal(self, value: Any) -> str:
        if isinstance(value, float):
            return self.exact(value)
        return _expressions().convert(self._checked(value)).sql(self.name)

    def rounded(self, number: float) -> str:
        """With an exponent, which makes it a double and no decimal."""
        if math.isnan(number):
            return f"CAST(NULL AS {self.double})"
        text = repr(float(number)).replace("inf", "1.7976931348623157e308")
        return text if "e" in text else text.removesuffix(".0") + "e0"

    def typed(self, number: str) -> str:
        return number + self.decimals

    def exact(self, number: float) -> str:
        """For a comparison, in which the last bit matters."""
        return self.rounded(number)

    def table(self, rows: Sequence[Sequence[Any]], names: list[str]) -> str:
        expressions = _expressions()
        rows = [tuple(map(self._checked, row)) for row in rows]
        return expressions.select("*").from_(expressions.values(rows, "t", names)).sql(self.name)

    def _checked(self, value: Any, *more: str) -> Any:
        for mark in ("\0", *self.marks, *more) if isinstance(value, str) else ():
            if mark in value:
                raise InputError(
                    f"The name or level {value!r} has {mark!r}, which {self.name} cannot take as "
                    "text. Replace that in the data, and fit again."
                )
        return value


class _Sqlite(Dialect):
    def exact(self, number: float) -> str:
        """Its parser can be one bit off, but whole numbers and their powers of two are exact."""
        if not math.isfinite(number) or (abs(number) < 2**40 and (8 * number).is_integer()):
            return self.rounded(number)
        fraction, exponent = math.frexp(number)
        n_words, rest = divmod(abs(exponent - 53), 62)
        factors = [f"{int(fraction * 2**53)} * 1.0", *[str(2**62)] * n_words, str(2**rest)]
        return f"({(' * ' if exponent > 53 else ' / ').join(factors)})"

    def table(self, rows: Sequence[Sequence[Any]], names: list[str]) -> str:
        columns = ", ".join(f"column{at} AS {name}" for at, name in enumerate(names, 1))
        listed = ", ".join(f"({', '.join(map(self.literal, row))})" for row in rows)
        return f"SELECT {columns} FROM (VALUES {listed}) {self.fence}"


def _expressions() -> Any:
    return import_extra("sqlglot.expressions", "export")


_MEGABYTE, _SPLITS_IN_A_MEGABYTE = 10**6, 20_000
_ALL = [
    Dialect(
        "duckdb",
        "DOUBLE",
        100_000,
        dict.fromkeys(_TIMES, _EPOCH)
        | {Kind.DATE: "EPOCH(CAST({0} AS TIMESTAMP))"}
        | {Kind.ZONED_DATE: "EPOCH(CAST({0} AS TIMESTAMPTZ))"}
        | {Kind.TEXT: _ONLY_TEXT},
    ),
    _Sqlite(
        "sqlite",
        "REAL",
        200_000,
        dict.fromkeys([Kind.DATE, Kind.ZONED_DATE], _sqlite_seconds("", 20))
        | {Kind.TIME_OF_DAY: _sqlite_seconds("'1970-01-01 ' || ", 9)}
        | {
            Kind.BOOLEAN: "CASE LOWER({0}) WHEN 'true' THEN 1.0 WHEN 'false' THEN 0.0 "
            "ELSE CAST(NULLIF({0}, '') AS REAL) END"
        },
        number="CAST(NULLIF({0}, '') AS REAL)",
        fence="LIMIT -1 OFFSET 0",
        functions={"max": "MAX", "min": "MIN"},
    ),
    Dialect(
        "postgres",
        "DOUBLE PRECISION",
        100_000,
        dict.fromkeys(_TIMES, _EPOCH),
        fence="OFFSET 0",
        decimals="::FLOAT8",
        ignores_case=False,
    ),
    Dialect(
        "spark",
        "DOUBLE",
        50_000,
        {
            Kind.DATE: "TIMESTAMPDIFF(MICROSECOND, CAST('1970-01-01' AS TIMESTAMP_NTZ), "
            "CAST({0} AS TIMESTAMP_NTZ)) / 1e6"
        }
        | {Kind.ZONED_DATE: "UNIX_MICROS({0}) / 1e6"},
        marks=("${",),
    ),
    Dialect(
        "bigquery",
        "FLOAT64",
        _SPLITS_IN_A_MEGABYTE,
        dict.fromkeys([Kind.DATE, Kind.ZONED_DATE], "UNIX_MICROS(CAST({0} AS TIMESTAMP)) / 1e6")
        | {Kind.TIME_OF_DAY: "TIME_DIFF({0}, TIME '00:00:00', MICROSECOND) / 1e6"},
        number="IF(IS_NAN(CAST({0} AS FLOAT64)), NULL, CAST({0} AS FLOAT64))",
        marks_in_names=(".",),
        most_characters=_MEGABYTE,
    ),
    Dialect(
        "snowflake",
        "DOUBLE",
        _SPLITS_IN_A_MEGABYTE,
        {
            Kind.DATE: "CAST(DATE_PART(EPOCH_MICROSECOND, CAST({0} AS TIMESTAMP_NTZ)) "
            "AS DOUBLE) / 1e6"
        }
        | {Kind.ZONED_DATE: "CAST(DATE_PART(EPOCH_MICROSECOND, {0}) AS DOUBLE) / 1e6"},
        most_characters=_MEGABYTE,
        ignores_case=False,
    ),
]
DIALECTS = {dialect.name: dialect for dialect in _ALL}
