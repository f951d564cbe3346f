"""The trees that a forest has before it grows any: from a store, a checkpoint or a warm start."""

import functools
from collections.abc import Callable

import numpy as np

from dtrees.families.forest.building import CollectionSettings
from dtrees.families.forest.leaf_targets import bytes_of_leaf_targets
from dtrees.families.forest.store import Store
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.progress import Advance
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.identity import Identity
from dtrees.training.resuming import check_warm_start, resume
from dtrees.tree import BAG_VERSION, Sampling, Trees


def resume_forest(
    settings: CollectionSettings,
    table: EncodedTable,
    parameters: Identity,
    sampling: Sampling,
    earlier: Ensemble | None,
    advance: Advance,
    runner: Runner,
    migrate: Callable[[Trees], Trees] = lambda trees: trees,
) -> tuple[EncodedTable, int, FinishedTrees]:
    """The table and the seed to go on with, and the trees so far, which pass through `migrate`."""
    parameters = parameters | {"voting": settings.voting}
    if settings.store is not None:
        store = Store(settings, table, parameters, earlier, advance, runner)
        store.resume(migrate)
        return table, store.seed, store
    table, checkpoint = resume(settings, table, parameters, table.target, earlier)
    n_trees, more_bytes = settings.n_estimators, None
    if settings.keep_quantiles:
        more_bytes = functools.partial(bytes_of_leaf_targets, table.n_rows)
    finished = FinishedTrees(n_trees, advance, checkpoint, settings.oob_score, more_bytes)
    if earlier is not None:
        fits = _has_same_bags(earlier, sampling, settings.keeps_max_samples)
        check_warm_start(earlier, table, fits, "bootstrap, max_samples and class_weight")
        finished.restore(0, migrate(earlier.in_memory("warm_start without a store").trees))
    for first, trees in checkpoint.read(n_trees):
        finished.restore(first, migrate(trees))
    return table, checkpoint.seed, finished


def _has_same_bags(earlier: Ensemble, sampling: Sampling, keeps_max_samples: bool) -> bool:
    """Whether the kept bags equal the new ones, or with the same `max_samples` lie within them."""
    before = earlier.origin.sampling
    if keeps_max_samples and before.rate < sampling.rate:
        before = before._replace(rate=sampling.rate, unit=sampling.unit)
    pairs = zip(before._asdict().values(), sampling._asdict().values(), strict=True)
    is_same = all(np.array_equal(*pair) for pair in pairs)
    return is_same and earlier.origin.bag_version == BAG_VERSION
