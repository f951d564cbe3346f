"""A fold's own target. The survey's was learnt from all rows, the held-out and later ones too."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from dtrees.kernels import Array
from dtrees.targets.classes import Classes
from dtrees.targets.target import Target
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import sample_of
from dtrees.tree import Block

_Fold = tuple[EncodedTable, EncodedTable]


def with_own_target(training: EncodedTable, scored: EncodedTable) -> _Fold:
    """Both tables, whose totals are then out of date."""
    target = training.target
    if recoding := target.of_blocks(training.total):
        return _recoded((training, scored), *recoding)
    if isinstance(target, Classes):
        return _with_own_classes(training, scored, target)
    sample = sample_of(training, "targets")
    training = replace(training, target=target.of_sample(sample), target_findings=[sample])
    return training, replace(scored, target=training.target)


def _with_own_classes(training: EncodedTable, scored: EncodedTable, target: Classes) -> _Fold:
    """Without the classes that only later periods have. Even two that are left have no positive
    one, so that their figures mean the same as those of the other folds."""
    n_classes = target.n_outputs
    if n_classes <= 2:
        return training, scored
    counts = training.total(_count_classes, n_classes) + scored.total(_count_classes, n_classes)
    is_kept = counts > 0
    if not 2 <= is_kept.sum() < n_classes:
        return training, scored
    intervals = None if target.intervals is None else target.intervals[is_kept]
    own = Classes(target.labels[is_kept], intervals).replaced(positive=None)
    codes = np.append(is_kept.cumsum() - 1, own.n_outputs).astype(own.code_type)
    return _recoded((training, scored), own, codes.take)


def _count_classes(block: Block, n_classes: int) -> Array:
    return np.bincount(block.targets, minlength=n_classes)[:n_classes]


def _recoded(fold: _Fold, target: Target, recode: Callable[[Array], Array]) -> _Fold:
    def recoded(table: EncodedTable) -> EncodedTable:
        shared = table.runner.share(recode)
        blocks = table.runner.keep([(_recode, block, shared) for block in table.blocks])
        return replace(table, blocks=blocks, target=target)

    return recoded(fold[0]), recoded(fold[1])


def _recode(block: Block, recode: Callable[[Array], Array]) -> Block:
    return replace(block, targets=recode(block.targets))
