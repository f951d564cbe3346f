"""The levels of a categorical column: their codes, and matching of other spellings to them."""

import hashlib
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from dtrees.kernels import Array
from dtrees.table.columns import NUMBER_TEXT, TEXT_PATTERNS, Kind, other_names
from dtrees.tree.nodes import MISSING

MIDNIGHT = " 00:00:00"
_WHOLE_NUMBER = re.compile(r"(-?)0*(0|[1-9]\d*)(?:\.0+)?")


@dataclass(frozen=True)
class Levels:
    """A column's level names and their codes.

    A stored model keeps only the names that its predictions depend on. The fields from `n_unnamed`
    on describe the names that it dropped.
    """

    codes: dict[str, int]
    is_ordered: bool
    rare_code: int = MISSING  # the code of any value that is not in `codes`
    n_unnamed: int = 0
    last_code: int = 1  # the highest code from before any names were dropped
    sketch: str = ""  # a Bloom filter of the dropped names
    kept_spelt: list[str] | None = None  # `spelt`, from before they were dropped
    unseen_share: float = 0.0  # of fresh values that would be new levels; only a survey knows it

    @property
    def n_levels(self) -> int:
        return len(self.codes) + self.n_unnamed

    @property
    def n_codes(self) -> int:
        return max(self.rare_code, self.last_code, *self.codes.values()) + 1

    @property
    def is_forgotten(self) -> bool:
        """Whether all names were dropped without a trace, as the model does not use the column."""
        return not (self.codes or self.sketch)

    def name_for(self, name: str, kind: Kind, respells: bool = True) -> str | None:
        """The level that a name stands for, or None if there is none or it is ambiguous.

        With `respells`, text also matches a level that has the same `plain_spelling`.
        """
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
    def numbered(self) -> "Levels":
        """These levels with a *number* each: its code, or if that is shared one past all codes."""
        rare = sorted(name for name, code in self.codes.items() if code == self.rare_code)
        numbers = {name: number for number, name in enumerate(rare, self.rare_code + 1)}
        return replace(self, codes=self.codes | numbers)

    @cached_property
    def _by_plain_spelling(self) -> dict[str, str | None]:
        return _by_key(self.codes, plain_spelling)

    @cached_property
    def by_number(self) -> dict[float, str | None]:
        """The names that parse as numbers, by number. It is None where several names share one."""
        return _by_key(filter(NUMBER_TEXT.fullmatch, self.codes), float)

    @cached_property
    def spelt(self) -> list[str]:
        """The kinds that some name parses as. Numbers count only if each has a single name."""
        if self.kept_spelt is not None:
            return self.kept_spelt
        kinds = [Kind.NUMBER] if self.by_number and all(self.by_number.values()) else []
        for kind, pattern in TEXT_PATTERNS.items():
            if any(map(re.compile(pattern).match, self.codes)):
                kinds.append(kind)
        return [kind.name.lower() for kind in kinds]

    def may_be(self, kind: Kind) -> bool:
        """Whether values of this kind can stand for levels of text."""
        kind = Kind.DATE if kind == Kind.ZONED_DATE else kind
        return kind.name.lower() in self.spelt or not self.n_levels

    def knows_any(self, names: Collection[str], kind: Kind) -> bool:
        """Whether any of these is a level of the fit. For dropped names this is an estimate."""
        if any(self.name_for(name, kind) is not None for name in names):
            return True
        return bool(self.sketch) and bool(self.passes_sketch(names).mean() > 2 / 3)

    @cached_property
    def _sketch_bits(self) -> Array:
        return np.unpackbits(np.frombuffer(bytes.fromhex(self.sketch or "00"), np.uint8))

    @property
    def sketch_fill(self) -> float:
        """The chance that a new name passes for a dropped one."""
        return float(self._sketch_bits.mean())

    def passes_sketch(self, names: Collection[str]) -> Array:
        return self._sketch_bits[_bit_positions(names, len(self._sketch_bits))]

    def without_names(self) -> "Levels":
        unnamed = self.n_levels, self.n_codes - 1, "", self.spelt
        return Levels({}, self.is_ordered, self.rare_code, *unnamed)

    def only(self, codes: Collection[int], kind: Kind) -> "Levels":
        """Keep the names of these codes, and any that would otherwise be mistaken for them."""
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
        """Whether the two agree, apart from names that this one has dropped."""
        mine, theirs = ((one.is_ordered, one.rare_code, one.n_levels) for one in (self, other))
        return mine == theirs and self.codes.items() <= other.codes.items()


def plain_spelling(name: str) -> str:
    """Normalise case, outer spaces, a final dot, Unicode forms and a whole number's extra zeros."""
    plain = unicodedata.normalize("NFKC", name).strip().removesuffix(".").casefold()
    return whole[1] + whole[2] if (whole := _WHOLE_NUMBER.fullmatch(plain)) else plain


def _by_key(names: Iterable[str], key_of: Callable[[str], Any]) -> dict[Any, str | None]:
    """Each name by its key, with None for a key that several names share."""
    found: dict[Any, str | None] = {}
    for name in names:
        key = key_of(name)
        found[key] = None if key in found else name
    return found


def _sketch_of(names: Collection[str]) -> str:
    """A Bloom filter with two bits per name, in hexadecimal.

    Its false positive rate is 40%. That is enough to tell a batch of new names from a batch of
    these, but cannot reveal whether any one name was among them.
    """
    bits = np.zeros(8 * -(-len(names) // 4), bool)
    bits[_bit_positions(names, len(bits))] = True
    return np.packbits(bits).tobytes().hex()


def _bit_positions(names: Iterable[str], n_bits: int) -> list[int]:
    plain = (plain_spelling(name).encode(errors="replace") for name in names)
    digests = (hashlib.sha256(name).digest() for name in plain)
    return [int.from_bytes(digest[:8]) % n_bits for digest in digests]
