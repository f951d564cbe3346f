"""The interface of a target: how it is read and encoded, summed, predicted and scored."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.metrics.report import Metric, Report, Scores
from dtrees.table.columns import Kind
from dtrees.table.parts import Part
from dtrees.targets.calibration import Calibration
from dtrees.tree.multi_output import MultiOutput

Total = Callable[..., Any]  # sums `function(block, *arguments)` over the blocks of a table


class TargetKind(Protocol):
    """What makes a `Target` from the rows: its class, or an object that holds options for it."""

    @property
    def metrics(self) -> dict[str, Metric]: ...

    def survey(self, chunk: Part, sampled: Array) -> Any: ...

    def of(self, findings: Any) -> "Target": ...


class Target(Protocol):
    """A kind of target, with what the survey found out about it."""

    name: ClassVar[str]  # under which it is stored
    task: ClassVar[str]
    code_type: ClassVar[type]
    criteria: ClassVar[dict[str, int]]  # by the names that users give
    error: ClassVar[int | None]  # the criterion that measures one row's error, if any does
    metrics: ClassVar[dict[str, Metric]]
    output_name: ClassVar[str]  # in an exported model
    is_supervised: ClassVar[bool] = True
    has_events: ClassVar[bool] = False  # whether its columns are an event and a time
    has_treatment: ClassVar[bool] = False  # whether its output is the effect of one
    n_observed: ClassVar[int | None] = None  # its first columns, if the rest follow from arguments
    has_classes: ClassVar[bool] = False  # whether its outputs are the probabilities of classes
    has_curves: ClassVar[bool] = False  # whether a leaf holds a step function too

    n_outputs: int  # of a prediction
    columns: list[str]  # the names of those outputs
    column_kinds: Sequence[Kind | None]  # as which its columns are read from a file

    n_pure: int = 0  # its classes, if a pure leaf can store one of them in place of their shares
    centre: float = 0.0  # a typical target, around which squares are summed
    labels: Array = np.empty(0)  # the classes, if it is one column of those
    label_type: Any = None  # the pandas type of predictions that NumPy holds as objects
    names: Sequence[str] = ()  # of its columns, if it has more than one
    code_shape: tuple[int, ...] = ()  # of one row's encoded target
    prediction_columns: list[str] | None = None  # if it is multi-output
    multi_output: MultiOutput | None = None  # its layout for kernels, if it is multi-output
    positive: int | None = None  # of two classes, the one that metrics and curves describe
    constant: Array | None = None  # the baseline's outputs, learnt from the training rows
    threshold: float | None = None  # the positive class is predicted from this probability up
    cutoff: float | None = None  # the anomaly score above which a row is an outlier
    calibration: Calibration | None = None

    @property
    def parts(self) -> "Sequence[Target]":
        """The single targets of a multi-output one, or else itself."""
        return [self]

    def replaced(self, **attributes: Any) -> Self:
        """A copy with these attributes."""
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

    # Reading it

    @staticmethod
    def survey(chunk: Part, sampled: Array) -> Any:
        """Check the values, and return findings that add up. `sampled` picks some of the rows."""

    @classmethod
    def of(cls, findings: Any) -> Self: ...

    def of_sample(self, targets: Array) -> Self:
        """The target centred on a sample of encoded targets. It encodes rows as before."""
        return self

    def of_blocks(self, training: Total, scored: Total) -> "Recoding | None":
        """The target of one fold, if that encodes rows differently from the whole table's."""
        return None

    def encode(self, chunk: Part) -> tuple[Array, list[Any]]:
        """Each row's encoded target, and any unknown labels. Those are encoded as `n_outputs`."""

    @property
    def n_strata(self) -> int:
        return self.n_outputs

    def strata(self, targets: Array) -> Array:
        """Each row's stratum, such as its class, for balancing folds."""
        return np.zeros(len(targets), np.uint16)

    # Summing it

    @property
    def zero(self) -> float:
        """The value that a histogram subtracts from each target."""
        return self.centre

    def weights_by_output(self, targets: Array, weights: Array) -> tuple[ExactSums, Array]:
        """The sum and the largest of the weights: for each class, or else for all rows."""
        return ExactSums.of(weights), weights.max(initial=0, keepdims=True)

    def deviations(self, targets: Array, weights: Array) -> ExactSums:
        """The sums of |d|, w |d| and w d, where d is a numeric target minus `zero`."""
        return ExactSums.zeros(3)

    def with_constant(self, weights: ExactSums, deviations: ExactSums, total: Total) -> Self:
        """A copy whose `constant` is learnt from a table that has these two sums."""

    def check(self, deviations: ExactSums) -> None:
        """Refuse a table from which it can learn nothing."""
        return

    # Predicting it

    def choose(self, outputs: Array) -> Array:
        """Each row's encoded prediction, from its outputs."""

    def decide(self, outputs: Array, may_be_missing: bool = False) -> Array:
        """Each row's prediction as users get it. If any may be missing, the type can hold NaN."""

    def by_output(self, values: Array) -> Array:
        """Drop an array's last axis, that of the outputs, if the target is a single number."""
        return values

    # Scoring it

    def errors(self, chosen: Array, targets: Array) -> Array:
        """Each row's error: 0 or 1 for a class, the squared difference for a number."""

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        """The sums from which its `metrics` follow. The weights must be whole numbers."""

    def for_another_pass(self, report: Report) -> Self | None:
        """A copy whose `scores` are more exact, if this report of one pass is `UNSETTLED`."""
        return None


class Recoding(NamedTuple):
    """A new target, and the function from the old one's encoded targets to its own."""

    target: Target
    recode: Callable[[Array], Array]
