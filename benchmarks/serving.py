"""The time to predict one record, beside LightGBM and onnxruntime. Run `make bench-serving`."""

import timeit

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd

import dtrees
from benchmarks.measuring import print_header, print_machine, print_row

_CALLS, _TURNS = 300, 7


def table(n_texts: int) -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(0)
    numbers = random.normal(size=(20_000, 20))
    rows = pd.DataFrame(numbers).add_prefix("x")
    for name in rows.columns[:n_texts]:
        rows[name] = pd.Categorical("level " + (rows[name] * 3).round().astype(int).astype(str))
    return rows, np.sin(numbers).sum(axis=1) + random.normal(size=len(rows)) > 0


def calls(n_texts: int) -> dict:
    X, y = table(n_texts)
    ours = dtrees.GradientBoostingClassifier(100, max_leaf_nodes=31, max_depth=None).fit(X, y)
    peer = lightgbm.LGBMClassifier(n_estimators=100, num_leaves=31, verbose=-1).fit(X, y)
    session = onnxruntime.InferenceSession(dtrees.to_onnx(ours, raw=True).SerializeToString())
    [record] = (row := X[:1]).to_dict("records")

    def in_onnx():
        inputs = {x: np.array([y], object if type(y) is str else float) for x, y in record.items()}
        return session.run(None, inputs)[0]

    np.testing.assert_allclose(in_onnx(), ours.predict_proba(record))
    return {
        "LightGBM's `predict_proba`, a DataFrame": lambda: peer.predict_proba(row),
        "LightGBM's `Booster.predict`, a DataFrame": lambda: peer.booster_.predict(row),
        "dtrees, a dict": lambda: ours.predict_proba(record),
        "dtrees, a DataFrame": lambda: ours.predict_proba(row),
        "onnxruntime on our raw export, a dict": in_onnx,
    }


if __name__ == "__main__":
    print_machine("dask-dtrees", "lightgbm", "onnxruntime")
    best: dict[str, list[float]] = {}
    for n_texts in (0, 5):
        sides = calls(n_texts)
        turns = [
            [timeit.timeit(call, number=_CALLS) for call in sides.values()] for _ in range(_TURNS)
        ]
        for name, time in zip(sides, np.min(turns, axis=0), strict=True):
            best.setdefault(name, []).append(time / _CALLS * 1e6)
    print_header("Microseconds", "20 numbers", "15 numbers and 5 categories")
    for name, times in best.items():
        print_row([name, *(f"{time:,.0f}" for time in times)])
