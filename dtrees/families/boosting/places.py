"""Where the rounds run. Each place gives the same stream of them."""

import time
from collections.abc import Iterator

from dtrees.errors import InputError
from dtrees.families.boosting.plan import Plan
from dtrees.families.boosting.rounds import Round, Rounds
from dtrees.families.boosting.shard import History
from dtrees.families.boosting.shards import LocalShards, Shards, SpreadShards
from dtrees.runtime.dask_internals import threads_of
from dtrees.runtime.runner import Many, Runner
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block, Trees

_TASK_SECONDS = 1.0


def run_rounds(
    plan: Plan,
    tables: list[EncodedTable],
    given: list[list[Trees]],
    n_rounds: int,
    strategy: str,
    runner: Runner,
) -> Iterator[Round]:
    """The first of `tables` is for training, and a second for validation.

    The first rounds take the `given` trees, and only measure their losses.
    """
    if strategy == "sharded":
        return _rounds(plan, SpreadShards(plan, tables, runner), given, n_rounds)
    tables = [table.joined(table.n_rows) for table in tables]
    blocks = [block for table in tables for block in table.on(runner).blocks]
    are_held_out = [table is not tables[0] for table in tables for _ in table.blocks]
    if runner is runner.local:
        shards = LocalShards.of(plan, blocks, are_held_out, runner.n_threads)
        return _rounds(plan, shards, given, n_rounds)
    [kept] = runner.keep([(_make_shards, plan, Many(blocks), are_held_out)])
    return _rounds_on_a_worker(plan, kept, given, n_rounds, runner)


def _rounds(plan: Plan, shards: Shards, given: list[list[Trees]], n_rounds: int) -> Iterator[Round]:
    rounds = Rounds(plan, shards)
    for index in range(n_rounds):
        yield rounds.next_round(given[index] if index < len(given) else None)


def _rounds_on_a_worker(
    plan: Plan, shards: object, given: list[list[Trees]], n_rounds: int, runner: Runner
) -> Iterator[Round]:
    trees: list[Trees] = []
    n_known = 0  # to the shards
    while (n_done := len(trees) // plan.n_scores) < n_rounds:
        history = History(len(trees), trees[n_known:])
        [rounds] = runner.gather(
            [(_boost, plan, shards, history, given[n_done:], n_rounds - n_done)]
        )
        trees += [tree for one in rounds for tree in one.trees]
        n_known = len(trees) if rounds else 0
        yield from rounds


def _make_shards(plan: Plan, blocks: list[Block], are_held_out: list[bool]) -> LocalShards:
    from distributed import get_worker

    return LocalShards.of(plan, blocks, are_held_out, threads_of(get_worker()))


def _boost(
    plan: Plan, shards: LocalShards, history: History, given: list[list[Trees]], n_rounds: int
) -> list[Round]:
    """Some more rounds, or none if the shards are new and need more of the history."""
    with shards.lock:
        if len(shards.trees) < history.first_known:
            return []
        shards.trees[history.first_known :] = history.recent
        rounds, deadline = [], 0.0
        try:
            for one in _rounds(plan, shards, given, n_rounds):
                rounds.append(one)
                deadline = deadline or time.monotonic() + _TASK_SECONDS
                if time.monotonic() >= deadline:
                    break
        except InputError:
            if not rounds:  # else the fit may stop early, before the round that diverged
                raise
        return rounds
