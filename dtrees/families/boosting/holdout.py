"""The rows that early stopping holds out, and that no round of the model may have learnt."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.families.boosting.model import Boosted
from dtrees.families.boosting.places import run_rounds
from dtrees.families.boosting.plan import Plan
from dtrees.kernels import Array, named_key
from dtrees.kernels.hashing import checksum
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme, assign_within_fit, with_folds
from dtrees.tree import Block
from dtrees.tree.bag import choose_rows

ATTRIBUTE = "holdout"  # of a fit: the fields of `Holdout`, or None if it has learnt all rows


class Holdout(NamedTuple):
    """All that decides which rows of a table are held out. The names are stored."""

    share: float
    seed: int
    times: int | None = None  # their checksum, if the rows have an order
    is_stratified: bool = True  # from format version 3 on

    @staticmethod
    def of(table: EncodedTable, share: float, seed: int) -> "Holdout":
        return Holdout(share, seed, _checksum_of_times(table))

    @property
    def identity(self) -> dict[str, Any]:
        """What it adds to the name of a checkpoint's folder. Versions 1 and 2 had the share."""
        return {"stratified": self.is_stratified, "times": self.times}

    def as_released(self) -> "Holdout":
        """That of format versions 1 and 2, whose rounds must go on without the same rows."""
        return Holdout(self.share, self.seed, is_stratified=False)

    def marked_in(self, table: EncodedTable) -> EncodedTable:
        """With the held-out rows as fold 0."""
        if self.is_stratified:
            return with_folds(
                table, assign_within_fit(table, Scheme.holdout(self.share), self.seed)
            )
        key = named_key(self.seed, "validation")
        calls = [(_hashed, block, key, self.share) for block in table.blocks]
        return with_folds(table, table.runner.keep(calls))


def _hashed(block: Block, key: int, share: float) -> Array:
    return (~choose_rows(block, key, share)).astype(np.uint16)


def _checksum_of_times(table: EncodedTable) -> int | None:
    if "order" not in table.roles:
        return None
    return int(np.bitwise_xor.reduce(table.total(_checksums)))


def _checksums(block: Block) -> list[int]:
    return [checksum(named_key("times"), block.first_row, block.times)]


def of_warm_start(
    earlier: Fit, plan: Plan, table: EncodedTable, is_sharded: bool, runner: Runner
) -> Holdout:
    """That of the earlier fit, whatever the seed is now: its rounds have learnt all other rows."""
    if ATTRIBUTE in earlier.attributes:
        stored = earlier.attributes[ATTRIBUTE]
        holdout = Holdout(**stored) if stored else None
    else:
        holdout = _released_holdout(earlier, plan, table, is_sharded, runner)
    if holdout is None:
        raise InputError(
            "warm_start keeps rounds that have learnt all rows, so early stopping has none left to "
            "validate on. Pass X_val, set early_stopping=False, or set warm_start=False to start "
            "again."
        )
    if holdout.share != plan.validation_share:
        raise InputError(
            f"warm_start keeps rounds that held out validation_fraction={holdout.share}, and have "
            "learnt all other rows. Set that again, pass X_val, or set warm_start=False to start "
            "again."
        )
    if holdout.is_stratified and holdout.times != _checksum_of_times(table):
        raise InputError(
            "warm_start keeps rounds whose held-out rows followed from another order of the rows, "
            "and they have learnt all others. Pass X_val, or set warm_start=False to start again."
        )
    return holdout


def _released_holdout(
    earlier: Fit, plan: Plan, table: EncodedTable, is_sharded: bool, runner: Runner
) -> Holdout | None:
    """Format versions 1 and 2 stored none. Their parameters suggest one, but a fit may have had
    X_val or a warm start. So its first round is run again, and must come out as stored."""
    model, parameters = earlier.model, earlier.parameters
    assert isinstance(model, Boosted)
    share, scores = parameters.get("validation_fraction"), earlier.attributes["validation_score_"]
    if not (share and scores and parameters.get("early_stopping") and model.loss.has_value):
        return None
    holdout = Holdout(float(share), model.origin.seed, is_stratified=False)
    by_class = model.origin.sampling.class_weights
    plan = replace(plan, class_weights=by_class, validation_share=0.0, scoring=None)
    [first] = run_rounds(plan, [holdout.marked_in(table)], [], 1, is_sharded, runner)
    found, stored = [tree.values[0, 0] for tree in first.trees], [*model.baseline]
    if parameters.get("scoring") in (None, "loss"):
        found.append(-plan.loss.factor * (first.validation_loss or 0.0))
        stored.append(scores[0])
    return holdout if all(map(math.isclose, found, stored)) else None
