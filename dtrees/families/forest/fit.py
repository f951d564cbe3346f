"""The fit of a forest, stage by stage."""

import functools
from dataclasses import replace

import numpy as np

from dtrees.errors import warn
from dtrees.families.forest.building import ForestSettings, make_builder, shaping_parameters
from dtrees.families.forest.leaf_targets import count_leaf_targets
from dtrees.families.forest.model import Averaged
from dtrees.families.forest.out_of_bag import score_out_of_bag
from dtrees.families.forest.per_partition import grow_per_partition
from dtrees.families.forest.replicated import grow_replicated
from dtrees.families.forest.resuming import resume_forest
from dtrees.families.forest.sharded import grow_sharded
from dtrees.io.migrations.survival_leaves import with_new_leaves
from dtrees.metrics.class_scores import stored_curves
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Handle, Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.sizing import choose_strategy, in_blocks_for_sharding
from dtrees.tree import Builder, Trees

STRATEGIES = {
    "replicated": grow_replicated,
    "sharded": grow_sharded,
    "per_partition": grow_per_partition,
}


def fit_forest(
    table: EncodedTable,
    runner: Runner,
    settings: ForestSettings,
    earlier: Ensemble | None = None,
    builder: Builder | None = None,
) -> Fit:
    """`earlier` is for a warm start, and `builder` for a family with its own kind of tree."""
    builder = builder or make_builder(settings, table)
    builder, table, strategy, finished = grow_trees(builder, table, settings, runner, earlier)
    # Gathering takes the finished trees, so those that workers will score are set aside first.
    on_cluster = settings.oob_score and table.runner is not runner.local
    bundles = finished.bundles(runner) if on_cluster else None
    model = _gather(finished.take(runner.local.n_threads), builder, table, settings)
    return _scored(model, strategy, table, bundles) if settings.oob_score else Fit(model, strategy)


def grow_trees(
    builder: Builder,
    table: EncodedTable,
    settings: ForestSettings,
    runner: Runner,
    earlier: Ensemble | None = None,
) -> tuple[Builder, EncodedTable, str, FinishedTrees]:
    """Grow the missing trees. Returns the final builder, table, strategy and trees."""
    strategy = choose_strategy(settings.strategy, table, runner)
    parameters = shaping_parameters(builder, table, strategy)
    with runner.progress.stage("Growing trees", settings.n_estimators, grows_trees=True) as advance:
        migrate = functools.partial(with_new_leaves, table=table, builder=builder)
        table, seed, finished = resume_forest(
            settings, table, parameters, builder.sampling, earlier, advance, runner, migrate
        )
        builder = replace(builder, seed=seed, layout=table.schema.layout)
        if strategy == "sharded":
            table = in_blocks_for_sharding(table, runner)
        if finished.missing():
            STRATEGIES[strategy](builder, table, finished, runner)
    return builder, table, strategy, finished


def _gather(
    trees: Trees, builder: Builder, table: EncodedTable, settings: ForestSettings
) -> Averaged:
    origin, zeros = table.origin(builder.seed, builder.sampling), np.zeros(table.target.n_outputs)
    targets = count_leaf_targets(trees, table) if settings.keep_quantiles else None
    votes_hard = settings.voting == "hard"
    return Averaged(table.schema, table.target, trees, origin, zeros, votes_hard, targets)


def _scored(
    model: Averaged, strategy: str, table: EncodedTable, bundles: list[Handle] | None
) -> Fit:
    by_row = np.empty((table.n_rows, table.target.n_outputs)) if table.was_in_memory else None
    sums = score_out_of_bag(
        model.scorer(), table, bundles or [model.trees], by_row, model.is_stored
    )
    if sums.n_never_left_out:
        warn(
            f"{sums.n_never_left_out:,} of {table.n_rows:,} rows were in every tree's bag. They "
            "have no out-of-bag (OOB) prediction and are left out of the score. Grow more trees."
        )
    curves = stored_curves(sums.scores)
    return Fit(model, strategy, report=sums.metrics(), oob_outputs=by_row, attributes=curves)
