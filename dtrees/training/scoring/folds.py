"""An encoded table in folds, to learn from some rows and score others."""

import itertools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.runtime.runner import Handle
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme, assign
from dtrees.training.scoring.fold_targets import with_own_target
from dtrees.tree import Block


def folds_of(
    table: EncodedTable, scheme: Scheme, seed: int
) -> Iterator[tuple[EncodedTable, EncodedTable]]:
    """Each fold's training rows, and those that it scores."""
    labels, n_labels, is_ordered = (
        assign(table, scheme, seed),
        scheme.n_folds + 1,
        "order" in table.roles,
    )
    counts = np.array(
        table.runner.gather(
            [(_count, *pair, n_labels) for pair in zip(table.blocks, labels, strict=True)]
        )
    )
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
        training, scoring = with_own_target(*fold)
        yield _with_totals(training), _with_totals(scoring)


def _count(block: Block, labels: Array, n_labels: int) -> list[Array]:
    """All rows, and those that weigh anything."""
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


def _with_totals(table: EncodedTable) -> EncodedTable:
    return replace(table, totals=table.total(Totals.of, table.target))
