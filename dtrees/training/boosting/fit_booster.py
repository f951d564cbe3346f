"""The fit of a booster, stage by stage."""

from dataclasses import replace

import numpy as np

from dtrees.errors import warn
from dtrees.model.boosted import Boosted
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.table.source import Source
from dtrees.training.boosting.places import run_rounds
from dtrees.training.boosting.plan import BoostSettings, Plan
from dtrees.training.boosting.rounds import Round, constant_trees, diverged
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.reading import read_like
from dtrees.training.resuming import Journal, check_warm_start, in_codes_to_resume
from dtrees.training.sizing import choose_strategy, in_blocks_for_sharding
from dtrees.tree import Sampling, Trees

_FEWEST_ROWS_TO_STOP_EARLY = 10_001  # as in scikit-learn, for "auto"
_CHECKPOINT_SECONDS = 2.0
_DIVERGED = 1e6  # times the baseline's loss


def fit_booster(
    table: EncodedTable,
    runner: Runner,
    settings: BoostSettings,
    held_out: Source | None,
    earlier: Boosted | None,
) -> Fit:
    """With the trees of an `earlier` fit on the same rows, it boosts on from them."""
    share = settings.validation_fraction if _stops_early(settings, [table]) else 0
    plan = Plan.of(settings, table, 0.0 if held_out else float(share or 0))

    def has_stored_trees(one: EncodedTable) -> bool:
        return Journal(settings, one, settings.identity(plan), None).has_trees(Boosted.leaf_target)

    table = in_codes_to_resume(table, settings, earlier, has_stored_trees)
    plan = plan.for_layout(table.schema.layout)
    tables = [table, read_like(table, held_out, runner)] if held_out else [table]
    both = replace(table, lengths=[length for one in tables for length in one.lengths])
    strategy = choose_strategy(settings.strategy, both, runner, plan.state_per_row)
    plan, rounds, trees = _grow_rounds(plan, tables, settings, strategy, runner, earlier)
    return _gather(rounds, trees, plan, table, strategy)


def _stops_early(settings: BoostSettings, tables: list[EncodedTable]) -> bool:
    if settings.early_stopping == "auto":
        return len(tables) > 1 or tables[0].n_rows >= _FEWEST_ROWS_TO_STOP_EARLY
    return bool(settings.early_stopping)


def _grow_rounds(
    plan: Plan,
    tables: list[EncodedTable],
    settings: BoostSettings,
    strategy: str,
    runner: Runner,
    earlier: Boosted | None,
) -> tuple[Plan, list[Round], Trees]:
    """Round 0 is the baseline. The plan comes back with the seed of any rounds resumed from."""
    # The trees of a warm start may stem from other parameters, so none are stored.
    stored_in = replace(settings, checkpoint=None) if earlier else settings
    journal = Journal(stored_in, tables[0], settings.identity(plan), earlier)
    plan = replace(plan, seed=journal.seed)
    given = _given_rounds(journal, earlier, plan, tables[0], settings.n_estimators)
    if is_sharded := strategy == "sharded":
        tables = [in_blocks_for_sharding(one, plan.state_per_row) for one in tables]
    n_rounds, n_kept = settings.n_estimators, earlier.n_rounds if earlier else 0
    rounds: list[Round] = []
    finished = FinishedTrees(n_rounds * plan.n_scores, lambda steps: None)
    with runner.progress.stage("Boosting", n_rounds, grows_trees=True) as advance:
        stream = run_rounds(plan, tables, given, 1 + n_rounds, is_sharded, runner)
        for number, one in enumerate(stream):
            rounds.append(one)
            if one.train_loss > _DIVERGED * rounds[0].train_loss + 1e-9:
                raise diverged(number)
            trees = Trees.join([*one.trees]) if one.trees[1:] else one.trees[0]
            if number >= len(given):
                journal.add(number * plan.n_scores, trees, _CHECKPOINT_SECONDS)
            if number:
                finished.add((number - 1) * plan.n_scores, trees)
                advance(1, f"loss {-_scores([one], plan)[-1][0]:.4g}")
            may_stop = number >= n_kept and _stops_early(settings, tables)
            if may_stop and _has_stalled(rounds, plan, settings):
                break
    journal.flush()
    return plan, rounds, finished.take()


def _given_rounds(
    journal: Journal, earlier: Boosted | None, plan: Plan, table: EncodedTable, n_rounds: int
) -> list[list[Trees]]:
    """Those of a warm start or a checkpoint, from the baseline on."""
    trees, step = list[Trees](), plan.n_scores
    batches = journal.stored(Boosted.leaf_target, (1 + n_rounds) * step)
    if earlier is not None:
        fits = (earlier.loss.name, earlier.loss.parameter) == (plan.loss.name, plan.loss.parameter)
        check_warm_start(earlier, table, fits, f"loss and {plan.loss.parameter_name or 'classes'}")
        trees, batches = constant_trees(earlier.baseline, plan), [(step, earlier.trees)]
    for first, batch in batches:
        if first <= len(trees):  # nothing past a torn file is of use
            trees += map(batch.one, range(len(trees) - first, batch.n_trees))
    return [trees[first : first + step] for first in range(0, len(trees), step)]


def _scores(rounds: list[Round], plan: Plan) -> list[list[float]]:
    """Minus the losses: on the training rows, and then on any validation rows."""
    curves = zip(*((one.train_loss, one.validation_loss) for one in rounds), strict=True)
    return [[-plan.loss.factor * one for one in curve] for curve in curves if curve[0] is not None]


def _has_stalled(rounds: list[Round], plan: Plan, settings: BoostSettings) -> bool:
    reference, *recent = _scores(rounds[-settings.n_iter_no_change - 1 :], plan)[-1]
    return len(recent) == settings.n_iter_no_change and max(recent) <= reference + settings.tol


def _gather(
    rounds: list[Round], trees: Trees, plan: Plan, table: EncodedTable, strategy: str
) -> Fit:
    if rounds[-1].train_loss > 1.01 * rounds[0].train_loss + 1e-9:
        warn("Boosting diverged: the training loss ended above its start. Lower learning_rate.")
    if len(trees.nodes) == trees.n_trees and rounds[-1].train_loss > 1e-9:
        warn(
            "No tree found a split, so every row gets the same prediction. If the weights are "
            "small, as when they sum to 1, scale them up or lower min_child_weight."
        )
    origin = table.origin(plan.seed, Sampling(False, 1.0, 1.0, plan.class_weights))
    baseline = np.array([tree.values[0, 0] for tree in rounds[0].trees])
    model = Boosted(table.schema, table.target, trees, origin, baseline, plan.loss)
    train, *validation = _scores(rounds, plan)
    curves = {"train_score_": train, "validation_score_": validation[0] if validation else []}
    return Fit(model, strategy, attributes={"n_iter_": model.n_rounds, **curves})
