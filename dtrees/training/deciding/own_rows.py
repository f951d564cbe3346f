"""A classifying forest's outputs for its own rows, out of bag, from a single reading of them.

A step sums them once to learn, and again for the report. Workers hold them in between.
"""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from dtrees.model.base import Model
from dtrees.runtime.runner import Handle, Runner, Step
from dtrees.table.encode import encode_part
from dtrees.table.parts import Part
from dtrees.table.source import Source, source_changed
from dtrees.training.scoring.passes import OfBlock
from dtrees.training.scoring.training_rows import Marks, marks_of
from dtrees.tree import Block

_SHARE_OF_MEMORY = 0.2  # past which each sum reads the rows again


class _Voted(NamedTuple):
    marks: Marks
    block: Block  # whose `codes` are raw scores, or NaN: a classifying forest has no link


@dataclass(frozen=True)
class OwnRows:
    parts: list[Handle | Step]
    marks: list[Marks]
    runner: Runner

    @staticmethod
    def of(model: Model, rows: Source, runner: Runner) -> "OwnRows":
        """It takes aligned rows for the fit's. Their `marks` tell whether they are."""
        calls = rows.calls(_vote, (runner := runner.beside(rows)).share(model.as_fitted()))
        memory = sum(worker.memory for worker in runner.capacities())
        has_room = 8 * rows.n_rows * (model.target.n_outputs + 2) < _SHARE_OF_MEMORY * memory
        parts = runner.keep(calls) if has_room else [Step(*call) for call in calls]
        marks = runner.gather([(_marks, part) for part in parts], "Checking the rows")
        return OwnRows(parts, marks, runner)

    def total(self, model: Model, function: OfBlock) -> Any:
        """The sum of `function(model, block)`, where the block's `codes` are raw scores."""
        light = self.runner.share(model.without_bulk())
        pairs = zip(self.parts, self.marks, strict=True)
        return self.runner.total([(_apply, function, light, *pair) for pair in pairs], "Scoring")


def _vote(part: Part, model: Model) -> _Voted:
    block = encode_part(part, model.schema, model.target)
    # Other rows may have a label that is no class, and so has no weight in a bag.
    known = replace(block, targets=block.targets.clip(max=model.target.n_outputs - 1))
    votes = Block(model.out_of_bag_outputs(known), block.targets, block.weights, block.first_row)
    return _Voted(marks_of(block, model), votes)


def _marks(voted: _Voted) -> Marks:
    return voted.marks


def _apply(function: OfBlock, model: Model, voted: _Voted, marks: Marks) -> Any:
    if voted.marks != marks:  # as it was read again
        raise source_changed(voted.block.first_row)
    return function(model, voted.block)
