"""The fit of a causal forest, stage by stage."""

import math
from dataclasses import replace
from typing import Any, cast

import numpy as np

from dtrees.families.causal.centring import Centred, centre
from dtrees.families.causal.honesty import HALF_SAMPLES, Honesty
from dtrees.families.causal.model import EffectForest
from dtrees.families.causal.overlap import Bounds
from dtrees.families.causal.scores import Rows, Scored, reports_of
from dtrees.families.causal.target import Effect, Moments
from dtrees.families.forest.building import ForestSettings, make_builder
from dtrees.families.forest.fit import grow_trees
from dtrees.families.forest.out_of_bag import votes_by_run, voting_calls
from dtrees.kernels import Array
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.model.scorer import Scorer
from dtrees.runtime.runner import Runner
from dtrees.targets.values import Values
from dtrees.training.encoded import EncodedTable
from dtrees.training.settings import ROOM_FOR_A_SUM, count_rows, power_of_two_within
from dtrees.tree import Builder


def fit_causal(
    table: EncodedTable, runner: Runner, settings: ForestSettings, earlier: Ensemble | None
) -> Fit:
    effect, centred = cast(Effect, table.target), centre(table, runner, settings.strategy)
    builder = _builder(settings, centred)
    if earlier is not None:  # whose own bags are known by their half-samples alone
        earlier = replace(earlier, origin=replace(earlier.origin, sampling=builder.sampling))
    grown = grow_trees(builder, replace(centred.table, target=Moments()), settings, runner, earlier)
    builder, rows, strategy, finished = grown
    bundles = finished.bundles(runner) if rows.runner is not runner.local else None
    origin, zeros = table.origin(builder.seed, HALF_SAMPLES), np.zeros(Moments.n_outputs)
    model = EffectForest(rows.schema, effect, finished.take(runner.local.n_threads), origin, zeros)

    bounds = Bounds.of(centred, effect)
    calls = voting_calls(model.voter(), rows, bundles or [model.trees], model.is_stored)
    pieces = rows.runner.keep([(_scored, bounds, *call) for call in calls])
    [report] = reports_of(Rows(pieces, rows.n_rows, 1, bounds, True, rows.runner)).values()
    return Fit(model, strategy, report, _by_row(pieces) if table.was_in_memory else None)


def _builder(settings: ForestSettings, centred: Centred) -> Builder:
    """A leaf has on average `min_samples_leaf` rows on the rarer side of the treatment."""
    table = replace(centred.table, target=Values(), totals=centred.of_outcome)
    n_rows, honesty = table.totals.n_rows, Honesty.of(table, settings.max_samples or 0.5)
    leaf_rows = math.ceil(count_rows(settings.min_samples_leaf, n_rows) / centred.rarer_side)
    builder = make_builder(replace(settings, min_samples_leaf=leaf_rows, max_samples=None), table)
    weight = 2 * n_rows * (builder.sampling.unit + 1)
    scale = power_of_two_within(ROOM_FOR_A_SUM / weight / honesty.farthest)
    return replace(builder, rules=builder.rules._replace(centre=0.0, scale=scale), refit=honesty)


def _scored(bounds: Bounds, scorer: Scorer, *voting: Any) -> list[Scored]:
    votes = votes_by_run(scorer, *voting)
    return [Scored.of(run, scorer.outputs(own)[:, 0], bounds) for run, own in votes]


def _by_row(pieces: list[list[Scored]]) -> Array:
    ordered = sorted((one for piece in pieces for one in piece), key=lambda x: x.rows.first_row)
    return np.concatenate([one.effects for one in ordered])[:, None]
