"""Warnings about columns that are likely to mislead."""

import shlex
from collections.abc import Iterable

import pandas as pd

from dtrees.errors import Wording, listing
from dtrees.table.columns import Kind
from dtrees.table.schema import Schema, plain_spelling
from dtrees.table.survey.findings import LevelCounts

FEWEST_ROWS_TO_JUDGE = 50


def advise(schema: Schema, row_numbers: list[int], counted: dict[int, LevelCounts]) -> list[str]:
    ids, numbers_as_text = row_numbers, []
    for column, counts in counted.items():
        if len(counts.sampled) < FEWEST_ROWS_TO_JUDGE:
            continue
        if len(counts.sampled) >= 0.99 * counts.sampled.total():
            ids.append(column)
        if schema.kinds[column] == Kind.TEXT and _are_measurements(list(counts.sampled)):
            numbers_as_text.append(column)
    advice: list[str] = []
    if names := [schema.names[column] for column in sorted(ids)]:
        flags = " ".join(f"--ignore {shlex.quote(name)}" for name in names[:8])
        advice.append(
            f"{listing(names)}: every row has a value of its own, like an id. Trees can learn "
            "such a column by heart. Unless it means something, pass "
            + Wording(f"ignore={names[:8]!r}.", f"{flags}.")
        )
    if names := [schema.names[column] for column in numbers_as_text]:
        advice.append(
            f"{listing(names)}: text that mostly spells numbers, taken as categories without an "
            "order. If they are numbers, convert them with pandas.to_numeric."
        )
    for column, counts in counted.items():
        advice += lookalikes(f"column {schema.names[column]!r}", counts.distinct or [])
    return advice


def lookalikes(subject: str, levels: Iterable[object]) -> list[str]:
    """Advice on two words that differ in case, outer spaces, a last dot or their Unicode form."""
    seen: dict[str, str] = {}
    for name in sorted(level for level in levels if isinstance(level, str)):
        plain = plain_spelling(name) if len(name) > 2 else name.strip()  # case may matter in codes
        if seen.setdefault(plain, name) != name:
            return [
                f"In {subject}, {listing([seen[plain], name])} differ only in their spelling, and "
                "count as different values. If they mean the same, spell them alike."
            ]
    return []


def _are_measurements(names: list[str]) -> bool:
    """Numbers, but not codes with leading zeros."""
    texts = pd.Series(names, dtype=object)
    are_numbers = pd.to_numeric(texts, errors="coerce").notna().mean() > 0.9
    return bool(are_numbers and not texts.str.match(r"0\d").any())
