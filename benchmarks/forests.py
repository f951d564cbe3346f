"""Random forests on threads: `make bench`."""

import importlib
import logging
import logging.handlers
from typing import Any

from sklearn.metrics import accuracy_score, r2_score, roc_auc_score

from benchmarks.comparing import EARLIER, OURS, RAW, THREADS, Contest
from benchmarks.other_forests import LightgbmForest, YdfForest
from benchmarks.workloads import Workload

INTEL, PLAIN = "scikit-learn-intelex", "scikit-learn"
_MODULES = dict.fromkeys([OURS, RAW, EARLIER], "dtrees")
_MODULES |= {INTEL: "sklearnex.ensemble", PLAIN: "sklearn.ensemble"}
_OTHERS = {"ydf": YdfForest, "lightgbm": LightgbmForest}
_INTELS_LOG = logging.handlers.BufferingHandler(10_000)


class Forests(Contest):
    """dtrees beside scikit-learn, Intel's extension of it, YDF and LightGBM's forest mode."""

    headline = ("covertype", "flights", "california", "two-classes", "regression")
    workloads = (*headline, "wide", "26-classes", "categories", "as-it-comes", "ten-million")
    peers = (INTEL, PLAIN, *_OTHERS)

    def make(self, library: str, workload: Workload, n_trees: int | None, seed: int) -> Any:
        n_trees = n_trees or workload.n_trees
        if library in _OTHERS:
            return _OTHERS[library](workload.has_classes, n_trees, THREADS, seed)
        name = "RandomForestClassifier" if workload.has_classes else "RandomForestRegressor"
        family = getattr(importlib.import_module(_MODULES[library]), name)
        _listen_to_intel()
        return family(
            n_estimators=n_trees,
            max_features="sqrt" if workload.has_classes else 1 / 3,
            min_samples_leaf=workload.min_samples_leaf,
            oob_score=workload.is_as_it_comes,
            n_jobs=THREADS,
            random_state=seed,
        )

    def score(self, library: str, workload: Workload, model: Any, X: Any, y: Any) -> float:
        if library == INTEL:
            _assert_accelerated([record.getMessage() for record in _INTELS_LOG.buffer])
        if workload.is_ranked:
            return roc_auc_score(y, model.predict_proba(X)[:, 1])
        return (accuracy_score if workload.has_classes else r2_score)(y, model.predict(X))


def _listen_to_intel() -> None:
    logger = logging.getLogger("sklearnex")
    logger.handlers, logger.propagate = [_INTELS_LOG], False
    logger.setLevel(logging.INFO)
    _INTELS_LOG.flush()


def _assert_accelerated(messages: list[str]) -> None:
    """The extension falls back to scikit-learn's code without a warning."""
    for method in ("fit", "predict"):
        said = [message for message in messages if f".{method}:" in message]
        assert said, f"Intel's extension did not log its {method}"
        assert all("running accelerated" in message for message in said), said


if __name__ == "__main__":
    Forests().run()
