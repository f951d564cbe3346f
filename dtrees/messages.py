"""Pieces of the messages of errors and warnings."""

import difflib
from collections.abc import Iterable

from dtrees.redaction import redacted


class Wording(str):
    """Advice that the command puts in other words. Join it to the rest of a message with `+`."""

    in_command: str

    def __new__(cls, in_python: str, in_command: str = "") -> "Wording":
        wording = super().__new__(cls, in_python)
        wording.in_command = in_command
        return wording

    def __add__(self, other: str) -> "Wording":
        return Wording(f"{self}{other}", self.in_command + for_command(other))

    def __radd__(self, other: str) -> "Wording":
        return Wording(f"{other}{self}", other + self.in_command)


def for_command(message: object) -> str:
    """A message, or that of an error or a warning, in the words of the command."""
    text = message.args[0] if isinstance(message, Exception) and message.args else message
    return without_secrets(getattr(text, "in_command", str(message)))


def without_secrets(text: str) -> str:
    if isinstance(text, Wording):
        return Wording(redacted(str(text)), redacted(text.in_command))
    return redacted(text)


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Some values for a message."""
    items = list(values)
    shown = ", ".join(repr(item) for item in items[:limit])
    return shown if len(items) <= limit else f"{shown} and {len(items) - limit:,} more"


def quantity(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


def suggestion(name: object, choices: Iterable[object], hint: str = "") -> str:
    """A sentence that names the nearest choice, or else the choices and a hint."""
    by_text = {str(choice).lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).lower(), by_text, n=1, cutoff=0.65)
    if nearest:
        return f"Did you mean {by_text[nearest[0]]!r}?"
    return f"There are: {listing(by_text.values())}. {hint}".strip() if by_text else ""
