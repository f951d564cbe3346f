"""Warnings about columns that are likely to mislead."""

import shlex
from collections.abc import Iterable

import pandas as pd

from dtrees.messages import Wording, listing
from dtrees.table.columns import TEXT_PATTERNS, Kind
from dtrees.table.from_text import REMEDY
from dtrees.table.levels import plain_spelling
from dtrees.table.schema import Schema
from dtrees.table.survey.findings import LevelCounts

FEWEST_ROWS_TO_JUDGE = 50
_MADE_BY_DASK = (
    " Dask itself turns columns of objects into text, unless its setting dataframe.convert-string "
    "is False when the frame is made."
)


def advise(
    schema: Schema, row_numbers: list[int], counted: dict[int, LevelCounts], is_lazy: bool
) -> list[str]:
    """Warnings about numbers or dates that came as text, id columns and near-duplicate levels."""
    advice, ids = [], list(row_numbers)
    for column, counts in counted.items():
        has_many = len(counts.sampled) >= FEWEST_ROWS_TO_JUDGE
        is_suspect = schema.kinds[column] == Kind.TEXT and (has_many or is_lazy)
        if is_suspect and (kind := _apparent_kind(list(counts.sampled), has_many)):
            hint = _MADE_BY_DASK if is_lazy else ""
            advice.append(
                f"{schema.names[column]!r}: text that mostly spells {kind.plural}, taken as "
                f"categories without an order. If they are {kind.plural}, convert them with "
                f"{REMEDY[kind]}.{hint}"
            )
        elif has_many and len(counts.sampled) >= 0.99 * counts.sampled.total():
            ids.append(column)
    if names := [schema.names[column] for column in sorted(ids)]:
        flags = " ".join(f"--ignore {shlex.quote(name)}" for name in names[:8])
        advice.append(
            f"{listing(names)}: every row has a value of its own, like an id. Trees can learn "
            "such a column by heart. Unless it means something, pass "
            + Wording(f"ignore={names[:8]!r}.", f"{flags}.")
        )
    for column, counts in counted.items():
        advice += lookalikes(f"column {schema.names[column]!r}", counts.distinct or [])
    return advice


def lookalikes(subject: str, levels: Iterable[object]) -> list[str]:
    """A warning if two levels differ only in case, outer spaces, a last dot or Unicode form."""
    seen: dict[str, str] = {}
    for name in sorted(level for level in levels if isinstance(level, str)):
        plain = plain_spelling(name) if len(name) > 2 else name.strip()  # case may matter in codes
        if seen.setdefault(plain, name) != name:
            return [
                f"In {subject}, {listing([seen[plain], name])} differ only in their spelling, and "
                "count as different values. If they mean the same, spell them alike."
            ]
    return []


def without_levels(warnings: list[str], whole: Schema, stored: Schema) -> list[str]:
    """The warnings with each level name masked that the stored schema has dropped."""
    masked = []
    for message in warnings:
        for column, levels in whole.levels.items():
            if repr(own := whole.names[column]) in message or own in message:
                dropped = levels.codes.keys() - stored.levels[column].codes.keys() - {own}
                quoted = [name for name in map(repr, dropped) if name in message]
                # One name may be part of another.
                for name in sorted(quoted, key=lambda name: (-len(name), name)):
                    message = message.replace(name, "(a level)")
        masked.append(message)
    return masked


def _apparent_kind(names: list[str], has_many: bool) -> Kind | None:
    """The kind, such as dates, that over 90% of these levels look like, if there is one."""
    texts = pd.Series(names, dtype=object)
    for kind, pattern in TEXT_PATTERNS.items():
        if kind != Kind.BOOLEAN and texts.str.match(pattern).mean() > 0.9:  # two levels split alike
            return kind
    are_numbers = pd.to_numeric(texts, errors="coerce").notna().mean() > 0.9
    # Numbers with a leading zero, or only a few whole numbers, are probably category codes.
    are_codes = texts.str.match(r"0\d").any() or not (has_many or any("." in one for one in names))
    return Kind.NUMBER if are_numbers and not are_codes else None
