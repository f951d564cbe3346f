"""Split an encoded table into each fold's training rows and scored rows."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.runtime.runner import Handle
from dtrees.targets.target import Recoding
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme, assign, sample_of
from dtrees.tree import Block


def folds_of(
    table: EncodedTable, scheme: Scheme, seed: int
) -> Iterator[tuple[EncodedTable, EncodedTable]]:
    """Each fold's training rows, and those that it scores."""
    labels, n_labels = assign(table, scheme, seed), scheme.n_folds + 1
    calls = [(_count, *pair, n_labels) for pair in zip(table.blocks, labels, strict=True)]
    counts, is_ordered = np.array(table.runner.gather(calls)), "order" in table.roles
    every = np.arange(n_labels)
    is_unscored = every == scheme.n_folds  # by time, the first period
    pairs = [
        (is_unscored | (every < fold) if is_ordered else every != fold, every == fold)
        for fold in range(scheme.n_folds)
    ]
    if not all(counts[:, 1, chosen].any() for pair in pairs for chosen in pair):
        unit = "distinct times" if is_ordered else "groups" if "groups" in table.roles else "rows"
        fewer = Wording("Lower cv", "Lower --cv") if pairs[1:] else "Change the share"
        raise InputError(
            f"A fold has no rows, as the table has too few {unit}. " + fewer + ", or give it more."
        )
    for learnt, scored in pairs:
        fold = (_some_rows(table, labels, counts[:, 0], chosen) for chosen in (learnt, scored))
        training, scoring = _with_own_target(*fold)
        yield _with_totals(training), _with_totals(scoring)


def _count(block: Block, labels: Array, n_labels: int) -> list[Array]:
    """For each fold, the number of its rows, and of those whose weight is above 0."""
    weighty = labels[block.all_weights() > 0]
    return [np.bincount(some, minlength=n_labels) for some in (labels, weighty)]


def _some_rows(
    table: EncodedTable, labels: list[Handle], counts: Array, chosen: Array
) -> EncodedTable:
    lengths = counts[:, chosen].sum(axis=1).tolist()
    firsts = itertools.accumulate(lengths, initial=0)
    calls = [(_take, *one, chosen) for one in zip(table.blocks, labels, firsts, strict=False)]
    blocks = table.runner.keep(list(itertools.compress(calls, lengths)))
    return replace(table, blocks=blocks, lengths=list(filter(None, lengths)), read_again=None)


def _take(block: Block, labels: Array, first_row: int, chosen: Array) -> Block:
    return block.take(chosen[labels], first_row)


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
