"""Formulas on columns of numbers, in which a model describes itself once for every export.

A `Writer` turns them into the nodes of an ONNX graph, or the text of a query. Arithmetic on a
missing value gives a missing value, and a comparison with one is false.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, Union

from dtrees.kernels import Array

if TYPE_CHECKING:
    from dtrees.model.ensemble import Ensemble

Operand: TypeAlias = Union["Value", float]
Features: TypeAlias = Callable[[int], "Value"]  # by column: a number, or a level's code or number


@dataclass(frozen=True, eq=False)
class Value:
    """A number or a condition for each row."""

    writer: "Writer"
    source: Any  # what the writer knows it by

    def __add__(self, other: Operand) -> "Value":
        return self.writer.apply("+", self, other)

    def __sub__(self, other: Operand) -> "Value":
        return self.writer.apply("-", self, other)

    def __rsub__(self, other: float) -> "Value":
        return self.writer.apply("-", other, self)

    def __mul__(self, other: Operand) -> "Value":
        return self.writer.apply("*", self, other)

    def __truediv__(self, other: Operand) -> "Value":
        return self.writer.apply("/", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return self.writer.apply("/", other, self)

    def __gt__(self, other: Operand) -> "Value":
        return self.writer.apply(">", self, other)

    def __ge__(self, other: Operand) -> "Value":
        return self.writer.apply(">=", self, other)

    def __le__(self, other: Operand) -> "Value":
        return self.writer.apply(">=", other, self)

    def then(self, function: str, *others: Operand) -> "Value":
        return self.writer.apply(function, self, *others)

    def clip(self, lowest: float, highest: float) -> "Value":
        return self.then("max", lowest).then("min", highest)

    def shared(self) -> "Value":
        """The same, computed once for all its uses."""
        return self.writer.share(self)


class Writer(ABC):
    @abstractmethod
    def apply(self, function: str, *operands: Operand) -> Value:
        """An operator of `Value`, or =, abs, floor, exp, log or sum. Also max and min, whose
        operands must not be missing."""

    @abstractmethod
    def select(self, cases: Sequence[tuple[Value, Operand]], otherwise: Operand) -> Value:
        """The value of the first condition that holds. NaN stands for a missing value."""

    @abstractmethod
    def look_up(self, value: Value, keys: Sequence[Any], table: Array) -> list[Value]:
        """The columns of a table, which has a row for each key, and a last one for any other."""

    @abstractmethod
    def steps(self, value: Value, starts: Array, heights: Array) -> Value:
        """A step function, with one height more than it has starts."""

    @abstractmethod
    def trees(self, model: "Ensemble", columns: Features) -> list[Value]:
        """An ensemble's raw scores, from the columns that its trees split."""

    def share(self, value: Value) -> Value:
        return value
