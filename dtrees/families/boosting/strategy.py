"""How a cluster shares a booster's work: on one worker or on all, and how many trees at once."""

from dataclasses import replace

from dtrees.families.boosting.settings import TREE_STATE, Config
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.sizing import choose_strategy, in_blocks_for_sharding
from dtrees.tree import UNLIMITED

# From benchmarks/cluster.py. A poor guess costs only time.
_ROW_SECONDS, _CELL_SECONDS = 60e-9, 2e-9  # of one thread, for each tree
_REQUEST_SECONDS, _SECONDS_PER_TASK = 0.02, 0.002
_STATE_SHARE, _ANSWER_BYTES = 0.1, 2**25
_USUAL_DEPTH, _QUANTILE_REQUESTS = 16, 4


def arrange(
    wanted: str, config: Config, tables: list[EncodedTable], runner: Runner
) -> tuple[str, Config, list[EncodedTable]]:
    """The strategy, with the config and the tables' blocks adapted to it."""
    both = replace(tables[0], lengths=[length for table in tables for length in table.lengths])
    strategy = choose_strategy(wanted, both, runner, config.state_per_row)
    if runner is runner.local and strategy != "sharded":
        return strategy, config, tables
    spread = replace(config, n_together=_count_together(config, both, runner))
    if (wanted, strategy) == ("auto", "replicated") and _is_faster_spread(spread, both, runner):
        runner.progress.explain("strategy 'sharded' after all, as it is faster here", is_news=False)
    elif strategy != "sharded":
        return strategy, config, tables
    tables = [in_blocks_for_sharding(table, runner, spread.state_per_row) for table in tables]
    return "sharded", spread, tables


def _count_together(config: Config, table: EncodedTable, runner: Runner) -> int:
    room = _STATE_SHARE * sum(worker.memory for worker in runner.capacities())
    n_nodes = 2 ** max(0, min(config.rules.max_depth, 8) - 2)
    answer = 8 * config.n_statistics * int(config.layout.n_codes.sum()) * n_nodes
    most = int(
        min(config.n_scores, 1 + room / TREE_STATE / table.n_rows, 1 + _ANSWER_BYTES / answer)
    )
    return -(-config.n_scores // -(-config.n_scores // most))  # in even batches


def _is_faster_spread(config: Config, table: EncodedTable, runner: Runner) -> bool:
    threads, rules = [worker.threads for worker in runner.capacities()], config.rules
    work = (
        table.n_rows * config.n_together * (_ROW_SECONDS + _CELL_SECONDS * len(table.schema.names))
    )
    n_requests = (
        rules.max_leaves if rules.max_leaves != UNLIMITED else min(rules.max_depth, _USUAL_DEPTH)
    )
    n_requests += _QUANTILE_REQUESTS * config.loss.asks_for_quantiles
    waiting = n_requests * (_REQUEST_SECONDS + _SECONDS_PER_TASK * sum(threads))
    return work / sum(threads) + waiting < work / max(threads)
