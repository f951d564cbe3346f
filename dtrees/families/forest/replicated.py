"""The `replicated` strategy: each worker holds all the codes, and grows whole trees."""

from dataclasses import replace

from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.tree import Builder


def grow_replicated(
    builder: Builder, table: EncodedTable, finished: FinishedTrees, runner: Runner
) -> None:
    batches = finished.missing_batches(finished.batch_size(table.n_rows, runner.n_threads))
    [block] = table.joined(table.n_rows).on(runner).blocks
    spare = runner.n_threads // len(batches) if runner is runner.local else 1
    shared = runner.share(replace(builder, threads_per_tree=max(1, spare)))
    calls = [
        finished.saving(batch.start, (Builder.build_many, shared, block, batch))
        for batch in batches
    ]
    runner.spread(calls, lambda index, *result: finished.add(batches[index].start, *result))
