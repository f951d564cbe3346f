"""Compiles the kernels that fits need, by running a small fit of each kind."""

import itertools
import warnings

import dask
import numpy as np
import pandas as pd

import dtrees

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

# Only a table that is larger than the survey's sample needs all of the survey.
long = pd.DataFrame({"double": np.arange(200_000.0) % 7}).assign(single=np.float32(1))
dtrees.RandomForestClassifier(1, verbose=0).fit(long, long["double"] > 3)
