"""Probes: short fits at a high rate on a sample, which held-out rows score."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dtrees.errors import InputError
from dtrees.families.boosting.rounds import Round
from dtrees.families.boosting.running import run_rounds
from dtrees.families.boosting.settings import BoostSettings, Config
from dtrees.families.boosting.statistics import Learner
from dtrees.model.statistics import Columns, Statistics
from dtrees.runtime.runner import Runner
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme, assign_within_fit
from dtrees.training.scoring.sampling import drawn_rows
from dtrees.tree import Block

_SEED = 0  # whatever the fit's is, so that a checkpoint is found before its seed is known
_SAMPLE_ROWS, _SAMPLE_CELLS, _FEWEST_SAMPLE_ROWS = 2**17, 2**23, 2**14
_N_FOLDS, _ROWS_FOR_ONE_FOLD, _HELD_OUT_SHARE = 3, 10_000, 0.25


class Outcome(NamedTuple):
    loss: float  # on the held-out rows, after the best round
    length: float  # the rate times the rounds up to there


def sample_in_process(table: EncodedTable, runner: Runner) -> EncodedTable:
    """Rows that a hash chooses, as one block. Its size is bounded, and so is the probes' time."""
    n_rows = min(_SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_CELLS // len(table.schema.names)))
    block = Block.join(table.total(_drawn, n_rows / table.totals.n_rows))
    totals, local = Totals.of(block, table.target), runner.local
    return replace(table, blocks=[block], lengths=[len(block)], totals=totals, runner=local)


def _drawn(block: Block, share: float) -> list[Block]:
    return [block.take(drawn_rows(block, share), 0)]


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
        if sample.n_rows >= _ROWS_FOR_ONE_FOLD or "order" in sample.roles:
            scheme = Scheme.holdout(_HELD_OUT_SHARE)
        [folds], [block] = assign_within_fit(sample, scheme, _SEED), sample.blocks
        marks = [(folds != fold).astype(np.uint16) for fold in range(scheme.n_folds)]
        marked = [replace(block, folds=own) for own in marks if own.any() and not own.all()]
        self._folds = [replace(sample, blocks=[one]) for one in marked]
        self._learnt: dict[tuple[Columns, ...], list[tuple[Statistics, EncodedTable]]] = {}

    def run(self, settings: BoostSettings, config: Config) -> Outcome | None:
        """Boost all folds side by side, until their mean loss stalls. None if they cannot start."""
        losses: list[float] = []
        try:
            for rounds in zip(*self._fits(settings, config), strict=True):
                losses.append(math.fsum(_watched(one, settings) for one in rounds))
                if self._has_stalled(losses):
                    break
        except (
            InputError
        ):  # it diverged, or a fold is unsound. The fit names any fault of all rows.
            pass
        if not losses[1:] or min(losses[1:]) - losses[0] > abs(losses[0]):  # diverged at once
            return None
        best = 1 + int(np.argmin(losses[1:]))
        return Outcome(losses[best], best * settings.learning_rate)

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
            self._learnt[sources] = [
                Learner.of(fold, config).learn(sources) if sources else (Statistics(), fold)
                for fold in self._folds
            ]
        for statistics, table in self._learnt[sources]:
            own = config.for_columns(settings, statistics, table.schema)
            yield run_rounds(own, [table], [], 1 + self._most_rounds, "replicated", table.runner)


def _watched(one: Round, settings: BoostSettings) -> float:
    return -settings.scoring_sign * one.metrics[1] if one.metrics else one.validation_loss or 0.0
