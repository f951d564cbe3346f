"""Results that can be added, so that a table's result is the sum of those of its pieces."""

import functools
import operator
import sys
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any, Self, TypeVar

Result = TypeVar("Result")


class Additive:
    """A base for dataclasses whose `+` adds them field by field."""

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]  # type: ignore[arg-type]
        return type(self)(*(getattr(self, name) + getattr(other, name) for name in names))


@dataclass(frozen=True)
class Each:
    """A list of results whose `+` adds them item by item."""

    items: list[Any]

    def __add__(self, other: "Each") -> "Each":
        return Each([mine + theirs for mine, theirs in zip(self.items, other.items, strict=True)])

    def __sizeof__(self) -> int:
        return sum(map(sys.getsizeof, self.items))


def total(results: Iterable[Result]) -> Result:
    return functools.reduce(operator.add, results)
