"""The classic trees against their papers, and against the recorded answers of the originals."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dtrees
from tests.references.tree_tables import VALUES, fingerprint, table_named
from tests.support import ignoring_advice

pytestmark = [ignoring_advice, pytest.mark.usefixtures("public_data")]
ANSWERS = json.loads((Path(__file__).parents[2] / "references" / "trees.json").read_text())
WEATHER = pd.DataFrame(  # Quinlan (1986), table 1
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rain"}[one] for one in "ssorrrossrsoor"],
        "temperature": [{"h": "hot", "m": "mild", "c": "cool"}[one] for one in "hhhmcccmcmmmhm"],
        "humidity": [{"h": "high", "n": "normal"}[one] for one in "hhhhnnnhnnnhnh"],
        "windy": [one == "t" for one in "ftfffttfffttft"],
        "class": list("NNPPPNPNPPPPPN"),
    }
)


def test_id3_gives_quinlans_tree_and_gains():
    model = dtrees.ID3Classifier().fit(WEATHER, "class")
    assert dtrees.export_text(model).splitlines() == [
        "outlook is overcast: P (100%), from 4 rows",
        "outlook is rain",
        "|   windy is False: P (100%), from 3 rows",
        "|   windy is True: N (100%), from 2 rows",
        "outlook is sunny",
        "|   humidity is high: N (100%), from 3 rows",
        "|   humidity is normal: P (100%), from 2 rows",
    ]
    assert (model.get_depth(), model.get_n_leaves()) == (2, 5)
    gains = {"outlook": 0.246, "temperature": 0.029, "humidity": 0.151, "windy": 0.048}
    for name, gain in gains.items():
        root = dtrees.to_frame(model.fit(WEATHER[[name, "class"]], "class")).iloc[0]
        assert (root["impurity"], root["gain"]) == pytest.approx((0.940, gain), abs=1e-3)


@pytest.mark.parametrize("name", ANSWERS["j48"])
def test_c45_is_j48(name):
    table = table_named(name)
    nodes = dtrees.to_frame(model := dtrees.C45Classifier().fit(table, "y"))
    sizes = sorted(nodes.loc[nodes["feature"].isna(), "rows"].astype(int))
    assert ANSWERS["j48"][name] == {
        "root": nodes["feature"][0],
        "leaves": " ".join(map(str, sizes)),
        "errors": (model.predict(table) != table["y"]).sum(),
    }


def test_less_confidence_prunes_more():
    models = [dtrees.C45Classifier(confidence=one) for one in (0.01, 0.25, 0.5, None)]
    n_leaves = [model.fit(table_named("adult"), "y").get_n_leaves() for model in models]
    assert n_leaves == sorted(set(n_leaves))


@pytest.mark.parametrize("name", ANSWERS["ctree"])
def test_conditional_trees_are_ctree(name):
    family = dtrees.ConditionalTreeRegressor if name in VALUES else dtrees.ConditionalTreeClassifier
    model, answer = family().fit(table_named(name), "y"), ANSWERS["ctree"][name]
    assert model.get_n_leaves() == answer["n_leaves"]
    assert fingerprint(model.apply(table_named(name))) == answer["parts"]
    if name != "levels":  # where ctree ranks two tiny p-values by their statistics
        assert dtrees.to_frame(model)["p_value"][0] == pytest.approx(answer["p"], rel=1e-8, abs=0)


@pytest.mark.parametrize("n_classes", [0, 2, 5])
def test_conditional_trees_take_many_levels(n_classes):
    level = np.random.default_rng(0).integers(300, size=6000)
    y, X = level * 7 % (n_classes or 3), pd.DataFrame({"level": level.astype(str)})
    family = dtrees.ConditionalTreeClassifier if n_classes else dtrees.ConditionalTreeRegressor
    model = family().fit(X, y)
    assert (model.score(X, y), model.get_n_leaves()) == (pytest.approx(1), n_classes or 3)


@pytest.mark.slow
def test_noise_splits_at_the_stated_rate_and_favours_no_column():
    random, n_trials, n_splits, n_many = np.random.default_rng(0), 600, 0, 0
    model = dtrees.ConditionalTreeRegressor(alpha=1, max_depth=1, categorical_features=[0, 1])
    for _ in range(n_trials):
        model.fit(random.integers([2, 25], size=(400, 2)), random.normal(size=400))
        root = dtrees.to_frame(model).iloc[0]
        n_splits, n_many = n_splits + (root["p_value"] < 0.05), n_many + (root["feature"] == "x1")
    for count, chance in ((n_splits, 0.05), (n_many, 0.5)):
        assert abs(count - n_trials * chance) < 3 * np.sqrt(n_trials * chance * (1 - chance))
