"""Which columns of many levels, and which pairs of them, tell something of rows they have not seen.

A row's effect comes from earlier rows alone, so every row tests it as a held-out one would.
"""

import itertools
from typing import NamedTuple

import numpy as np

from dtrees.families.boosting.settings import Config
from dtrees.families.boosting.statistics import N_BUCKETS, Learner, statistics_per_source
from dtrees.kernels import Array
from dtrees.model.statistics import Columns
from dtrees.table.schema import Schema
from dtrees.training.encoded import EncodedTable
from dtrees.tree.grow.tiles import HESSIAN, RESIDUAL

_MANY_LEVELS, _LEVELS_OF_AN_ID = 11, 50
_LEAST_EVIDENCE, _LEAST_EVIDENCE_OF_A_PAIR = 2.5, 3.0  # in standard errors
_MOST_PAIRED, _MOST_COLUMNS_OF_PAIRS = 9, 72
_SHARE_FOR_ALL_PAIRS = 0.5


class Screened(NamedTuple):
    sources: tuple[Columns, ...] = ()  # that deserve statistics
    silent: tuple[int, ...] = ()  # columns like ids, in which nothing showed


def many_levelled(schema: Schema) -> list[int]:
    categories = schema.layout.category_columns.tolist()
    return [column for column in categories if schema.levels[column].n_levels >= _MANY_LEVELS]


def screen(sample: EncodedTable, config: Config) -> Screened:
    """`sample` is one block in this process."""
    if not (columns := many_levelled(sample.schema)):
        return Screened()
    learner = Learner(sample, config, columns)
    [[[rows]]] = learner.rows
    inputs, buckets, pairs = (one[rows.buckets < N_BUCKETS] for one in rows[:3])
    hessians, residuals = pairs[:, :, HESSIAN], pairs[:, :, RESIDUAL].ravel().astype(float)

    def foretold(source: Columns) -> Array:
        """The residuals that the effects foretell, up to a factor."""
        learnt = learner.learn(source)
        codes, edges = learnt.codes_of(inputs, buckets), learnt.lookup.edges[:-1]
        by_code = [np.concatenate([[0], own, own[-1:] if len(own) else [0]]) for own in edges]
        effects = np.column_stack([own[codes[:, at]] for at, own in enumerate(by_code)])
        return (effects / (np.abs(effects).max() or 1) * hessians).ravel()

    by_column = {column: _evidence(foretold((column,)), residuals) for column in columns}
    best = sorted(sorted(columns, key=lambda column: -by_column[column])[:_MOST_PAIRED])
    singles = {column: foretold((column,)) for column in best}
    by_pair: dict[Columns, float] = {
        pair: _evidence(foretold(pair), residuals, *map(singles.__getitem__, pair))
        for pair in itertools.combinations(best, 2)
        if _may_interact(pair, config.groups)
    }
    telling = [column for column in columns if by_column[column] > _LEAST_EVIDENCE]
    most_pairs = _MOST_COLUMNS_OF_PAIRS // statistics_per_source(config.n_scores)
    sources = [
        *((column,) for column in telling),
        *sorted(_best_pairs(by_pair, telling)[:most_pairs]),
    ]
    quiet = sorted({*columns} - {*itertools.chain(*sources)})
    silent = [
        column for column in quiet if sample.schema.levels[column].n_levels >= _LEVELS_OF_AN_ID
    ]
    return Screened(tuple(sources), tuple(silent))


def _best_pairs(evidence: dict[Columns, float], telling: list[int]) -> list[Columns]:
    """Where many pairs of telling columns add something alone, trees gain from the others too."""
    passed = {pair for pair, own in evidence.items() if own > _LEAST_EVIDENCE_OF_A_PAIR}
    related = {pair for pair in evidence if {*pair} <= {*telling}}
    if len(passed & related) >= _SHARE_FOR_ALL_PAIRS * len(related):
        passed |= related
    return sorted(passed, key=lambda pair: (-evidence[pair], pair))


def _may_interact(pair: Columns, groups: Array) -> bool:
    return not len(groups) or bool(groups[:, list(pair)].all(axis=1).any())


def _evidence(foretold: Array, residuals: Array, *known: Array) -> float:
    """By how many standard errors it foretells the residuals, beyond what the `known` do."""
    directions: list[Array] = []
    for one in (*known, foretold):
        for direction in directions:
            one = _apart_from(direction, one)
        directions.append(one)
    for direction in directions[:-1]:
        residuals = _apart_from(direction, residuals)
    terms = directions[-1] * residuals
    return float(terms.sum() / (np.sqrt((terms * terms).sum()) or 1))


def _apart_from(direction: Array, values: Array) -> Array:
    """Not by a dot product, whose order of additions depends on the processor."""
    return values - direction * ((direction * values).sum() / ((direction * direction).sum() or 1))
