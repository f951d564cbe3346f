"""The codes of a column whose values are looked up, and the other spellings that find them."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dtrees.table.columns import NUMBER_TEXT, SPELLINGS, Kind, other_names
from dtrees.tree.nodes import MISSING

MIDNIGHT = " 00:00:00"
_WHOLE_NUMBER = re.compile(r"(-?)0*(0|[1-9]\d*)(?:\.0+)?")


@dataclass(frozen=True)
class Levels:
    codes: dict[str, int]
    is_ordered: bool
    rare_code: int = MISSING  # that of any other value
    # A stored model lacks the names that none of its predictions depends on.
    n_unnamed: int = 0
    last_code: int = 1  # or lower, if a name has it
    sketch: str = ""  # of those names: see `_sketch_of`
    kept_spelt: list[str] | None = None  # `spelt`, from before those names were dropped

    @property
    def n_levels(self) -> int:
        return len(self.codes) + self.n_unnamed

    @property
    def n_codes(self) -> int:
        return max(self.rare_code, self.last_code, *self.codes.values()) + 1

    @property
    def is_forgotten(self) -> bool:
        """Whether nothing is left of the names, as the model does not use the column."""
        return not (self.codes or self.sketch)

    def name_for(self, name: str, kind: Kind, respells: bool = True) -> str | None:
        """That of the level which a value stands for, if it can mean only one."""
        if name in self.codes:
            return name
        if other := next((one for one in other_names(name, kind) if one in self.codes), None):
            return other
        is_respelt = respells and kind == Kind.TEXT
        return self._by_plain_spelling.get(plain_spelling(name)) if is_respelt else None

    def code_of(self, name: str, kind: Kind, respells: bool = True) -> int:
        known = self.name_for(name, kind, respells)
        return self.rare_code if known is None else self.codes[known]

    @cached_property
    def _by_plain_spelling(self) -> dict[str, str | None]:
        return _by_key(self.codes, plain_spelling)

    @cached_property
    def by_number(self) -> dict[float, str | None]:
        """The names that spell numbers, with None where several spell the same."""
        return _by_key(filter(NUMBER_TEXT.fullmatch, self.codes), float)

    @cached_property
    def spelt(self) -> list[str]:
        """The kinds of value that some name spells. Numbers only if none has two names."""
        if self.kept_spelt is not None:
            return self.kept_spelt
        kinds = [Kind.NUMBER] if self.by_number and all(self.by_number.values()) else []
        for kind, pattern in SPELLINGS.items():
            kinds += [kind] * any(map(re.compile(pattern).match, self.codes))
        return [kind.name.lower() for kind in kinds]

    def may_be(self, kind: Kind) -> bool:
        """Whether values of this kind can stand for levels of text."""
        kind = Kind.DATE if kind == Kind.ZONED_DATE else kind
        return kind.name.lower() in self.spelt or not self.n_levels

    def knows_any(self, names: Collection[str], kind: Kind) -> bool:
        """Whether any of these is a level of the fit. Of dropped names it can only guess."""
        if any(self.name_for(name, kind) is not None for name in names):
            return True
        if not self.sketch:
            return False
        bits = np.unpackbits(np.frombuffer(bytes.fromhex(self.sketch), np.uint8))
        return bool(bits[_places_of(names, len(bits))].mean() > 2 / 3)

    def without_names(self) -> "Levels":
        unnamed = self.n_levels, self.n_codes - 1, "", self.spelt
        return Levels({}, self.is_ordered, self.rare_code, *unnamed)

    def only(self, codes: Collection[int], kind: Kind) -> "Levels":
        """With the names of these codes, and those that would otherwise be taken for them."""
        kept = replace(self, codes={name: own for name, own in self.codes.items() if own in codes})

        def is_needed(name: str) -> bool:
            is_number = NUMBER_TEXT.fullmatch(name) and float(name) in kept.by_number
            is_day = name + MIDNIGHT in kept.codes
            return bool(is_number) or is_day or kept.name_for(name, kind) is not None

        needed = {name: own for name, own in self.codes.items() if is_needed(name)}
        if not (dropped := self.codes.keys() - needed.keys()):
            return self
        unnamed = len(dropped), self.n_codes - 1, _sketch_of(dropped), self.spelt
        return Levels(needed, self.is_ordered, self.rare_code, *unnamed)

    def equals(self, other: "Levels") -> bool:
        """As far as this one has kept its names."""
        mine, theirs = ((one.is_ordered, one.rare_code, one.n_levels) for one in (self, other))
        return mine == theirs and self.codes.items() <= other.codes.items()


def plain_spelling(name: str) -> str:
    """Without case, outer spaces, a last dot, the Unicode form, or a whole number's idle zeros."""
    plain = unicodedata.normalize("NFKC", name).strip().removesuffix(".").casefold()
    return whole[1] + whole[2] if (whole := _WHOLE_NUMBER.fullmatch(plain)) else plain


def _by_key(names: Iterable[str], key_of: Callable[[str], Any]) -> dict[Any, str | None]:
    found: dict[Any, str | None] = {}
    for name in names:
        key = key_of(name)
        found[key] = None if key in found else name
    return found


def _sketch_of(names: Collection[str]) -> str:
    """A Bloom filter of two bits to a name, in hexadecimal.

    Two in five of all other names pass it too. So it tells a batch of new names from one of these,
    but cannot show that any one name was among them.
    """
    bits = np.zeros(8 * -(-len(names) // 4), bool)
    bits[_places_of(names, len(bits))] = True
    return np.packbits(bits).tobytes().hex()


def _places_of(names: Iterable[str], n_bits: int) -> list[int]:
    plain = (plain_spelling(name).encode(errors="replace") for name in names)
    digests = (hashlib.sha256(name).digest() for name in plain)
    return [int.from_bytes(digest[:8]) % n_bits for digest in digests]
