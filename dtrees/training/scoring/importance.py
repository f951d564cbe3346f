"""Permutation importance: how much a model's score worsens when one column is replaced.

No rows are shuffled: a replacement comes from a sample of the table, by a hash of the column, the
repeat and the row. So the result does not depend on the partitioning.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums, named_key, row_uniforms
from dtrees.model.averaged import Averaged
from dtrees.model.base import Model
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.adding import Each, total
from dtrees.runtime.runner import Runner
from dtrees.table.encode import block_checksum, encode_part
from dtrees.table.parts import Part
from dtrees.table.roles import no_weight
from dtrees.table.source import Source, source_changed
from dtrees.targets.target import Report, Scores
from dtrees.training.reading import align
from dtrees.training.scoring.evaluation import Scorable, checked_sum, in_one_pass, unit_for
from dtrees.training.scoring.oob_prediction import recognise
from dtrees.training.scoring.sampling import sample_inputs
from dtrees.tree import Block
from dtrees.tree.nodes import column_of, left_child

_DONOR_CELLS, _FEWEST_DONORS = 2**20, 2**10
_MOST_CELLS = 2**22  # in which a column is replaced at a time
_SCORES_A_PASS = 48  # as one that ranks the rows takes megabytes
_MSE = "mean squared error"
# The first that a model has and the rows define. Unlike the error rate, the ROC AUC weighs a rare
# class as much as a common one (Janitza, Strobl and Boulesteix, 2013).
_DEFAULTS = {"roc_auc": 1, "brier": -1, "concordance": 1, _MSE: -1}

Signed = tuple[str, int]  # the name of a figure, and 1 if more is better or -1 if less
_Measure = Callable[[Any, Block], Scores]  # of a model on some rows


class Importances(NamedTuple):
    rises: Array  # [feature, repeat]
    measure: str  # what they are, in words


def held_out_importances(
    model: Model, rows: Scorable, n_repeats: int, figure: Signed | None, runner: Runner
) -> Importances:
    """On any rows, with their weights."""
    rows = align(rows, runner.beside(rows)) if isinstance(rows, Source) else rows

    def reports(function: Callable[[Model, Block], Each]) -> list[Report]:
        found = in_one_pass(function, model, rows, runner, densely=True)
        return _reports_of(checked_sum(found, model))

    measure = functools.partial(_on_new_rows, unit_for(model, rows, runner), figure)
    return _importances(model, _donors(model, rows, runner), n_repeats, figure, measure, reports)


def oob_importances(
    model: Averaged, source: Source, n_repeats: int, figure: Signed | None, runner: Runner
) -> Importances:
    """On the training rows, each of which counts once, from the trees that left it out."""
    source, checksums = recognise(model, source, runner)
    runner = runner.beside(source)
    shared = runner.share(model)

    def reports(function: Callable[[Model, Block], Each]) -> list[Report]:
        calls = source.calls(_on_training_part, shared, runner.share(function))
        calls = [(*call, checksum) for call, checksum in zip(calls, checksums, strict=True)]
        return runner.total(calls, "Permuting", then=_reports_of)

    measure = functools.partial(_out_of_bag, figure)
    return _importances(model, _donors(model, source, runner), n_repeats, figure, measure, reports)


def _importances(
    model: Model,
    donors: Array,
    n_repeats: int,
    figure: Signed | None,
    measure: _Measure,
    reports: Callable[[Any], list[Report]],
) -> Importances:
    columns, rises = _used_columns(model), np.zeros((len(model.schema.names), n_repeats))
    step = len(columns) if _squares_errors(model, figure) else max(1, _SCORES_A_PASS // n_repeats)
    for first in range(0, len(columns), step):
        some = columns[first : first + step]
        intact, *changed = reports(functools.partial(_replacing, donors, n_repeats, some, measure))
        name, sign = _defined_figure(intact, figure)
        if name == _MSE:
            reach = max(report["largest"] for report in changed)
            model.target.check_squares(reach, "permutation importance")
        found = [sign * (intact[name] - report[name]) for report in changed]
        rises[some] += np.reshape(found, (-1, n_repeats))
    title = model.figures[name].title if name in model.figures else name
    change = f"{'fall' if sign > 0 else 'rise'} in {title}"
    return Importances(rises, change)


def _used_columns(model: Model) -> list[int]:
    """Those that may matter, which in a wide table are few. At least one, to check the rows."""
    if not isinstance(model, Ensemble) or model.is_stored:
        return list(range(len(model.schema.names)))
    nodes = model.trees.nodes
    return np.unique(column_of(nodes[left_child(nodes) > 0])).tolist() or [0]


def _defined_figure(report: Report, figure: Signed | None) -> Signed:
    candidates = [figure] if figure else [one for one in _DEFAULTS.items() if one[0] in report]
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


def _replacing(
    donors: Array, n_repeats: int, columns: list[int], measure: _Measure, model: Model, block: Block
) -> Each:
    """The scores of the rows as they are, and then with each of these columns replaced."""
    block = replace(block, codes=np.asarray(block.codes))
    sums, changed = [measure(model, block)], replace(block, codes=block.codes.copy())
    for column in columns:
        for repeat in range(n_repeats):
            key = named_key(model.origin.seed, "permutation", column, repeat)
            draws = row_uniforms(key, block.first_row, len(block))
            changed.codes[:, column] = donors[(draws * len(donors)).astype(np.intp), column]
            is_same = np.array_equal(changed.codes[:, column], block.codes[:, column])
            sums.append(sums[0] if is_same else measure(model, changed))
        changed.codes[:, column] = block.codes[:, column]
    return Each(sums)


def _reports_of(sums: Each) -> list[Report]:
    """Only the single figures."""
    reports = (one.figures() for one in sums.items)
    return [
        {name: one for name, one in own.items() if isinstance(one, float | None)} for own in reports
    ]


def _on_training_part(
    part: Part, model: Averaged, function: Callable[[Model, Block], Each], checksum: int
) -> Each:
    whole = encode_part(part, model.schema, model.target)
    if block_checksum(whole) != checksum:
        raise source_changed(part.first_row)
    blocks = whole.runs(max(1, _MOST_CELLS // len(model.schema.names))) or [whole]
    return total(function(model, block) for block in blocks)


def _on_new_rows(unit: float, figure: Signed | None, model: Model, block: Block) -> Scores:
    weights = np.ceil(block.all_weights() * unit)
    return _scores(model, figure, model.outputs(block.codes), block.targets, weights)


def _out_of_bag(figure: Signed | None, model: Averaged, block: Block) -> Scores:
    votes = model.scorer().vote_all(block, model.trees)
    is_scored = (votes.counts > 0) & (block.all_weights() > 0)
    outputs, targets = votes.means()[is_scored], block.targets[is_scored]
    return _scores(model, figure, outputs, targets, np.ones(len(targets)))


def _scores(
    model: Model, figure: Signed | None, outputs: Array, targets: Array, weights: Array
) -> Scores:
    if not _squares_errors(model, figure):
        return model.scores(outputs, targets, weights)
    chosen = model.target.choose(outputs)
    largest = float(np.abs(chosen - targets).max(initial=0))
    return _SquaredErrors(
        ExactSums.of(weights * model.target.errors(chosen, targets), weights), largest
    )


def _squares_errors(model: Model, figure: Signed | None) -> bool:
    return figure is None and not _DEFAULTS.keys() & model.figures.keys()


@dataclass(frozen=True)
class _SquaredErrors:
    sums: ExactSums  # of the weighted squares, and of the weights
    largest: float  # error

    def __add__(self, other: "_SquaredErrors") -> "_SquaredErrors":
        return _SquaredErrors(self.sums + other.sums, max(self.largest, other.largest))

    def figures(self) -> Report:
        squares, weight = self.sums.fractions()
        return {_MSE: float(squares / weight) if weight else None, "largest": self.largest}
