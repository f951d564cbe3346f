"""The tables on which MARS is compared with `earth`. They have no gaps, which `earth` refuses."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_diabetes, make_friedman1, make_friedman2, make_friedman3

DATA = Path(os.environ.get("DTREES_DATA", Path(__file__).parents[3] / "shared" / "data"))
RECORD = Path(__file__).with_name("earth.json")


def _framed(X, y):
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def _shops():
    random, n_rows = np.random.RandomState(0), 3000
    town, size = random.randint(8, size=n_rows), random.lognormal(size=n_rows)
    kind, age = random.choice(["kiosk", "mall", "street"], n_rows), random.randint(30, size=n_rows)
    y = town % 3 + np.log(size) * (1 + (kind == "mall")) + np.abs(age - 12) / 6
    table = pd.DataFrame({"town": [f"t{one}" for one in town], "kind": kind, "size": size})
    return table.assign(age=age, y=y + random.normal(scale=0.5, size=n_rows))


def _steps():
    random = np.random.RandomState(0)
    X = random.randint(5, size=(2000, 6))
    y = np.abs(X[:, 0] - 2) + (X[:, 1] > 2) * X[:, 2] + X[:, 3] / 2
    return _framed(X, y + random.normal(size=len(y)))


def _california():
    table = pd.read_csv(DATA / "california-housing.csv").dropna()
    return table.rename(columns={"median_house_value": "y"})


TABLES = {
    "friedman1": lambda: _framed(*make_friedman1(3000, noise=1.0, random_state=0)),
    "friedman2": lambda: _framed(*make_friedman2(2000, noise=100.0, random_state=0)),
    "friedman3": lambda: _framed(*make_friedman3(2000, noise=0.1, random_state=0)),
    "shops": _shops,
    "steps": _steps,
    "diabetes": lambda: _framed(*load_diabetes(return_X_y=True)),
    "california": _california,
}


def halves(name):
    """The even rows to learn from, and the odd ones to score on. The target is `y`."""
    table = TABLES[name]()
    return table[::2], table[1::2]
