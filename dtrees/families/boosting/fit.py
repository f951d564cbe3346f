"""The fit of a booster, stage by stage."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import cast

from dtrees.errors import warn
from dtrees.families.boosting.holdout import ATTRIBUTE, Holdout, of_warm_start
from dtrees.families.boosting.model import Boosted
from dtrees.families.boosting.places import run_rounds
from dtrees.families.boosting.plan import BoostSettings, Plan
from dtrees.families.boosting.rounds import Round, constant_trees
from dtrees.families.boosting.sharing import arrange
from dtrees.families.boosting.watching import Curves, best_round
from dtrees.io.migrations.from_1 import RELEASED
from dtrees.messages import Wording
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.table.source import Source
from dtrees.targets.fill_values import refuse_fill_values
from dtrees.training.checkpoint import holds_version_1
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.reading import read_like
from dtrees.training.resuming import Journal, check_warm_start, in_codes_to_resume
from dtrees.training.sizing import in_blocks_for_sharding
from dtrees.training.weights import in_rows
from dtrees.tree import Sampling, Trees

_FEWEST_ROWS_TO_STOP_EARLY = 10_001  # as in scikit-learn, for "auto"
_CHECKPOINT_SECONDS = 2.0


def fit_booster(
    table: EncodedTable,
    runner: Runner,
    settings: BoostSettings,
    held_out: Source | None,
    earlier_fit: Fit | None,
) -> Fit:
    """With the trees of an earlier fit on the same rows, it boosts on from them."""
    earlier = cast(Boosted, earlier_fit.model) if earlier_fit else None
    share = settings.validation_fraction if _stops_early(settings, [table]) else 0
    plan = Plan.of(settings, table, 0.0 if held_out else float(share or 0))

    has_stored_trees = functools.partial(_has_stored_trees, settings, plan)
    table = in_codes_to_resume(table, settings, earlier, has_stored_trees)
    if earlier is None:
        _point_to_released_trees(settings, plan, table)
    if earlier is None and plan.row_weight != 1:
        plan = _plan_of_stored_trees(settings, plan, table) or plan
    plan = plan.for_schema(table.schema)
    tables = [in_rows(table, plan.row_weight)]
    tables += [read_like(table, held_out, runner)] if held_out else []
    if held_out:
        refuse_fill_values(tables[-1].totals.extremes, table.target)
    both = replace(table, lengths=[length for one in tables for length in one.lengths])
    strategy, plan = arrange(settings.strategy, plan, both, runner)

    # The trees of a warm start may stem from other parameters, so none are stored.
    stored_in = replace(settings, checkpoint=None) if earlier else settings
    journal, holdout = _open_journal(stored_in, plan, table, earlier)
    plan, is_sharded = replace(plan, seed=journal.seed), strategy == "sharded"
    given = _given_rounds(journal, earlier, plan, table, settings.n_estimators)
    if holdout and earlier_fit:
        holdout = of_warm_start(earlier_fit, plan, tables[0], is_sharded, runner)
    if holdout:
        tables = [holdout.marked_in(tables[0])]
    if is_sharded:
        tables = [in_blocks_for_sharding(one, runner, plan.state_per_row) for one in tables]

    stream = run_rounds(plan, tables, given, 1 + settings.n_estimators, is_sharded, runner)
    n_kept, stops_early = earlier.n_rounds if earlier else 0, _stops_early(settings, tables)
    curves = Curves(settings, plan.loss, n_kept, stops_early)
    trees = _collect(stream, curves, journal, len(given), plan, settings.n_estimators, runner)
    fit = _gather(curves, trees, plan, table, strategy, settings.offset_name)
    fit = replace(fit, attributes=fit.attributes | {ATTRIBUTE: holdout and holdout._asdict()})
    if settings.keep_best and not fit.attributes["validation_score_"]:
        warn(
            "keep_best had only the training rows to watch, on which more rounds nearly always "
            "look better. Set early_stopping=True, or pass " + Wording("X_val.", "--validation.")
        )
    n_best = best_round(fit.attributes, fit.attributes["n_iter_"])
    return truncated(fit, n_best) if settings.keep_best else fit


def truncated(fit: Fit, n_rounds: int) -> Fit:
    """As if it had ended after so many rounds."""
    assert isinstance(fit.model, Boosted)
    curves = {name: fit.attributes[name] for name in ("train_score_", "validation_score_")}
    attributes = fit.attributes | {name: curve[: n_rounds + 1] for name, curve in curves.items()}
    attributes["n_iter_"] = n_rounds
    return replace(fit, model=fit.model.first(n_rounds), attributes=attributes)


def _open_journal(
    settings: BoostSettings, plan: Plan, table: EncodedTable, earlier: Boosted | None
) -> tuple[Journal, Holdout | None]:
    """Also the rows that its rounds hold out, if any."""
    identity = settings.identity(plan)
    if not plan.validation_share:
        return Journal(settings, table, identity, earlier), None
    holdout = Holdout.of(table, plan.validation_share, plan.seed)
    journal = Journal(settings, table, identity | holdout.identity, earlier)
    if not journal.has_trees(Boosted.leaf_target):
        released = Journal(settings, table, identity, earlier)
        if released.has_trees(Boosted.leaf_target):
            journal, holdout = released, holdout.as_released()
    return journal, holdout._replace(seed=journal.seed)


def _plan_of_stored_trees(settings: BoostSettings, plan: Plan, table: EncodedTable) -> Plan | None:
    """Format versions 1 and 2 did not scale light weights, and their rounds go on so."""
    for row_weight in dict.fromkeys([plan.row_weight, 1.0]) if settings.checkpoint else ():
        one = replace(plan, row_weight=row_weight)
        if _open_journal(settings, one, table, None)[0].has_trees(Boosted.leaf_target):
            return one
    return None


def _has_stored_trees(settings: BoostSettings, plan: Plan, table: EncodedTable) -> bool:
    return _plan_of_stored_trees(settings, plan, table) is not None


def _point_to_released_trees(settings: BoostSettings, plan: Plan, table: EncodedTable) -> None:
    """Say how to resume from a checkpoint that only the released rules can use."""
    if not (settings.checkpoint and holds_version_1(settings.checkpoint)):
        return
    old = replace(settings, **RELEASED)  # type: ignore[arg-type]
    old_plan = replace(plan, smoothing=0.0, loss=old.loss_on(table))
    now, before = settings.identity(plan), old.identity(old_plan)
    needed = [f"{name}={RELEASED[name]:g}" for name in RELEASED if name in now.keys() - before]
    if not needed or _has_stored_trees(settings, plan, table):
        return
    has_old_trees = functools.partial(_has_stored_trees, old, old_plan)
    if has_old_trees(in_codes_to_resume(table, old, None, has_old_trees)):
        in_command = " ".join(f"--set {one}" for one in needed)
        warn(
            "The checkpoint holds rounds of this fit that grew by the rules of an earlier release, "
            "so it starts anew. To resume from them, pass "
            + Wording(", ".join(needed), in_command)
            + "."
        )


def _stops_early(settings: BoostSettings, tables: list[EncodedTable]) -> bool:
    if settings.early_stopping == "auto":
        return len(tables) > 1 or tables[0].n_rows >= _FEWEST_ROWS_TO_STOP_EARLY
    return bool(settings.early_stopping)


def _collect(
    stream: Iterator[Round],
    curves: Curves,
    journal: Journal,
    n_given: int,
    plan: Plan,
    n_rounds: int,
    runner: Runner,
) -> Trees:
    """The trees of the rounds, until `curves` end the fit. Round 0 is the baseline."""
    finished = FinishedTrees(n_rounds * plan.n_scores, lambda steps: None)
    stage = runner.progress.stage("Boosting", n_rounds, grows_trees=True)
    with stage as advance, contextlib.ExitStack() as at_end:
        at_end.callback(journal.flush)  # a callback may end the fit with an error
        for number, one in enumerate(stream):
            curves.add(one)
            trees = Trees.join([*one.trees]) if one.trees[1:] else one.trees[0]
            if number >= n_given:
                journal.add(number * plan.n_scores, trees, _CHECKPOINT_SECONDS)
            if number:
                finished.add((number - 1) * plan.n_scores, trees)
                advance(1, curves.status)
            if curves.end_the_fit():
                break
    return finished.take()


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


def _gather(
    curves: Curves, trees: Trees, plan: Plan, table: EncodedTable, strategy: str, offset: str | None
) -> Fit:
    if curves.losses[-1] > 1.01 * curves.losses[0] + 1e-9:
        warn("Boosting diverged: the training loss ended above its start. Lower learning_rate.")
    if len(trees.nodes) == trees.n_trees and not plan.loss.has_value:
        warn(
            "No tree found a split, so every row gets the same prediction. Check that the function "
            "given as loss returns hessians above 0: where they are 0, return 1."
        )
    elif len(trees.nodes) == trees.n_trees and curves.losses[-1] > 1e-9:
        warn(
            "No tree found a split, so every row gets the same prediction. If the table is small "
            "or a class is rare, lower min_child_weight."
        )
    origin = table.origin(plan.seed, Sampling(False, 1.0, 1.0, plan.class_weights))
    loss = type(plan.loss)(table.target, plan.loss.parameter)  # without a user's function
    model = Boosted(table.schema, table.target, trees, origin, curves.baseline, loss, offset)
    return Fit(model, strategy, attributes={"n_iter_": model.n_rounds, **curves.attributes})
