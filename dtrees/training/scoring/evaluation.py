"""Score a fitted model on any rows. Only sums leave the workers."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.kernels import ExactSums
from dtrees.messages import listing
from dtrees.metrics.curves import Curve
from dtrees.metrics.report import UNSETTLED, Report, Scores
from dtrees.model.base import Model
from dtrees.runtime.adding import total
from dtrees.runtime.runner import Runner
from dtrees.table.parts import Part
from dtrees.table.roles import no_weight, read_offsets, read_weights
from dtrees.table.source import Source, source_changed
from dtrees.targets.target import Target
from dtrees.training.bad_rows import naming_bad_rows
from dtrees.training.encoded import EncodedTable
from dtrees.training.measuring import align, no_rows
from dtrees.training.settings import unit_of_weight
from dtrees.tree import Block

_EXAMPLES = 8


@dataclass(frozen=True)
class _Found:
    result: Any
    n_rows: int
    n_unknown: int  # rows whose label is no class of the model
    unknown: list[Any]  # some of those labels

    def __add__(self, other: "_Found") -> "_Found":
        return _Found(
            self.result + other.result,
            self.n_rows + other.n_rows,
            self.n_unknown + other.n_unknown,
            list(dict.fromkeys(self.unknown + other.unknown))[:_EXAMPLES],
        )


Scorable = Source | EncodedTable  # the second in the model's own codes


def evaluate(model: Model, rows: Scorable, runner: Runner) -> Report:
    """With weights, it has no `error_by_trees`, and its counts by class are sums of weights."""
    if not _has_weights(rows):
        report = checked_sum(in_one_pass(type(model).score, model, rows, runner), model).report()
        return _settled(report, model, rows, 1.0, runner)
    unit, n_rows = _unit(model, rows, runner)
    found = in_one_pass(functools.partial(weighted_scores, unit, None), model, rows, runner)
    counts = {"rows_scored": n_rows, "rows_unscored": found.n_rows - n_rows}
    report = _settled(counts | checked_sum(found, model).metrics(), model, rows, unit, runner)
    return model.target.in_units(report, unit)


def _settled(report: Report, model: Model, rows: Scorable, unit: float, runner: Runner) -> Report:
    """After any further passes that its figures need to be exact enough."""
    target = model.target
    while finer := target.for_another_pass(report):
        target, measure = finer, functools.partial(weighted_scores, unit, finer)
        report.pop(UNSETTLED, None)
        report |= in_one_pass(measure, model, rows, runner).result.metrics()
    return report


def class_curves(model: Model, rows: Scorable, runner: Runner) -> list[tuple[int, Curve]]:
    measure = functools.partial(weighted_scores, unit_for(model, rows, runner), model.target)
    return model.target.curves(checked_sum(in_one_pass(measure, model, rows, runner), model))


def unit_for(model: Model, rows: Scorable, runner: Runner) -> float:
    return _unit(model, rows, runner)[0] if _has_weights(rows) else 1.0


def _has_weights(rows: Scorable) -> bool:
    return "weights" in (rows.columns if isinstance(rows, Source) else rows.roles)


def _unit(model: Model, rows: Scorable, runner: Runner) -> tuple[float, int]:
    """That of the weights, and the number of rows that have one."""
    weight, n_rows = in_one_pass(_sum_weights, model.without_bulk(), rows, runner).result.floats()
    if not weight:
        raise no_weight()
    return unit_of_weight(weight), int(n_rows)


def checked_sum(found: _Found, model: Model) -> Any:
    if found.n_unknown == found.n_rows:
        raise InputError(_unknown_labels(found, model))
    if found.n_unknown:
        warn(_unknown_labels(found, model))
    return found.result


def score(model: Model, source: Source, runner: Runner) -> float:
    """The accuracy or R², with the rows' weights."""
    found = in_one_pass(_weighted_score, model, source, runner)
    if found.n_unknown == found.n_rows:
        warn(_unknown_labels(found, model))
    metric = found.result.metrics()["score"]
    if metric is None:
        raise no_weight()
    return metric


def in_one_pass(
    function: Callable[..., Any], model: Model, source: Scorable, runner: Runner
) -> _Found:
    """The sum of `function(model, block)`, for blocks that have the model's inputs for codes."""
    if isinstance(source, EncodedTable):
        most_rows = model.rows_per_pass
        return source.total(_evaluate_block, model, function, stage="Scoring", most_rows=most_rows)
    runner = runner.beside(source)
    shared = runner.share(model)
    measured = source if source.is_aligned else align(source, runner)
    calls = measured.calls(_evaluate, shared, function)
    if source.is_lazy and not source.is_aligned:
        # X and y are computed apart, so a random step of the user's would pair them wrongly.
        fingerprints = runner.gather(measured.calls(Part.fingerprint), "Checking the rows")
        calls = [(*call, one) for call, one in zip(calls, fingerprints, strict=True)]
    with naming_bad_rows(measured, model.target.encode, runner):
        found = runner.total(calls, "Scoring")
    if not found.n_rows:
        raise no_rows(measured)
    return found


def _evaluate(
    part: Part, model: Model, function: Callable[..., Any], seen: int | None = None
) -> _Found:
    if seen is not None and part.fingerprint() != seen:
        raise source_changed(part.first_row)
    model.check_batch(part)

    def evaluate_chunk(chunk: Part) -> _Found:
        targets, unknown = model.target.encode(chunk)
        weights = read_weights(chunk)
        block = Block(model.inputs(chunk), targets, weights, chunk.first_row)
        n_unknown = int(model.target.are_unknown(targets).sum()) if unknown else 0
        result = function(model.with_offsets(read_offsets(chunk)), block)
        return _Found(result, len(chunk), n_unknown, unknown[:_EXAMPLES])

    n_rows = model.rows_per_pass
    if model.reads_sparsely(part):
        n_rows = n_rows or part.sparse_rows
    return total(map(evaluate_chunk, part.chunks(n_rows)))


def _evaluate_block(block: Block, model: Model, function: Callable[..., Any]) -> _Found:
    block = replace(block, codes=model.inputs_in(block))
    return _Found(function(model.with_offsets(block.offsets), block), len(block), 0, [])


def _sum_weights(model: Model, block: Block) -> ExactSums:
    return ExactSums.of(block.weights, block.weights > 0)


def weighted_scores(unit: float, target: Target | None, model: Model, block: Block) -> Scores:
    """Those of `target`, or with None all that the model has."""
    whole = np.ceil(block.all_weights() * unit)
    scores = model.scores if target is None else target.scores
    return scores(model.outputs(block.codes), block.targets, whole)


def _weighted_score(model: Model, block: Block) -> Scores:
    return model.target.weighted_score(model.outputs(block.codes), block)


def _unknown_labels(found: _Found, model: Model) -> str:
    classes = [label for part in model.target.parts for label in part.labels.tolist()]
    effect = "" if found.n_unknown == found.n_rows else " They count as wrong."
    if all(str(label).removesuffix(".") in classes for label in found.unknown):
        effect += " They end in a dot, and the classes do not."
    return (
        f"{found.n_unknown:,} of {found.n_rows:,} rows have labels that match no class of the "
        f"model, such as {listing(found.unknown)}.{effect} The classes are {listing(classes)}: "
        "spell the labels as in the training data."
    )
