"""A report of metrics, and the sums from which it follows."""

from typing import Any, NamedTuple, Protocol, Self

Report = dict[str, Any]
UNSETTLED = "unsettled"  # a key in the report of one pass, if its metrics need another


class Metric(NamedTuple):
    """A single number of the report."""

    title: str
    sign: int = 0  # 1 if more is better, -1 if less, and 0 if it ranks no models


class Scores(Protocol):
    """Sums over some rows, from which the metrics follow."""

    def __add__(self, other: Any) -> Self: ...

    def metrics(self) -> Report: ...
