"""How much a figure worsens in each of many trials, which change the outputs of some rows.

The mean squared error and the ROC AUC follow from the changed rows alone, for all trials at once.
So do other sums over rows, one trial at a time. Any other figure is computed afresh for each trial.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dtrees.kernels import Array, ExactSums
from dtrees.metrics.class_scores import ClassSums
from dtrees.metrics.ranks import Ranks, keys_of
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.runtime.adding import Each
from dtrees.targets.target import Target
from dtrees.targets.values import ErrorSums
from dtrees.training.scoring.replacements import Changes, Rows

MSE = "mean squared error"
_TRIAL_BITS = 16
MOST_TRIALS = 2**_TRIAL_BITS  # in one pass
_RANK_BITS = 63 - _TRIAL_BITS
_MOST_BINS = 2**16  # about as many as one trial can move rows among, over all classes
_PASS_CELLS = 2**23
_FEWEST_SCORES, _CELLS_OF_A_SCORE = 48, 2**10


class Measure(Protocol):
    def shares_of_a_pass(self, n_changed: Array) -> Array:
        """Of the memory that one pass may take, for trials that change so many rows."""

    def sums(self, model: Model, changes: Changes) -> Any:
        """They add up over the rows."""

    def worsening(self, sums: Any) -> Array:
        """By trial."""


@dataclass(frozen=True)
class SquaredErrors:
    sums: ExactSums  # of the weighted squares
    weight: ExactSums
    largest: float  # error

    @staticmethod
    def of(target: Target, rows: Rows) -> "SquaredErrors":
        squares, largest = _squares(target, rows)
        return SquaredErrors(ExactSums.of(squares), ExactSums.of(rows.weights), largest)

    def __add__(self, other: "SquaredErrors") -> "SquaredErrors":
        largest = max(self.largest, other.largest)
        return SquaredErrors(self.sums + other.sums, self.weight + other.weight, largest)

    def means(self) -> list[float]:
        [weight] = self.weight.fractions()
        return [float(one / weight) for one in self.sums.fractions()] if weight else []

    def metrics(self) -> Report:
        return {MSE: next(iter(self.means()), None)}


def _squares(target: Target, rows: Rows) -> tuple[Array, float]:
    chosen = target.choose(rows.outputs)
    largest = float(np.abs(chosen - rows.targets).max(initial=0))
    return rows.weights * target.errors(chosen, rows.targets), largest


@dataclass(frozen=True)
class RiseInSquares:
    target: Target
    largest: float  # error of the intact rows

    def shares_of_a_pass(self, n_changed: Array) -> Array:
        return np.zeros(len(n_changed))

    def sums(self, model: Model, changes: Changes) -> SquaredErrors:
        (old, _), (new, largest) = (_squares(self.target, x) for x in changes.before_and_after())
        rises = ExactSums.by_label(
            np.tile(changes.trials, 2), np.append(new, -old), changes.n_trials
        )
        return SquaredErrors(rises, ExactSums.of(changes.intact.weights), largest)

    def worsening(self, sums: SquaredErrors) -> Array:
        self.target.check_squares(max(self.largest, sums.largest), "permutation importance")
        return np.array(sums.means())


@dataclass(frozen=True)
class _Moves:
    """The weight that each bin of one class's probability gains or loses in each trial."""

    bins: Array  # rising: the trial in the high bits, and the probability's key in the others
    weights: Array  # [whether a row has the class, bin]
    n_trials: int

    @staticmethod
    def of(bins: Array, weights: Array, n_trials: int, are_runs: bool = False) -> "_Moves":
        order = np.argsort(bins, kind="stable" if are_runs else None)
        starts = np.flatnonzero(np.diff(bins := bins[order], prepend=-1))
        sums = np.add.reduceat(weights.take(order, axis=1), starts, axis=1)
        return _Moves(bins[starts], sums, n_trials)

    def __add__(self, other: "_Moves") -> "_Moves":
        bins, weights = np.append(self.bins, other.bins), np.hstack([self.weights, other.weights])
        return _Moves.of(bins, weights, self.n_trials, are_runs=True)

    def __sizeof__(self) -> int:
        return self.bins.nbytes + self.weights.nbytes


@dataclass(frozen=True)
class FallInRocAuc:
    """The AUC counts the pairs in which the row of the class ranks higher, and a tie as half.

    So it changes by the pairs of a move with an intact row, and by those of two moves.
    """

    intact: dict[int, Ranks]  # by class, where they define it

    def shares_of_a_pass(self, n_changed: Array) -> Array:
        return np.minimum(2 * n_changed * len(self.intact), _MOST_BINS) / _PASS_CELLS

    def sums(self, model: Model, changes: Changes) -> Each:
        return Each([self._moves(label, changes) for label in self.intact])

    def worsening(self, sums: Each) -> Array:
        gains = map(_gain_in_auc, self.intact.values(), sums.items)
        return 0.0 - sum(gains, np.zeros(1)) / len(self.intact)

    def _moves(self, label: int, changes: Changes) -> _Moves:
        (outputs, targets, weights), n_bits = changes.intact, _dropped_bits(self.intact[label])
        old = (keys_of(outputs[:, label]) >> n_bits)[changes.rows]
        new = keys_of(changes.outputs[:, label]) >> n_bits
        moved = np.flatnonzero(old != new)
        rows, trials = changes.rows[moved], changes.trials[moved].astype(np.int64) << _RANK_BITS
        by_class = weights.astype(np.int64) * np.array([targets != label, targets == label])
        arriving = by_class.take(rows, axis=1)
        bins = np.append(trials | new[moved], trials | old[moved])
        return _Moves.of(bins, np.hstack([arriving, -arriving]), changes.n_trials)


def _dropped_bits(ranks: Ranks) -> int:
    return max(ranks.n_dropped_bits, _TRIAL_BITS)


def _gain_in_auc(intact: Ranks, moves: _Moves) -> Array:
    keys, own = intact.lowest >> _dropped_bits(intact), moves.bins & (2**_RANK_BITS - 1)
    below = np.pad(intact.weights.cumsum(axis=1), ((0, 0), (1, 0)))
    lower, upper = keys.searchsorted(own), keys.searchsorted(own, "right")
    others_below, positives_below = (side[lower] / 2 + side[upper] / 2 for side in below)
    (others, positives), (n_others, n_positives) = moves.weights, below[:, -1].tolist()
    # A trial's moves sum to 0, so this running sum starts afresh with each.
    moved_below = others.cumsum() - others / 2
    pairs = positives * (others_below + moved_below) + others * (n_positives - positives_below)
    return np.bincount(moves.bins >> _RANK_BITS, pairs, moves.n_trials) / n_positives / n_others


@dataclass(frozen=True)
class Amending:
    """For a figure of sums over rows: a changed row counts in, and negatively as it was."""

    name: str
    sign: int
    intact: Any  # the `ClassSums` or `ErrorSums`

    @staticmethod
    def suits(name: str, scores: Any) -> bool:
        is_of_ranks = name in ("roc_auc", "average_precision")
        return isinstance(scores, ClassSums | ErrorSums) and not is_of_ranks

    def shares_of_a_pass(self, n_changed: Array) -> Array:
        n_counts = self.intact.confusion.size if isinstance(self.intact, ClassSums) else 0
        return np.full(len(n_changed), (_CELLS_OF_A_SCORE / 2 + n_counts) / _PASS_CELLS)

    def sums(self, model: Model, changes: Changes) -> Each:
        before, after = changes.before_and_after()
        before = before._replace(weights=-before.weights)

        def amendment(own: Array) -> Any:
            both = map(np.concatenate, zip(before.take(own), after.take(own), strict=True))
            return _without_ranks(model.target.scores(*both))

        sums = [amendment(np.empty(0, np.intp))] * changes.n_trials
        for trial, own in _by_trial(changes):
            sums[trial] = amendment(own)
        return Each(sums)

    def worsening(self, sums: Each) -> Array:
        intact = _without_ranks(self.intact)
        metrics = np.array([(intact + one).metrics()[self.name] for one in sums.items])
        return self.sign * (intact.metrics()[self.name] - metrics)


def _without_ranks(scores: Any) -> Any:
    return replace(scores, ranks={}) if isinstance(scores, ClassSums) else scores


def _by_trial(changes: Changes) -> Iterator[tuple[int, Array]]:
    """Each trial that changes any row, with the places of its changes."""
    order = np.argsort(changes.trials, kind="stable")
    trials, starts = np.unique(changes.trials[order], return_index=True)
    return zip(trials.tolist(), np.split(order, starts)[1:], strict=True)


@dataclass(frozen=True)
class Rescoring:
    name: str
    sign: int
    intact: float
    n_cells: int  # of all rows' outputs

    def shares_of_a_pass(self, n_changed: Array) -> Array:
        share = 2 * (self.n_cells + _CELLS_OF_A_SCORE) / _PASS_CELLS
        return np.full(len(n_changed), min(share, 1 / _FEWEST_SCORES))

    def sums(self, model: Model, changes: Changes) -> Each:
        sums = [model.scores(*changes.intact)] * changes.n_trials
        for trial, own in _by_trial(changes):
            outputs = changes.intact.outputs.copy()
            outputs[changes.rows[own]] = changes.outputs[own]
            sums[trial] = model.scores(*changes.intact._replace(outputs=outputs))
        return Each(sums)

    def worsening(self, sums: Each) -> Array:
        return np.array(
            [self.sign * (self.intact - one.metrics()[self.name]) for one in sums.items]
        )
