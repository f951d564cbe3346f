"""What every fitted model does, whether it is made of trees or not."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

import numpy as np

from dtrees.kernels import Array
from dtrees.model.batches import warn_of_blank_columns
from dtrees.model.origin import Origin
from dtrees.model.scorer import PlainSums, ScoreSums
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.targets.target import Metric, Scores, Target
from dtrees.tree import Block


class Model(ABC):
    """It reads rows as *inputs*, [row, feature]: codes for trees, and values for a spline."""

    schema: Schema
    target: Target
    origin: Origin

    offset_name: str | None = None  # of the fit's offset, and "" if it was no column
    extrapolates: ClassVar[bool] = False

    @abstractmethod
    def inputs(self, part: Part) -> Array: ...

    def check_batch(self, part: Part) -> None:
        """Warn if one of its columns tells it nothing in all these rows."""
        warn_of_blank_columns(self.schema, self.importances, part)

    def quick_inputs(self, part: Part) -> Array:
        """Only as exact as this model's own predictions need them."""
        return self.inputs(part)

    def reads_sparsely(self, part: Part) -> bool:
        """Whether its inputs for these rows are `SparseCodes`."""
        return False

    def inputs_in(self, block: Block) -> Array:
        """Of a block of the table that it was fitted on."""
        return block.codes

    def with_offsets(self, offsets: Array) -> Self:
        """For rows whose raw scores start at these: one for each, one for all, or none."""
        return self

    @abstractmethod
    def raw_scores(self, inputs: Array, /) -> Array: ...

    @property
    def link(self) -> str:
        return "identity"

    def through_link(self, raw: Array) -> Array:
        return raw

    def outputs(self, inputs: Array) -> Array:
        """[row, output]: the probability of each class, or the one predicted value."""
        return self.through_link(self.raw_scores(inputs))

    def log_outputs(self, inputs: Array) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.outputs(inputs))

    def predictions(self, inputs: Array) -> Array:
        return self.target.decide(self.outputs(inputs))

    def score(self, block: Block) -> ScoreSums | PlainSums:
        """On new rows, whose block has the inputs for its codes."""
        targets = block.targets.astype(np.float64)
        return PlainSums(self.scores(self.outputs(block.codes), targets), len(block))

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        """The target's, and any of its own."""
        return self.target.scores(outputs, targets, weights)

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.target.metrics

    @abstractmethod
    def importances(self) -> Array: ...

    @abstractmethod
    def thinned_schema(self) -> Schema:
        """For storing or exporting: without the names and edges that no prediction depends on."""

    @property
    @abstractmethod
    def steps_per_row(self) -> int:
        """The trees or terms that a prediction visits."""

    @property
    @abstractmethod
    def sizes(self) -> dict[str, int]:
        """The counts of its trees, leaves and rounds."""

    @property
    def rows_per_pass(self) -> int | None:
        """How many it should be given at a time, if more than fit in cache."""
        return None

    def without_bulk(self) -> Self:
        """Enough to read rows, and light to send."""
        return self
