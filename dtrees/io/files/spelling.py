"""What the user has said about how text files are written, and what a command needs from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dtrees.table.columns import Kind

MISSING_MARKS = ("?", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null")


@dataclass(frozen=True)
class Spelling:
    names: Sequence[str] | None = None
    header_row: int | None = None  # from 1
    separator: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None  # a point, unless the file casts doubt on that
    thousands: str | None = None
    date_order: str | None = None
    missing: Sequence[str] = MISSING_MARKS
    text: Sequence[str] = ()
    # Set if the marks of numbers are a model's and not the user's: what separated its columns.
    fit_separator: str | None = None


Flags = Mapping[str, Any]  # those about reading that were given, by their names without the dashes


def spelling_of(flags: Flags) -> Spelling:
    said = {name: one for name, one in flags.items() if name not in ("format", "sheet")}
    return Spelling(**{name.replace("-", "_"): one for name, one in said.items()})


@dataclass(frozen=True)
class Needs:
    """Which columns to read."""

    kinds: Mapping[str, Kind | None] = field(default_factory=dict)  # None: as the values suggest
    kept: Sequence[str] = ()  # copied to the output, so they stay as written
    others_may_differ: bool = False  # whether files may differ in the columns that are not read

    @property
    def shared(self) -> set[str] | None:
        """The columns that every file must have, or None for all: see `check_same_columns`."""
        return {*self.kinds, *self.kept} if self.others_may_differ else None
