"""Choose the parameters that are left at "auto", from probes on a sample of the rows.

The constants are from benchmarks/defaults.py. Nothing here takes a power but the square root, so
every processor chooses alike.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from dtrees.families.boosting.probes import FEWEST_LONG_ROWS, Outcome, Probes
from dtrees.families.boosting.sample import sample_in_process
from dtrees.families.boosting.screening import Screened, many_levelled, screen
from dtrees.families.boosting.settings import BoostSettings, Config
from dtrees.families.boosting.statistics import statistics_per_source
from dtrees.runtime.runner import Runner
from dtrees.table.parts import MOST_DENSE_COLUMNS
from dtrees.training.encoded import EncodedTable
from dtrees.training.weights import with_scaled_weights


class _Regime(NamedTuple):
    """What differs between short tables, whose held-out losses are noisy, and long ones."""

    rate: float  # of the probes
    most_rounds: int  # of a probe
    patience: int
    least_progress: float  # as a share of the loss
    margin: float  # the share of the loss by which a probe must beat the best
    margin_of_all_cuts: float  # which learn faster, and so look better in a short probe
    margin_of_ids: float  # in which the screening found nothing
    share_of_columns: float
    l2: dict[str, float]  # by task
    depth: int  # of the first probe


_SHORT = _Regime(
    rate=0.25,
    most_rounds=200,
    patience=10,
    least_progress=1e-3,
    margin=0.01,
    margin_of_all_cuts=0.03,
    margin_of_ids=0.08,
    share_of_columns=0.3,
    l2={"regression": 4.0, "classification": 1.0},
    depth=5,
)
_LONG = _Regime(
    rate=0.15,
    most_rounds=400,
    patience=25,
    least_progress=1e-4,
    margin=0.002,
    margin_of_all_cuts=0.003,
    margin_of_ids=0.015,
    share_of_columns=0.5,
    l2={"regression": 8.0, "classification": 8.0},
    depth=6,
)
_FEWEST_ROWS = 20
_DEPTH, _DEPTHS, _LENGTH_TO_GO_DEEPER = 6, range(3, 11), 12
_FEWEST_CANDIDATES, _SHARE_WITH_STATISTICS = 3, 0.2
_LOOSENING = 8  # of the limits on a leaf, for sharper trees
_STRETCH = 1.3  # of the best length, as the fit has more rows and a lower rate than the probes
_LENGTH_FOR_UNSEEN_ROWS = 5  # which learns 99% of a plain effect
_LOWEST_RATE, _HIGHEST_RATE = 0.02, 0.3
_MOST_ROUNDS, _MOST_ROUNDS_AT_A_GIVEN_RATE = 1000, 10_000
_MOST_VISITS, _FEWEST_ROUNDS_ALLOWED = 6e8, 330  # rows times rounds; both for trees of `_DEPTH`
_FEWEST_CUTS, _MOST_CUTS = 12, 127  # with more than that, a node tries all
_USUAL_PROBES = 5  # for the progress bar


def chosen(settings: BoostSettings, table: EncodedTable, runner: Runner) -> BoostSettings:
    """The settings of the fit. They depend on the rows, but not on the seed or the cluster."""
    config, n_rows = Config.of(settings, table, 0.0), table.totals.n_rows
    can_score = (config.loss.has_value or bool(settings.scoring)) and n_rows >= _FEWEST_ROWS
    is_searched = can_score and "n_estimators" in settings.automatic
    forced = many_levelled(table.schema) if settings.wants_statistics else []
    if not (is_searched or forced):
        return settings
    with runner.progress.stage("Choosing", _USUAL_PROBES) as advance:
        sample, share = sample_in_process(table, runner)
        sample = with_scaled_weights(sample, config.row_weight)
        screened = screen(sample, config)
        if forced:
            pairs = [columns for columns in screened.sources if columns[1:]]
            settings = replace(settings, sources=(*((column,) for column in forced), *pairs))
            screened = Screened()
        elif settings.category_statistics != "auto":
            screened = screened._replace(sources=())
        if not is_searched:
            return settings
        return _Search(settings, config, sample, advance).run(screened, n_rows, share)


class _Search:
    """Keeps each change to the settings by which held-out rows gain."""

    def __init__(
        self,
        settings: BoostSettings,
        config: Config,
        sample: EncodedTable,
        advance: Callable[..., Any],
    ) -> None:
        self._settings, self._sample, self._advance = settings, sample, advance
        self._class_weights, self._n_scores = config.class_weights, config.n_scores
        self._takes_quantiles = config.loss.asks_for_quantiles
        self._regime = regime = _SHORT if sample.n_rows < FEWEST_LONG_ROWS else _LONG
        most_rounds = max(regime.patience * 2, int(regime.most_rounds / math.sqrt(config.n_scores)))
        self._probes = Probes(sample, most_rounds, regime.patience, regime.least_progress)
        self._best, self._n_probes = Outcome([math.inf], 0.0), 0

    def run(self, screened: Screened, n_rows: int, sampled_share: float) -> BoostSettings:
        given, regime = self._settings, self._regime
        self._settings = replace(given, unused=screened.silent)
        if not self._tries(0.0, **self._start()):
            return given
        if sources := screened.sources:
            count = self._candidates(replace(self._settings, sources=sources))
            self._tries(regime.margin, sources=sources, **self._left(max_features=count))
        if screened.silent:
            self._tries(regime.margin_of_ids, unused=())
        if not self._settings.sources:
            self._try_sharper_trees()
        step = 2 if self._best.length > _LENGTH_TO_GO_DEEPER else -2
        while "max_depth" in given.automatic and (depth := self._depth + step) in _DEPTHS:
            if not self._tries(regime.margin, max_depth=depth):
                break
        return self._for_all_rows(given, n_rows, sampled_share)

    def _try_sharper_trees(self) -> None:
        """For a target that follows rules or exact values, and not a smooth function."""
        now, regime = self._settings, self._regime
        sharper = self._left(
            max_cuts=None,
            max_features=min(2 * self._candidates(now), self._width(now)),
            max_depth=self._depth + (regime is _SHORT),
            l2_regularization=now.l2_regularization / _LOOSENING,
            min_child_weight=now.min_child_weight / _LOOSENING,
        )
        if self._tries(regime.margin_of_all_cuts, **sharper):
            self._tries(regime.margin_of_all_cuts, **self._left(max_features=None, subsample=1.0))

    @property
    def _depth(self) -> int:
        return min(self._settings.max_depth or _DEPTHS[-1], _DEPTHS[-1])

    def _left(self, **values: Any) -> dict[str, Any]:
        """Those of the values that the user left to the fit."""
        return {name: one for name, one in values.items() if name in self._settings.automatic}

    def _start(self) -> dict[str, Any]:
        regime, settings = self._regime, self._settings
        is_free = "learning_rate" in settings.automatic
        rate = regime.rate if is_free else max(regime.rate, settings.learning_rate)
        return {"learning_rate": rate} | self._left(
            max_depth=regime.depth,
            subsample=0.8,
            max_features=self._candidates(settings),
            max_cuts=self._cuts(self._sample.n_rows),
            l2_regularization=regime.l2[self._sample.target.task],
            min_child_weight=5.0 if self._takes_quantiles else 0.1,  # a row alone has no quantile
        )

    def _width(self, settings: BoostSettings) -> int:
        return len(self._sample.schema.names) - len(settings.unused)

    def _candidates(self, settings: BoostSettings) -> int:
        n_plain = self._width(settings)
        n_added = len(settings.sources) * statistics_per_source(self._n_scores)
        count = round(self._regime.share_of_columns * n_plain + _SHARE_WITH_STATISTICS * n_added)
        return min(n_plain + n_added, max(_FEWEST_CANDIDATES, count))

    def _cuts(self, n_rows: int) -> int | None:
        """A wide table takes all, as it may stay sparse and must give the same model then."""
        n_cuts, schema = max(_FEWEST_CUTS, round(math.sqrt(n_rows) / 5)), self._sample.schema
        return None if len(schema.names) > MOST_DENSE_COLUMNS or n_cuts > _MOST_CUTS else n_cuts

    def _tries(self, margin: float, **changes: Any) -> bool:
        if not changes:
            return False
        settings = replace(self._settings, **changes)
        config = Config.of(settings, self._sample, 0.0)
        outcome = self._probes.run(settings, replace(config, class_weights=self._class_weights))
        self._n_probes += 1
        self._advance(int(self._n_probes <= _USUAL_PROBES))
        if outcome is None or not outcome.beats(self._best, margin):
            return False
        self._settings, self._best = settings, outcome
        return True

    def _for_all_rows(self, given: BoostSettings, n_rows: int, share: float) -> BoostSettings:
        """More rows than the sample's bear deeper trees, more cuts and a longer fit."""
        growth = math.sqrt(math.sqrt(1 / share))
        depth = min(self._depth + min(int(2 * growth - 2), 2), _DEPTHS[-1])
        finer = self._left(max_depth=depth, max_cuts=self._settings.max_cuts and self._cuts(n_rows))
        self._settings = settings = replace(self._settings, **finer)
        length = self._best.length * _STRETCH * growth
        length *= math.sqrt(math.sqrt(max(1, self._best.length / _LENGTH_TO_GO_DEEPER)))
        if share < 1 or "order" in self._sample.roles:  # the probes never learnt some rows
            length = max(length, _LENGTH_FOR_UNSEEN_ROWS)
        if "learning_rate" in given.automatic:
            most_rounds = self._most_rounds(n_rows)
            rate = min(max(round(length / most_rounds, 3), _LOWEST_RATE), _HIGHEST_RATE)
        else:
            most_rounds, rate = _MOST_ROUNDS_AT_A_GIVEN_RATE, given.learning_rate
        n_rounds = max(1, round(min(length / rate, most_rounds)))
        return replace(settings, learning_rate=rate, n_estimators=n_rounds)

    def _most_rounds(self, n_rows: int) -> int:
        """A long table gets a few times the work of 100 plain rounds, and so a higher rate."""
        width = len(self._sample.schema.names)
        n_added = len(self._settings.sources) * statistics_per_source(self._n_scores)
        work = max(self._depth / _DEPTH, 1) * (1 + n_added / (width + 8))
        affordable = max(_MOST_VISITS / n_rows, _FEWEST_ROUNDS_ALLOWED) / work
        return int(min(affordable, max(_MOST_ROUNDS / math.sqrt(self._n_scores), 100)))
