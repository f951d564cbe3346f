"""The fit of a forest, stage by stage."""

import functools
from dataclasses import replace

import numpy as np

from dtrees.errors import warn
from dtrees.model.ensemble import Ensemble, Report
from dtrees.training.encoded import EncodedTable
from dtrees.training.fit import Fit
from dtrees.training.harvest import Harvest
from dtrees.training.leaf_targets import bytes_of_leaf_targets, count_leaf_targets
from dtrees.training.out_of_bag import Judge, score_out_of_bag
from dtrees.training.per_partition import grow_per_partition
from dtrees.training.replicated import grow_replicated
from dtrees.training.resuming import resume
from dtrees.training.runner import Handle, Runner
from dtrees.training.settings import Settings, make_builder
from dtrees.training.sharded import grow_sharded
from dtrees.training.sizing import arrange
from dtrees.tree.builder import Builder
from dtrees.tree.compiled import Array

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
    builder, harvest = grow_trees(builder, table, settings, strategy, runner, earlier)
    # Gathering empties the harvest, so the trees that workers will score are set aside first.
    on_cluster = settings.oob_score and table.runner is not runner.local
    bundles = harvest.bundles(runner) if on_cluster else None
    model = _gather(harvest, builder, table, settings)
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
) -> tuple[Builder, Harvest]:
    """The builder comes back with the seed of any trees that were resumed from."""
    with runner.progress.stage("Growing trees", settings.n_estimators, grows_trees=True) as advance:
        harvest = Harvest(settings.n_estimators, advance)
        if settings.keep_quantiles:
            harvest.bytes_to_come = functools.partial(bytes_of_leaf_targets, table.n_rows)
        builder = resume(builder, table, settings, harvest, earlier)
        if harvest.missing():
            STRATEGIES[strategy](builder, table, harvest, runner)
    return builder, harvest


def _gather(
    harvest: Harvest, builder: Builder, table: EncodedTable, settings: Settings
) -> Ensemble:
    model = table.model_of(harvest.take(), builder.seed, builder.sampling)
    targets = count_leaf_targets(model.trees, table) if settings.keep_quantiles else None
    return replace(model, votes_hard=settings.voting == "hard", leaf_targets=targets)


def _score(
    model: Ensemble, table: EncodedTable, bundles: list[Handle] | None
) -> tuple[Report, Array | None]:
    by_row = np.empty((table.n_rows, max(model.n_classes, 1))) if table.was_in_memory else None
    judge = Judge.of(model, model.origin.sampling)
    verdict = score_out_of_bag(judge, table, bundles or [model.trees], by_row)
    if verdict.n_never_left_out:
        warn(
            f"{verdict.n_never_left_out:,} of {table.n_rows:,} rows were in every tree's bag. They "
            "have no out-of-bag (OOB) prediction and are left out of the score. Grow more trees."
        )
    return verdict.report(), by_row
