"""A model that takes outputs, such as a pipeline's, as its inputs, in order to score them."""

from dataclasses import dataclass

import numpy as np

from dtrees.kernels import Array
from dtrees.metrics.report import Metric, Scores
from dtrees.model.base import Model
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.targets.target import Target


@dataclass(frozen=True, eq=False)
class PrecomputedOutputs(Model):
    inner: Model
    target: Target

    def inputs(self, part: Part) -> Array:
        return np.array(part.cells(), float)

    def check_batch(self, part: Part) -> None:
        """The model that computed the outputs has checked the rows."""

    def thinned_schema(self) -> Schema:
        return self.inner.thinned_schema()

    def raw_scores(self, outputs: Array) -> Array:
        return outputs

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        has_all_classes = self.inner.target.n_outputs == self.target.n_outputs
        return (self.inner if has_all_classes else self.target).scores(outputs, targets, weights)

    @property
    def metrics(self) -> dict[str, Metric]:
        return self.inner.metrics

    def importances(self) -> Array:
        return self.inner.importances()

    @property
    def steps_per_row(self) -> int:
        return 1
