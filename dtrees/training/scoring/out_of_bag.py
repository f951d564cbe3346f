"""Score a whole forest on each row, with only the trees whose bags left that row out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.kernels.exact import ExactSums
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.adding import Additive
from dtrees.runtime.runner import Handle, Step
from dtrees.targets.scores import ClassSums, ErrorSums, Report, error_curve, tally
from dtrees.training.encoded import EncodedTable
from dtrees.tree.bag import Sampling, chances_to_be_left_out
from dtrees.tree.predict.traverse import ScoredRows, Votes, add_votes
from dtrees.tree.rules import Block, Layout
from dtrees.tree.trees import Trees


class Voting(NamedTuple):
    """The votes on some rows so far, and what each tree changed."""

    votes: Votes
    loss_changes: Array  # the limbs of exact sums
    newly_scored: Array


@dataclass(frozen=True)
class ScoreSums(Additive):
    tally: ClassSums | ErrorSums
    loss_changes: ExactSums
    newly_scored: Array
    n_rows: int
    n_never_left_out: int

    def report(self) -> Report:
        figures, n_scored = self.tally.figures(), int(self.newly_scored.sum())
        return {
            "score": figures["score"],
            "baseline": figures["baseline"],
            "rows_scored": n_scored,
            "rows_unscored": self.n_rows - n_scored,
            "error_by_trees": error_curve(self.loss_changes, self.newly_scored),
        } | figures


@dataclass(frozen=True)
class Scorer:
    layout: Layout
    n_classes: int
    centre: float
    votes_hard: bool
    sampling: Sampling | None  # None for new rows, on which every tree has a say

    @staticmethod
    def of(model: Ensemble, sampling: Sampling | None) -> "Scorer":
        return Scorer(
            model.schema.layout, model.n_classes, model.centre, model.votes_hard, sampling
        )

    def scored_rows(self, block: Block) -> ScoredRows:
        if self.sampling is None:
            chances = np.ones(len(block))
        else:
            chances = chances_to_be_left_out(block, self.sampling)
        return ScoredRows(block.first_row, block.groups, chances, _targets_to_score(block))

    def poll(self, block: Block, trees: Trees, earlier: Voting | None = None) -> Voting:
        """Ask some more trees. `earlier` stays as it is, since a task may run twice."""
        votes = Votes.blank(len(block), self.n_classes)
        if earlier is not None:
            votes = Votes(*(array.copy() for array in earlier.votes))
        scored_rows = self.scored_rows(block)
        changes, newly_scored = add_votes(
            trees, self.layout, block.codes, self.n_classes, self.votes_hard, scored_rows, votes
        )
        if earlier is None:
            return Voting(votes, changes.limbs, newly_scored)
        limbs = np.vstack([earlier.loss_changes, changes.limbs])
        return Voting(votes, limbs, np.append(earlier.newly_scored, newly_scored))

    def conclude(self, block: Block, poll: Voting) -> ScoreSums:
        targets, has_votes = _targets_to_score(block), poll.votes.counts > 0
        is_scored = has_votes & ~np.isnan(targets)
        outputs = poll.votes.means().compress(is_scored, axis=0)  # faster than indexing
        return ScoreSums(
            tally(outputs, targets[is_scored], self.n_classes, self.centre),
            ExactSums(poll.loss_changes),
            poll.newly_scored,
            len(block),
            int((~has_votes).sum()),
        )


def score_out_of_bag(
    scorer: Scorer, table: EncodedTable, bundles: list[Handle], by_row: Array | None = None
) -> ScoreSums:
    """`bundles` are all the trees. For a table in memory, the outputs go to `by_row`."""
    runner, calls = table.runner, []
    shared = runner.share(scorer)
    for block, rows in table.runs(max(len(scorer.layout.n_codes), scorer.n_classes)):
        poll = None
        for trees in bundles[:-1]:
            poll = Step(_poll, shared, block, rows, trees, poll)
        calls.append((_score, shared, block, rows, bundles[-1], poll, by_row))
    return runner.total(calls, "Scoring out of bag")


def _poll(scorer: Scorer, block: Block, rows: Any, trees: Trees, earlier: Voting | None) -> Voting:
    return scorer.poll(block.cut(*rows), trees, earlier)


def _score(
    scorer: Scorer,
    block: Block,
    rows: Any,
    trees: Trees,
    earlier: Voting | None,
    by_row: Array | None,
) -> ScoreSums:
    block = block.cut(*rows)
    poll = scorer.poll(block, trees, earlier)
    if by_row is not None:
        by_row[block.first_row : block.first_row + len(block)] = poll.votes.means()
    return scorer.conclude(block, poll)


def _targets_to_score(block: Block) -> Array:
    targets = block.targets.astype(np.float64)
    if len(block.weights):
        targets[block.weights == 0] = np.nan
    return targets
