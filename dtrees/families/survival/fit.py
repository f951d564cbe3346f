"""The fit of a survival forest: a forest's, with log-rank weights and a curve in each leaf."""

from dataclasses import replace
from typing import cast

from dtrees.families.forest.building import ForestSettings, make_builder
from dtrees.families.forest.fit import fit_forest
from dtrees.families.survival.model import SurvivalForest
from dtrees.families.survival.target import Survival
from dtrees.model.ensemble import Ensemble
from dtrees.model.fitted import Fit
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable


def fit_survival(
    table: EncodedTable, runner: Runner, settings: ForestSettings, earlier: Ensemble | None
) -> Fit:
    exact = make_builder(replace(settings, is_exact=True), table)
    builder = replace(exact, refit=cast(Survival, table.target).hazards)
    fit = fit_forest(table, runner, settings, earlier, builder)
    return replace(fit, model=SurvivalForest.of(fit.model))
