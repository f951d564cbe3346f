"""Split an encoded table into each fold's training rows and scored rows."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.runtime.runner import Handle
from dtrees.targets.target import Recoding
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Rule, Scheme, apply, rules_of, sample_of
from dtrees.tree import Block

Mask = Callable[[Block, Array], Array]  # marks some rows of a block, given their folds


class Fold(NamedTuple):
    learnt: Mask
    scored: Mask
    period: tuple[float, ...] = ()  # the first and last time that it scores


@dataclass(frozen=True)
class Folds:
    table: EncodedTable
    rules: list[Rule]
    labels: list[Handle]  # what the rules give
    each: list[Fold]

    @staticmethod
    def of(table: EncodedTable, scheme: Scheme, seed: int) -> "Folds":
        labels, n_folds = apply(table, rules := rules_of(table, scheme, seed)), scheme.n_folds
        each = [Fold(partial(_outside, fold), partial(_inside, fold)) for fold in range(n_folds)]
        if "order" in table.roles:
            pairs = zip(table.blocks, labels, strict=True)
            extents = table.runner.gather([(_extents, *pair, n_folds) for pair in pairs])
            for fold, (before, last) in enumerate(np.max(extents, axis=0).tolist()):
                stop = -before - scheme.gap
                learnt = partial(_between, stop - scheme.window, stop)
                each[fold] = Fold(learnt, each[fold].scored, (-before, last))
        return Folds(table, rules, labels, each)._checked(scheme)

    @staticmethod
    def of_splits(table: EncodedTable, splits: list[tuple[Array, Array]]) -> "Folds":
        """For a table in memory. A split has masks of the rows to learn, and to score."""
        each = [Fold(partial(_given, learnt), partial(_given, scored)) for learnt, scored in splits]
        if not all(one.any() for split in splits for one in split):
            raise InputError("A split of cv has no rows to learn from, or none to score. Drop it.")
        labels = np.full(table.n_rows, len(splits), np.uint16)
        for fold, (_, scored) in enumerate(splits):
            labels[scored] = fold
        return Folds(table, [partial(_given, labels)], [labels], each)

    def tables(self) -> Iterator[tuple[EncodedTable, EncodedTable]]:
        """Each fold's training rows, and those that it scores."""
        for fold, counts in zip(self.each, self.counts[..., 0].transpose(1, 2, 0), strict=True):
            sides = map(self._rows_where, (fold.learnt, fold.scored), counts.tolist())
            training, scored = _with_own_target(*sides)
            yield _with_totals(training), _with_totals(scored)

    def count_unscored(self) -> int:
        calls = [(_count_inside, one, len(self.each)) for one in self.labels]
        return self.table.runner.total(calls)

    def masks(self, mask: Mask) -> list[Handle]:
        pairs = zip(self.table.blocks, self.labels, strict=True)
        return self.table.runner.keep([(_marked, *pair, mask) for pair in pairs])

    @cached_property
    def counts(self) -> Array:
        """[block, fold, learnt or scored, all rows or those whose weight is above 0]"""
        pairs = zip(self.table.blocks, self.labels, strict=True)
        return np.array(self.table.runner.gather([(_count, *pair, self.each) for pair in pairs]))

    def _checked(self, scheme: Scheme) -> "Folds":
        if (has_rows := self.counts[..., 1].sum(axis=0) > 0).all():
            return self
        roles = self.table.roles
        if has_rows[:, 1].all() and (scheme.gap or scheme.window < math.inf):
            raise InputError(
                "A fold has no rows to learn from. "
                + Wording("Shorten gap, lengthen window", "Shorten --gap, lengthen --window")
                + ", or ask for fewer folds."
            )
        unit = "distinct times" if "order" in roles else "groups" if "groups" in roles else "rows"
        fewer = "Change the share" if scheme.is_holdout else Wording("Lower cv", "Lower --cv")
        raise InputError(
            f"A fold has no rows, as the table has too few {unit}. " + fewer + ", or give it more."
        )

    def _rows_where(self, mask: Mask, lengths: list[int]) -> EncodedTable:
        table, firsts = self.table, itertools.accumulate(lengths, initial=0)
        calls = [
            (_take, *one, mask) for one in zip(table.blocks, self.labels, firsts, strict=False)
        ]
        blocks = table.runner.keep(list(itertools.compress(calls, lengths)))
        return replace(table, blocks=blocks, lengths=list(filter(None, lengths)), read_again=None)


def _inside(fold: int, block: Block, labels: Array) -> Array:
    return labels == fold


def _outside(fold: int, block: Block, labels: Array) -> Array:
    return labels != fold


def _between(start: float, stop: float, block: Block, labels: Array) -> Array:
    return (start <= block.times) & (block.times < stop)


def _given(values: Array, *_: object) -> Array:
    return values


def _extents(block: Block, labels: Array, n_folds: int) -> Array:
    """For each fold, minus its first time and its last, of the rows whose weight is above 0."""
    extents, has_weight = np.full((2, n_folds + 1), -np.inf), block.all_weights() > 0
    for own, sign in zip(extents, (-1, 1), strict=True):
        np.maximum.at(own, labels[has_weight], sign * block.times[has_weight])
    return extents.T[:-1]


def _count(block: Block, labels: Array, folds: list[Fold]) -> Array:
    has_weight = block.all_weights() > 0
    masks = (side(block, labels) for fold in folds for side in (fold.learnt, fold.scored))
    counts = [[np.count_nonzero(one), np.count_nonzero(one & has_weight)] for one in masks]
    return np.reshape(counts, (len(folds), 2, 2))


def _count_inside(labels: Array, fold: int) -> int:
    return int(np.count_nonzero(labels == fold))


def _marked(block: Block, labels: Array, mask: Mask) -> Array:
    return mask(block, labels)


def _take(block: Block, labels: Array, first_row: int, mask: Mask) -> Block:
    return block.take(mask(block, labels), first_row)


def _with_own_target(training: EncodedTable, scored: EncodedTable) -> list[EncodedTable]:
    """Learn the target again, as the survey's has seen the held-out and the later rows too."""
    target = training.target
    if recoding := target.of_blocks(training.total, scored.total):
        return [_recoded(table, recoding) for table in (training, scored)]
    if not target.has_classes:
        sample = sample_of(training, "targets")
        training = replace(training, target=target.of_sample(sample), target_findings=[sample])
    return [training, replace(scored, target=training.target)]


def _recoded(table: EncodedTable, recoding: Recoding) -> EncodedTable:
    shared = table.runner.share(recoding)
    blocks = table.runner.keep([(_recode, block, shared) for block in table.blocks])
    return replace(table, blocks=blocks, target=recoding.target)


def _recode(block: Block, recoding: Recoding) -> Block:
    return replace(block, targets=recoding.recode(block.targets))


def _with_totals(table: EncodedTable) -> EncodedTable:
    return replace(table, totals=table.total(Totals.of, table.target))
