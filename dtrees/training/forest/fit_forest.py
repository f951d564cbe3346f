"""The fit of a forest, stage by stage."""

import functools
from dataclasses import replace

import numpy as np

from dtrees.errors import warn
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.runner import Handle, Runner
from dtrees.targets.scores import Report
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.fit import Fit
from dtrees.training.forest.leaf_targets import bytes_of_leaf_targets, count_leaf_targets
from dtrees.training.forest.per_partition import grow_per_partition
from dtrees.training.forest.replicated import grow_replicated
from dtrees.training.forest.settings import Settings, make_builder
from dtrees.training.forest.sharded import grow_sharded
from dtrees.training.resuming import resume
from dtrees.training.scoring.out_of_bag import Scorer, score_out_of_bag
from dtrees.training.sizing import arrange
from dtrees.tree.builder import Builder

STRATEGIES = {
    "replicated": grow_replicated,
    "sharded": grow_sharded,
    "per_partition": grow_per_partition,
}


def fit_forest(
    table: EncodedTable, runner: Runner, settings: Settings, earlier: Ensemble | None = None
) -> Fit:
    """With the trees of an `earlier` fit on the same rows, it grows only the rest."""
    strategy, table = arrange(settings.strategy, table, runner)
    builder = make_builder(settings, table)
    builder, finished = grow_trees(builder, table, settings, strategy, runner, earlier)
    # Gathering empties the finished, so the trees that workers will score are set aside first.
    on_cluster = settings.oob_score and table.runner is not runner.local
    bundles = finished.bundles(runner) if on_cluster else None
    model = _gather(finished, builder, table, settings)
    if not settings.oob_score:
        return Fit(model, strategy)
    return Fit(model, strategy, *_score(model, table, bundles))


def grow_trees(
    builder: Builder,
    table: EncodedTable,
    settings: Settings,
    strategy: str,
    runner: Runner,
    earlier: Ensemble | None = None,
) -> tuple[Builder, FinishedTrees]:
    """The builder comes back with the seed of any trees that were resumed from."""
    with runner.progress.stage("Growing trees", settings.n_estimators, grows_trees=True) as advance:
        finished = FinishedTrees(settings.n_estimators, advance)
        if settings.keep_quantiles:
            finished.bytes_to_come = functools.partial(bytes_of_leaf_targets, table.n_rows)
        builder = resume(builder, table, settings, finished, earlier)
        if finished.missing():
            STRATEGIES[strategy](builder, table, finished, runner)
    return builder, finished


def _gather(
    finished: FinishedTrees, builder: Builder, table: EncodedTable, settings: Settings
) -> Ensemble:
    model = table.model_of(finished.take(), builder.seed, builder.sampling)
    targets = count_leaf_targets(model.trees, table) if settings.keep_quantiles else None
    return replace(model, votes_hard=settings.voting == "hard", leaf_targets=targets)


def _score(
    model: Ensemble, table: EncodedTable, bundles: list[Handle] | None
) -> tuple[Report, Array | None]:
    by_row = np.empty((table.n_rows, max(model.n_classes, 1))) if table.was_in_memory else None
    scorer = Scorer.of(model, model.origin.sampling)
    verdict = score_out_of_bag(scorer, table, bundles or [model.trees], by_row)
    if verdict.n_never_left_out:
        warn(
            f"{verdict.n_never_left_out:,} of {table.n_rows:,} rows were in every tree's bag. They "
            "have no out-of-bag (OOB) prediction and are left out of the score. Grow more trees."
        )
    return verdict.report(), by_row
