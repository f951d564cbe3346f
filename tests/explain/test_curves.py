import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import dtrees
from dtrees import InputError, plot
from tests.support import booster_for, cut_at, forest_for, labelled_table

TABLE, OTHERS = labelled_table("two", 2000), labelled_table("two", 2000, seed=1)
FOREST = forest_for("two", 60, max_depth=2).fit(TABLE, "y")


def points(draw, *arguments, **more):
    return draw(*arguments, ax=Figure(), **more).lines[0].get_xydata().T


def test_curves_are_those_of_the_rows_predictions(tmp_path):
    FOREST.save(tmp_path / "model")
    out_of_bag = (dtrees.load(tmp_path / "model"),), TABLE, FOREST.oob_decision_function_
    held_out = (FOREST, cut_at(OTHERS, [700]), "y"), OTHERS, FOREST.predict_proba(OTHERS)
    for given, table, chances in (out_of_bag, held_out):
        y, chances = (table["y"] == "yes").to_numpy(), chances[:, 1]
        false, true = points(plot.roc, *given)
        assert np.trapezoid(true, false) == pytest.approx(metrics.roc_auc_score(y, chances), 1e-3)
        recall, precision = points(plot.precision_recall, *given)
        expected = metrics.average_precision_score(y, chances)
        assert np.diff(recall) @ precision[1:] == pytest.approx(expected, abs=5e-3)
        tenths = pd.DataFrame({"p": chances, "y": y}).groupby(pd.qcut(-chances, 10), observed=True)
        np.testing.assert_allclose(points(plot.calibration, *given), tenths.mean().T, atol=0.03)
        shares, lifts = points(plot.lift, *given)
        expected = y[np.argsort(-chances)[:1000]].mean() / y.mean()
        assert np.interp(0.5, shares, lifts) == pytest.approx(expected, abs=0.01)


def test_values_have_calibration_and_lift_alone():
    table = labelled_table("many")
    model = booster_for("poisson", 40).fit(table, "y")
    pairs = pd.DataFrame({"predicted": model.predict(table), "y": table["y"]})
    tenths = pairs.groupby(pd.qcut(-pairs["predicted"], 10), observed=True).mean()
    np.testing.assert_allclose(points(plot.calibration, model, table, "y"), tenths.T, atol=0.06)
    assert points(plot.lift, model, table, "y", sample_weight="noise")[1, -1] == pytest.approx(1)
    with pytest.raises(InputError, match="no such curve"):
        plot.roc(model, table, "y")
    with pytest.raises(InputError, match="Pass held-out X and y"):
        plot.lift(model)


@pytest.mark.parametrize("target", ["two", "many", "poisson"])
def test_shap_values_come_named_drawn_and_as_an_explanation(target):
    table = labelled_table({"poisson": "many"}.get(target, target))
    model = booster_for(target).fit(table, "y")
    frame = dtrees.shap_values(model, table[5:25], as_frame=True)
    lazy = dtrees.shap_values(model, cut_at(table[5:25], [3])).compute()
    pd.testing.assert_frame_equal(frame, lazy, check_column_type=False)
    told = dtrees.explanation(model, table[5:25])
    totals = told.values.sum(axis=1) + told.base_values
    sign = -1 if target == "two" else 1  # "no" is the rarer class here, and so the positive one
    np.testing.assert_allclose(totals, sign * model.decision_function(table[5:25]), atol=1e-12)
    ax = plot.shap(model, table, ax=Figure())
    assert {label.get_text() for label in ax.get_yticklabels()[:2]} == {"size", "town"}


def test_partial_dependence_takes_a_pair():
    means = dtrees.partial_dependence(FOREST, TABLE, ("town", "count"), n_points=4)
    (town, count), mean = means.index[6], means["proba_yes"].iloc[6]
    expected = FOREST.predict_proba(TABLE.assign(town=town, count=count))[:, 1].mean()
    assert mean == pytest.approx(expected)
    assert plot.partial_dependence(means, ax=Figure()).images[0].get_array()[2, 1] == mean
