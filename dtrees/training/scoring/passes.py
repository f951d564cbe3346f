"""Passes over the rows on which a model is scored. Only sums leave the workers."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.kernels import Array, ExactSums
from dtrees.messages import listing
from dtrees.model.base import Model
from dtrees.runtime.adding import Additive, total
from dtrees.runtime.runner import Call, Handle, Runner
from dtrees.table.parts import Part
from dtrees.table.roles import no_weight, read_offsets, read_weights
from dtrees.table.source import Source, source_changed
from dtrees.targets.target import Target
from dtrees.training.bad_rows import naming_bad_rows
from dtrees.training.encoded import EncodedTable
from dtrees.training.measuring import align, no_rows
from dtrees.training.scoring.training_rows import checked_block
from dtrees.training.settings import unit_of_weight
from dtrees.tree import Block

_EXAMPLES = 8

Scorable = Source | EncodedTable  # an encoded table must have the model's own schema
OfBlock = Callable[[Model, Block], Any]  # the block's `codes` are the model's inputs


@dataclass(frozen=True)
class Reading:
    """How new rows become blocks. This one gives them what a model's own scores need."""

    def chunk_rows(self, part: Part, model: Model) -> int | None:
        return model.rows_per_pass or (part.sparse_rows if model.reads_sparsely(part) else None)

    def fields(self, chunk: Part, model: Model) -> dict[str, Array]:
        """Those of the block, besides the inputs, targets and weights."""
        return {"values": model.intervals.values(chunk)} if model.intervals else {}


@dataclass(frozen=True)
class Tally(Additive):
    """The sum of a pass, with counts of the rows that it read."""

    result: Any
    n_rows: int
    n_unknown: int = 0  # rows whose label is no class of the model
    unknown: tuple[Any, ...] = ()  # some of those labels, from each chunk

    @property
    def has_known_labels(self) -> bool:
        return self.n_unknown < self.n_rows

    def checked(self, target: Target) -> Any:
        """The result. It warns if some labels are unknown, and raises if all are."""
        if not self.has_known_labels:
            raise InputError(self.unknown_labels(target))
        if self.n_unknown:
            warn(self.unknown_labels(target, " They count as wrong."))
        return self.result

    def unknown_labels(self, target: Target, effect: str = "") -> str:
        classes = [label for part in target.parts for label in part.labels.tolist()]
        examples = list(dict.fromkeys(self.unknown))[:_EXAMPLES]
        if all(str(label).removesuffix(".") in classes for label in examples):
            effect += " They end in a dot, and the classes do not."
        return (
            f"{self.n_unknown:,} of {self.n_rows:,} rows have labels that match no class of the "
            f"model, such as {listing(examples)}.{effect} The classes are {listing(classes)}: "
            "spell the labels as in the training data."
        )


class Passes:
    """A model and some rows, over whose blocks it sums functions. The model is sent only once.

    With the `checksums` of the training rows, the blocks are those from which bags were drawn.
    """

    def __init__(
        self,
        model: Model,
        rows: Scorable,
        runner: Runner,
        checksums: list[int] | None = None,
        reading: Reading = Reading(),
    ) -> None:
        self.model = model
        self._calls: list[Call]  # each lacks its last argument, the function
        if isinstance(rows, EncodedTable):
            self.runner, self.has_weights = rows.runner, "weights" in rows.roles
            shared, runs = self.runner.share(model), rows.runs(rows.width, model.rows_per_pass)
            self._calls = [(_on_encoded, *run, shared) for run in runs]
        else:
            self.runner, self.has_weights = runner.beside(rows), "weights" in rows.columns
            may_mispair = rows.is_lazy and not rows.is_aligned
            rows = rows if rows.is_aligned else align(rows, self.runner)
            shared = self.runner.share(model)
            calls = (
                rows.calls(_on_training, shared)
                if checksums
                else rows.calls(_on_new, shared, reading)
            )
            if may_mispair:  # X and y are computed apart, and the user's steps may be random
                checksums = self.runner.gather(rows.calls(Part.fingerprint), "Checking the rows")
            expected: Sequence[int | None] = checksums or [None] * len(calls)
            self._calls = [(*call, one) for call, one in zip(calls, expected, strict=True)]
        self.rows: Scorable = rows

    def tally(self, function: OfBlock | Handle, then: Callable[[Any], Any] | None = None) -> Tally:
        """Sum `function(model, block)`. A worker applies `then` to the sum before it is sent."""
        calls = [(*call, function) for call in self._calls]
        finish = functools.partial(_finish, then) if then else None
        if isinstance(self.rows, EncodedTable):
            return self.runner.total(calls, "Scoring", then=finish)
        with naming_bad_rows(self.rows, self.model.target.encode, self.runner):
            tally = self.runner.total(calls, "Scoring", then=finish)
        if not tally.n_rows:
            raise no_rows(self.rows)
        return tally

    def total(self, function: OfBlock | Handle, then: Callable[[Any], Any] | None = None) -> Any:
        """The checked result of `tally`."""
        return self.tally(function, then).checked(self.model.target)

    def weigh(self) -> tuple[float, int | None]:
        """The factor that makes weights whole, and the rows that have any (None if unweighted)."""
        if not self.has_weights:
            return 1.0, None
        light = Passes(self.model.without_bulk(), self.rows, self.runner)
        weight, n_rows = light.tally(sum_weights).result.floats()
        if not weight:
            raise no_weight()
        return unit_of_weight(weight), int(n_rows)


def _on_new(
    part: Part, model: Model, reading: Reading, fingerprint: int | None, function: OfBlock
) -> Tally:
    if fingerprint is not None and part.fingerprint() != fingerprint:
        raise source_changed(part.first_row)
    model.check_batch(part)
    chunks = part.chunks(reading.chunk_rows(part, model))
    return total(_on_chunk(chunk, model, reading, function) for chunk in chunks)


def _on_chunk(chunk: Part, model: Model, reading: Reading, function: OfBlock) -> Tally:
    targets, unknown = model.target.encode(chunk)
    weights = read_weights(chunk)
    block = Block(
        model.inputs(chunk), targets, weights, chunk.first_row, **reading.fields(chunk, model)
    )
    result = function(model.with_offsets(read_offsets(chunk)), block)
    if not unknown:
        return Tally(result, len(chunk))
    is_unknown = np.column_stack([targets]) == [part.n_outputs for part in model.target.parts]
    return Tally(result, len(chunk), int(is_unknown.any(axis=1).sum()), tuple(unknown[:_EXAMPLES]))


def _on_training(part: Part, model: Model, checksum: int, function: OfBlock) -> Tally:
    return Tally(function(model, checked_block(part, model, checksum)), len(part))


def _on_encoded(block: Block, rows: tuple[int, int], model: Model, function: OfBlock) -> Tally:
    block = block.cut(*rows)
    block = replace(block, codes=model.inputs_in(block))
    return Tally(function(model.with_offsets(block.offsets), block), len(block))


def _finish(then: Callable[[Any], Any], tally: Tally) -> Tally:
    return replace(tally, result=then(tally.result) if tally.has_known_labels else None)


def sum_weights(model: Model, block: Block) -> ExactSums:
    return ExactSums.of(block.weights, block.weights > 0)
