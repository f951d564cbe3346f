"""Fits with light weights, as format version 2 stored them before such weights were scaled.

To record them, run this file with the code of commit 54940bf first on PYTHONPATH.
"""

from pathlib import Path

import numpy as np

import dtrees

FOLDER = Path(__file__).parent / "stored" / "v2-light"
ROWS = np.arange(400)
X = np.column_stack([ROWS % 13, ROWS * 7 % 31])
Y = (X.sum(axis=1) + ROWS * ROWS % 11 > 25).astype(int)
N_STORED, N_FINAL = 2, 3
_BY_CLASS = {"class_weight": {0: 0.1, 1: 0.9}}
MODELS = {
    "booster": (dtrees.GradientBoostingClassifier, _BY_CLASS, None),
    "stopping": (dtrees.GradientBoostingRegressor, {"early_stopping": True}, np.full(400, 0.5)),
    "classifier": (dtrees.RandomForestClassifier, _BY_CLASS | {"max_samples": 0.5}, None),
    "regressor": (dtrees.RandomForestRegressor, {"max_samples": 0.5}, np.full(400, 0.5)),
}
FORESTS = ["classifier", "regressor"]


def fit(name, n_estimators, earlier=None, **changes):
    family, parameters, weights = MODELS[name]
    model = family(max_depth=3, random_state=0, **parameters) if earlier is None else earlier
    changes |= {"oob_score": False} if name in FORESTS else {}
    return model.set_params(n_estimators=n_estimators, **changes).fit(X, Y, weights)


def outputs(model):
    return getattr(model, "predict_proba", model.predict)(X[:40])


if __name__ == "__main__":
    FOLDER.mkdir()
    for name in MODELS:
        fit(name, N_STORED, checkpoint=FOLDER / "checkpoints")
        fit(name, N_STORED).save(FOLDER / f"{name}.dtrees")
    for name in FORESTS:
        fit(name, N_STORED, store=FOLDER / name)
    np.savez(FOLDER / "outputs.npz", **{name: outputs(fit(name, N_FINAL)) for name in MODELS})
