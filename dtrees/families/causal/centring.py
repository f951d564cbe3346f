"""Take from the outcome and the treatment what the features predict of them, out of bag.

These forests have a fixed seed and size. So a checkpoint is found before its own seed is known, a
warm start keeps its residuals, and `evaluate` finds those of the fit again.
"""

import math
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np

from dtrees.errors import InputError
from dtrees.families.causal.target import BALANCE, OUTCOME, PROPENSITY, TREATMENT, Effect
from dtrees.families.forest.building import PLAIN
from dtrees.families.forest.fit import fit_forest
from dtrees.kernels import Array, ExactSums
from dtrees.model.base import Model
from dtrees.model.prediction import run_rows
from dtrees.runtime.runner import Handle, Many, Runner, Step
from dtrees.targets.fill_values import refuse_fill_values
from dtrees.targets.totals import Totals
from dtrees.targets.values import Values
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import sample_of
from dtrees.tree import Block

_FEWEST_TREES, _MOST_TREES, _ROWS_IN_ALL_TREES = 48, 300, 4_000_000
_LEAF_ROWS, _FEWEST_LEAVES, _MOST_LEAVES, _MOST_DESIGN_EFFECT = 5, 25, 2**13, 10
_MOST_DEVIATIONS = 6  # of the treated share from the mean of a known propensity


class Centred(NamedTuple):
    table: EncodedTable  # whose targets are the residuals, and the `BALANCE`
    of_outcome: Totals  # those of the plain outcome
    mean_treatment: float
    rarer_side: float  # the share of the rows that are above that mean, or else not
    dose_variance: float  # the mean square of the residuals
    design_effect: float
    has_estimated_propensities: bool


def centre(table: EncodedTable, runner: Runner, strategy: str) -> Centred:
    effect = cast(Effect, table.target)
    n_rows, treated, known, variance = table.total(_sum_treatments).floats().tolist()
    design_effect = _design_effect(table, treated / n_rows)
    miss = abs(treated - known) - design_effect  # less one row or group
    if known >= 0 and miss > _MOST_DEVIATIONS * math.sqrt(variance * design_effect):
        raise InputError(
            f"{treated / n_rows:.1%} of the rows are treated, but the " + PROPENSITY + " is "
            f"{known / n_rows:.1%} on average. Give these rows' own chance of treatment, and the "
            "groups if whole ones were treated."
        )
    above = table.total(_count_above, treated / n_rows) / n_rows
    rarer_side = max(min(above, 1 - above), 1 / n_rows)
    # A propensity is divided by, so its errors matter more than its details.
    smooth = _LEAF_ROWS / rarer_side
    in_groups = smooth * min(design_effect, _MOST_DESIGN_EFFECT)
    smooth = max(smooth, math.sqrt(n_rows) / 4, min(in_groups, n_rows / _FEWEST_LEAVES))

    outcomes = _of_column(table, OUTCOME)
    refuse_fill_values(outcomes.totals.extremes, outcomes.target)
    if known < 0:
        means = _out_of_bag(_of_column(table, TREATMENT), smooth, runner, strategy)
        table = _changed(table, _with_balance, means)
    # Without a rough effect, the treatment's own noise would be in the outcome's forest.
    rough = [_rough_effect(table, outcomes.target.centre, treated / n_rows)] * len(table.blocks)
    table = _changed(table, _without_effect, rough)
    means = _out_of_bag(_of_column(table, OUTCOME), _LEAF_ROWS, runner, strategy)
    table = _changed(table, _centred, means, rough)
    if not effect.is_binary:
        squares = _of_column(_changed(table, _with_squares), BALANCE)
        variances = _out_of_bag(squares, 2 * smooth, runner, strategy)
        table = _changed(table, _with_balance, variances)
    variance = float(table.total(_sum_squares).floats()[0]) / n_rows
    is_estimated = effect.is_binary and known < 0
    return Centred(
        table, outcomes.totals, treated / n_rows, rarer_side, variance, design_effect, is_estimated
    )


def _design_effect(table: EncodedTable, mean: float) -> float:
    """How many rows tell as much as one, where those of a group tend to share a treatment."""
    if "groups" not in table.roles:
        return 1.0
    deviations = sample_of(table, "targets")[:, TREATMENT] - mean
    by_group = np.bincount(
        np.unique(sample_of(table, "groups"), return_inverse=True)[1], deviations
    )
    shared = math.fsum(by_group * by_group) / (math.fsum(deviations * deviations) or 1.0) - 1
    return 1 + max(shared, 0) * table.totals.n_rows / len(deviations)


def _sum_treatments(block: Block) -> ExactSums:
    targets = block.targets[block.all_weights() > 0]
    known = targets[:, BALANCE]
    return ExactSums.of(np.ones(len(known)), targets[:, TREATMENT], known, known * (1 - known))


def _rough_effect(table: EncodedTable, outcome: float, treatment: float) -> float:
    """One for all rows, with the treatment's residual as the instrument."""
    of_outcome, of_treatment, of_itself = table.total(_sum_products, outcome, treatment).floats()
    return float(of_outcome / (max(of_treatment, of_itself) or math.inf))


def _sum_products(block: Block, outcome: float, treatment: float) -> ExactSums:
    outcomes, treatments, means = block.targets[block.all_weights() > 0].T
    terms = outcomes - outcome, treatments - treatment, treatments - means
    return ExactSums.of(*(term * terms[-1] for term in terms))


def _sum_squares(block: Block) -> ExactSums:
    return ExactSums.of(np.square(block.targets[block.all_weights() > 0, TREATMENT]))


def _count_above(block: Block, mean: float) -> int:
    return int(np.count_nonzero((block.targets[:, TREATMENT] > mean) & (block.all_weights() > 0)))


def _changed(table: EncodedTable, change: object, *by_block: list[Handle]) -> EncodedTable:
    calls = [(change, *own) for own in zip(table.blocks, *by_block, strict=True)]
    return replace(table, blocks=table.runner.keep(calls), read_again=None)


def _of_column(table: EncodedTable, column: int) -> EncodedTable:
    """The table with one of its targets alone."""
    table = _changed(table, _with_column, [column] * len(table.blocks))
    target = Values.of([sample_of(table, "targets")])
    return replace(table, target=target, totals=table.total(Totals.of, target))


def _with_column(block: Block, column: int) -> Block:
    return replace(block, targets=block.targets[:, column].copy())


def _without_effect(block: Block, effect: float) -> Block:
    targets = block.targets.copy()
    targets[:, OUTCOME] -= effect * targets[:, TREATMENT]
    return replace(block, targets=targets)


def _centred(block: Block, outcomes: Array, effect: float) -> Block:
    """The effect that was taken out is put back."""
    targets = block.targets.copy()
    targets[:, TREATMENT] -= targets[:, BALANCE]
    targets[:, OUTCOME] += effect * targets[:, TREATMENT] - outcomes
    return replace(block, targets=targets)


def _with_squares(block: Block) -> Block:
    return _with_balance(block, np.square(block.targets[:, TREATMENT]))


def _with_balance(block: Block, balances: Array) -> Block:
    return replace(block, targets=np.column_stack([block.targets[:, :BALANCE], balances]))


def _out_of_bag(
    table: EncodedTable, leaf_rows: float, runner: Runner, strategy: str
) -> list[Handle]:
    """For each block, a forest's estimate of its rows' targets."""
    n_rows, n_columns = table.totals.n_rows, len(table.schema.names)
    settings = replace(
        PLAIN,
        strategy=strategy,
        n_estimators=int(np.clip(_ROWS_IN_ALL_TREES // n_rows, _FEWEST_TREES, _MOST_TREES)),
        min_samples_leaf=math.ceil(max(leaf_rows, n_rows / 4 / _MOST_LEAVES)),
        max_features=usual_candidates(n_columns),
        bootstrap=True,
        max_samples=0.5,
        draws_evenly=True,
    )
    model = table.runner.share(fit_forest(table, runner, settings).model)
    n_threads, calls = -(-table.runner.n_threads // len(table.blocks)), []
    for block, length in zip(table.blocks, table.lengths, strict=True):
        step = run_rows(length, table.width, n_threads)
        runs = (Step(_means, block, start, start + step, model) for start in range(0, length, step))
        calls.append((np.concatenate, Many(runs)))
    return table.runner.keep(calls)


def _means(block: Block, start: int, stop: int, model: Model) -> Array:
    means = model.out_of_bag_outputs(block.cut(start, stop))[:, 0]
    return np.nan_to_num(means, nan=model.target.centre)


def usual_candidates(n_columns: int) -> int:
    """As in grf: all of up to 25 columns."""
    return min(n_columns, math.isqrt(n_columns - 1) + 21)
