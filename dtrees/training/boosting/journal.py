"""Start a booster from the rounds of a warm start or a checkpoint."""

import math
import time
from dataclasses import replace

from dtrees.errors import InputError
from dtrees.model.ensemble import Ensemble
from dtrees.training.boosting.plan import BoostSettings, Plan
from dtrees.training.boosting.rounds import Round, constant_trees
from dtrees.training.checkpoint import Checkpoint
from dtrees.training.encoded import EncodedTable
from dtrees.tree.trees import Trees

_CHECKPOINT_SECONDS = 2.0
_NOT_SHAPING_TREES = {
    *("seed", "seed_is_drawn", "n_estimators", "strategy", "checkpoint", "class_weight"),
    *("early_stopping", "validation_fraction", "n_iter_no_change", "tol"),
}


class Journal:
    """Writes new rounds to a checkpoint, if there is one, every few seconds."""

    def __init__(self, checkpoint: Checkpoint | None, seed: int, n_written: int) -> None:
        self._checkpoint, self._seed, self._n_written = checkpoint, seed, n_written
        self._due = -math.inf

    def note(self, rounds: list[Round], is_last: bool = False) -> None:
        is_due = len(rounds) > self._n_written and (is_last or time.monotonic() >= self._due)
        if self._checkpoint is not None and is_due:
            trees = Trees.join([tree for one in rounds[self._n_written :] for tree in one.trees])
            self._checkpoint.write(self._seed, self._n_written * len(rounds[0].trees), trees)
            self._n_written, self._due = len(rounds), time.monotonic() + _CHECKPOINT_SECONDS


def resume(
    plan: Plan, table: EncodedTable, settings: BoostSettings, earlier: Ensemble | None
) -> tuple[Plan, list[list[Trees]], Journal]:
    """The plan with the seed of any earlier rounds, and those rounds from the baseline on."""
    trees: list[Trees] = []
    checkpoint, seed = None, plan.seed
    if earlier is not None:  # whose trees may stem from other parameters, so none are stored
        trees = _trees_of(earlier, plan, table, settings.loss)
        seed = earlier.origin.seed if settings.seed_is_drawn else seed
    elif settings.checkpoint is not None:
        identity = {
            name: value for name, value in vars(settings).items() if name not in _NOT_SHAPING_TREES
        }
        identity |= {"share": plan.validation_share, "class_weights": plan.class_weights}
        identity |= {"categories": plan.layout.category_columns, "checksum": table.totals.checksum}
        checkpoint = Checkpoint(settings.checkpoint, identity)
        if settings.seed_is_drawn and (stored := checkpoint.stored_seed()) is not None:
            seed = stored
        n_trees = (1 + settings.n_estimators) * plan.n_outputs
        for first, batch in checkpoint.read(seed, plan.layout, 0, n_trees):
            if first <= len(trees):  # nothing past a torn file is of use
                trees += map(batch.one, range(len(trees) - first, batch.n_trees))
    step = plan.n_outputs
    given = [trees[first : first + step] for first in range(0, len(trees), step)]
    return replace(plan, seed=seed), given, Journal(checkpoint, seed, len(given))


def _trees_of(earlier: Ensemble, plan: Plan, table: EncodedTable, loss: str) -> list[Trees]:
    assert earlier.booster is not None
    is_same = earlier.schema.layout.equals(plan.layout)
    if not is_same or (earlier.origin.checksum, earlier.booster.loss) != (
        table.totals.checksum,
        loss,
    ):
        raise InputError(
            "warm_start adds rounds for the same rows, columns, weights, max_bins and loss, and "
            "one of those has changed. Pass what the last fit took, or set warm_start=False."
        )
    baseline = constant_trees(earlier.booster.baseline, plan)
    return [*baseline, *map(earlier.trees.one, range(earlier.trees.n_trees))]
