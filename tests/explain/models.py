"""A small model of every family, on every kind of column."""

import functools
import warnings

import dtrees
from tests.support import booster_for, forest_for, labelled_table

MODELS = {
    "forest of two": ("two", forest_for("two", 3, max_depth=7)),
    "voting forest": ("many", forest_for("many", 3, max_depth=5, voting="hard")),
    "forest of stumps": ("value", forest_for("value", 3, min_impurity_decrease=1e9)),
    "extra trees": ("value", dtrees.ExtraTreesRegressor(3, max_depth=7, random_state=0)),
    "single tree": ("many", dtrees.DecisionTreeClassifier(max_depth=7, random_state=0)),
    "id3": ("many", dtrees.ID3Classifier(max_depth=2)),
    "chaid": ("value", dtrees.CHAIDRegressor(min_samples_leaf=10, min_samples_split=20)),
    "booster of two": ("two", booster_for("two", 4)),
    "booster of many": ("many", booster_for("many", 2, max_depth=4)),
    "poisson booster": ("many", booster_for("poisson", 4)),
}


@functools.cache
def fitted(name):
    target, model = MODELS[name]
    with warnings.catch_warnings(action="ignore"):
        return model.fit(labelled_table(target), "y")
