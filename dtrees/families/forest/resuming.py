"""The trees that a forest has before it grows any: from a store, a checkpoint or a warm start."""

import functools
from typing import Any

import numpy as np

from dtrees.families.forest.building import (
    CollectionSettings,
    ForestSettings,
    identity,
    with_unscaled_weights,
)
from dtrees.families.forest.leaf_targets import bytes_of_leaf_targets
from dtrees.families.forest.store import Store, store_predates
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.progress import Advance
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.resuming import Journal, check_warm_start
from dtrees.tree import BAG_VERSION, Builder, Sampling

_SCALES_LIGHT_WEIGHTS = 3  # the first format version that does


def builder_to_resume(
    builder: Builder, settings: ForestSettings, table: EncodedTable, earlier: Ensemble | None
) -> Builder:
    """Trees that were grown before light weights were scaled go on with bags of their size.

    A smaller `max_samples` now gives such bags too, so their size alone does not tell.
    """
    unscaled = with_unscaled_weights(builder, settings, table)
    if unscaled.sampling.rate == builder.sampling.rate:
        return builder
    now, before = (identity(one, table, settings.strategy) for one in (builder, unscaled))
    if earlier is not None:
        is_same_share = settings.max_samples == settings.earlier_max_samples
        is_unscaled = is_same_share and earlier.origin.sampling.rate == unscaled.sampling.rate
    elif settings.store is not None:
        is_unscaled = store_predates(_SCALES_LIGHT_WEIGHTS, settings, table, before)
    elif Journal(settings, table, now, None).has_trees(table.target):
        is_unscaled = False
    else:
        is_unscaled = Journal(settings, table, before, None).predates(_SCALES_LIGHT_WEIGHTS)
    return unscaled if is_unscaled else builder


def resumed(
    settings: CollectionSettings,
    table: EncodedTable,
    names: dict[str, Any],
    sampling: Sampling,
    earlier: Ensemble | None,
    advance: Advance,
    runner: Runner,
) -> tuple[int, FinishedTrees]:
    """The seed to go on with, and what collects the other trees."""
    if settings.store is not None:
        store = Store(settings, table, names, earlier, advance, runner)
        store.resume()
        return store.seed, store
    finished = FinishedTrees(settings.n_estimators, advance)
    if settings.keep_quantiles:
        finished.bytes_to_come = functools.partial(bytes_of_leaf_targets, table.n_rows)
    journal = Journal(settings, table, names, earlier)
    finished.on_new, finished.keeps_handles = journal.add, settings.oob_score
    if earlier is not None:
        _check_same_bags(earlier, sampling, table)
        kept = earlier.in_memory("warm_start without a store").trees
        finished.restore(0, kept)
    for first, trees in journal.stored(table.target, settings.n_estimators):
        finished.restore(first, trees)
    return journal.seed, finished


def _check_same_bags(earlier: Ensemble, sampling: Sampling, table: EncodedTable) -> None:
    pairs: Any = zip(earlier.origin.sampling, sampling, strict=True)
    fits = (
        all(np.array_equal(*pair) for pair in pairs) and earlier.origin.bag_version == BAG_VERSION
    )
    check_warm_start(earlier, table, fits, "bootstrap, max_samples and class_weight")
