"""How much a metric worsens in each of many trials, which change the outputs of some rows.

The mean squared error and the ROC AUC follow from the changed rows alone, for all trials at once.
So do other sums over rows, one trial at a time. Any other metric is computed afresh for each trial.
"""

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from dtrees.errors import InputError
from dtrees.kernels import Array, ExactSums
from dtrees.metrics.class_scores import ClassSums
from dtrees.metrics.error_sums import ErrorSums, check_squares
from dtrees.metrics.ranks import Ranks, keys_of
from dtrees.metrics.report import Scores
from dtrees.model.base import Model
from dtrees.runtime.adding import Additive, Each
from dtrees.training.scoring.replacements import Changes

MSE = "mean squared error"
_TRIAL_BITS = 16
MOST_TRIALS = 2**_TRIAL_BITS  # in one pass
_RANK_BITS = 63 - _TRIAL_BITS
_MOST_BINS = 2**16  # about as many as one trial can move rows among, over all classes
_PASS_CELLS = 2**23
_FEWEST_SCORES, _CELLS_OF_A_SCORE = 48, 2**10


class Measure(Protocol):
    """One way to compute how much a metric worsens."""

    def shares_of_a_pass(self, n_changed: Array) -> Array:
        """The share of a pass's memory that each trial takes, given how many rows it changes."""

    def sums(self, model: Model, changes: Changes) -> Any:
        """Sums for all trials, which add up over runs of rows."""

    def worsening(self, sums: Any) -> Array:
        """For each trial, how much worse the metric is than on the intact rows."""


def measure_for(name: str, sign: int, intact: float, scores: Scores, n_cells: int) -> Measure:
    """The quickest measure for a metric, given its value and its sums on the intact rows."""
    if isinstance(scores, ClassSums) and name == "roc_auc":
        return FallInRocAuc({at: one for at, one in scores.ranks.items() if one.is_defined})
    if isinstance(scores, ClassSums | ErrorSums) and name != "average_precision":
        n_counts = scores.confusion.size if isinstance(scores, ClassSums) else 0
        share = (_CELLS_OF_A_SCORE / 2 + n_counts) / _PASS_CELLS
        return IncrementalRescoring(name, sign, intact, share, _without_ranks(scores))
    share = 2 * (n_cells + _CELLS_OF_A_SCORE) / _PASS_CELLS
    return Rescoring(name, sign, intact, min(share, 1 / _FEWEST_SCORES))


def undefined(name: str) -> InputError:
    return InputError(f"The rows define no {name}. Choose another scoring, or other rows.")


@dataclass(frozen=True)
class _Rises(Additive):
    sums: ExactSums  # by trial, of the weighted squared errors
    weight: ExactSums
    largest_errors: list[float]  # in each run of rows


class RiseInSquares:
    """The mean squared error needs no earlier pass over the intact rows."""

    def shares_of_a_pass(self, n_changed: Array) -> Array:
        return np.zeros(len(n_changed))

    def sums(self, model: Model, changes: Changes) -> _Rises:
        target, intact, rows = model.target, changes.intact, changes.rows
        before, after = target.choose(intact.outputs), target.choose(changes.outputs)
        targets, weights = intact.targets.take(rows, axis=0), intact.weights[rows]
        old = weights * target.errors(before, intact.targets)[rows]
        new = weights * target.errors(after, targets)
        trials = np.tile(changes.trials, 2)
        rises = ExactSums.by_label(trials, np.append(new, -old), changes.n_trials)
        errors = before - intact.targets, after - targets
        largest = [float(np.abs(some).max(initial=0)) for some in errors]
        return _Rises(rises, ExactSums.of(intact.weights), largest)

    def worsening(self, sums: _Rises) -> Array:
        [weight] = sums.weight.fractions()
        if not weight:
            raise undefined(MSE)
        check_squares(max(sums.largest_errors), "permutation importance")
        return np.array([float(rise / weight) for rise in sums.sums.fractions()])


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
class Rescoring:
    """For any metric: each trial scores all rows again."""

    name: str
    sign: int
    intact: float
    share: float  # of a pass, that one trial takes

    def shares_of_a_pass(self, n_changed: Array) -> Array:
        return np.full(len(n_changed), self.share)

    def sums(self, model: Model, changes: Changes) -> Each:
        sums = [self._of_trial(model, changes, np.empty(0, np.intp))] * changes.n_trials
        order = np.argsort(changes.trials, kind="stable")
        trials, starts = np.unique(changes.trials[order], return_index=True)
        for trial, places in zip(trials.tolist(), np.split(order, starts)[1:], strict=True):
            sums[trial] = self._of_trial(model, changes, places)
        return Each(sums)

    def worsening(self, sums: Each) -> Array:
        metrics = np.array([scores.metrics()[self.name] for scores in sums.items])
        return self.sign * (self.intact - metrics)

    def _of_trial(self, model: Model, changes: Changes, places: Array) -> Scores:
        """The sums of the trial that makes the changes at these places."""
        outputs = changes.intact.outputs.copy()
        outputs[changes.rows[places]] = changes.outputs[places]
        return model.scores(*changes.intact._replace(outputs=outputs))


@dataclass(frozen=True)
class IncrementalRescoring(Rescoring):
    """For a metric of sums over rows: a trial adds its changed rows, and takes out the old ones."""

    scores: Scores  # of the intact rows

    def worsening(self, sums: Each) -> Array:
        return super().worsening(Each([self.scores + amendment for amendment in sums.items]))

    def _of_trial(self, model: Model, changes: Changes, places: Array) -> Scores:
        outputs, targets, weights = changes.intact.take(changes.rows[places])
        outputs = np.vstack([outputs, changes.outputs[places]])
        both = outputs, np.tile(targets, 2), np.append(-weights, weights)
        return _without_ranks(model.target.scores(*both))


def _without_ranks(scores: Scores) -> Scores:
    return replace(scores, ranks={}) if isinstance(scores, ClassSums) else scores
