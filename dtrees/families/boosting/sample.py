"""The sample on which a booster chooses its settings. Its size is bounded, and so is their cost."""

from dataclasses import replace

import numpy as np

from dtrees.kernels import Array
from dtrees.runtime.runner import Runner
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.tree import Block

_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 2**17, 2**23, 2**14
_RARE_SHARE = 1 / 32  # of the sample, which the rare strata may take between them
_ROWS_FOR_AN_OUTLIER = 200


def sample_in_process(table: EncodedTable, runner: Runner) -> tuple[EncodedTable, float]:
    """Rows that a hash chooses, as one block, and the share of the table that they are worth.

    A rare class, or a rare target besides 0, is drawn more often, and weights make up for that.
    """
    n_rows = min(_SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // len(table.schema.names)))
    n_classes = len(table.target.labels)
    counts = table.total(_count_strata, n_classes)
    fewest = _RARE_SHARE * n_rows / max(len(counts) - 1, 1)
    shares = np.maximum(
        n_rows / table.totals.n_rows, fewest / np.where(counts, counts, np.inf)
    ).clip(max=1)
    # What can be learnt is bounded by the rows that lack the commonest target.
    worth = float(shares[np.argsort(-counts, kind="stable")[1]] if n_classes > 1 else shares[-1])
    block = Block.join(table.total(_drawn, shares, n_classes))
    if np.ptp(shares):
        factors = worth / shares[_strata(block, n_classes)]
        block = replace(block, weights=block.all_weights() * factors)
    if not (n_classes or len(block.offsets)):
        block = replace(block, targets=_without_outliers(block.targets))
    totals = Totals.of(block, table.target)
    return replace(
        table, blocks=[block], lengths=[len(block)], totals=totals, runner=runner.local
    ), worth


def _without_outliers(targets: Array) -> Array:
    """Else one wild target would decide every held-out loss, and so end each probe at once."""
    ordered, n_outer = np.sort(targets), 1 + len(targets) // _ROWS_FOR_AN_OUTLIER
    low, high = ordered[min(n_outer, len(ordered) - 1)], ordered[-min(1 + n_outer, len(ordered))]
    return targets.clip(low - (high - low), high + (high - low)) if low < high else targets


def _strata(block: Block, n_classes: int) -> Array:
    return (block.targets if n_classes else block.targets != 0).astype(np.intp)


def _count_strata(block: Block, n_classes: int) -> Array:
    return np.bincount(_strata(block, n_classes)[block.all_weights() > 0], minlength=n_classes or 2)


def _drawn(block: Block, shares: Array, n_classes: int) -> list[Block]:
    return [block.take(drawn_rows(block, shares[_strata(block, n_classes)]), 0)]
