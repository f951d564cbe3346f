"""What a column of text holds, judged from every row, so that a late surprise is no misread."""

import re
from dataclasses import dataclass

import pyarrow.compute as pc

from dtrees.cli.files.pieces import Piece
from dtrees.cli.files.readings import (
    FLOATS,
    INTEGERS,
    LOOKS_LIKE_A_DATE,
    PLAIN_DATES,
    TEXT,
    Reading,
    Texts,
    readings_for,
)
from dtrees.errors import InputError
from dtrees.runtime.adding import Additive
from dtrees.table.columns import Kind

_FEW_STRAYS = 3
_NEARLY_ALL = 0.9
_CODE = r"^0\d+$"
_GROUPED = r"^-?([1-9]\d{0,2}\.\d{3}|\d{1,3})$"
_DRESSED_NUMBER = (  # with a currency, a percent sign, grouped digits or a decimal comma
    r"^[(+\-\x{2212}]?\p{Sc}? ?[\-\x{2212}]?(\d{1,3}([,.'\x{2019}\pZ]\d{3})+|\d+)([.,]\d+)?"
    r"([eE][+-]?\d+)?\pZ?[%\p{Sc}]?\)?$"
)


@dataclass(frozen=True)
class _Misses:
    """The values that a reading cannot take."""

    count: int
    examples: dict[str, Piece]  # the first few, and where each is

    def __add__(self, other: "_Misses") -> "_Misses":
        examples = list((self.examples | other.examples | self.examples).items())
        return _Misses(self.count + other.count, dict(examples[: _FEW_STRAYS + 1]))


class _ByReading(dict[Reading, _Misses]):
    def __add__(self, other: "_ByReading") -> "_ByReading":
        return _ByReading({reading: self[reading] + other[reading] for reading in self})


@dataclass(frozen=True)
class Evidence(Additive):
    n_values: int
    misses: _ByReading
    n_like_numbers: int
    n_like_dates: int
    n_codes: int  # digits with a leading zero
    n_like_grouped: int  # such as 725 or 7.128, in a file whose decimal mark may be a comma

    @staticmethod
    def of(texts: Texts, piece: Piece, expected: Kind | None) -> "Evidence":
        texts, spelling = texts.drop_null(), piece.spelling
        floats = FLOATS.read(texts, spelling) if expected is None else None
        are_numbers = floats is not None and not floats.null_count
        has_fractions = are_numbers and pc.any(pc.not_equal(floats, pc.floor(floats))).as_py()
        misses = _ByReading()
        for reading in readings_for(expected, spelling):
            if are_numbers and reading == FLOATS:
                missed = texts[:0]
            elif are_numbers and (reading != INTEGERS or has_fractions):
                missed = texts  # which spares the usual column all other readers
            else:
                missed = texts.filter(reading.read(texts, spelling).is_null())
            examples = pc.unique(missed[:1000])[: _FEW_STRAYS + 1].to_pylist()
            misses[reading] = _Misses(len(missed), dict.fromkeys(examples, piece))
        doubts_points = piece.header.separator == ";" and not spelling.decimal
        return Evidence(
            len(texts),
            misses,
            len(texts) if are_numbers else _count(texts, _DRESSED_NUMBER),
            0 if are_numbers else _count(texts, LOOKS_LIKE_A_DATE),
            _count(texts.filter(pc.starts_with(texts, "0")), _CODE),
            _count(texts, _GROUPED) if doubts_points else 0,
        )

    def exact_reading(self) -> Reading:
        """For a column that is only copied to the output."""
        return TEXT if self.misses[INTEGERS].count or self.n_codes else INTEGERS

    def best_reading(self, name: str, expected: Kind | None) -> Reading:
        if expected is None and self.n_codes and not self.misses[INTEGERS].count:
            return TEXT
        best, *others = sorted(self.misses, key=lambda reading: self.misses[reading].count)
        misses = self.misses[best]
        if not misses.count:
            rivals = [one for one in others if one.date_order and not self.misses[one].count]
            if best.date_order and rivals:
                raise self._ambiguous_dates(name)
            if expected is None and best == FLOATS and self.n_like_grouped == self.n_values:
                raise self._ambiguous_points(name)
            return best
        if expected is None:
            if self.n_like_dates > _NEARLY_ALL * self.n_values:
                best = next(one for one in (best, *others) if one.kind == Kind.DATE)
            elif self.n_like_numbers > _NEARLY_ALL * self.n_values:
                best = FLOATS
            elif not self._has_few_strays(misses):
                return TEXT
            if best.kind == Kind.NUMBER and self.n_codes and not self._has_few_strays(misses):
                return TEXT  # such as postal codes, of which some have letters
        raise _stray(name, best.kind, self.misses[best], is_for_a_model=expected is not None)

    def _has_few_strays(self, misses: _Misses) -> bool:
        share = 1 - misses.count / self.n_values
        return share > _NEARLY_ALL or (share >= 0.2 and len(misses.examples) == 1)

    def _ambiguous_points(self, name: str) -> InputError:
        value, piece = max(self.misses[INTEGERS].examples.items(), key=lambda one: len(one[0]))
        return InputError(
            f"In column {name!r}, as in {value!r} at {piece.place_of(value)}, every point has "
            "three digits after it. If it marks thousands, pass --decimal , --thousands . "
            "If it is the decimal mark, pass --decimal ."
        )

    def _ambiguous_dates(self, name: str) -> InputError:
        value, piece = next(iter(self.misses[PLAIN_DATES].examples.items()))
        return InputError(
            f"The dates in column {name!r}, such as {value!r} at {piece.place_of(value)}, could "
            "start with the day or the month. Pass --date-order day-first or month-first."
        )


def _count(texts: Texts, pattern: str) -> int:
    return pc.sum(pc.match_substring_regex(texts, pattern)).as_py() or 0


def _stray(name: str, kind: Kind, misses: _Misses, is_for_a_model: bool) -> InputError:
    value, piece = next(iter(misses.examples.items()))
    fixes = ["correct it, or remove a footer or repeated header", "name it with --missing"]
    if kind == Kind.NUMBER and re.search(r"[^\w,.' \xa0+-]", value) and re.search(r"\d", value):
        fixes = ["save the column as plain numbers, without units or signs such as $ and %"]
    elif kind == Kind.NUMBER and re.fullmatch(r"[+-]?\d+,\d+", value):
        fixes.insert(0, "pass --decimal , or --thousands ,")
    elif kind == Kind.NUMBER and any(mark in value for mark in ",.' \xa0"):
        fixes.insert(0, "set --decimal or --thousands")
    if not is_for_a_model:
        fixes.append("read the column as categories with --text")
    holds = "held" if is_for_a_model else "seems to hold"
    return InputError(
        f"Column {name!r} {holds} {kind.plural}{' in the fit' * is_for_a_model}, but has "
        f"{value[:60]!r} at {piece.place_of(value)}. As the case may be: {'; '.join(fixes)}."
    )
