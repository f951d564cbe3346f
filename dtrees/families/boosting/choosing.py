"""Choose the parameters that are left at "auto", from probes on a sample of the rows.

The constants are from benchmarks/defaults.py. Nothing here takes a power but the square root, so
every processor chooses alike.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from dtrees.families.boosting.probes import Outcome, Probes, sample_in_process
from dtrees.families.boosting.screening import Screened, many_levelled, screen
from dtrees.families.boosting.settings import BoostSettings, Config
from dtrees.families.boosting.statistics import count_statistics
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
    l2: float


_SHORT = _Regime(0.25, 200, 10, 1e-3, 0.01, 0.03, 0.08, 0.25, 2.0)
_LONG = _Regime(0.15, 400, 25, 1e-4, 0.002, 0.003, 0.015, 0.5, 8.0)
_FEWEST_ROWS, _FEWEST_LONG_ROWS = 20, 10_000
_DEPTH, _DEPTHS, _LENGTH_TO_GO_DEEPER = 6, range(4, 11), 12
_FEWEST_CANDIDATES, _SHARE_WITH_STATISTICS, _SHARE_WITH_ALL_CUTS = 3, 0.2, 0.8
_STRETCH = 1.4  # of the best length, as the fit has more rows and a lower rate than the probes
_LOWEST_RATE, _HIGHEST_RATE = 0.02, 0.3
_MOST_ROUNDS, _MOST_ROUNDS_AT_A_GIVEN_RATE = 1000, 10_000
_MOST_VISITS, _FEWEST_ROUNDS_ALLOWED = 6e8, 330  # rows times rounds; both for trees of `_DEPTH`
_MOST_CUTS, _USUAL_PROBES = 127, 5  # with more cuts than that, a node tries all


def chosen(settings: BoostSettings, table: EncodedTable, runner: Runner) -> BoostSettings:
    """The settings of the fit. They depend on the rows, but not on the seed or the cluster."""
    config, n_rows = Config.of(settings, table, 0.0), table.totals.n_rows
    can_score = (config.loss.has_value or bool(settings.scoring)) and n_rows >= _FEWEST_ROWS
    is_searched = can_score and "n_estimators" in settings.automatic
    forced = many_levelled(table.schema) if settings.wants_statistics else []
    if not (is_searched or forced):
        return settings
    with runner.progress.stage("Choosing", _USUAL_PROBES) as advance:
        sample = with_scaled_weights(sample_in_process(table, runner), config.row_weight)
        screened = screen(sample, config)
        if forced:
            pairs = [columns for columns in screened.sources if columns[1:]]
            settings = replace(settings, sources=(*((column,) for column in forced), *pairs))
            screened = Screened()
        elif settings.category_statistics != "auto":
            screened = screened._replace(sources=())
        if not is_searched:
            return settings
        return _Search(settings, config, sample, advance).run(screened, n_rows)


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
        self._regime = regime = _SHORT if sample.n_rows < _FEWEST_LONG_ROWS else _LONG
        most_rounds = max(regime.patience * 2, int(regime.most_rounds / math.sqrt(config.n_scores)))
        self._probes = Probes(sample, most_rounds, regime.patience, regime.least_progress)
        self._best, self._n_probes = Outcome(math.inf, 0.0), 0

    def run(self, screened: Screened, n_rows: int) -> BoostSettings:
        given, regime = self._settings, self._regime
        self._settings = replace(given, unused=screened.silent)
        if not self._tries(0.0, **self._start()):
            return given
        if screened.sources:
            share = {
                "max_features": self._candidates(replace(self._settings, sources=screened.sources))
            }
            self._tries(regime.margin, sources=screened.sources, **self._left(share))
        if screened.silent:
            self._tries(regime.margin_of_ids, unused=())
        if not self._settings.sources:
            sharper = {"max_cuts": None, "max_features": self._candidates(self._settings, True)}
            self._tries(regime.margin_of_all_cuts, **self._left(sharper))
        step = 2 if self._best.length > _LENGTH_TO_GO_DEEPER else -2
        while "max_depth" in given.automatic and (depth := self._depth + step) in _DEPTHS:
            if not self._tries(regime.margin, max_depth=depth):
                break
        return self._for_all_rows(given, n_rows)

    @property
    def _depth(self) -> int:
        return min(self._settings.max_depth or _DEPTHS[-1], _DEPTHS[-1])

    def _left(self, values: dict[str, Any]) -> dict[str, Any]:
        return {name: one for name, one in values.items() if name in self._settings.automatic}

    def _start(self) -> dict[str, Any]:
        regime, settings = self._regime, self._settings
        values = {
            "max_depth": _DEPTH,
            "subsample": 0.8,
            "max_features": self._candidates(settings),
            "max_cuts": self._cuts(self._sample.n_rows),
            "l2_regularization": regime.l2,
            "min_child_weight": 5.0 if self._takes_quantiles else 0.1,  # a row alone has none
        }
        is_free = "learning_rate" in settings.automatic
        rate = regime.rate if is_free else max(regime.rate, settings.learning_rate)
        return self._left(values) | {"learning_rate": rate}

    def _candidates(self, settings: BoostSettings, has_all_cuts: bool = False) -> int:
        n_plain = len(self._sample.schema.names) - len(settings.unused)
        n_added = count_statistics(settings.sources, self._n_scores)
        share = _SHARE_WITH_ALL_CUTS if has_all_cuts else self._regime.share_of_columns
        count = round(share * n_plain + _SHARE_WITH_STATISTICS * n_added)
        return min(n_plain + n_added, max(_FEWEST_CANDIDATES, count))

    def _cuts(self, n_rows: int) -> int | None:
        """A wide table takes all, as it may stay sparse and must give the same model then."""
        n_cuts, schema = max(4, round(math.sqrt(n_rows) / 5)), self._sample.schema
        return None if len(schema.names) > MOST_DENSE_COLUMNS or n_cuts > _MOST_CUTS else n_cuts

    def _tries(self, margin: float, **changes: Any) -> bool:
        if not changes:
            return False
        settings = replace(self._settings, **changes)
        config = Config.of(settings, self._sample, 0.0)
        outcome = self._probes.run(settings, replace(config, class_weights=self._class_weights))
        self._n_probes += 1
        self._advance(int(self._n_probes <= _USUAL_PROBES))
        if outcome is None or outcome.loss + margin * abs(outcome.loss) >= self._best.loss:
            return False
        self._settings, self._best = settings, outcome
        return True

    def _for_all_rows(self, given: BoostSettings, n_rows: int) -> BoostSettings:
        """More rows than the sample's bear deeper trees, more cuts and a longer fit."""
        growth = math.sqrt(math.sqrt(n_rows / self._sample.n_rows))
        finer: dict[str, Any] = {
            "max_depth": min(self._depth + min(int(2 * growth - 2), 2), _DEPTHS[-1])
        }
        if self._settings.max_cuts:
            finer["max_cuts"] = self._cuts(n_rows)
        self._settings = settings = replace(self._settings, **self._left(finer))
        length = self._best.length * _STRETCH * growth
        length *= math.sqrt(math.sqrt(max(1, self._best.length / _LENGTH_TO_GO_DEEPER)))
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
        n_added = count_statistics(self._settings.sources, self._n_scores)
        work = max(self._depth / _DEPTH, 1) * (1 + n_added / (width + 8))
        affordable = max(_MOST_VISITS / n_rows, _FEWEST_ROUNDS_ALLOWED) / work
        return int(min(affordable, max(_MOST_ROUNDS / math.sqrt(self._n_scores), 100)))
