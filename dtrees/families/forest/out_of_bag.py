"""The out-of-bag pass over an encoded table."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from dtrees.kernels import Array
from dtrees.model.prediction import run_rows
from dtrees.model.scorer import Scorer, ScoreSums
from dtrees.runtime.adding import total
from dtrees.runtime.runner import Handle, Step
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block, Trees
from dtrees.tree.predict.votes import Votes


def score_out_of_bag(
    scorer: Scorer,
    table: EncodedTable,
    bundles: list[Handle],
    by_row: Array | None = None,
    are_stored: bool = False,
) -> ScoreSums:
    """`bundles` are all the trees. For a table in memory, the outputs go to `by_row`."""
    while True:
        sums = _in_one_pass(scorer, table, bundles, by_row, are_stored)
        if (finer := scorer.target.for_another_pass(sums.scores.metrics())) is None:
            return sums
        scorer = replace(scorer, target=finer)


def _in_one_pass(
    scorer: Scorer,
    table: EncodedTable,
    bundles: list[Handle],
    by_row: Array | None,
    are_stored: bool,
) -> ScoreSums:
    calls = [(_score, by_row, *call) for call in voting_calls(scorer, table, bundles, are_stored)]
    compares_rows = table.target.error is None  # so its sums may hold rows, which stay on workers
    return table.runner.total(
        calls, "Scoring out of bag", then=ScoreSums.settled if compares_rows else None
    )


def voting_calls(
    scorer: Scorer, table: EncodedTable, bundles: list[Handle], are_stored: bool
) -> list[tuple[Any, ...]]:
    """For each group of blocks, the arguments of `votes_by_run`, for a task that ends the vote."""
    runner, n_outputs = table.runner, table.target.n_outputs
    threads = 1 if runner is not runner.local else -(-runner.n_threads // len(table.blocks))
    step = run_rows(max(table.lengths), max(table.width, n_outputs), threads)
    if runner is runner.local:
        table = table.split(step)
    if runner is runner.local and not are_stored:  # so that only a few rows' votes are held
        groups = [[block] for block in table.blocks]
    else:
        groups = [*table.in_groups(8 * n_outputs + 12)]  # a row's sums, count and error
    calls, shared = [], runner.share(scorer)
    for group in groups:
        votes = None
        for trees in bundles[:-1]:
            votes = Step(_vote, shared, group, step, trees, votes)
        calls.append((shared, group, step, bundles[-1], votes))
    return calls


def votes_by_run(
    scorer: Scorer, blocks: list[Block], step: int, trees: Trees, earlier: list[Votes] | None
) -> Iterator[tuple[Block, Votes]]:
    runs = [run for block in blocks for run in block.runs(step)]
    return zip(runs, _vote(scorer, blocks, step, trees, earlier), strict=True)


def _vote(
    scorer: Scorer, blocks: list[Block], step: int, trees: Trees, earlier: list[Votes] | None
) -> list[Votes]:
    runs = [run for block in blocks for run in block.runs(step)]
    votes: list[Any] = list(earlier) if earlier else [None] * len(runs)
    for batch in trees.batches():
        for place, run in enumerate(runs):
            votes[place] = scorer.vote(run, batch, votes[place])
    return votes


def _score(by_row: Array | None, scorer: Scorer, *voting: Any) -> ScoreSums:
    sums = []
    for run, votes in votes_by_run(scorer, *voting):
        if by_row is not None:
            by_row[run.first_row : run.first_row + len(run)] = scorer.outputs(votes)
        sums.append(scorer.conclude(run, votes))
    return total(sums)
