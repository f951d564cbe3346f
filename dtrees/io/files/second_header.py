"""A second row of names, such as a survey's questions, which would pass for data."""

import re
from collections.abc import Collection, Sequence

_FEWEST_ROWS = 5
_LIKE_A_NUMBER = re.compile(r"[^A-Za-z]*\d[^A-Za-z]*([eET][^A-Za-z]+Z?)?")  # or a date
_WEAK, _STRONG, _ENOUGH = 1, 2, 3


def is_second_header(rows: Sequence[Sequence[str]], marks: Collection[str]) -> bool:
    """Whether the first of these rows has no cell like those below it, and several like names.

    `marks` stand for missing values.
    """
    rows = [row for row in rows if len(row) == len(rows[0])]
    if len(rows) <= _FEWEST_ROWS:
        return False
    evidence = 0
    for cell, *below in zip(*rows, strict=True):
        if not cell or cell in marks:
            continue
        if _LIKE_A_NUMBER.fullmatch(cell) or cell.casefold() in map(str.casefold, below):
            return False
        # The next row is passed over, as some exports have a third row of names.
        evidence += _likeness_to_a_name(cell, [x for x in below[1:] if x and x not in marks])
    return evidence >= _ENOUGH


def _likeness_to_a_name(cell: str, values: list[str]) -> int:
    if not values:
        return 0
    if all(map(_LIKE_A_NUMBER.fullmatch, values)):
        return _STRONG
    if cell.endswith("?") and not any(value.endswith("?") for value in values):
        return _STRONG
    if 2 * len(set(values)) > len(values):  # free text or ids, of which any may be unique
        return 0
    return _STRONG if len(cell) > 1.5 * max(map(len, values)) else _WEAK
