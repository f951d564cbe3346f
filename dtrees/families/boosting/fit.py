"""The fit of a booster, stage by stage."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import cast

from dtrees.errors import InputError, warn
from dtrees.families.boosting.choosing import chosen
from dtrees.families.boosting.holdout import (
    ATTRIBUTE,
    KEYS,
    Holdout,
    checksum_of_times,
    of_warm_start,
)
from dtrees.families.boosting.model import Boosted
from dtrees.families.boosting.monitor import Monitor, best_round
from dtrees.families.boosting.record import as_earlier, record_of
from dtrees.families.boosting.rounds import Round, constant_trees
from dtrees.families.boosting.running import run_rounds
from dtrees.families.boosting.settings import (
    BoostSettings,
    Config,
    shaping_parameters,
    warn_of_crowded_sets,
)
from dtrees.families.boosting.statistics import learn, planned_layout, with_statistics
from dtrees.families.boosting.strategy import arrange
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.model.fitted import Fit
from dtrees.model.statistics import Statistics
from dtrees.runtime.runner import Runner
from dtrees.table.source import Source
from dtrees.targets.fill_values import refuse_fill_values
from dtrees.training.checkpoint import Checkpoint
from dtrees.training.encoded import EncodedTable
from dtrees.training.finished import FinishedTrees
from dtrees.training.reading import read_like
from dtrees.training.resuming import check_warm_start, resume
from dtrees.training.weights import with_scaled_weights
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
    """`held_out` is the user's validation table, and `earlier_fit` is for a warm start."""
    earlier = cast(Boosted, earlier_fit.model) if earlier_fit else None
    if earlier:  # its trees may stem from other parameters, so none go to a checkpoint
        settings = replace(as_earlier(settings, cast(Fit, earlier_fit)), checkpoint=None)
    else:
        settings = chosen(settings, table, runner)
    warn_of_crowded_sets(table.schema)
    stops_early = _stops_early(settings, table, bool(held_out))
    share = float(settings.validation_fraction or 0) if stops_early and not held_out else 0.0
    table, checkpoint, config, holdout = _resume(settings, table, share, earlier)
    if earlier:
        kept = _warm_rounds(earlier, config, table)
    else:
        kept = _in_rounds(checkpoint.read((1 + settings.n_estimators) * config.n_scores), config)
    if holdout and earlier_fit:
        holdout = of_warm_start(earlier_fit, holdout)
    tables = [with_scaled_weights(table, config.row_weight)]
    if holdout:
        tables = [holdout.marked_in(tables[0])]
    if held_out:
        tables.append(read_like(table, held_out, runner))
        refuse_fill_values(tables[1].totals.extremes, table.target)
    statistics, tables = _with_statistics(settings, config, tables, earlier)
    config = config.for_columns(settings, statistics, tables[0].schema)
    strategy, config, tables = arrange(settings.strategy, config, tables, runner)
    rounds = run_rounds(config, tables, kept, 1 + settings.n_estimators, strategy, runner)
    monitor = Monitor(settings, config.loss, earlier.n_rounds if earlier else 0, stops_early)
    trees = _collect(rounds, monitor, checkpoint, len(kept), config, settings.n_estimators, runner)
    _warn_of_failure(trees, monitor, config)
    model = _gather(trees, monitor.baseline, config, table, settings.offset_name)
    model = replace(model, statistics=statistics)
    attributes = {"n_iter_": model.n_rounds, **monitor.attributes, **record_of(settings)}
    fit = Fit(model, strategy, attributes=attributes | {ATTRIBUTE: holdout and KEYS.pack(holdout)})
    return _best_rounds(fit) if settings.keep_best else fit


def truncated(fit: Fit, n_rounds: int) -> Fit:
    """The fit as if it had ended after this many rounds."""
    assert isinstance(fit.model, Boosted)
    curves = {name: fit.attributes[name] for name in ("train_score_", "validation_score_")}
    attributes = fit.attributes | {name: curve[: n_rounds + 1] for name, curve in curves.items()}
    attributes["n_iter_"] = n_rounds
    return replace(fit, model=fit.model.first(n_rounds), attributes=attributes)


def _resume(
    settings: BoostSettings, table: EncodedTable, share: float, earlier: Boosted | None
) -> tuple[EncodedTable, Checkpoint, Config, Holdout | None]:
    """Open the checkpoint. Any rounds that it keeps decide the seed and the codes."""
    config = Config.of(settings, table, share)
    times = checksum_of_times(table) if share or settings.sources else None
    parameters = shaping_parameters(settings, config) | {"times": times}
    if settings.sources and settings.checkpoint:
        parameters["numbers"] = table.checksum_of("level_numbers")
    widened = partial(planned_layout, sources=settings.sources, n_scores=config.n_scores)
    resumed, checkpoint = resume(settings, table, parameters, Boosted.leaf_target, earlier, widened)
    if resumed.schema is not table.schema:
        config = Config.of(settings, resumed, share)
    holdout = Holdout(share, checkpoint.seed, times) if share else None
    return resumed, checkpoint, replace(config, seed=checkpoint.seed), holdout


def _with_statistics(
    settings: BoostSettings, config: Config, tables: list[EncodedTable], earlier: Boosted | None
) -> tuple[Statistics, list[EncodedTable]]:
    """The statistics of the training rows, and the tables with their codes."""
    if not settings.sources:
        return Statistics(), tables
    statistics, table = learn(tables[0], config, settings.sources)
    if earlier and not statistics.equals(earlier.statistics):
        raise InputError(
            "warm_start keeps trees that split on statistics of the training rows, and those have "
            "changed with class_weight, early_stopping, groups or order. Set them as before, or "
            "set warm_start=False to start again."
        )
    return statistics, [table, *(with_statistics(one, statistics) for one in tables[1:])]


def _stops_early(settings: BoostSettings, table: EncodedTable, has_validation: bool) -> bool:
    if settings.early_stopping == "auto":
        return has_validation or table.n_rows >= _FEWEST_ROWS_TO_STOP_EARLY
    return bool(settings.early_stopping)


def _collect(
    rounds: Iterator[Round],
    monitor: Monitor,
    checkpoint: Checkpoint,
    n_kept: int,
    config: Config,
    n_rounds: int,
    runner: Runner,
) -> Trees:
    """The trees of the rounds, until the monitor stops the fit. Round 0 is the baseline."""
    finished = FinishedTrees(n_rounds * config.n_scores, lambda steps: None)
    stage = runner.progress.stage("Boosting", n_rounds, grows_trees=True)
    with stage as advance, contextlib.ExitStack() as at_end:
        at_end.callback(checkpoint.flush)  # a callback may end the fit with an error
        for number, one in enumerate(rounds):
            monitor.add(one)
            trees = Trees.join([*one.trees]) if one.trees[1:] else one.trees[0]
            if number >= n_kept:
                checkpoint.add(number * config.n_scores, trees, _CHECKPOINT_SECONDS)
            if number:
                finished.add((number - 1) * config.n_scores, trees)
                advance(1, monitor.status)
            if monitor.should_stop():
                break
    return finished.take()


def _warm_rounds(earlier: Boosted, config: Config, table: EncodedTable) -> list[list[Trees]]:
    loss = config.loss
    fits = earlier.loss.name == loss.name and earlier.loss.parameter == loss.parameter
    check_warm_start(earlier, table, fits, f"loss and {loss.parameter_name or 'classes'}")
    return [constant_trees(earlier.baseline, config), *_in_rounds([(0, earlier.trees)], config)]


def _in_rounds(batches: Iterable[tuple[int, Trees]], config: Config) -> list[list[Trees]]:
    """Regroup batches, each with the index of its first tree, into rounds of single trees."""
    trees, step = list[Trees](), config.n_scores
    for first, batch in batches:
        if first <= len(trees):  # nothing past a torn file is of use
            trees += map(batch.one, range(len(trees) - first, batch.n_trees))
    return [trees[first : first + step] for first in range(0, len(trees), step)]


def _warn_of_failure(trees: Trees, monitor: Monitor, config: Config) -> None:
    if monitor.losses[-1] > 1.01 * monitor.losses[0] + 1e-9:
        warn("Boosting diverged: the training loss ended above its start. Lower learning_rate.")
    if len(trees.nodes) == trees.n_trees and not config.loss.has_value:
        warn(
            "No tree found a split, so every row gets the same prediction. Check that the function "
            "given as loss returns hessians above 0: where they are 0, return 1."
        )
    elif len(trees.nodes) == trees.n_trees and monitor.losses[-1] > 1e-9:
        warn(
            "No tree found a split, so every row gets the same prediction. If the table is small "
            "or a class is rare, lower min_child_weight."
        )


def _gather(
    trees: Trees, baseline: Array, config: Config, table: EncodedTable, offset: str | None
) -> Boosted:
    origin = table.origin(config.seed, Sampling(False, 1.0, 1.0, config.class_weights))
    loss = type(config.loss)(table.target, config.loss.parameter)  # without a user's function
    return Boosted(table.schema, table.target, trees, origin, baseline, loss, offset)


def _best_rounds(fit: Fit) -> Fit:
    if not fit.attributes["validation_score_"]:
        warn(
            "keep_best had only the training rows to watch, on which more rounds nearly always "
            "look better. Set early_stopping=True, or pass " + Wording("X_val.", "--validation.")
        )
    return truncated(fit, best_round(fit.attributes, fit.attributes["n_iter_"]))
