"""Permutation importance of any model, on any rows.

As out of bag, a replacement comes from a sample of the table, by a hash of the row.
"""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums, named_key, row_uniforms
from dtrees.model.base import Model
from dtrees.runtime.adding import Each
from dtrees.runtime.runner import Runner
from dtrees.table.roles import no_weight
from dtrees.table.source import Source
from dtrees.training.reading import align
from dtrees.training.scoring.evaluation import checked_sum, in_one_pass, unit_for, weighted_scores
from dtrees.training.scoring.sampling import sample_rows
from dtrees.tree import Block

_DONOR_CELLS, FEWEST_DONORS = 2**20, 2**10
_COLUMNS_A_PASS = 16


def rises_in_error(
    model: Model, source: Source, n_repeats: int, figure: tuple[str, int] | None, runner: Runner
) -> Array:
    """[feature, repeat]: in the error rate or the mean squared error, or in a signed figure."""
    source = align(source, runner.beside(source))
    donors = np.asarray(sample_rows(model, source, [], count_donors(model), runner).inputs)
    if not len(donors):
        raise no_weight()
    figure = figure or (("score", 1) if model.target.error is None else None)
    measure = (
        functools.partial(weighted_scores, unit_for(model, source, runner), None)
        if figure
        else _errors
    )
    rises = []
    for columns in in_passes(model):
        replacing = functools.partial(measured, donors, n_repeats, columns, measure)
        sums = checked_sum(in_one_pass(replacing, model, source, runner, densely=True), model)
        rises += _rises(sums.items, figure)
    return np.reshape(rises, (-1, n_repeats))


def count_donors(model: Model) -> int:
    return max(FEWEST_DONORS, _DONOR_CELLS // len(model.schema.names))


def in_passes(model: Model) -> list[range]:
    """The columns. A score that compares pairs of rows takes megabytes, so few go at a time."""
    columns = range(len(model.schema.names))
    step = _COLUMNS_A_PASS if model.target.error is None else len(columns)
    return [columns[start : start + step] for start in columns[::step]]


def _rises(sums: list[Any], figure: tuple[str, int] | None) -> list[float]:
    if figure is None:
        errors = [error / weight for error, weight in map(ExactSums.fractions, sums)]
    elif sums[0].figures()[figure[0]] is None:
        raise InputError(f"The rows define no {figure[0]}. Choose another scoring, or other rows.")
    else:
        errors = [-figure[1] * one.figures()[figure[0]] for one in sums]
    return [float(error - errors[0]) for error in errors[1:]]


def _errors(model: Model, block: Block) -> ExactSums:
    errors = model.target.errors(model.target.choose(model.outputs(block.codes)), block.targets)
    return ExactSums.of(block.all_weights() * errors, block.all_weights())


def measured(
    donors: Array, n_repeats: int, columns: range, measure: Any, model: Model, block: Block
) -> Each:
    """As they are, and then with each of these columns replaced."""
    block = replace(block, codes=np.asarray(block.codes))
    sums, changed = [measure(model, block)], replace(block, codes=block.codes.copy())
    for column in columns:
        for repeat in range(n_repeats):
            key = named_key(model.origin.seed, "permutation", column, repeat)
            draws = row_uniforms(key, block.first_row, len(block))
            changed.codes[:, column] = donors[(draws * len(donors)).astype(np.intp), column]
            sums.append(measure(model, changed))
        changed.codes[:, column] = block.codes[:, column]
    return Each(sums)
