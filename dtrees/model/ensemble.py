"""A fitted ensemble: all that prediction needs."""

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from dtrees.kernels import Array
from dtrees.model import thinning
from dtrees.model.base import Model
from dtrees.model.formulas import Features, Value, Writer
from dtrees.model.origin import Origin
from dtrees.model.replacing import Runs, by_predicting_again, by_walking_trees
from dtrees.model.scorer import Scorer
from dtrees.model.statistics import Statistics, with_shared_codes
from dtrees.model.tree_view import TreeView
from dtrees.table.few_records import RecordReader
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.table.search import Cuts
from dtrees.targets.target import Target
from dtrees.tree import Block, Predictor, Trees, add_outputs, find_leaves
from dtrees.tree.nodes import column_of, cut_of, left_child
from dtrees.tree.predict.replacing import Trials

if TYPE_CHECKING:
    from dtrees.model.intervals import ConformalIntervals

_NODES_WORTH_A_COLUMN = 8


@dataclass(frozen=True, eq=False)
class Ensemble(Model):
    """Its outputs are `link((baseline + the trees' sum) / divisor)`. Subclasses supply those."""

    schema: Schema
    target: Target
    trees: Trees  # or if it `is_stored` a stand-in, which has their methods and no arrays
    origin: Origin
    baseline: Array  # a raw score for each output of the sum
    statistics: Statistics = field(default=Statistics(), kw_only=True)
    intervals: "ConformalIntervals | None" = field(default=None, kw_only=True)

    weights_are_rows: ClassVar[bool]  # whether a leaf's weight counts rows, and not hessians
    raw_total: ClassVar[float]  # what the raw scores of two classes add up to

    def __sizeof__(self) -> int:
        return self.trees.nbytes + self.schema.edges.nbytes + self.statistics.nbytes

    @property
    @abstractmethod
    def leaf_target(self) -> Target:
        """What one tree predicts."""

    @property
    @abstractmethod
    def divisor(self) -> int: ...

    @cached_property
    def tree_schema(self) -> Schema:
        """That of the columns which the trees split: the features, and any statistics of them."""
        return self.statistics.widened(self.schema)

    def tree_codes(self, inputs: Array) -> Array:
        return self.statistics.tree_codes(inputs, self.schema)

    def column_names(self, features: list[str]) -> list[str]:
        """The names of the trees' columns, given those of the features."""
        return features + self.statistics.titles(features, self.target.labels.tolist())

    @cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.trees, self.tree_schema.layout, self.leaf_target.n_pure)

    def predictors(self) -> Iterator[Predictor]:
        """Predictors for all trees in order, as many at a time as are in memory."""
        return (self.predictor._replace(trees=batch) for batch in self.trees.batches())

    @property
    def is_stored(self) -> bool:
        """Whether its trees are in a store, and only reached through `predictors` or `views`."""
        return False

    @property
    def trees_per_round(self) -> int:
        return len(self.baseline) // self.leaf_target.n_outputs

    @property
    def n_rounds(self) -> int:
        return self.trees.n_trees // self.trees_per_round

    @cached_property
    def few_cuts(self) -> Cuts | None:
        """With few splits to a column, it is quicker to test each than to encode each column."""
        most_nodes = _NODES_WORTH_A_COLUMN * len(self.schema.names)
        if self.is_stored or len(nodes := self.trees.nodes) > most_nodes:
            return None
        splits = nodes[left_child(nodes) > 0]
        return self.schema.cuts_at(column_of(splits), cut_of(splits))

    def thinned_schema(self) -> Schema:
        return thinning.for_trees(self.schema, self.trees, self.statistics)

    def inputs(self, part: Part) -> Array:
        return (self.schema.number_new_rows if self.statistics else self.schema.encode_new_rows)(
            part
        )

    @cached_property
    def _record_reader(self) -> RecordReader:
        return RecordReader(self.schema, bool(self.statistics))

    def inputs_of_records(self, records: list[dict[Any, Any]]) -> Array | None:
        return self._record_reader.codes(records)

    def inputs_in(self, block: Block) -> Array:
        if not self.statistics:
            return block.codes
        return self.schema.with_level_numbers(block.codes, block.level_numbers)

    def quick_inputs(self, part: Part) -> Array:
        if self.statistics:
            return self.inputs(part)
        return self.schema.encode_new_rows(part, None if part.stays_sparse else self.few_cuts)

    def reads_sparsely(self, part: Part) -> bool:
        return self.schema.reads_sparsely(part)

    def starting_scores(self, n_rows: int) -> Array:
        return np.full((n_rows, len(self.baseline)), self.baseline)

    def raw_scores(self, inputs: Array) -> Array:
        return self._added_to(self.starting_scores(len(inputs)), inputs)

    def _added_to(self, sums: Array, inputs: Array) -> Array:
        codes = self.tree_codes(inputs)
        for predictor in self.predictors() if len(codes) else ():
            add_outputs(predictor, codes, sums)
        sums /= self.divisor
        return sums

    def leaves(self, inputs: Array) -> Array:
        if not len(
            codes := self.tree_codes(inputs)
        ):  # as for the type of a lazy result, which should read no store
            return np.empty((0, self.trees.n_trees), np.int64)
        found = [find_leaves(predictor, codes) for predictor in self.predictors()]
        return np.hstack(found) if found[1:] else found[0]

    def when_replaced(self, block: Block, trials: Trials, is_out_of_bag: bool) -> Runs:
        starts = self.starting_scores(len(block))

        def predict(inputs: Array, rows: slice) -> Array:
            return self.outputs_of(self._added_to(starts[rows].copy(), inputs))

        if self.statistics:  # a feature then changes several of the trees' columns
            yield from by_predicting_again(predict, self.target.n_outputs, block, trials)
            return

        def outputs(sums: Array, n_votes: Array) -> Array:
            divisors = np.maximum(n_votes, 1)[:, None] if is_out_of_bag else self.divisor
            return self.outputs_of(sums / divisors)

        sampling = self.origin.sampling if is_out_of_bag else None
        scorer = Scorer(self.predictor, self.target, sampling)
        runs = by_walking_trees(self.predictors, scorer, starts, self.is_stored, block, trials)
        for run, found in runs:
            changed = outputs(found.sums, found.n_votes[found.rows])
            yield run, found._replace(intact=outputs(found.intact, found.n_votes), sums=changed)

    def used_columns(self) -> Array:
        if self.is_stored:
            return super().used_columns()
        splits = self.trees.nodes[left_child(self.trees.nodes) > 0]
        counts = np.bincount(column_of(splits), minlength=len(self.tree_schema.names))
        return np.flatnonzero(self.statistics.by_feature(counts.astype(float)))

    @property
    def held_features(self) -> list[int]:
        return self.statistics.features

    @property
    def steps_per_row(self) -> int:
        return self.trees.n_trees

    @property
    def sizes(self) -> dict[str, int]:
        n_leaves = self.trees.n_leaves
        return {"trees": self.trees.n_trees, "leaves": n_leaves, "rounds": self.n_rounds}

    def exported_scores(self, writer: Writer, features: Features) -> list[Value]:
        if not self.statistics:
            return writer.trees(self, features)
        codes, n_features = with_shared_codes(features, self), len(self.schema.names)
        found = self.statistics.exported(features)
        return writer.trees(
            self, lambda at: codes(at) if at < n_features else found(at - n_features)
        )

    def attributed(self, shap: Array) -> Array:
        """The SHAP values that users get, from those of the raw scores: [row, feature, score]."""
        return shap

    def view(self, tree: int) -> TreeView:
        return TreeView(self.predictor._replace(trees=self.trees.one(tree)))

    def views(self) -> Iterator[TreeView]:
        for batch in self.trees.batches():
            yield from map(replace(self, trees=batch).view, range(batch.n_trees))

    def first(self, n_rounds: int) -> Self:
        return replace(self, trees=self.trees.cut(0, n_rounds * self.trees_per_round))

    def without_bulk(self) -> Self:
        return self.first(0)

    def importances(self) -> Array:
        return self.statistics.by_feature(self.trees.importances(len(self.tree_schema.names)))
