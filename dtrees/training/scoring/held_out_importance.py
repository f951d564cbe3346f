"""Permutation importance of any model, on any rows.

As out of bag, a replacement comes from a sample of the table, by a hash of the row.
"""

import functools

import numpy as np

from dtrees.kernels import Array, ExactSums, named_key, row_uniforms
from dtrees.model.base import Model
from dtrees.runtime.runner import Runner
from dtrees.table.roles import no_weight
from dtrees.table.source import Source
from dtrees.training.reading import align
from dtrees.training.scoring.evaluation import checked_sum, in_one_pass
from dtrees.training.scoring.sampling import sample_rows
from dtrees.tree import Block

_DONOR_CELLS, _FEWEST_DONORS = 2**20, 2**10


def rises_in_error(model: Model, source: Source, n_repeats: int, runner: Runner) -> Array:
    """[feature, repeat]: in the error rate or the mean squared error."""
    source = align(source, runner.beside(source))
    n_donors = max(_FEWEST_DONORS, _DONOR_CELLS // len(model.schema.names))
    if not len(donors := sample_rows(model, source, [], n_donors, runner).inputs):
        raise no_weight()
    found = in_one_pass(functools.partial(_errors, donors, n_repeats), model, source, runner)
    weight, before, *after = checked_sum(found, model).fractions()
    return np.array([float((one - before) / weight) for one in after]).reshape(-1, n_repeats)


def _errors(donors: Array, n_repeats: int, model: Model, block: Block) -> ExactSums:
    inputs, weights = block.codes.copy(), block.all_weights()

    def error() -> Array:
        errors = model.target.errors(model.target.choose(model.outputs(inputs)), block.targets)
        return ExactSums.of(weights * errors).limbs

    sums = [ExactSums.of(weights).limbs, error()]
    for column in range(inputs.shape[1]):
        for repeat in range(n_repeats):
            key = named_key(model.origin.seed, "permutation", column, repeat)
            draws = row_uniforms(key, block.first_row, len(block))
            inputs[:, column] = donors[(draws * len(donors)).astype(np.intp), column]
            sums.append(error())
        inputs[:, column] = block.codes[:, column]
    return ExactSums(np.vstack(sums))
