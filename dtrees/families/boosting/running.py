"""Run the rounds on threads, on one worker or over a whole cluster, with the same results."""

import time
from collections.abc import Iterator

from dtrees.errors import InputError
from dtrees.families.boosting.rounds import Round, Rounds
from dtrees.families.boosting.settings import Config
from dtrees.families.boosting.shard import History
from dtrees.families.boosting.shards import LocalShards, Shards, SpreadShards
from dtrees.runtime.dask_internals import threads_of
from dtrees.runtime.runner import Handle, Many, Runner
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block, Trees

_TASK_SECONDS = 1.0


def run_rounds(
    config: Config,
    tables: list[EncodedTable],
    kept: list[list[Trees]],
    n_rounds: int,
    strategy: str,
    runner: Runner,
) -> Iterator[Round]:
    """The first of `tables` is for training, and a second for validation.

    The first rounds take the `kept` trees, and only measure their losses.
    """
    if strategy == "sharded":
        return _rounds(config, SpreadShards(config, tables, runner), kept, n_rounds)
    tables = [table.joined(table.n_rows) for table in tables]
    blocks = [block for table in tables for block in table.on(runner).blocks]
    are_held_out = [table is not tables[0] for table in tables for _ in table.blocks]
    if runner is runner.local:
        shards = LocalShards.of(config, blocks, are_held_out, runner.n_threads)
        return _rounds(config, shards, kept, n_rounds)
    [handle] = runner.keep([(_make_shards, config, Many(blocks), are_held_out)])
    return _rounds_on_a_worker(config, handle, kept, n_rounds, runner)


def _rounds(
    config: Config, shards: Shards, kept: list[list[Trees]], n_rounds: int
) -> Iterator[Round]:
    rounds = Rounds(config, shards)
    for index in range(n_rounds):
        yield rounds.next_round(kept[index] if index < len(kept) else None)


def _rounds_on_a_worker(
    config: Config, shards: Handle, kept: list[list[Trees]], n_rounds: int, runner: Runner
) -> Iterator[Round]:
    trees: list[Trees] = []
    n_known = 0  # the trees that the shards already have
    while (n_done := len(trees) // config.n_scores) < n_rounds:
        history = History(len(trees), trees[n_known:])
        [rounds] = runner.gather(
            [(_boost, config, shards, history, kept[n_done:], n_rounds - n_done)]
        )
        trees += [tree for one in rounds for tree in one.trees]
        n_known = len(trees) if rounds else 0
        yield from rounds


def _make_shards(config: Config, blocks: list[Block], are_held_out: list[bool]) -> LocalShards:
    from distributed import get_worker

    return LocalShards.of(config, blocks, are_held_out, threads_of(get_worker()))


def _boost(
    config: Config, shards: LocalShards, history: History, kept: list[list[Trees]], n_rounds: int
) -> list[Round]:
    """Run rounds for about a second, or none if the shards are new and need more of the history."""
    with shards.lock:
        if len(shards.trees) < history.first_known:
            return []
        shards.trees[history.first_known :] = history.recent
        rounds, deadline = [], 0.0
        try:
            for one in _rounds(config, shards, kept, n_rounds):
                rounds.append(one)
                deadline = deadline or time.monotonic() + _TASK_SECONDS
                if time.monotonic() >= deadline:
                    break
        except InputError:
            if not rounds:  # else the fit may stop early, before the round that diverged
                raise
        return rounds
