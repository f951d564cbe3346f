"""The `replicated` strategy: each worker holds all the codes, and grows whole trees."""

from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.tree import Builder

_BATCHES_PER_THREAD = 16


def grow_replicated(
    builder: Builder, table: EncodedTable, finished: FinishedTrees, runner: Runner
) -> None:
    batches = _in_batches(finished.missing(), finished.batch_rows // table.n_rows, runner.n_threads)
    [block] = table.joined(table.n_rows).on(runner).blocks
    shared = runner.share(builder)
    calls = [
        finished.keeping(batch.start, (Builder.build_many, shared, block, batch))
        for batch in batches
    ]
    runner.spread(calls, lambda index, *result: finished.add(batches[index].start, *result))


def _in_batches(runs: list[range], most: int, n_threads: int) -> list[range]:
    n_trees = sum(map(len, runs))
    size = max(1, min(most, n_trees // (_BATCHES_PER_THREAD * n_threads)))
    return [run[start : start + size] for run in runs for start in range(0, len(run), size)]
