"""A study with known effects."""

import numpy as np
import pandas as pd

import dtrees


def experiment(n_rows, seed=0, effect=None):
    """The young gain 2, and Ely 1 more. The rich are treated more often, and do better anyway."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.random((n_rows, 3)), columns=["age", "income", "noise"])
    table["town"] = random.choice(["Ayr", "Ely", "Rye"], n_rows)
    effects = 2.0 * (table["age"] < 0.5) + (table["town"] == "Ely") if effect is None else effect
    table["w"] = random.random(n_rows) < 0.2 + 0.6 * table["income"]
    table["y"] = 4 * table["income"] + effects * table["w"] + random.normal(size=n_rows)
    return table.assign(noise=table["noise"].mask(table["noise"] < 0.1)), np.asarray(effects)


(TRAIN, TRUTH), (NEW, NEW_TRUTH) = experiment(4000), experiment(3000, 1)


def forest(n_estimators=200, **parameters):
    return dtrees.CausalForest(n_estimators, **{"random_state": 0} | parameters)
