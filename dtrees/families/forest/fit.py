"""The fit of a forest, stage by stage."""

from dataclasses import replace

import numpy as np

from dtrees.errors import warn
from dtrees.families.forest.building import ForestSettings, identity, make_builder
from dtrees.families.forest.leaf_targets import count_leaf_targets
from dtrees.families.forest.model import Averaged
from dtrees.families.forest.out_of_bag import score_out_of_bag
from dtrees.families.forest.per_partition import grow_per_partition
from dtrees.families.forest.replicated import grow_replicated
from dtrees.families.forest.resuming import builder_to_resume, resumed
from dtrees.families.forest.sharded import grow_sharded
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Handle, Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.resuming import Journal, in_codes_to_resume
from dtrees.training.sizing import arrange
from dtrees.tree import Builder, Trees
from dtrees.tree.refit import Refit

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
    refit: Refit | None = None,
) -> Fit:
    """With the trees of an `earlier` fit on the same rows, it grows only the rest."""
    builder = replace(make_builder(settings, table), refit=refit)

    def has_stored_trees(one: EncodedTable) -> bool:
        names = identity(builder_to_resume(builder, settings, one, None), one, settings.strategy)
        return Journal(settings, one, names, None).has_trees(one.target)

    table = in_codes_to_resume(table, settings, earlier, has_stored_trees)
    builder = builder_to_resume(builder, settings, table, earlier)
    return fit_with(replace(builder, layout=table.schema.layout), table, runner, settings, earlier)


def fit_with(
    builder: Builder,
    table: EncodedTable,
    runner: Runner,
    settings: ForestSettings,
    earlier: Ensemble | None = None,
) -> Fit:
    strategy, table = arrange(settings.strategy, table, runner)
    builder, finished = grow_trees(builder, table, settings, strategy, runner, earlier)
    # Gathering takes the finished trees, so those that workers will score are set aside first.
    on_cluster = settings.oob_score and table.runner is not runner.local
    bundles = finished.bundles(runner) if on_cluster else None
    model = _gather(finished.take(), builder, table, settings)
    if not settings.oob_score:
        return Fit(model, strategy)
    return _scored(Fit(model, strategy), model, table, bundles)


def grow_trees(
    builder: Builder,
    table: EncodedTable,
    settings: ForestSettings,
    strategy: str,
    runner: Runner,
    earlier: Ensemble | None = None,
) -> tuple[Builder, FinishedTrees]:
    """The builder comes back with the seed of any trees that were resumed from."""
    with runner.progress.stage("Growing trees", settings.n_estimators, grows_trees=True) as advance:
        names = identity(builder, table, strategy)
        seed, finished = resumed(settings, table, names, builder.sampling, earlier, advance, runner)
        builder = replace(builder, seed=seed)
        if finished.missing():
            STRATEGIES[strategy](builder, table, finished, runner)
    return builder, finished


def _gather(
    trees: Trees, builder: Builder, table: EncodedTable, settings: ForestSettings
) -> Averaged:
    origin, zeros = table.origin(builder.seed, builder.sampling), np.zeros(table.target.n_outputs)
    targets = count_leaf_targets(trees, table) if settings.keep_quantiles else None
    votes_hard = settings.voting == "hard"
    return Averaged(table.schema, table.target, trees, origin, zeros, votes_hard, targets)


def _scored(fit: Fit, model: Averaged, table: EncodedTable, bundles: list[Handle] | None) -> Fit:
    by_row = np.empty((table.n_rows, table.target.n_outputs)) if table.was_in_memory else None
    sums = score_out_of_bag(
        model.scorer(), table, bundles or [model.trees], by_row, model.is_stored
    )
    if sums.n_never_left_out:
        warn(
            f"{sums.n_never_left_out:,} of {table.n_rows:,} rows were in every tree's bag. They "
            "have no out-of-bag (OOB) prediction and are left out of the score. Grow more trees."
        )
    curves = {"curves": [[output, *curve] for output, curve in table.target.curves(sums.scores)]}
    return replace(fit, report=sums.report(), oob_outputs=by_row, attributes=curves)
