"""A booster: the sum of trees that each correct a raw score."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from dtrees.io.targets import pack_target, unpack_target
from dtrees.io.tree_arrays import pack_trees, unpack_trees
from dtrees.kernels import Array, ExactSums
from dtrees.metrics.report import Metric, Scores
from dtrees.model.contents import Contents, require
from dtrees.model.ensemble import Ensemble
from dtrees.model.origin import Origin
from dtrees.model.scorer import ScoreSums
from dtrees.model.statistics import Statistics
from dtrees.table.schema import Schema
from dtrees.targets.losses.catalogue import loss_for
from dtrees.targets.losses.loss import Loss
from dtrees.targets.target import Target
from dtrees.targets.values import Values
from dtrees.tree import Block, add_outputs


@dataclass(frozen=True, eq=False)
class Boosted(Ensemble):
    loss: Loss
    offset_name: str | None = None
    offsets: Array = field(default_factory=lambda: np.empty(0))  # of the rows at hand

    kind = "boosting"
    leaf_target, divisor, weights_are_rows, raw_total = Values(), 1, False, 0.0

    @property
    def link(self) -> str:
        return self.loss.link

    def through_link(self, raw: Array) -> Array:
        return self.loss.outputs(raw)

    @property
    def takes_offsets(self) -> bool:
        return self.trees_per_round == 1

    def with_offsets(self, offsets: Array) -> Self:
        return replace(self, offsets=offsets) if len(offsets) else self

    def with_target(self, target: Target) -> Self:
        return replace(self, target=target, loss=replace(self.loss, target=target))

    def starting_scores(self, n_rows: int) -> Array:
        scores = super().starting_scores(n_rows)
        return scores + self.offsets[:, None] if len(self.offsets) else scores

    def staged_raw_scores(self, inputs: Array) -> Iterator[Array]:
        """The raw scores after each round."""
        codes = self.tree_codes(inputs)
        sums, step = self.starting_scores(len(codes)), self.trees_per_round
        for first in range(0, self.trees.n_trees, step):
            trees = self.trees.cut(first, first + step)
            add_outputs(self.predictor._replace(trees=trees), codes, sums)
            yield sums.copy()

    def score(self, block: Block) -> ScoreSums:
        totals, targets = [], block.targets.astype(np.float64)
        for raw in self.staged_raw_scores(block.codes):
            errors = self.target.errors(self.loss.choose(raw), targets)
            totals.append(ExactSums.of(errors[errors > 0]).limbs[0])
        changes = ExactSums(np.diff(totals, axis=0, prepend=0))
        newly_scored = len(block) * (np.arange(len(totals)) == 0)
        outputs = self.outputs_of(raw)
        scores = self.with_coverage(self.scores(outputs, targets), outputs, block)
        return ScoreSums(scores, changes, newly_scored, len(block), 0)

    def scores(self, outputs: Array, targets: Array, weights: Array | None = None) -> Scores:
        return self.loss.scores(outputs, targets, weights)

    @property
    def metrics(self) -> dict[str, Metric]:
        return super().metrics | self.loss.metrics

    def pack(self) -> Contents:
        loss = {"loss": self.loss.name, "loss_parameter": self.loss.parameter}
        metadata = pack_target(self.target) | loss | {"offset": self.offset_name}
        own = Contents(metadata, {"baseline": self.baseline})
        return own | pack_trees(self.trees) | self.statistics.pack()

    @classmethod
    def unpack(cls, stored: Contents, schema: Schema, origin: Origin) -> Self:
        metadata, baseline = stored.metadata, stored.array("baseline", np.float64)
        target = unpack_target(metadata)
        loss = loss_for(metadata["loss"], target)(target, metadata["loss_parameter"])
        require(len(baseline) == loss.n_scores)
        statistics, offset = Statistics.unpack(stored, schema, loss.n_scores), metadata["offset"]
        trees = unpack_trees(stored, statistics.widened(schema).layout, cls.leaf_target)
        return cls(schema, target, trees, origin, baseline, loss, offset, statistics=statistics)
