"""What every fitted model does, whether it is made of trees or not."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, Self, cast

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.metrics import coverage
from dtrees.metrics.report import Metric, Scores
from dtrees.model.batches import warn_of_blank_columns
from dtrees.model.contents import Contents
from dtrees.model.formulas import Features, Value, Writer
from dtrees.model.origin import Origin
from dtrees.model.replacing import Runs, by_predicting_again
from dtrees.table.parts import Part
from dtrees.table.roles import read_offsets
from dtrees.table.schema import Schema
from dtrees.targets.target import Target
from dtrees.tree import Block
from dtrees.tree.predict.replacing import Trials

if TYPE_CHECKING:
    from dtrees.model.intervals import ConformalIntervals


class Model(ABC):
    """A fitted model. Each family has a subclass, which also stores and exports itself.

    It turns rows into *inputs*, [row, feature], which are codes for trees and values for a spline.
    From those come its raw scores, through the link function and any calibration its outputs, and
    then its predictions.
    """

    schema: Schema
    target: Target
    origin: Origin

    kind: ClassVar[str]  # the name under which it is stored
    extrapolates: ClassVar[bool] = False
    offset_name: str | None = None  # of the fit's offset, and "" if it was no column
    intervals: "ConformalIntervals | None" = None

    def replaced(self, **fields: Any) -> Self:
        return replace(cast(Any, self), **fields)

    def with_target(self, target: Target) -> Self:
        """The model with another threshold or calibration."""
        return self.replaced(target=target)

    def as_fitted(self) -> Self:
        """The model without its calibration and intervals."""
        return self.with_target(self.target.replaced(calibration=None)).replaced(intervals=None)

    # Reading rows

    @abstractmethod
    def inputs(self, part: Part) -> Array: ...

    def quick_inputs(self, part: Part) -> Array:
        """Inputs that are only as exact as this model's own predictions need."""
        return self.inputs(part)

    def inputs_of_records(self, records: list[dict[Any, Any]]) -> Array | None:
        """The inputs of a few records, if it has a quick way to read these."""
        return None

    def inputs_in(self, block: Block) -> Array:
        """The inputs of a block of the training table."""
        return block.codes

    def check_batch(self, part: Part) -> None:
        """Warn if a column that matters is missing or unknown in all these rows."""
        warn_of_blank_columns(self.schema, self.importances, part)

    def reads_sparsely(self, part: Part) -> bool:
        """Whether its inputs for these rows are `SparseCodes`."""
        return False

    @property
    def rows_per_pass(self) -> int | None:
        """How many rows to give it at a time, if that is more than fit in cache."""
        return None

    # Predicting

    @property
    def gives_probabilities(self) -> bool:
        """Whether its outputs are the probabilities of classes, of one target or of several."""
        return len(self.target.parts[0].labels) > 0

    @property
    def predicts_one_column(self) -> bool:
        """Whether its outputs can be set against a single target column, of classes or numbers."""
        return bool(self.metrics) and not self.target.names

    @property
    def takes_offsets(self) -> bool:
        return False

    def with_offsets(self, offsets: Array) -> Self:
        """A model whose raw scores start at these: one for each row, one for all, or none."""
        return self

    @abstractmethod
    def raw_scores(self, inputs: Array, /) -> Array: ...

    def decisions(self, inputs: Array) -> Array:
        """The raw scores as `decision_function` gives them: a vector, if a row has only one."""
        return as_decisions(self.raw_scores(inputs))

    @property
    def link(self) -> str:
        return "identity"

    def through_link(self, raw: Array) -> Array:
        return raw

    def outputs_of(self, raw: Array) -> Array:
        outputs, calibration = self.through_link(raw), self.target.calibration
        return outputs if calibration is None else calibration.apply(outputs)

    def outputs(self, inputs: Array) -> Array:
        """[row, output]: the probability of each class, or the one predicted value."""
        return self.outputs_of(self.raw_scores(inputs))

    def log_outputs(self, inputs: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.outputs(inputs))

    def predictions(self, inputs: Array) -> Array:
        return self.target.decide(self.outputs(inputs))

    def check_coverage(self, coverage: float) -> None:
        """Raise unless it has intervals of this coverage."""
        if self.intervals is None:
            raise InputError(
                "This model has no intervals. "
                + Wording("Call calibrate", "Fit with --calibrate")
                + ", which gives them to a regressor of one target."
            )
        self.intervals.reach(coverage)

    def bounds(self, part: Part, coverage: float) -> Array:
        """[row, 2]: the ends of each row's interval."""
        assert self.intervals is not None
        predictions = self.with_offsets(read_offsets(part)).outputs(self.quick_inputs(part))[:, 0]
        return self.intervals.bounds(self.intervals.values(part), predictions, coverage)

    @property
    def has_rows_out_of_bag(self) -> bool:
        return self.origin.sampling.bootstrap

    def out_of_bag_outputs(self, block: Block) -> Array:
        """Outputs for training rows, from the trees that left each out. NaN if none did."""
        raise NotImplementedError

    def when_replaced(self, block: Block, trials: Trials, is_out_of_bag: bool) -> Runs:
        """The outputs of the intact rows, and those that change when a column is replaced."""
        n_outputs = self.target.n_outputs
        return by_predicting_again(lambda inputs, _: self.outputs(inputs), n_outputs, block, trials)

    def used_columns(self) -> Array:
        """The features on which its outputs may depend."""
        return np.arange(len(self.schema.names))

    @property
    def held_features(self) -> list[int]:
        """The features of which it holds every level's name, with statistics of its targets."""
        return []

    # Scoring

    def score(self, block: Block) -> Scores:
        """The sums for a report on new rows. The block's `codes` are their inputs."""
        outputs = self.outputs(block.codes)
        return self.with_coverage(self.scores(outputs, block.targets.astype(float)), outputs, block)

    def with_coverage(
        self, scores: Scores, outputs: Array, block: Block, weights: Array | None = None
    ) -> Scores:
        """Add the sums of its intervals, if it has any. The block's `values` are theirs."""
        if self.intervals is None:
            return scores
        bounds = self.intervals.bounds(block.values, outputs[:, 0], coverage.USUAL_COVERAGE)
        return coverage.WithCoverage(scores, coverage.coverage_sums(bounds, block.targets, weights))

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        """The sums for the target's metrics, and for any of the model's own."""
        return self.target.scores(outputs, targets, weights)

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.target.metrics | (coverage.METRICS if self.intervals else {})

    # Describing it

    @abstractmethod
    def importances(self) -> Array: ...

    @property
    @abstractmethod
    def steps_per_row(self) -> int:
        """The number of trees or terms that a prediction visits."""

    @property
    def sizes(self) -> dict[str, int]:
        return {"trees": 0, "leaves": 0, "rounds": 0}

    # Storing, sending and exporting it

    @abstractmethod
    def thinned_schema(self) -> Schema:
        """The schema without the level names and edges on which no prediction depends."""

    def pack(self) -> Contents:
        """Its family's stored keys: all but the schema and the origin."""
        raise NotImplementedError

    @classmethod
    def unpack(cls, stored: Contents, schema: Schema, origin: Origin) -> Self:
        """The reverse of `pack`. It must `require` all that its kernels rely on."""
        raise NotImplementedError

    def exported_scores(self, writer: Writer, features: Features) -> list[Value]:
        """The formulas of its raw scores, for ONNX and SQL."""
        raise NotImplementedError

    def exported_outputs(self, raw: list[Value]) -> list[Value]:
        """The formulas of its link function, if that is its own and not a loss's."""
        return []

    def in_memory(self, purpose: str, n_copies: int = 2) -> Self:
        """The model with all that it keeps on disk, if there is room for so many copies."""
        return self

    def without_bulk(self) -> Self:
        """A copy without its trees, to send to tasks that only encode rows."""
        return self


def as_decisions(raw: Array) -> Array:
    return raw[:, 0] if raw.shape[1] == 1 else raw
