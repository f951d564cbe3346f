"""Calibration, thresholds and intervals beside their peers, and their time on a cluster.

Run `make bench-decisions`, with `ARGS=calibration`, `thresholds`, `intervals` or `scale` for one.
"""

import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LinearRegression
from sklearn.metrics import log_loss, make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV, train_test_split

import dtrees
from benchmarks.measuring import print_header, print_machine, print_row, seconds
from benchmarks.real_tables import TABLES

RARE_EVENTS = "lending", "amazon", "churn", "attrition", "airline"
MANY_CLASSES = "hpc", "cover"
AMOUNTS = "ames", "diamonds", "wages", "california", "schools", "concrete"
COSTS = {"false_negative": 10, "false_positive": 1}


def with_rare_ones(y: np.ndarray, *others: np.ndarray) -> list[np.ndarray]:
    return [1 - one if y.max() == 1 and y.mean() > 0.5 else one for one in (y, *others)]


def calibration() -> None:
    print_header("Log loss", "Forest", "`calibrate`", "Sigmoid", "Isotonic", "Over the better")
    for name in RARE_EVENTS + MANY_CLASSES:
        losses = []
        for X, y, X_new, y_new in TABLES[name].splits():
            forest = dtrees.RandomForestClassifier(random_state=0)
            peers = [CalibratedClassifierCV(forest, method=way) for way in ("sigmoid", "isotonic")]
            chances = [forest.fit(X, y).predict_proba(X_new)]
            chances += [forest.calibrate(X, y).predict_proba(X_new)]
            chances += [peer.fit(X, y).predict_proba(X_new) for peer in peers]
            losses.append([log_loss(y_new, one) for one in chances])
        means = np.mean(losses, axis=0)
        print_row([name, *(f"{one:.4f}" for one in means), f"{means[1] / means[2:].min():.3f}"])


def costs_of(y: np.ndarray, predictions: np.ndarray) -> np.ndarray:
    return np.where(y == 1, COSTS["false_negative"], COSTS["false_positive"]) * (y != predictions)


def thresholds() -> None:
    print_header("Cost a row", "Likelier class", "`choose_threshold`", "Peer", "Difference")
    scorer = make_scorer(lambda y, predictions: -costs_of(y, predictions).mean())
    for name in RARE_EVENTS:
        costs = []
        for X, y, X_new, y_new in TABLES[name].splits():
            y, y_new = with_rare_ones(y, y_new)
            forest = dtrees.RandomForestClassifier(random_state=0)
            peer = TunedThresholdClassifierCV(clone(forest), scoring=scorer, random_state=0)
            predictions = [forest.fit(X, y).predict(X_new)]
            predictions += [forest.choose_threshold(X, y, costs=COSTS).predict(X_new)]
            predictions += [peer.fit(X, y).predict(X_new)]
            costs.append([costs_of(y_new, one) for one in predictions])
        each = np.hstack(costs)
        more = each[1] - each[2]
        difference = f"{more.mean():+.4f} ± {more.std() / np.sqrt(len(more)):.4f}"
        print_row([name, *(f"{one:.4f}" for one in each.mean(axis=1)), difference])


def _intervals_of(model, X, y, X_new) -> list[np.ndarray]:
    """Ours and MAPIE's. Both calibrate on a quarter of the rows, but our forest out of bag."""
    from mapie.regression import SplitConformalRegressor

    X_fit, X_apart, y_fit, y_apart = train_test_split(X, y, random_state=0)
    # MAPIE tries a model on a row of zeros, which is no text. So it gets the predictions alone.
    apart, new = (model.fit(X_fit, y_fit).predict(X_apart)[:, None], model.predict(X_new)[:, None])
    peer = SplitConformalRegressor(LinearRegression().fit(apart, apart[:, 0]), 0.9, prefit=True)
    theirs = peer.conformalize(apart, y_apart).predict_interval(new)[1][:, :, 0]
    if isinstance(model, dtrees.RandomForestRegressor):
        return [model.fit(X, y).calibrate(X, y).predict_interval(X_new), theirs]
    return [model.calibrate(X_apart, y_apart).predict_interval(X_new), theirs]


def intervals() -> None:
    print_header("90% intervals", "Model", "Coverage", "MAPIE's", "Width over MAPIE's")
    for name in AMOUNTS:
        for kind in dtrees.RandomForestRegressor, dtrees.GradientBoostingRegressor:
            found = [
                (np.array(_intervals_of(kind(random_state=0), X, y, X_new)), y_new)
                for X, y, X_new, y_new in TABLES[name].splits()
            ]
            low, high = np.hstack([bounds for bounds, _ in found]).transpose(2, 0, 1)
            y = np.concatenate([y_new for _, y_new in found])
            covered, (ours, theirs) = ((low <= y) & (y <= high)).mean(1), (high - low).mean(1)
            print_row([name, kind.__name__, *(f"{x:.1%}" for x in covered), f"{ours / theirs:.2f}"])


def _piece(number: int, n_rows: int = 250_000) -> pd.DataFrame:
    random = np.random.default_rng(number)
    table = pd.DataFrame(random.normal(size=(n_rows, 12))).add_prefix("x")
    signal = table["x0"] + table["x1"] * table["x2"]
    return table.assign(
        shop=pd.Categorical.from_codes(random.integers(20, size=n_rows), [*"abcdefghijklmnopqrst"]),
        day=pd.Timestamp("2025-01-01") + pd.to_timedelta(random.integers(365, size=n_rows), "D"),
        amount=signal + random.normal(size=n_rows) * np.exp(table["x3"] / 2),
        is_bad=random.logistic(size=n_rows) < signal - 4,
    )


def scale(n_pieces: int = 40) -> None:
    import dask.dataframe as dd
    from distributed import Client

    client = Client(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )
    with tempfile.TemporaryDirectory() as folder, client:
        dd.from_map(_piece, range(n_pieces)).to_parquet(folder)
        rows = dd.read_parquet(folder)
        print_header(f"{len(rows):,} rows", "Step", "Seconds", "In predictions")
        for target, task in ("is_bad", "Classifier"), ("amount", "Regressor"):
            ignored = {"ignore": ["day", "amount" if target == "is_bad" else "is_bad"]}
            forest = getattr(dtrees, "RandomForest" + task)(20, max_depth=12, **ignored)
            booster = getattr(dtrees, "GradientBoosting" + task)(100, **ignored)
            _time_steps(forest.fit(rows, target), rows, target)
            _time_steps(booster.fit(_piece(n_pieces), target), rows, target)
        model = dtrees.RandomForestRegressor(10, max_depth=8, **ignored)
        spans = {"cv": 3, "order": "day", "gap": "7D", "window": "60D"}
        steps = {
            "`cross_validate`": lambda: dtrees.cross_validate(model, rows, target, **spans),
            "`cross_val_predict`": lambda: (
                dtrees.cross_val_predict(model, rows, target, **spans).mean().compute()
            ),
        }
        for name, step in steps.items():
            print_row(["Backtest of 3 fits", name, f"{seconds(step):.1f}", ""])


def _time_steps(model, rows, target: str) -> None:
    steps = {"`predict`": lambda: model.predict(rows).mean().compute()}
    steps["`drift`"] = lambda: dtrees.drift(model, rows)
    steps["`evaluate(by=)`"] = lambda: dtrees.evaluate(model, rows, target, by="shop")
    steps["`calibrate`"] = lambda: model.calibrate(rows, target)
    if target == "is_bad":
        steps["`choose_threshold`"] = lambda: model.choose_threshold(rows, target, costs=COSTS)
    else:
        steps["`predict_interval`"] = lambda: model.predict_interval(rows).mean().compute()
    times = {name: min(seconds(step), seconds(step)) for name, step in steps.items()}
    for name, time in times.items():
        print_row([type(model).__name__, name, f"{time:.1f}", f"{time / times['`predict`']:.1f}"])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print_machine("dask-dtrees", "scikit-learn", "mapie")
    for part in (calibration, thresholds, intervals, scale):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
            print()
