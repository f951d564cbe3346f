"""Stored calibrations, thresholds, intervals and causal forests open whole."""

import numpy as np
import pandas as pd

import dtrees
from tests.io.recording import STORED

FOLDER = STORED / "v4-decisions"


def outputs_on(rows):
    names = "classifier", "regressor", "claims", "causal"
    classifier, regressor, claims, causal = (dtrees.load(FOLDER / f"{one}.dtrees") for one in names)
    return {
        "probabilities": classifier.predict_proba(rows),
        "decisions": classifier.predict(rows),
        "drift": dtrees.drift(classifier, rows).select_dtypes("number").to_numpy(),
        "intervals": regressor.predict_interval(rows),
        "intervals_from_zero": claims.predict_interval(rows, 0.5),
        "effects": causal.predict_interval(rows),
        "average": np.array([*causal.average_effect_.values()]),
    }


def test_they_give_what_they_gave():
    expected = np.load(FOLDER / "outputs.npz")
    for name, found in outputs_on(pd.read_parquet(FOLDER / "rows.parquet")).items():
        np.testing.assert_allclose(found, expected[name], 1e-12, err_msg=name)
