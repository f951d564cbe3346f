"""Start a fit from the trees of an earlier one: a warm start, or a checkpoint."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.model.ensemble import Ensemble
from dtrees.training.checkpoint import Checkpoint
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.forest.settings import Settings
from dtrees.tree.builder import BAG_VERSION, KERNEL_VERSION, Builder


def resume(
    builder: Builder,
    table: EncodedTable,
    settings: Settings,
    finished: FinishedTrees,
    earlier: Ensemble | None,
) -> Builder:
    """Put the finished trees into the finished. Returns the builder, with their seed."""
    if earlier is not None:
        _check_same_bags(earlier, builder, table)
        if earlier.origin.kernel_version != KERNEL_VERSION:
            warn("Another release of dtrees grew the first trees, so a new fit would differ.")
        finished.restore(0, earlier.trees)
        if settings.seed_is_drawn:
            builder = replace(builder, seed=earlier.origin.seed)
    if settings.checkpoint is None:
        return builder

    identity = builder.identity() | {"n_rows": table.n_rows, "checksum": table.totals.checksum}
    if settings.strategy == "per_partition":
        identity["partitions"] = table.lengths
    checkpoint = Checkpoint(settings.checkpoint, identity)
    stored_seed = checkpoint.stored_seed()
    if settings.seed_is_drawn and earlier is None and stored_seed is not None:
        builder = replace(builder, seed=stored_seed)
    n_classes = builder.rules.n_classes
    for first, trees in checkpoint.read(builder.seed, builder.layout, n_classes, finished.n_trees):
        finished.restore(first, trees)
    finished.on_new = functools.partial(checkpoint.write, builder.seed)
    return builder


def _check_same_bags(earlier: Ensemble, builder: Builder, table: EncodedTable) -> None:
    origin = earlier.origin
    pairs: list[tuple[Any, Any]] = [
        *zip(origin.sampling, builder.sampling, strict=True),
        ((origin.n_rows, origin.checksum), (table.n_rows, table.totals.checksum)),
        (origin.bag_version, BAG_VERSION),
    ]
    is_same = all(np.array_equal(*pair) for pair in pairs)
    if not (is_same and earlier.schema.layout.equals(builder.layout)):
        raise InputError(
            "warm_start adds trees for the same rows, columns, weights and groups, with the same "
            "max_bins, bootstrap, max_samples and class_weight, and one of those has changed. "
            "Pass what the last fit took, or set warm_start=False to start again."
        )
