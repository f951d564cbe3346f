"""Permutation importance: how much a model's score worsens when one column is replaced.

One pass scores the intact rows. The next tries all columns, or as many as the memory allows.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.metrics.class_scores import ClassSums
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.adding import Each, total
from dtrees.runtime.runner import Runner
from dtrees.table.encode import block_checksum, encode_part
from dtrees.table.parts import Part
from dtrees.table.roles import no_weight
from dtrees.table.source import Source, source_changed
from dtrees.training.measuring import align
from dtrees.training.scoring.evaluation import Scorable, checked_sum, in_one_pass, unit_for
from dtrees.training.scoring.oob_prediction import recognise
from dtrees.training.scoring.replacements import Predicting, trials_of
from dtrees.training.scoring.sampling import sample_inputs
from dtrees.training.scoring.worsening import (
    MOST_TRIALS,
    MSE,
    Amending,
    FallInRocAuc,
    Measure,
    Rescoring,
    RiseInSquares,
    SquaredErrors,
)
from dtrees.tree import Block
from dtrees.tree.nodes import column_of, left_child
from dtrees.tree.predict.replacing import Trials

_DONOR_CELLS, _FEWEST_DONORS = 2**20, 2**10
_ROWS_TO_A_PROBE = 32  # one in so many shows how many rows a column changes
# The first that a model has and the rows define. Unlike the error rate, the ROC AUC weighs a rare
# class as much as a common one (Janitza, Strobl and Boulesteix, 2013).
_DEFAULTS = {"roc_auc": 1, "brier": -1, "concordance": 1, MSE: -1}

Signed = tuple[str, int]  # the name of a figure, and 1 if more is better or -1 if less
_OfBlock = Callable[[Model, Block], Any]
_Pass = Callable[[_OfBlock, Callable[[Any], Any]], Any]  # what the second makes of the first's sum


class Importances(NamedTuple):
    rises: Array  # [feature, repeat]
    measure: str  # what they are, in words


def held_out_importances(
    model: Model, rows: Scorable, n_repeats: int, metric: Signed | None, runner: Runner
) -> Importances:
    """On any rows, with their weights."""
    rows = align(rows, runner.beside(rows)) if isinstance(rows, Source) else rows

    def one_pass(function: _OfBlock, then: Callable[[Any], Any]) -> Any:
        return then(checked_sum(in_one_pass(function, model, rows, runner), model))

    predicting = Predicting(is_out_of_bag=False, unit=unit_for(model, rows, runner))
    donors = _donors(model, rows, runner)
    return _importances(model, donors, n_repeats, metric, predicting, one_pass)


def oob_importances(
    model: Model, source: Source, n_repeats: int, metric: Signed | None, runner: Runner
) -> Importances:
    """On the training rows, each of which counts once, from the trees that left it out."""
    source, checksums = recognise(model, source, runner)
    runner = runner.beside(source)
    shared = runner.share(model)

    def one_pass(function: _OfBlock, then: Callable[[Any], Any]) -> Any:
        calls = source.calls(_on_training_part, shared, runner.share(function))
        calls = [(*call, checksum) for call, checksum in zip(calls, checksums, strict=True)]
        return runner.total(calls, "Permuting", then=then)

    donors = _donors(model, source, runner)
    return _importances(model, donors, n_repeats, metric, Predicting(is_out_of_bag=True), one_pass)


def _importances(
    model: Model,
    donors: Array,
    n_repeats: int,
    metric: Signed | None,
    predicting: Predicting,
    one_pass: _Pass,
) -> Importances:
    columns, rises = _used_columns(model), np.zeros((len(model.schema.names), n_repeats))
    survey = functools.partial(_survey, predicting, metric, trials_of(model, donors, columns, 1))
    measure, (name, sign), n_changed = one_pass(
        survey, functools.partial(_choose_measure, model.without_bulk(), metric)
    )
    shares = np.maximum(measure.shares_of_a_pass(n_changed), 1 / MOST_TRIALS) * n_repeats
    for some in _by_pass(columns, shares):
        trials = trials_of(model, donors, some, n_repeats)
        found = one_pass(functools.partial(_try, predicting, measure, trials), measure.worsening)
        rises[some] += found.reshape(-1, n_repeats)
    title = model.metrics[name].title if name in model.metrics else name
    change = f"{'fall' if sign > 0 else 'rise'} in {title}"
    return Importances(rises, change)


def _by_pass(columns: Array, shares: Array) -> Iterator[Array]:
    """Runs of columns whose shares sum to at most 1, or single ones."""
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
    if metric is None and not _DEFAULTS.keys() & model.metrics.keys():
        return Each([SquaredErrors.of(model.target, rows), len(block), n_changed])
    probes = block.cut(0, 1 + len(block) // _ROWS_TO_A_PROBE)
    for changes in predicting.changes(model.with_offsets(np.zeros(1)), probes, trials):
        n_changed += np.bincount(changes.trials, minlength=changes.n_trials)
    is_the_models_own = metric is not None and metric[0] not in model.target.metrics
    scores = model.scores if is_the_models_own else model.target.scores
    return Each([scores(*rows), len(block), n_changed * len(block) / max(len(probes), 1)])


def _choose_measure(
    model: Model, metric: Signed | None, survey: Each
) -> tuple[Measure, Signed, Array]:
    scores, n_rows, n_changed = survey.items
    name, sign = _defined_metric(report := scores.metrics(), metric)
    measure: Measure = Rescoring(name, sign, report[name], n_rows * model.target.n_outputs)
    if name == MSE:
        measure = RiseInSquares(model.target, scores.largest)
    elif name == "roc_auc" and isinstance(scores, ClassSums):
        measure = FallInRocAuc({at: one for at, one in scores.ranks.items() if one.is_defined})
    elif Amending.suits(name, scores):
        measure = Amending(name, sign, scores)
    return measure, (name, sign), n_changed


def _try(
    predicting: Predicting, measure: Measure, trials: Trials, model: Model, block: Block
) -> Any:
    return total(measure.sums(model, run) for run in predicting.changes(model, block, trials))


def _used_columns(model: Model) -> Array:
    """Those that may matter, which in a wide table are few. At least one, to check the rows."""
    if not isinstance(model, Ensemble) or model.is_stored:
        return np.arange(len(model.schema.names))
    nodes = model.trees.nodes
    used = np.unique(column_of(nodes[left_child(nodes) > 0]))
    return used if len(used) else np.arange(1)


def _defined_metric(report: Report, metric: Signed | None) -> Signed:
    candidates = [metric] if metric else [one for one in _DEFAULTS.items() if one[0] in report]
    for name, sign in candidates:
        if report[name] is not None:
            return name, sign
    raise InputError(
        f"The rows define no {candidates[0][0]}. Choose another scoring, or other rows."
    )


def _donors(model: Model, rows: Scorable, runner: Runner) -> Array:
    n_rows = max(_FEWEST_DONORS, _DONOR_CELLS // len(model.schema.names))
    if not len(donors := sample_inputs(model, rows, n_rows, runner)):
        raise no_weight()
    return donors


def _on_training_part(part: Part, model: Model, function: _OfBlock, checksum: int) -> Any:
    block = encode_part(part, model.schema, model.target)
    if block_checksum(block) != checksum:
        raise source_changed(part.first_row)
    return function(model, block)
