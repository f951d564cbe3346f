"""Parameters as they are typed after --set and --grid."""

import ast
import contextlib
from collections.abc import Sequence
from typing import Any

from dtrees.errors import InputError
from dtrees.estimators.base import TreeEstimator
from dtrees.messages import suggestion


def parse_setting(setting: str, flag: str = "--set") -> tuple[str, Any]:
    name, text = _halves(setting, flag, "max_depth=12" if flag == "--set" else "false_negative=10")
    value = _value(text)
    return name, text.split(",") if value is text and "," in text else value


def parse_grid(entries: Sequence[str]) -> dict[str, list[Any]]:
    grid: dict[str, list[Any]] = {}
    for entry in entries:
        name, text = _halves(entry, "--grid", "max_depth=4,8,12")
        if not isinstance(values := _value(f"[{text}]"), list):
            values = [_value(one.strip()) for one in text.split(",")]
        grid.setdefault(name, []).extend(values)
    return grid


def _halves(entry: str, flag: str, example: str) -> tuple[str, str]:
    name, equals, text = (part.strip() for part in entry.partition("="))
    if not equals:
        raise InputError(f"{flag} {entry} has no value. Write it as in {flag} {example}.")
    return name.replace("-", "_"), text


def _value(text: str) -> Any:
    is_word = text.lower() in ("true", "false", "none")
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text.title() if is_word else text)
    return text


def configured(model: TreeEstimator, parameters: dict[str, Any]) -> TreeEstimator:
    known = model.get_params()
    if unknown := parameters.keys() - known.keys():
        name = min(unknown)
        raise InputError(
            f"{type(model).__name__} has no parameter {name!r}. {suggestion(name, known)}"
        )
    return model.set_params(**parameters)
