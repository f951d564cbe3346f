"""The fit of a survival forest: a forest's, with log-rank weights and a curve in each leaf."""

from dataclasses import replace
from typing import cast

from dtrees.families.forest.building import ForestSettings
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
    fit = fit_forest(table, runner, settings, earlier, cast(Survival, table.target).hazards)
    return replace(fit, model=SurvivalForest.of(fit.model))
