"""Rows that a model has not learnt: new ones, or a forest's own, out of bag."""

import functools
from dataclasses import dataclass

import numpy as np

from dtrees.errors import InputError
from dtrees.messages import Wording
from dtrees.metrics.class_scores import ClassSums
from dtrees.model.base import Model
from dtrees.runtime.adding import Each
from dtrees.runtime.runner import Runner
from dtrees.table.schema import Schema
from dtrees.table.source import Source
from dtrees.targets.target import Target
from dtrees.training.deciding.own_rows import OwnRows
from dtrees.training.scoring.passes import Passes, sum_weights
from dtrees.training.scoring.replacements import Predicting
from dtrees.training.scoring.training_rows import Likeness, compare, likeness_of, require_bags
from dtrees.training.settings import unit_of_weight
from dtrees.tree import Block


@dataclass(frozen=True)
class Unseen:
    rows: Source
    schema: Schema  # the model's, with all that it takes to encode them as the fit did
    runner: Runner
    is_out_of_bag: bool = False
    own: OwnRows | None = None  # if they are a classifier's training rows

    @staticmethod
    def of(model: Model, rows: Source, runner: Runner) -> "Unseen":
        """The rows must be aligned. It refuses training rows that cannot be scored out of bag."""
        may_be_own = model.has_rows_out_of_bag and rows.n_rows == model.origin.n_rows
        own = OwnRows.of(model, rows, runner) if may_be_own and model.target.has_classes else None
        likeness = likeness_of(model, own.marks) if own else compare(model, rows, runner)
        if likeness == Likeness.OTHER:
            return Unseen(rows, model.schema, runner)
        if not model.has_rows_out_of_bag:
            raise InputError(
                "These are the model's own training rows, on which it looks better than it is. "
                + Wording(
                    "Hold some rows out of the fit, and pass those.", "Give --validation others."
                )
                + " Only a forest with bootstrap=True can use its own, out of bag."
            )
        if likeness == Likeness.REARRANGED:
            raise InputError(
                "These are the training rows with another order, or other weights or groups, so "
                "their bags are unknown. Pass the "
                + Wording("arguments", "--weight and --groups")
                + " that fit took, or held-out rows."
            )
        require_bags(model)
        return Unseen(rows, model.schema, runner, True, own)

    def class_sums(self, model: Model) -> tuple[ClassSums, int]:
        """The weighted sums of a classifier's outputs, and the number of rows in them."""
        if self.own and "weights" in self.rows.columns:
            unit = unit_of_weight(self.own.total(model, sum_weights).floats()[0])
        else:
            unit = Passes(model.without_bulk(), self.rows, self.runner).weigh()[0]
        return self._sums(model, model.target, Predicting(self.is_out_of_bag, unit))

    def sums_for_report(self, model: Model) -> ClassSums:
        """As a fit scores its rows out of bag, where each counts once."""
        target: Target | None = model.target
        while target:
            sums = self._sums(model, target, Predicting(True, None))[0]
            target = target.for_another_pass(sums.metrics())
        return sums

    def _sums(self, model: Model, target: Target, predicting: Predicting) -> tuple[ClassSums, int]:
        function = functools.partial(_class_sums, predicting, target)
        if self.own:
            return tuple(self.own.total(model, function).items)
        tally = Passes(model, self.rows, self.runner).tally(function)
        if tally.n_unknown:  # they would bias the model for good
            raise InputError(tally.unknown_labels(target))
        return tuple(tally.result.items)


def _class_sums(predicting: Predicting, target: Target, model: Model, block: Block) -> Each:
    outputs_of = model.outputs_of if predicting.is_out_of_bag else model.outputs
    outputs, targets, weights = predicting.scored(outputs_of(block.codes), block)
    are_equal = bool(np.all(weights == 1))  # which spares a slower sort
    return Each([target.scores(outputs, targets, None if are_equal else weights), len(targets)])
