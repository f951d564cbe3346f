"""Score a fitted model on any rows. Only tallies leave the workers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.errors import InputError, listing, warn
from dtrees.kernels import Array
from dtrees.kernels.exact import ExactSums
from dtrees.model.ensemble import Ensemble
from dtrees.runtime.adding import total
from dtrees.runtime.runner import Runner
from dtrees.table.parts import Part
from dtrees.table.source import Source, source_changed
from dtrees.table.target import encode_labels, read_numbers, read_weights
from dtrees.targets.scores import ErrorSums, Report, tally
from dtrees.training.reading import align, explaining_failures, no_rows
from dtrees.training.scoring.out_of_bag import Scorer, ScoreSums
from dtrees.tree.rules import Block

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


def evaluate(model: Ensemble, source: Source, runner: Runner) -> Report:
    found = _in_one_pass(_verdict, model, source, runner)
    if found.n_unknown == found.n_rows:
        raise InputError(_unknown_labels(found, model))
    if found.n_unknown:
        warn(_unknown_labels(found, model))
    report = found.result.report()
    if model.booster and model.booster.quantile:
        report["pinball_loss"] = found.result.tally.pinball_loss(model.booster.quantile)
    return report


def score(model: Ensemble, source: Source, runner: Runner) -> float:
    """The accuracy or R², with the rows' weights."""
    found = _in_one_pass(_weighted_tally, model, source, runner)
    if found.n_unknown == found.n_rows:
        warn(_unknown_labels(found, model))
    figure = found.result.figures()["mae" if model.n_classes else "score"]
    if figure is None:
        raise InputError("Every sample_weight is zero. Give at least one row a non-zero weight.")
    return figure


def _in_one_pass(
    function: Callable[[Ensemble, Block], Any], model: Ensemble, source: Source, runner: Runner
) -> _Found:
    runner = runner.beside(source)
    shared = runner.share(model)
    with explaining_failures(source.is_lazy):
        measured = source if source.is_aligned else align(source, runner)
        calls = measured.calls(_evaluate, shared, function)
        if source.is_lazy and not source.is_aligned:
            # Dask computes X and y apart, so rows that come in another order would pair wrongly.
            fingerprints = runner.gather(measured.calls(Part.fingerprint), "Checking the rows")
            calls = [(*call, one) for call, one in zip(calls, fingerprints, strict=True)]
        try:
            found = runner.total(calls, "Scoring")
        except InputError:
            if source.is_lazy and not measured.lengths:  # again, to name a row by its number
                runner.total(align(source, runner).calls(_evaluate, shared, function))
            raise
    if not found.n_rows:
        raise no_rows(len(source.features))
    return found


def _evaluate(
    part: Part, model: Ensemble, function: Callable[[Ensemble, Block], Any], seen: int | None = None
) -> _Found:
    if seen is not None and part.fingerprint() != seen:
        raise source_changed(part.first_row)

    def evaluate_chunk(chunk: Part) -> _Found:
        targets, unknown = _targets(chunk, model)
        weights = read_weights(chunk.weights, chunk.first_row)
        block = Block(model.schema.encode_new_rows(chunk), targets, weights, chunk.first_row)
        n_unknown = int((targets == model.n_classes).sum()) if unknown else 0
        return _Found(function(model, block), len(chunk), n_unknown, unknown[:_EXAMPLES])

    return total(map(evaluate_chunk, part.chunks()))


def _targets(part: Part, model: Ensemble) -> tuple[Array, list[Any]]:
    if model.classes is None:
        return read_numbers(part.target, part.first_row), []
    return encode_labels(part.target, part.first_row, model.classes)


def _verdict(model: Ensemble, block: Block) -> ScoreSums:
    if model.booster is None:
        scorer = Scorer.of(model, sampling=None)
        return scorer.conclude(block, scorer.poll(block, model.trees))
    losses, targets = [], block.targets.astype(np.float64)
    for raw in model.staged_raw_scores(block.codes):
        if model.n_classes:
            highest = raw.argmax(axis=1) if model.n_classes > 2 else raw[:, 0] > 0
            errors = np.array([np.count_nonzero(highest != targets)])
        else:
            errors = np.square(model.booster.outputs(raw, 0)[:, 0] - targets)
        losses.append(ExactSums.of(errors).limbs[0])
    newly_scored = np.zeros(len(losses), np.int64)
    newly_scored[0] = len(block)
    final = tally(
        model.booster.outputs(raw, model.n_classes), targets, model.n_classes, model.centre
    )
    return ScoreSums(
        final, ExactSums(np.diff(losses, axis=0, prepend=0)), newly_scored, len(block), 0
    )


def _weighted_tally(model: Ensemble, block: Block) -> ErrorSums:
    outputs, weights = model.outputs(block.codes), block.weights if len(block.weights) else None
    if not model.n_classes:
        return ErrorSums.of(outputs, block.targets, model.centre, weights)
    # The accuracy is how far, on average, being right is from zero.
    is_right = outputs.argmax(axis=1) == block.targets
    return ErrorSums.of(is_right[:, None], np.zeros(len(block)), 0.0, weights)


def _unknown_labels(found: _Found, model: Ensemble) -> str:
    classes = [] if model.classes is None else model.classes.tolist()
    effect = "" if found.n_unknown == found.n_rows else " They count as wrong."
    if all(str(label).removesuffix(".") in classes for label in found.unknown):
        effect += " They end in a dot, and the classes do not."
    return (
        f"{found.n_unknown:,} of {found.n_rows:,} rows have labels that match no class of the "
        f"model, such as {listing(found.unknown)}.{effect} The classes are {listing(classes)}: "
        "spell the labels as in the training data."
    )
