"""What a column of text holds, judged from every row, so that no late value is misread."""

import re
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from dtrees.errors import InputError, warn
from dtrees.io.files.options import ReadOptions
from dtrees.io.files.pieces import Bundle
from dtrees.io.files.readings import (
    AMOUNT_SIGNS,
    AMOUNTS,
    FLOATS,
    INTEGERS,
    LOOKS_LIKE_A_DATE,
    PLAIN_DATES,
    TEXT,
    Reading,
    Texts,
    decimal_marks,
    matching,
    readings_for,
    units_of,
)
from dtrees.runtime.adding import Additive
from dtrees.table.columns import Kind

_FEW_STRAYS = 3
_NEARLY_ALL = 0.9
_CODE = r"^0\d+$"
_GROUPED = r"^[(\-\x{2212}]?([1-9]\d{0,2}\.\d{3}|\d{1,3})[)\-]?$"
_FORMULA_ERROR = r"^(#[A-ZÀ-Ý¡¿][A-ZÀ-Ý/0_.]+[!?]|#N/[AD]|#NV|#{3,}|Err:\d{3})$"
_FORMATTED_NUMBER = (  # with a currency, a percent sign, grouped digits or a decimal comma
    r"^[(+\-\x{2212}]?\p{Sc}? ?[\-\x{2212}]?(\d{1,3}([,.'\x{2019}\pZ]\d{3})+|\d+)([.,]\d+)?"
    r"([eE][+-]?\d+)?\pZ?[%\p{Sc}]?\)?$"
)
_MARKED = r"\d[.,]\d"
_EITHER_WAY = r"^[^\d.,]*[1-9]\d{0,2}[.,]\d{3}\D*$"


class MisfitError(InputError):
    """Cells that might be read as this kind under other flags."""

    def __init__(self, message: str, kind: Kind = Kind.NUMBER) -> None:
        super().__init__(message)
        self.kind = kind


@dataclass(frozen=True)
class _Values:
    """Some of a column's values, such as those that a reading cannot take."""

    count: int = 0
    examples: dict[str, Bundle] = field(default_factory=dict)  # the first few, and where each is

    @staticmethod
    def of(texts: Texts, bundle: Bundle) -> "_Values":
        examples = pc.unique(texts[:1000])[: _FEW_STRAYS + 1].to_pylist() if len(texts) else []
        return _Values(len(texts), dict.fromkeys(examples, bundle))

    def __add__(self, other: "_Values") -> "_Values":
        examples = list((self.examples | other.examples | self.examples).items())
        return _Values(self.count + other.count, dict(examples[: _FEW_STRAYS + 1]))

    @property
    def first(self) -> tuple[str, Bundle]:
        return next(iter(self.examples.items()))

    def __str__(self) -> str:
        value, bundle = self.first
        return f"{value[:60]!r} at {bundle.place_of(value)}"


class _ValuesBy(dict[Any, _Values]):
    def __add__(self, other: "_ValuesBy") -> "_ValuesBy":
        none = _Values()
        return _ValuesBy({key: self.get(key, none) + other.get(key, none) for key in self | other})


@dataclass(frozen=True)
class _Amounts(Additive):
    """The values that are numbers, with or without a unit."""

    by_unit: _ValuesBy
    n_formatted: int = 0  # with a unit, brackets or an unusual minus
    grouped: _Values = field(default_factory=_Values)  # with a mark that no plain number has
    n_settling: int = 0  # such as 1,234.5, which shows what each mark is for
    doubtful: _Values = field(default_factory=_Values)  # such as $1,234, which does not

    @staticmethod
    def of(amounts: Texts, bundle: Bundle) -> "_Amounts":
        if not len(amounts):
            return _Amounts(_ValuesBy())
        units, decimal = units_of(amounts), bundle.options.decimal or "."
        by_unit = {
            unit: _Values.of(amounts.filter(pc.equal(units, unit)), bundle)
            for unit in pc.unique(units)[: _FEW_STRAYS + 1].to_pylist()
        }
        grouped = _matches(amounts, rf"\d[^\d\{decimal}eE]\d")
        # As in a plain number, the point of a percentage is in doubt only between semicolons.
        doubtful = "[.,]" if bundle.layout == ";" else r",|^[^%]*\.[^%]*$"
        return _Amounts(
            _ValuesBy(by_unit),
            _count(amounts, AMOUNT_SIGNS),
            _Values.of(grouped, bundle),
            _count(grouped, rf"\d[^\d\{decimal}]\d{{3}}\{decimal}\d"),
            _Values.of(_matches(amounts, doubtful), bundle),
        )

    @property
    def count(self) -> int:
        return sum(values.count for values in self.by_unit.values())


@dataclass(frozen=True)
class Marks(Additive):
    """The numbers that confirm or question a model's decimal mark, by their file's layout."""

    doubtful: _ValuesBy  # such as 1.234 or 1,234
    settling: _ValuesBy  # such as 1,5 or 1.234.567, which only one decimal mark can read

    @staticmethod
    def of(columns: list[Texts], bundle: Bundle) -> "Marks":
        marks, key = Marks(_ValuesBy(), _ValuesBy()), bundle.layout
        for texts in columns if bundle.options.fit_layout is not None else ():
            if len(marked := _matches(texts, _MARKED)):
                is_doubtful = pc.match_substring_regex(marked, _EITHER_WAY)
                marks += Marks(
                    _ValuesBy({key: _Values.of(marked.filter(is_doubtful), bundle)}),
                    _ValuesBy({key: _Values.of(marked.filter(pc.invert(is_doubtful)), bundle)}),
                )
        return marks

    def check(self, options: ReadOptions) -> None:
        """Refuses numbers that either mark could read, in a file unlike those of the fit."""
        for separator, values in self.doubtful.items():
            if self.settling[separator].count:
                continue
            has_point = "." in values.first[0]
            if has_point and options.thousands != ".":
                continue  # a plain number
            fix = "Pass --decimal . or --decimal , to say which is the decimal mark."
            if separator != options.fit_layout:
                raise (InputError if has_point else MisfitError)(
                    f"The mark in {values} could stand before thousands or before a fraction, and "
                    f"the file is not laid out as those of the fit were. {fix}"
                )
            if has_point:
                warn(f"As in the fit, the point in {values} is taken to mark thousands. {fix}")


@dataclass(frozen=True)
class Evidence(Additive):
    """How well each reading fits the values of one column."""

    n_values: int
    misses: _ValuesBy  # by reading
    amounts: _Amounts
    errors: _Values  # of a spreadsheet's formulas
    n_like_numbers: int
    n_like_dates: int
    n_codes: int  # digits with a leading zero
    n_like_grouped: int  # such as 725 or 7.128, in a file whose decimal mark may be a comma

    @staticmethod
    def of(texts: Texts, bundle: Bundle, expected: Kind | None) -> "Evidence":
        texts, options = texts.drop_null(), bundle.options
        readings = readings_for(expected, options)
        n_codes = _count(texts.filter(pc.starts_with(texts, "0")), _CODE)
        doubts_points = bundle.layout == ";" and not options.decimal
        n_like_grouped = _count(texts, _GROUPED) if doubts_points else 0
        if FLOATS in readings and not (floats := FLOATS.read(texts, options)).null_count:
            misses = _misses_of_numbers(texts, floats, readings, bundle)
            amounts = _Amounts(_ValuesBy({"": _Values.of(texts, bundle)} if len(texts) else {}))
            return Evidence(
                len(texts), misses, amounts, _Values(), len(texts), 0, n_codes, n_like_grouped
            )
        is_missed = _is_missed(texts, readings, options)
        is_amount = pc.is_null(texts)
        for reading in is_missed.keys() & AMOUNTS.values():
            is_amount = pc.or_(is_amount, pc.invert(is_missed[reading]))
        amounts = _Amounts.of(texts.filter(is_amount), bundle)
        return Evidence(
            len(texts),
            _ValuesBy({one: _Values.of(texts.filter(is_missed[one]), bundle) for one in readings}),
            amounts,
            _Values.of(_matches(texts, _FORMULA_ERROR), bundle),
            max(_count(texts, _FORMATTED_NUMBER), amounts.count),
            _count(texts, LOOKS_LIKE_A_DATE),
            n_codes,
            n_like_grouped,
        )

    def exact_reading(self) -> Reading:
        """The reading that changes no value, for a column that is only copied to the output."""
        return TEXT if self.misses[INTEGERS].count or self.n_codes else INTEGERS

    def best_reading(self, name: str, expected: Kind | None) -> Reading:
        if expected is None and self.n_codes and not self.misses[INTEGERS].count:
            return TEXT
        has_amounts = self.amounts.n_formatted or self.amounts.n_settling
        readings = [one for one in self.misses if has_amounts or not one.decimal]
        readings.sort(key=lambda reading: self.misses[reading].count)
        best = readings[0]
        if not self.misses[best].count:
            self._refuse_doubts(name, best, expected)
            return best
        if expected is None and (best := self._likely_reading(readings)) == TEXT:
            return TEXT
        if self.amounts.count == self.n_values:
            self._refuse_mixed_units(name)
        raise _stray(name, best.kind, self.misses[best], is_for_a_model=expected is not None)

    def _likely_reading(self, readings: list[Reading]) -> Reading:
        """If no reading takes all values: the one that takes all but a few, or else text."""
        best = readings[0]
        misses, n_values = self.misses[best], self.n_values - self.errors.count
        share = (self.n_values - misses.count) / max(1, n_values)
        # Such as 10%, 20% and "none", which do well as categories.
        are_levels = best.decimal and len(self.misses[FLOATS].examples) <= _FEW_STRAYS
        has_one_stray = share >= 0.2 and len(misses.examples) == 1 and not are_levels
        has_few_strays = share > _NEARLY_ALL or has_one_stray
        if self.n_like_dates > _NEARLY_ALL * n_values:
            return next(one for one in readings if one.kind == Kind.DATE)
        if self.n_like_numbers > _NEARLY_ALL * n_values:
            best = next(one for one in readings if one.kind == Kind.NUMBER and not one.is_whole)
        elif not has_few_strays:
            return TEXT
        if best.kind == Kind.NUMBER and self.n_codes and not has_few_strays:
            return TEXT  # such as postal codes, of which some have letters
        return best

    def _refuse_doubts(self, name: str, best: Reading, expected: Kind | None) -> None:
        """Refuses a reading that takes all values, if another would give them another meaning."""
        rivals = [one for one, misses in self.misses.items() if one != best and not misses.count]
        if best.date_order and any(one.date_order for one in rivals):
            raise InputError(
                f"The dates in column {name!r}, such as {self.misses[PLAIN_DATES]}, could "
                "start with the day or the month. Pass --date-order day-first or month-first."
            )
        is_all_grouped = self.n_like_grouped == self.n_values and expected is None
        if is_all_grouped and best.kind == Kind.NUMBER and not best.is_whole:
            value, bundle = max(self.misses[INTEGERS].examples.items(), key=lambda one: len(one[0]))
            raise _ambiguous_mark(name, _Values(1, {value: bundle}))
        if not best.decimal:
            return
        self._refuse_mixed_units(name)
        if "" not in self.amounts.by_unit:
            if self.amounts.doubtful.count and any(one.decimal != best.decimal for one in rivals):
                raise _ambiguous_mark(name, self.amounts.doubtful)
            return
        # With no unit, the next file may hold only plain numbers, and must be read as this one is.
        options = self.amounts.by_unit[""].first[1].options
        if best.decimal != (usual := options.decimal or "."):
            raise _stray(name, best.kind, self.misses[AMOUNTS[usual]], expected is not None)
        if self.amounts.grouped.count and not (self.amounts.n_settling or options.thousands):
            raise _stray(name, best.kind, self.amounts.grouped, expected is not None)

    def _refuse_mixed_units(self, name: str) -> None:
        if len(self.amounts.by_unit) > 1:
            found = "; ".join(
                f"{repr(unit) if unit else 'no mark'}, as in {values}"
                for unit, values in list(self.amounts.by_unit.items())[:_FEW_STRAYS]
            )
            raise InputError(
                f"The numbers in column {name!r} differ in their marks: {found}. Write them all "
                "in one unit, or in a fit, read the column as categories with --text."
            )


def _misses_of_numbers(
    texts: Texts, floats: pa.Array, readings: list[Reading], bundle: Bundle
) -> _ValuesBy:
    """A shortcut for a column of plain numbers, which runs no other reading."""
    everything = not_whole = _Values.of(texts, bundle)
    if not pc.any(pc.not_equal(floats, pc.floor(floats))).as_py():
        not_whole = _Values.of(texts.filter(INTEGERS.read(texts, bundle.options).is_null()), bundle)
    misses, usual = _ValuesBy(), decimal_marks(bundle.options)[0]
    for reading in readings:
        if reading.kind != Kind.NUMBER or reading.decimal not in (None, usual):
            misses[reading] = everything
        else:
            misses[reading] = not_whole if reading.is_whole else _Values()
    return misses


def _is_missed(
    texts: Texts, readings: list[Reading], options: ReadOptions
) -> dict[Reading, pa.BooleanArray]:
    """For each reading, which texts it cannot read. Each distinct text is read once."""
    encoded = pc.dictionary_encode(texts)
    distinct, by_reading = encoded.dictionary, {}
    may_be_amounts = _count(distinct, r"(?i)[\d\-\x{2212}\x{2013}]|^\+?(inf|nan)")
    for reading in readings:
        if reading.decimal and not may_be_amounts:
            by_reading[reading] = texts.is_valid()
        else:
            by_reading[reading] = reading.read(distinct, options).is_null().take(encoded.indices)
    return by_reading


def _matches(texts: Texts, pattern: str) -> Texts:
    return matching(texts, pattern).drop_null()


def _count(texts: Texts, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(texts, pattern)).as_py() if len(texts) else 0


def _ambiguous_mark(name: str, values: _Values) -> InputError:
    word, mark, other = ("comma", ",", ".") if "," in values.first[0] else ("point", ".", ",")
    return InputError(
        f"In column {name!r}, as in {values}, every {word} has three digits after it. If it marks "
        f"thousands, pass --decimal {other} --thousands {mark} If it is the decimal mark, pass "
        f"--decimal {mark}"
    )


def _stray(name: str, kind: Kind, misses: _Values, is_for_a_model: bool) -> MisfitError:
    value, cause = misses.first[0], ""
    fixes = ["correct it, or remove a footer or repeated header", "name it with --missing"]
    if pc.match_substring_regex(value, _FORMULA_ERROR).as_py():
        cause = ", which a spreadsheet writes for a cell that it cannot compute or show"
        fixes = [
            "mend the cell and save the file again",
            f"read it as a missing value with --missing {value!r}, repeated for each such mark",
        ]
    elif kind == Kind.NUMBER and re.fullmatch(r"[+-]?\d+,\d+", value):
        fixes.insert(0, "pass --decimal , or --thousands ,")
    elif kind == Kind.NUMBER and re.search(r"\d[,.'\u2019\s]\d", value):
        fixes.insert(0, "set --decimal or --thousands")
    elif kind == Kind.NUMBER and re.search(r"\d", value):
        fixes.insert(0, "write it as a plain number")
    elif kind == Kind.DATE and re.match(r"\d\d?[-/.]\d\d?[-/.]\d", value):
        fixes.insert(0, "set --date-order")
    if not is_for_a_model:
        fixes.append("read the column as categories with --text")
    holds = "held" if is_for_a_model else "seems to hold"
    return MisfitError(
        f"Column {name!r} {holds} {kind.plural}{' in the fit' * is_for_a_model}, but has "
        f"{misses}{cause}. As the case may be: {'; '.join(fixes)}.",
        kind,
    )
