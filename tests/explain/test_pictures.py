import html
import io
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import dtrees
from dtrees import InputError
from tests.support import forest_for, ignoring_advice, labelled_table, program

pytestmark = ignoring_advice
HOSTILE = '<b>"a\\N" &amp; $\\x$'


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def hostile():
    table = pd.DataFrame({HOSTILE: [HOSTILE, "plain", "plain"] * 20})
    return forest_for("two").fit(table, table[HOSTILE].rename("y"))


def rules_for(column, y):
    tree = dtrees.DecisionTreeClassifier(max_depth=1).fit(pd.DataFrame({"x": column}), y)
    return [line.rpartition(": ")[0] for line in dtrees.export_text(tree).splitlines()]


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (pd.date_range("2024-01-01", periods=5, freq="2D"), ["x <= 2024-01-04", "x > 2024-01-04"]),
        (pd.to_timedelta([1, 2, 4, 5, 6], "h"), ["x <= 0 days 03:00:00", "x > 0 days 03:00:00"]),
        (1.7e9 + np.arange(5), ["x <= 1700000001.5", "x > 1700000001.5"]),
        ([True, True, False, False, False], ["x is False", "x is True"]),
        ([1, None, 3, 4, 5], ["x <= 2 or missing", "x > 2"]),
        ([None, None, 3, 4, 5], ["x is missing", "x is present"]),
        (list("dabce"), ["x not in {a, d}", "x in {a, d}"]),
    ],
)
def test_rules_are_in_the_users_terms(column, expected):
    assert rules_for(column, [1, 1, 0, 0, 0]) == expected


def test_the_rules_of_a_forests_tree_give_its_predictions():
    table = labelled_table("value")[["town", "grade", "y"]].dropna()
    forest = forest_for("value", 1, bootstrap=False).fit(table, "y")
    masks, n_checked = [np.ones(len(table), bool)], 0
    for line in dtrees.export_text(forest).splitlines():
        rule, _, verdict = line.lstrip("| ").partition(": ")
        name, negated, levels = re.match(r"(\w+) (?:is )?(not )?(?:in )?{?([^}]+)", rule).groups()
        holds = table[name].isin(levels.removesuffix(" or missing").split(", ")) != bool(negated)
        masks[line.count("|") + 1 :] = [masks[line.count("|")] & holds]
        if verdict:
            predictions = forest.predict(table[masks[-1]])
            assert predictions == pytest.approx(float(verdict.split(",")[0]), rel=1e-3)
            n_checked += len(predictions)
    assert n_checked == len(table)


def test_markup_stays_text_in_graphviz(hostile):
    source = dtrees.export_graphviz(hostile)
    svg = subprocess.run(
        [program("dot"), "-Tsvg"], input=source, capture_output=True, text=True, check=True
    )
    assert HOSTILE in map(html.unescape, re.findall(r">([^<]*)</text>", svg.stdout))


def test_markup_stays_text_in_a_notebook(hostile):
    page = hostile._repr_mimebundle_()["text/html"]
    assert page == hostile._repr_html_()
    assert HOSTILE not in page
    assert HOSTILE in html.unescape(page)


@pytest.mark.parametrize("name", ["tree", "importances", "confusion"])
def test_markup_stays_text_in_plots(hostile, name):
    ax = plt.subplots()[1]
    assert getattr(dtrees.plot, name)(hostile, ax=ax) is ax
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(picture := io.StringIO(), format="svg")
    assert HOSTILE in html.unescape(picture.getvalue())


def test_charts_show_the_models_figures():
    table = labelled_table()
    forest, tree = forest_for("two").fit(table, "y"), dtrees.DecisionTreeClassifier(random_state=0)
    assert dtrees.plot.oob_curve(forest).lines[0].get_ydata()[-1] == forest.oob_error_
    bars = dtrees.plot.importances(forest).patches
    assert [bar.get_width() for bar in bars] == sorted(forest.feature_importances_)[::-1]
    counts = [int(text.get_text()) for text in dtrees.plot.confusion(forest).texts]
    assert counts == np.ravel(forest.oob_report_["confusion_matrix"]).tolist()
    drawn = dtrees.plot.pruning_path(tree, table, "y").lines[0].get_xdata()
    np.testing.assert_array_equal(drawn, tree.cost_complexity_pruning_path(table, "y").ccp_alphas)


def test_what_cannot_be_drawn_names_the_fix(hostile, monkeypatch):
    with pytest.raises(InputError, match="from 0 to 29"):
        dtrees.plot.tree(hostile, 30)
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"pip install .\.\[plot\]"):
        dtrees.plot.importances(hostile)


def test_a_refusal_says_what_the_model_lacks():
    X, y = [[0], [1]] * 20, [(True, 2.0), (False, 9.0)] * 20
    survival, isolation = dtrees.RandomSurvivalForest(3).fit(X, y), dtrees.IsolationForest(3).fit(X)
    with pytest.raises(InputError, match="Only a classifier has a confusion matrix"):
        dtrees.plot.confusion(survival, X, y)
    with pytest.raises(InputError, match="needs a DecisionTreeClassifier or DecisionTreeRegressor"):
        dtrees.plot.pruning_path(survival, X, y)
    with pytest.raises(InputError, match=r"^IsolationForest gives no survival curves"):
        dtrees.plot.survival(isolation, X)
    with pytest.raises(InputError, match="no out-of-bag metrics"):
        dtrees.plot.oob_curve(isolation)
