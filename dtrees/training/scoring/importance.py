"""Permutation importance: how much a model's score worsens when one column is replaced.

For most metrics, one pass scores the intact rows. The next tries all columns, or as many as fit
in memory.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.model.base import Model
from dtrees.runtime.adding import Each, total
from dtrees.runtime.runner import Runner
from dtrees.table.roles import no_weight
from dtrees.table.source import Source
from dtrees.training.measuring import align
from dtrees.training.scoring.passes import Passes, Scorable
from dtrees.training.scoring.replacements import Predicting, trials_of
from dtrees.training.scoring.sampling import sample_inputs
from dtrees.training.scoring.training_rows import recognise
from dtrees.training.scoring.worsening import (
    MOST_TRIALS,
    MSE,
    Measure,
    RiseInSquares,
    measure_for,
    undefined,
)
from dtrees.tree import Block
from dtrees.tree.predict.replacing import Trials

_DONOR_CELLS, _FEWEST_DONORS = 2**20, 2**10
_ROWS_TO_A_PROBE = 32  # one in so many shows how many rows a column changes
# The default is the first of these that a model has and the rows define, and else the MSE. Unlike
# the error rate, the ROC AUC weighs a rare class like a common one (Janitza, Strobl and Boulesteix,
# 2013).
_DEFAULTS = {"roc_auc": 1, "brier": -1, "concordance": 1}

Signed = tuple[str, int]  # the name of a metric, and 1 if more is better or -1 if less


class Importances(NamedTuple):
    rises: Array  # [feature, repeat]
    measure: str  # what they are, in words


def permutation_importances(
    model: Model,
    rows: Scorable,
    n_repeats: int,
    metric: Signed | None,
    runner: Runner,
    is_out_of_bag: bool = False,
) -> Importances:
    """The importances on these rows, with their weights.

    Out of bag, they must be the training rows. Each counts once, from the trees that left it out.
    """
    checksums = None
    if isinstance(rows, Source) and is_out_of_bag:
        rows, checksums = recognise(model, rows, runner)
    elif isinstance(rows, Source):
        rows = align(rows, runner.beside(rows))
    passes = Passes(model, rows, runner, checksums)
    predicting = Predicting(is_out_of_bag, None if is_out_of_bag else passes.weigh()[0])
    donors, columns = _donors(model, rows, runner), model.used_columns()
    columns = columns if len(columns) else np.arange(1)  # so that the rows are still checked

    def one_pass(function: Callable[..., Any], *arguments: Any, then: Callable[[Any], Any]) -> Any:
        shared = passes.runner.share(functools.partial(function, predicting, *arguments))
        return passes.total(shared, then)

    measure: Measure
    if metric is None and not _DEFAULTS.keys() & model.metrics.keys():
        measure, name, sign, n_changed = RiseInSquares(), MSE, -1, np.zeros(len(columns))
    else:
        probes = trials_of(model, donors, columns, 1)
        choose = functools.partial(_choose_measure, metric, model.target.n_outputs)
        measure, name, sign, n_changed = one_pass(_survey, metric, probes, then=choose)
    shares = np.maximum(measure.shares_of_a_pass(n_changed), 1 / MOST_TRIALS) * n_repeats
    rises = np.zeros((len(model.schema.names), n_repeats))
    for some in _by_pass(columns, shares):
        trials = trials_of(model, donors, some, n_repeats)
        found = one_pass(_try, measure, trials, then=measure.worsening)
        rises[some] += found.reshape(-1, n_repeats)
    title = model.metrics[name].title if name in model.metrics else name
    return Importances(rises, f"{'fall' if sign > 0 else 'rise'} in {title}")


def _by_pass(columns: Array, shares: Array) -> Iterator[Array]:
    """The columns of each pass: as many as have shares that sum to 1, and at least one."""
    first, taken = 0, 0.0
    for place, share in enumerate(shares.tolist()):
        if taken and taken + share > 1:
            yield columns[first:place]
            first, taken = place, 0.0
        taken += share
    yield columns[first:]


def _survey(
    predicting: Predicting, metric: Signed | None, trials: Trials, model: Model, block: Block
) -> Each:
    """The intact rows' scores and their number, and about how many of them each column changes."""
    rows, n_changed = predicting.intact(model, block), np.zeros(trials.keys.size)
    probes = block.cut(0, 1 + len(block) // _ROWS_TO_A_PROBE)
    for changes in predicting.changes(model.with_offsets(np.zeros(1)), probes, trials):
        n_changed += np.bincount(changes.trials, minlength=changes.n_trials)
    is_the_models_own = metric is not None and metric[0] not in model.target.metrics
    scores = model.scores if is_the_models_own else model.target.scores
    return Each([scores(*rows), len(block), n_changed * len(block) / max(len(probes), 1)])


def _choose_measure(
    metric: Signed | None, n_outputs: int, survey: Each
) -> tuple[Measure, str, int, Array]:
    scores, n_rows, n_changed = survey.items
    report = scores.metrics()
    candidates = [metric] if metric else [one for one in _DEFAULTS.items() if one[0] in report]
    for name, sign in candidates:
        if report[name] is not None:
            measure = measure_for(name, sign, report[name], scores, n_rows * n_outputs)
            return measure, name, sign, n_changed
    raise undefined(candidates[0][0])


def _try(
    predicting: Predicting, measure: Measure, trials: Trials, model: Model, block: Block
) -> Any:
    return total(measure.sums(model, run) for run in predicting.changes(model, block, trials))


def _donors(model: Model, rows: Scorable, runner: Runner) -> Array:
    """A sample of the rows' inputs, from which the replacements are drawn."""
    n_rows = max(_FEWEST_DONORS, _DONOR_CELLS // len(model.schema.names))
    if not len(donors := sample_inputs(model, rows, n_rows, runner)):
        raise no_weight()
    return donors
