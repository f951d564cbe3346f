"""The out-of-bag pass over an encoded table."""

from typing import Any

from dtrees.kernels import Array
from dtrees.model.scorer import Scorer, ScoreSums
from dtrees.runtime.runner import Handle, Step
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block, Trees
from dtrees.tree.predict.votes import Votes


def score_out_of_bag(
    scorer: Scorer, table: EncodedTable, bundles: list[Handle], by_row: Array | None = None
) -> ScoreSums:
    """`bundles` are all the trees. For a table in memory, the outputs go to `by_row`."""
    calls, shared = [], table.runner.share(scorer)
    for block, rows in table.runs(max(len(table.schema.names), table.target.n_outputs)):
        votes = None
        for trees in bundles[:-1]:
            votes = Step(_vote, shared, block, rows, trees, votes)
        calls.append((_score, shared, block, rows, bundles[-1], votes, by_row))
    return table.runner.total(calls, "Scoring out of bag")


def _vote(scorer: Scorer, block: Block, rows: Any, trees: Trees, earlier: Votes | None) -> Votes:
    return scorer.vote(block.cut(*rows), trees, earlier)


def _score(
    scorer: Scorer, block: Block, rows: Any, trees: Trees, earlier: Votes | None, by_row: Any
) -> ScoreSums:
    block = block.cut(*rows)
    votes = scorer.vote(block, trees, earlier)
    if by_row is not None:
        by_row[block.first_row : block.first_row + len(block)] = votes.means()
    return scorer.conclude(block, votes)
