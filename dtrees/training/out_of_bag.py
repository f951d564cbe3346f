"""Score a whole forest on each row, with only the trees whose bags left that row out."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dtrees.model.ensemble import Ensemble, Report
from dtrees.model.scores import ClassTally, ValueTally, error_curve, tally
from dtrees.table.parts import Additive
from dtrees.training.encoded import EncodedTable
from dtrees.training.runner import Handle, Step
from dtrees.tree.bag import Sampling, chances_to_be_left_out
from dtrees.tree.compiled import Array
from dtrees.tree.exact import ExactSums
from dtrees.tree.rules import Block, Layout
from dtrees.tree.traverse import Judging, Votes, add_votes
from dtrees.tree.trees import Trees


class Poll(NamedTuple):
    """The votes on some rows so far, and what each tree changed."""

    votes: Votes
    loss_changes: Array  # the limbs of exact sums
    newly_scored: Array


@dataclass(frozen=True)
class Verdict(Additive):
    tally: ClassTally | ValueTally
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
class Judge:
    layout: Layout
    n_classes: int
    centre: float
    votes_hard: bool
    sampling: Sampling | None  # None for new rows, on which every tree has a say

    @staticmethod
    def of(model: Ensemble, sampling: Sampling | None) -> "Judge":
        return Judge(model.schema.layout, model.n_classes, model.centre, model.votes_hard, sampling)

    def judging(self, block: Block) -> Judging:
        if self.sampling is None:
            chances = np.ones(len(block))
        else:
            chances = chances_to_be_left_out(block, self.sampling)
        return Judging(block.first_row, block.groups, chances, _targets_to_score(block))

    def poll(self, block: Block, trees: Trees, earlier: Poll | None = None) -> Poll:
        """Ask some more trees. `earlier` stays as it is, since a task may run twice."""
        votes = Votes.blank(len(block), self.n_classes)
        if earlier is not None:
            votes = Votes(*(array.copy() for array in earlier.votes))
        judging = self.judging(block)
        changes, newly_scored = add_votes(
            trees, self.layout, block.codes, self.n_classes, self.votes_hard, judging, votes
        )
        if earlier is None:
            return Poll(votes, changes.limbs, newly_scored)
        limbs = np.vstack([earlier.loss_changes, changes.limbs])
        return Poll(votes, limbs, np.append(earlier.newly_scored, newly_scored))

    def conclude(self, block: Block, poll: Poll) -> Verdict:
        targets, has_votes = _targets_to_score(block), poll.votes.counts > 0
        is_scored = has_votes & ~np.isnan(targets)
        outputs = poll.votes.means().compress(is_scored, axis=0)  # faster than indexing
        return Verdict(
            tally(outputs, targets[is_scored], self.n_classes, self.centre),
            ExactSums(poll.loss_changes),
            poll.newly_scored,
            len(block),
            int((~has_votes).sum()),
        )


def score_out_of_bag(
    judge: Judge, table: EncodedTable, bundles: list[Handle], by_row: Array | None = None
) -> Verdict:
    """`bundles` are all the trees. For a table in memory, the outputs go to `by_row`."""
    runner, calls = table.runner, []
    shared = runner.share(judge)
    for block, rows in table.runs(max(len(judge.layout.n_codes), judge.n_classes)):
        poll = None
        for trees in bundles[:-1]:
            poll = Step(_poll, shared, block, rows, trees, poll)
        calls.append((_score, shared, block, rows, bundles[-1], poll, by_row))
    return runner.total(calls, "Scoring out of bag")


def _poll(judge: Judge, block: Block, rows: Any, trees: Trees, earlier: Poll | None) -> Poll:
    return judge.poll(block.cut(*rows), trees, earlier)


def _score(
    judge: Judge, block: Block, rows: Any, trees: Trees, earlier: Poll | None, by_row: Array | None
) -> Verdict:
    block = block.cut(*rows)
    poll = judge.poll(block, trees, earlier)
    if by_row is not None:
        by_row[block.first_row : block.first_row + len(block)] = poll.votes.means()
    return judge.conclude(block, poll)


def _targets_to_score(block: Block) -> Array:
    targets = block.targets.astype(np.float64)
    if len(block.weights):
        targets[block.weights == 0] = np.nan
    return targets
