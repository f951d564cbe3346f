"""What the rest of dtrees asks of a target."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.metrics.curves import Curve
from dtrees.metrics.report import Metric, Report, Scores
from dtrees.table.columns import Kind
from dtrees.table.parts import Part
from dtrees.tree import Block
from dtrees.tree.multi_output import MultiOutput


class TargetKind(Protocol):
    """What makes a `Target`: its class, or an object if that takes options."""

    @property
    def metrics(self) -> dict[str, Metric]: ...

    def survey(self, chunk: Part, sampled: Array) -> Any: ...

    def of(self, findings: Any) -> "Target": ...


class Target(Protocol):
    """A kind of target, with what the survey found out about it."""

    name: ClassVar[str]  # as it is stored
    task: ClassVar[str]
    code_type: ClassVar[type]
    criteria: ClassVar[dict[str, int]]  # by the names that users give
    error: ClassVar[int | None]  # the criterion that measures one row's error, if any does
    metrics: ClassVar[dict[str, Metric]]
    output_name: ClassVar[str]  # in an export
    chart: ClassVar[str]  # that shows its errors in the report

    n_outputs: int  # of a prediction
    n_sums: int  # in each bin of a histogram
    n_pure: int  # outputs of a leaf that need no row of values
    centre: float  # a typical target, around which squares are summed
    labels: Array  # what its outputs stand for, if anything
    label_type: Any  # of a pandas column of predictions that are objects
    columns: list[str]  # the names of its outputs
    column_kind: Kind  # as which a file's column is read

    has_curves: ClassVar[bool] = False  # whether a leaf holds a step function too
    names: Sequence[str] = ()  # of its columns, if it has several
    code_shape: tuple[int, ...] = ()  # of one row's encoded target
    prediction_columns: list[str] | None = None  # if a row has several predictions
    multi_output: MultiOutput | None = None  # for kernels, if it has several parts
    positive: int | None = None  # of two classes, the one that figures and curves describe
    constant: Array | None = None  # the baseline's outputs, learnt from the training rows

    @property
    def parts(self) -> "Sequence[Target]":
        """The targets that it predicts side by side."""
        return [self]

    def replaced(self, **attributes: Any) -> Self:
        """A copy with these attributes."""
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    # Reading it

    @staticmethod
    def survey(chunk: Part, sampled: Array) -> Any:
        """Checks the values, and gives findings that add up. `sampled` are some of the rows."""

    @classmethod
    def of(cls, findings: Any) -> Self: ...

    def of_sample(self, targets: Array) -> Self:
        """For some of the surveyed rows, of which these encoded targets are a sample."""
        return self

    def of_blocks(self, total: Callable[..., Any]) -> "Recoding | None":
        """The target as learnt from some encoded rows alone, if it would encode them anew."""
        return None

    @property
    def n_strata(self) -> int:
        return self.n_outputs

    def strata(self, targets: Array) -> Array:
        """By which folds are balanced, each below `n_strata`."""
        return np.zeros(len(targets), np.uint16)

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        """Each row's target, which is `n_outputs` for an unknown label, and those labels."""

    def are_unknown(self, targets: Array) -> Array:
        return targets == self.n_outputs

    @property
    def column_kinds(self) -> list[Kind]:
        """As which a file's columns are read."""
        return [part.column_kind for part in self.parts]

    # Growing trees on it

    @property
    def zero(self) -> float:
        """The value from which a histogram counts the targets."""
        return self.centre

    def weights_by_output(self, targets: Array, weights: Array) -> tuple[ExactSums, Array]:
        """The sum and the largest of the weights of each output's rows."""

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        """From `zero`, if the sums hold targets: the sums of |d|, w |d| and w d."""

    def with_constant(
        self, weights: ExactSums, deviations: ExactSums, total: Callable[..., Any]
    ) -> Self:
        """Fitted to rows that have these two sums. `total` sums a function of their blocks."""

    def check(self, deviations: ExactSums) -> None:
        """Refuse a whole table that it cannot learn from."""
        return

    def check_squares(self, reach: float, purpose: str) -> None:
        """Refuse targets that lie too near to each other for a result in their squared unit."""
        return

    def impurity(self, criterion: int, weights: Array, total: Callable[..., Any]) -> float:
        """Of the whole table, with these weights by output. `total` sums a function of blocks."""

    # Predicting it

    def choose(self, outputs: Array) -> Array:
        """From [row, output] to each row's encoded prediction."""

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        """The same in the user's values. With gaps, they have a type that can hold NaN."""

    def by_output(self, values: Array) -> Array:
        """An array whose last axis is the outputs, as users get it."""

    def for_each_output(self, names: list[str]) -> list[str]: ...

    def in_words(self, outputs: Array) -> tuple[str, str]:
        """One prediction, and a remark on it."""

    def impurities(
        self, criterion: str, outputs: Array, variances: Callable[[], Array]
    ) -> tuple[str, Array]:
        """The name of a measure of impurity, and that of nodes with these outputs."""

    # Scoring it

    def errors(self, chosen: Array, targets: Array) -> Array:
        """As `error` measures them."""

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        """The weights are whole numbers."""

    def weighted_score(self, outputs: Array, block: Block) -> Scores:
        """With only the figure `score`."""

    def for_another_pass(self, report: Report) -> Self | None:
        """A copy whose `scores` are more exact, if the figures of these are `UNSETTLED`."""
        return None

    def curves(self, scores: Any) -> list[tuple[int, Curve]]:
        """By output, if its scores hold any."""
        return []

    def in_units(self, report: Report, unit: float) -> Report:
        """Of weighted scores, in which a weight of one counted as `unit`."""
        return report

    def labelled(self, report: Report) -> Report:
        """The report as users see it."""
        return report


class Recoding(NamedTuple):
    """A new target, and the function from the old one's encoded targets to its own."""

    target: Target
    recode: Callable[[Array], Array]
