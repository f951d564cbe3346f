"""Compiles the kernels that fits and predictions need, by running a small fit of each kind."""

import itertools
import warnings

import dask
import numpy as np
import pandas as pd
import scipy.sparse

import dtrees
from dtrees.targets.losses.catalogue import losses_by_name

N_ROWS = 400
random = np.random.default_rng(0)
table = pd.DataFrame(
    {
        "double": random.random(N_ROWS),
        "single": random.random(N_ROWS, np.float32),
        "level": random.choice(list("abcd"), N_ROWS),
    }
)
# The grower is compiled for each width of codes, with and without sets of levels.
families = ["RandomForest", "DecisionTree", "GradientBoosting"]
kinds = itertools.product(families, ["Classifier", "Regressor"], [255, 1000])

warnings.simplefilter("ignore")
dask.config.set({"dtrees.subtree-rows": 100})
for family, task, max_bins in kinds:
    model = getattr(dtrees, family + task)(strategy="sharded", max_bins=max_bins, verbose=0)
    model.set_params(**{"ccp_alpha": "cv"} if family == "DecisionTree" else {"n_estimators": 2})
    if family == "GradientBoosting":
        model.set_params(subsample=0.9, **{"loss": "absolute_error"} if task == "Regressor" else {})
    target = random.integers(3, size=N_ROWS)
    dtrees.evaluate(model.fit(table, target), table, target)

# Each loss has kernels of its own, and so has a booster's search when no column has levels.
numbers, flags = table[["double", "single"]], random.integers(2, size=N_ROWS)
dtrees.GradientBoostingClassifier(n_estimators=2, verbose=0).fit(numbers, flags)
for loss in losses_by_name("regression"):
    booster = dtrees.GradientBoostingRegressor(n_estimators=2, loss=loss, verbose=0)
    booster.set_params(quantile=0.8 if loss == "quantile" else None).fit(table, flags + 1)
booster.set_params(loss=lambda y, raw: (raw - y, 1.0), quantile=None)
dtrees.cross_validate(booster, table, flags, 2)

# A model with few cuts encodes new rows by those alone.
for max_bins, name in itertools.product([255, 1000], numbers):
    stump = dtrees.DecisionTreeClassifier(max_depth=1, max_bins=max_bins, verbose=0)
    stump.fit(table[[name]], flags).predict(table[[name]])

for family in ("ID3", "C45", "CHAID", "ConditionalTree", "MARS"):
    for task, max_bins in itertools.product(["Classifier", "Regressor"], [255, 1000]):
        if kind := getattr(dtrees, family + task, None):
            model = kind(strategy="sharded", max_bins=max_bins, verbose=0)
            for target in (table["double"] > 0.5, (table["double"] * 3).astype(int)):
                dtrees.evaluate(model.fit(table, target), table, target)
            model.set_params(strategy="replicated").fit(table, target)  # a top may leave no subtree

forest = dtrees.RandomForestRegressor(2, keep_quantiles=True, verbose=0)
forest.fit(table, flags).predict_quantiles(table, [0.5])

# Several targets, and sparse rows, each have a grower of their own.
pairs = np.column_stack([flags, table["double"]])
dtrees.RandomForestRegressor(2, strategy="sharded", verbose=0).fit(table, pairs).score(table, pairs)
dtrees.RandomSurvivalForest(2, verbose=0).fit(table, pairs).predict_survival(table)
dtrees.IsolationForest(2, verbose=0).fit(table).predict(pd.concat([table] * 100))
words = scipy.sparse.csr_array(random.random((N_ROWS, 300)) > 0.9, dtype=float)
for kind in (dtrees.RandomForestClassifier, dtrees.GradientBoostingClassifier):
    kind(2, strategy="sharded", verbose=0).fit(words, flags).predict(words)

# Only a table that is larger than the survey's sample needs all of the survey.
long = pd.DataFrame({"double": np.arange(200_000.0) % 7}).assign(single=np.float32(1))
dtrees.RandomForestClassifier(1, verbose=0).fit(long, long["double"] > 3)
