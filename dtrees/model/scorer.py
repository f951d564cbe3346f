"""The sums behind a report, and how a forest's trees vote for them, out of bag or on new rows."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.metrics.report import Report, Scores
from dtrees.runtime.adding import Additive
from dtrees.targets.target import Target
from dtrees.tree import Block, Trees
from dtrees.tree.bag import Sampling, chances_to_be_left_out
from dtrees.tree.predict.errors import ScoredRows
from dtrees.tree.predict.votes import Votes, add_votes
from dtrees.tree.predict.walk import Predictor, Walk
from dtrees.tree.sparse import for_kernels
from dtrees.tree.split.criteria import SQUARED_ERROR


@dataclass(frozen=True)
class _Settled:
    report: Report

    def metrics(self) -> Report:
        return self.report


@dataclass(frozen=True)
class ScoreSums(Additive):
    """The `Scores` of an ensemble, with its error after each tree."""

    scores: Scores
    error_changes: ExactSums  # by tree
    newly_scored: Array
    n_rows: int
    n_never_left_out: int

    def settled(self) -> "ScoreSums":
        """A copy that keeps only the metrics. It is small to send, but cannot be added to."""
        return replace(self, scores=cast(Scores, _Settled(self.scores.metrics())))

    def metrics(self) -> Report:
        metrics, n_scored = self.scores.metrics(), self.newly_scored.cumsum().tolist()
        errors = zip(itertools.accumulate(self.error_changes.fractions()), n_scored, strict=True)
        return {
            "score": metrics["score"],
            "baseline": metrics["baseline"],
            "rows_scored": n_scored[-1],
            "rows_unscored": self.n_rows - n_scored[-1],
            "error_by_trees": [float(error / count) if count else None for error, count in errors],
        } | metrics


@dataclass(frozen=True)
class Scorer:
    predictor: Predictor  # without trees, which come in batches
    target: Target
    sampling: Sampling | None  # None for new rows, on which every tree votes
    outputs_of: Callable[[Array], Array] = np.asarray  # the trees' mean
    tracks_errors: bool = True  # after each tree, which `conclude` needs

    def rows_of(self, block: Block) -> ScoredRows:
        sampling, multi_output = self.sampling, self.target.multi_output
        chances = chances_to_be_left_out(block, sampling) if sampling else np.ones(len(block))
        where = for_kernels(block.codes), block.first_row, block.groups, chances
        error = SQUARED_ERROR if self.target.error is None else self.target.error
        targets = _targets_to_score(block) if self.tracks_errors else np.full(len(block), np.nan)
        return ScoredRows(*where, targets, error, multi_output and multi_output.on(block.targets))

    def vote(self, block: Block, trees: Trees, earlier: Votes | None = None) -> Votes:
        """Add the votes of more trees. `earlier` stays as it is, since a task may run twice."""
        by_tree = ExactSums.zeros(trees.n_trees).limbs, np.zeros(trees.n_trees, np.int64)
        if earlier is None:
            sums = np.zeros((len(block), self.target.n_outputs))
            votes = Votes(sums, np.zeros(len(block), np.uint32), np.zeros(len(block)), *by_tree)
        else:
            longer = map(np.concatenate, zip(earlier[3:], by_tree, strict=True))
            votes = Votes(*map(np.copy, earlier[:3]), *longer)
        add_votes(self.predictor._replace(trees=trees), self.rows_of(block), Walk.allocate(), votes)
        return votes

    def vote_all(self, block: Block, trees: Trees) -> Votes:
        votes = None
        for batch in trees.batches():
            votes = self.vote(block, batch, votes)
        assert votes is not None  # as there is at least one batch
        return votes

    def outputs(self, votes: Votes) -> Array:
        """NaN for a row that no tree has scored."""
        return self.outputs_of(votes.means())

    def conclude(self, block: Block, votes: Votes) -> ScoreSums:
        targets, has_votes = block.targets.astype(np.float64), votes.counts > 0
        is_scored = has_votes & (block.all_weights() > 0)
        outputs = self.outputs(votes).compress(is_scored, axis=0)  # faster than indexing
        scores, changes = self.target.scores(outputs, targets[is_scored]), votes.error_changes
        n_without_votes = int((~has_votes).sum())
        return ScoreSums(
            scores, ExactSums(changes), votes.newly_scored, len(block), n_without_votes
        )


def _targets_to_score(block: Block) -> Array:
    """The first target column as floats, with NaN where a row's weight is 0."""
    targets = (block.targets if block.targets.ndim == 1 else block.targets[:, 0]).astype(np.float64)
    if len(block.weights):
        targets[block.weights == 0] = np.nan
    return targets
