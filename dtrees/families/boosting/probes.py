"""Probes: short fits at a high rate on a sample, which held-out rows score."""

import contextlib
import math
import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.families.boosting.rounds import Round
from dtrees.families.boosting.running import run_rounds
from dtrees.families.boosting.settings import BoostSettings, Config
from dtrees.families.boosting.statistics import learn
from dtrees.model.statistics import Columns, Statistics
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme, assign_within_fit

_SEED = 0  # whatever the fit's is, so that a checkpoint is found before its seed is known
FEWEST_LONG_ROWS = 10_000  # from which one holdout serves
_N_FOLDS, _HELD_OUT_SHARE = 3, 0.25


class Outcome(NamedTuple):
    losses: list[float]  # on each fold's held-out rows, after the best round
    length: float  # the rate times the rounds up to there

    def beats(self, other: "Outcome", margin: float) -> bool:
        """Whether it is better in every fold, and in all by this share of the loss."""
        loss, is_steady = math.fsum(self.losses), all(map(operator.lt, self.losses, other.losses))
        return is_steady and loss + margin * abs(loss) < math.fsum(other.losses)


class Probes:
    def __init__(
        self, sample: EncodedTable, most_rounds: int, patience: int, least_progress: float
    ) -> None:
        """Rows are held out by stratum or by group, or else they are the latest."""
        self._most_rounds, self._patience, self._least_progress = (
            most_rounds,
            patience,
            least_progress,
        )
        scheme = Scheme.cross_validation(_N_FOLDS)
        if sample.n_rows >= FEWEST_LONG_ROWS or "order" in sample.roles:
            scheme = Scheme.holdout(_HELD_OUT_SHARE)
        [folds], [block] = assign_within_fit(sample, scheme, _SEED), sample.blocks
        marks = [(folds != fold).astype(np.uint16) for fold in range(scheme.n_folds)]
        marked = [replace(block, folds=own) for own in marks if own.any() and not own.all()]
        self._folds = [replace(sample, blocks=[one]) for one in marked]
        self._learnt: dict[tuple[Columns, ...], list[tuple[Statistics, EncodedTable]]] = {}

    def run(self, settings: BoostSettings, config: Config) -> Outcome | None:
        """Boost all folds side by side, until their mean loss stalls. None if they cannot start."""
        by_fold, losses = list[list[float]](), list[float]()
        # It may diverge, or a fold may be unsound. The fit itself names any fault of all rows.
        with contextlib.suppress(InputError):
            for rounds in zip(*self._fits(settings, config), strict=True):
                by_fold.append([_watched(one, settings) for one in rounds])
                losses.append(math.fsum(by_fold[-1]))
                if self._has_stalled(losses):
                    break
        if not losses[1:] or min(losses[1:]) - losses[0] > abs(losses[0]):  # diverged at once
            return None
        best = 1 + int(np.argmin(losses[1:]))
        return Outcome(by_fold[best], best * settings.learning_rate)

    def _has_stalled(self, losses: list[float]) -> bool:
        patience = max(self._patience, len(losses) // 5)
        if len(losses) <= patience:
            return False
        best = min(losses[:-patience])
        return min(losses[-patience:]) >= best - self._least_progress * abs(best)

    def _fits(self, settings: BoostSettings, config: Config) -> Iterator[Iterator[Round]]:
        """A metric is watched only where the loss has no value, as it is slower and noisier."""
        scoring = None if config.loss.has_value else config.scoring
        config = replace(config, seed=_SEED, scoring=scoring, validation_share=_HELD_OUT_SHARE)
        if (sources := settings.sources) not in self._learnt:
            self._learnt[sources] = [learn(fold, config, sources) for fold in self._folds]
        for statistics, table in self._learnt[sources]:
            own = config.for_columns(settings, statistics, table.schema)
            yield run_rounds(own, [table], [], 1 + self._most_rounds, "replicated", table.runner)


def _watched(one: Round, settings: BoostSettings) -> float:
    return -settings.scoring_sign * one.metrics[1] if one.metrics else one.validation_loss or 0.0
