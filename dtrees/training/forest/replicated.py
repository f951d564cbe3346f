"""The `replicated` strategy: each worker holds all the codes, and grows whole trees."""

from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.tree import Builder

_BATCH_ROWS = 2**23  # the most that a batch of trees visits, which takes a few seconds
_BATCHES_PER_THREAD = 16


def grow_replicated(
    builder: Builder, table: EncodedTable, finished: FinishedTrees, runner: Runner
) -> None:
    batches = _in_batches(finished.missing(), table.n_rows, runner.n_threads)
    [block] = table.joined(table.n_rows).on(runner).blocks
    shared = runner.share(builder)
    calls = [(Builder.build_many, shared, block, batch) for batch in batches]
    runner.spread(calls, lambda index, *result: finished.add(batches[index].start, *result))


def _in_batches(runs: list[range], n_rows: int, n_threads: int) -> list[range]:
    n_trees = sum(map(len, runs))
    size = max(1, min(_BATCH_ROWS // n_rows, n_trees // (_BATCHES_PER_THREAD * n_threads)))
    return [run[start : start + size] for run in runs for start in range(0, len(run), size)]
