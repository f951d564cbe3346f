"""The fit of a booster, stage by stage."""

from dataclasses import replace

import numpy as np

from dtrees.errors import warn
from dtrees.model.booster import Booster
from dtrees.model.ensemble import Ensemble, Origin
from dtrees.table.source import Source
from dtrees.training.boosting.places import run_rounds
from dtrees.training.boosting.plan import BoostSettings, Plan
from dtrees.training.boosting.resuming import resume
from dtrees.training.boosting.rounds import Round, diverged
from dtrees.training.encoded import EncodedTable
from dtrees.training.fit import Fit
from dtrees.training.harvest import Harvest
from dtrees.training.reading import read_like
from dtrees.training.runner import Runner
from dtrees.training.sizing import choose_strategy, in_blocks_for_sharding
from dtrees.tree.bag import Sampling
from dtrees.tree.trees import Trees

_FEWEST_ROWS_TO_STOP_EARLY = 10_001  # as in scikit-learn, for "auto"
_DIVERGED = 1e6  # times the baseline's loss


def fit_booster(
    table: EncodedTable,
    runner: Runner,
    settings: BoostSettings,
    held_out: Source | None,
    earlier: Ensemble | None,
) -> Fit:
    validation = read_like(table, held_out, runner.beside(held_out)) if held_out else None
    stops_early = bool(settings.early_stopping)
    if settings.early_stopping == "auto":
        stops_early = validation is not None or table.n_rows >= _FEWEST_ROWS_TO_STOP_EARLY
    share = settings.validation_fraction if stops_early and validation is None else None
    plan = Plan.of(settings, table, float(share or 0))
    tables = [table] if validation is None else [table, validation]
    both = replace(table, lengths=[length for one in tables for length in one.lengths])
    strategy = choose_strategy(settings.strategy, both, runner, plan.state_per_row)
    if strategy == "sharded":
        tables = [in_blocks_for_sharding(one, plan.state_per_row) for one in tables]
    plan, given, journal = resume(plan, table, settings, earlier)

    rounds: list[Round] = []
    n_rounds, n_kept = settings.n_estimators, earlier.n_rounds if earlier else 0
    harvest = Harvest(n_rounds * plan.n_outputs, lambda steps: None)
    with runner.progress.stage("Boosting", n_rounds, grows_trees=True) as advance:
        for one in run_rounds(plan, tables, given, 1 + n_rounds, strategy == "sharded", runner):
            rounds.append(one)
            if one.train_loss > _DIVERGED * rounds[0].train_loss + 1e-9:
                raise diverged(len(rounds) - 1)
            journal.note(rounds)
            if len(rounds) > 1:
                harvest.add(
                    (len(rounds) - 2) * plan.n_outputs,
                    Trees.join([*one.trees]) if one.trees[1:] else one.trees[0],
                )
                advance(1, f"loss {-_scores([one], settings)[-1][0]:.4g}")
            if stops_early and len(rounds) > n_kept and _has_stalled(rounds, settings):
                break
    journal.note(rounds, is_last=True)
    return _gather(rounds, harvest.take(), plan, table, settings, strategy)


def _scores(rounds: list[Round], settings: BoostSettings) -> list[list[float]]:
    """Minus the losses: on the training rows, and then on any validation rows."""
    factor = -2 if settings.loss == "absolute_error" else -1  # it is twice the median's pinball
    curves = zip(*((one.train_loss, one.validation_loss) for one in rounds), strict=True)
    return [[factor * loss for loss in curve] for curve in curves if curve[0] is not None]


def _has_stalled(rounds: list[Round], settings: BoostSettings) -> bool:
    reference, *recent = _scores(rounds[-settings.n_iter_no_change - 1 :], settings)[-1]
    return len(recent) == settings.n_iter_no_change and max(recent) <= reference + settings.tol


def _gather(
    rounds: list[Round],
    trees: Trees,
    plan: Plan,
    table: EncodedTable,
    settings: BoostSettings,
    strategy: str,
) -> Fit:
    if rounds[-1].train_loss > 1.01 * rounds[0].train_loss + 1e-9:
        warn("Boosting diverged: the training loss ended above its start. Lower learning_rate.")
    if len(trees.nodes) == trees.n_trees and rounds[-1].train_loss > 1e-9:
        warn(
            "No tree found a split, so every row gets the same prediction. If the weights are "
            "small, as when they sum to 1, scale them up or lower min_child_weight."
        )
    coding, sampling = table.coding, Sampling(False, 1.0, 1.0, plan.class_weights)
    origin = Origin(plan.seed, table.n_rows, table.totals.checksum, sampling, table.target)
    baseline = np.array([tree.values[0, 0] for tree in rounds[0].trees])
    quantile = plan.objective.quantile if settings.loss == "quantile" else None
    booster = Booster(settings.loss, baseline, quantile)
    model = Ensemble(
        coding.schema, coding.classes, coding.centre, False, trees, origin, None, booster
    )
    train, *validation = _scores(rounds, settings)
    curves = {"train_score_": train, "validation_score_": validation[0] if validation else []}
    return Fit(model, strategy, attributes={"n_iter_": model.n_rounds, **curves})
