"""Breiman's (2001) permutation importance, on the out-of-bag rows of every partition.

No rows are shuffled: a replacement comes from a sample of the table, by a hash of the tree, the
column and the row. So the result does not depend on the partitioning.
"""

from dataclasses import dataclass

import numpy as np

from dtrees.kernels import Array, named_key, row_uniforms
from dtrees.model.averaged import Averaged
from dtrees.runtime.adding import Each, total
from dtrees.runtime.runner import Runner
from dtrees.table.encode import block_checksum, encode_part
from dtrees.table.parts import Part
from dtrees.table.source import Source, source_changed
from dtrees.targets.target import Scores
from dtrees.training.scoring.held_out_importance import (
    FEWEST_DONORS,
    count_donors,
    in_passes,
    measured,
)
from dtrees.training.scoring.oob_prediction import recognise
from dtrees.training.settings import ROOM_FOR_A_SUM, power_of_two_within
from dtrees.tree import Block
from dtrees.tree.predict.permutation import Swap, error_changes

_REPEATS = 3
_MOST_CELLS = 2**22  # in which a column is replaced at a time


@dataclass(frozen=True)
class _Sample:
    donors: list[Array]
    extremes: Array  # of the targets

    def __add__(self, other: "_Sample") -> "_Sample":
        return _Sample(self.donors + other.donors, np.concatenate([self.extremes, other.extremes]))


def permutation_importance(model: Averaged, source: Source, runner: Runner) -> tuple[Array, Array]:
    """The mean and standard deviation, over the trees, of the rise in each one's mean loss."""
    source, checksums = recognise(model, source, runner)
    runner = runner.beside(source)
    swap = _choose_swap(model, source, runner)
    if model.target.error is None:
        return _falls_in_score(model, source, checksums, swap.donors, runner)
    calls = source.calls(_changes, runner.share(model), runner.share(swap))
    calls = [(*call, checksum) for call, checksum in zip(calls, checksums, strict=True)]
    changes = runner.total(calls, "Permuting")
    changes = changes[changes[:, -1] > 0]
    if not len(changes):
        return (np.full(len(model.schema.names), np.nan),) * 2
    rises = changes[:, :-1] / swap.scale / changes[:, -1:]
    return rises.mean(axis=0), rises.std(axis=0)


def _falls_in_score(
    model: Averaged, source: Source, checksums: list[int], donors: Array, runner: Runner
) -> tuple[Array, Array]:
    """Where no row has an error of its own: in the whole forest's score, over some repeats."""
    shared = runner.share(model), runner.share(donors)
    falls = []
    for columns in in_passes(model):
        pairs = zip(source.calls(_scores_when_replaced, *shared, columns), checksums, strict=True)
        scores = runner.total([(*call, one) for call, one in pairs], "Permuting", then=_scores_of)
        falls.append((scores[0] - scores[1:]).reshape(-1, _REPEATS))
    return np.vstack(falls).mean(axis=1), np.vstack(falls).std(axis=1)


def _scores_of(sums: Each) -> Array:
    return np.array([one.figures()["score"] for one in sums.items], float)


def _scores_when_replaced(
    part: Part, model: Averaged, donors: Array, columns: range, checksum: int
) -> Each:
    whole = _encode_again(part, model, checksum)
    blocks = whole.runs(max(1, _MOST_CELLS // len(model.schema.names))) or [whole]
    return total(measured(donors, _REPEATS, columns, _out_of_bag, model, one) for one in blocks)


def _encode_again(part: Part, model: Averaged, checksum: int) -> Block:
    block = encode_part(part, model.schema, model.target)
    if block_checksum(block) != checksum:
        raise source_changed(part.first_row)
    return block


def _out_of_bag(model: Averaged, block: Block) -> Scores:
    scorer = model.scorer()
    return scorer.conclude(block, scorer.vote_all(block, model.trees)).scores


def _choose_swap(model: Averaged, source: Source, runner: Runner) -> Swap:
    key, shared = named_key(model.origin.seed, "permutation"), runner.share(model.first(0))
    share = count_donors(model) / source.n_rows
    while True:
        sample = runner.total(source.calls(_sample, shared, key, share), "Sampling")
        donors = np.vstack(sample.donors)
        if len(donors) >= FEWEST_DONORS // 2 or share >= 1:
            break
        share *= 16  # as most rows weigh nothing
    model.target.check_squares(float(np.ptp(sample.extremes)), "permutation importance")
    largest_error = max(model.target.largest_error(sample.extremes), 1e-250)
    scale = power_of_two_within(ROOM_FOR_A_SUM / source.n_rows / largest_error)
    return Swap(key, donors, scale)


def _sample(part: Part, model: Averaged, key: int, share: float) -> _Sample:
    block = encode_part(part, model.schema, model.target)
    counts = block.all_weights() > 0
    is_donor = counts & (row_uniforms(key, block.first_row, len(block)) < share)
    targets = block.targets[counts]
    extremes = np.array([targets.min(axis=0), targets.max(axis=0)]) if len(targets) else targets
    return _Sample([np.asarray(block.codes[is_donor])], extremes)


def _changes(part: Part, model: Averaged, swap: Swap, checksum: int) -> Array:
    rows = model.scorer().rows_of(_encode_again(part, model, checksum))
    return np.vstack([error_changes(predictor, rows, swap) for predictor in model.predictors()])
