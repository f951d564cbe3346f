"""What a release gives and stores, recorded through its public interface alone.

To record a release, put its checkout first on the path, and run from this repository's root:

    PYTHONPATH=<checkout> python -P tests/io/recording.py tests/io/stored/v<format version>
"""

import hashlib
import itertools
import json
import pickle
import sys
import tempfile
import warnings
from pathlib import Path

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import safetensors.numpy
import scipy.sparse

import dtrees
from dtrees.tree.nodes import left_child

STORED = Path(__file__).parent / "stored"
FEATURES = ["size", "count", "town", "grade", "member", "noise"]
N_ROUNDS, N_CHECKPOINTED = 4, 2
RELEASED = {"category_smoothing": 0, "hessian_factor": 2}
_ARRAYS = (
    *("starts", "nodes", "sets", "values", "leaf_weights", "split_columns", "column_shares"),
    *("ranks", "bags", "edges", "edge_starts", "class_weights", "baseline"),
    *("points", "first_entries", "places", "shares"),
)
_LIMITS = [
    {"max_depth": 3},
    {"max_leaf_nodes": 9},
    {"min_samples_leaf": 7, "min_samples_split": 30},
    {"min_weight_fraction_leaf": 0.03, "weights": "weight"},
    {"min_impurity_decrease": 0.002, "max_features": 2},
    {"ccp_alpha": 0.004, "max_bins": 12},
    {"max_bins": 1000, "groups": "customer"},
]
_FOR_CLASSES = [
    {"criterion": "entropy", "class_weight": "balanced"},
    {"criterion": "misclassification"},
    {"class_weight": "balanced_subsample"},
]
_FOR_BOOSTERS = [
    {},
    {"max_depth": None, "max_leaf_nodes": 12, "weights": "weight"},
    {"min_samples_leaf": 9, "max_features": 3, "max_bins": 1000},
    {"subsample": 0.7, "l2_regularization": 0, "min_child_weight": 0.1},
    {"early_stopping": True, "n_iter_no_change": 1, "learning_rate": 0.9, "groups": "customer"},
]
_LOSSES = {
    "two": {"target": "two"},
    "many": {"target": "many"},
    "squared": {"target": "value"},
    "absolute": {"target": "value", "loss": "absolute_error"},
    "quantile": {"target": "value", "loss": "quantile", "quantile": 0.8},
    "poisson": {"target": "counts", "loss": "poisson"},
}


def _case(family, *settings, **more):
    return {"family": family} | {key: one[key] for one in (*settings, more) for key in one}


def _fits():
    for target in ("two", "many", "value"):
        for limits in [{}, *_LIMITS, *(_FOR_CLASSES if target != "value" else [])]:
            for family in ("RandomForest", "ExtraTrees", "DecisionTree"):
                yield _case(family, limits, target=target)
        yield _case("BaggedTrees", target=target, max_samples=0.5)
        yield _case("DecisionTree", target=target, ccp_alpha="cv", weights="weight")
        yield _case("RandomForest", target=target, strategy="per_partition")
        yield _case("RandomForest", target=target, copies=400, max_depth=8)  # past the survey
    yield _case("RandomForest", target="many", voting="hard", min_samples_leaf=5)
    yield _case("RandomForest", target="value", keep_quantiles=True, min_samples_leaf=5)
    for loss in _LOSSES.values():
        yield from (_case("GradientBoosting", loss, limits) for limits in _FOR_BOOSTERS)
    yield _case("GradientBoosting", target="many", class_weight="balanced")
    yield _case("GradientBoosting", target="two", copies=400)
    for leaf in (1, 2):  # so many nodes at one depth that they are split in several batches
        deep = {"max_depth": 13, "max_bins": 2000, "l2_regularization": 0, "min_samples_leaf": leaf}
        yield _case("GradientBoosting", deep, target="value", copies=20, jitter=True)


FITS = {" ".join(f"{key}={value}" for key, value in case.items()): case for case in _fits()}
_SMALL = {"max_depth": 3, "max_bins": 16}
MODELS = {
    "forest-two": _case("RandomForest", _SMALL, target="two", class_weight="balanced"),
    "forest-many": _case("RandomForest", _SMALL, target="many", voting="hard", groups="customer"),
    "forest-value": _case("RandomForest", _SMALL, target="value", keep_quantiles=True),
    "forest-parts": _case("RandomForest", _SMALL, target="value", strategy="per_partition"),
    "forest-limits": _case(
        "RandomForest", *_LIMITS[1:6], target="many", class_weight="balanced_subsample"
    ),
    "bagging-many": _case("BaggedTrees", _SMALL, target="many", criterion="entropy"),
    "bagging-value": _case("BaggedTrees", _SMALL, target="value", max_samples=0.5),
    "extra-two": _case("ExtraTrees", _SMALL, target="two", criterion="misclassification"),
    "extra-value": _case("ExtraTrees", _SMALL, target="value", weights="weight"),
    "tree-many": _case("DecisionTree", _SMALL, target="many"),
    "tree-value": _case("DecisionTree", _SMALL, target="value", ccp_alpha="cv"),
    **{f"booster-{name}": _case("GradientBoosting", _SMALL, one) for name, one in _LOSSES.items()},
    "forest-rare": _case(
        "RandomForest", _SMALL, target="two", copies=400, rare=True, oob_score=False
    ),
    "booster-rare": _case("GradientBoosting", _SMALL, target="value", copies=400, rare=True),
    "booster-limits": _case(
        "GradientBoosting",
        _FOR_BOOSTERS[1],
        _FOR_BOOSTERS[3],
        _SMALL,
        target="two",
        class_weight="balanced",
        early_stopping=True,
    ),
}


LATER = {  # what version 1 lacked
    "booster-smooth": _case(
        "GradientBoosting", _SMALL, target="many", category_smoothing=1, hessian_factor=None
    ),
    "booster-offset": _case(
        "GradientBoosting", _SMALL, target="counts", loss="tweedie", offset="noise", power=1.2
    ),
    "forest-monotonic": _case("RandomForest", _SMALL, target="two", monotonic_cst={"size": 1}),
    "single-c45": _case("C45", _SMALL, target="many"),
    "single-chaid": _case("CHAID", _SMALL, target="value"),
    "single-mars": _case("MARS", target="two"),
    "forest-numbers": _case("RandomForest", _SMALL, target=["value", "counts"]),
    "forest-labels": _case("RandomForest", _SMALL, target=["two", "many"]),
    "forest-survival": _case("RandomSurvivalForest", _SMALL, target=["member", "noise"]),
    "forest-isolation": _case("IsolationForest", target=[], max_samples=16, contamination=0.1),
    "forest-sparse": _case("RandomForest", _SMALL, target="two", sparse=True),
}


def grows_rounds(case):
    return hasattr(_kind(case["family"], "Classifier"), "n_estimators")


def _kind(family, task):
    return getattr(dtrees, family + task, None) or getattr(dtrees, family)


def _sparse(table):
    numbers = table[["size", "count", "noise"]].to_numpy(float)
    return scipy.sparse.csr_matrix(np.pad(numbers, [(0, 0), (0, 300)]))


def rows():
    return pd.read_parquet(STORED / "table.parquet")


def fit(case, n_rounds=N_ROUNDS, earlier=None, **more):
    """An `earlier` model is given a warm start."""
    parameters = {"random_state": 7, "verbose": 0} | case | more
    family, target = parameters.pop("family"), parameters.pop("target")
    weights, groups = parameters.pop("weights", None), parameters.pop("groups", None)
    offset = {"offset": parameters.pop("offset")} if "offset" in parameters else {}
    names = target if isinstance(target, list) else [target]
    table = rows()[list(dict.fromkeys([*FEATURES, *names, *filter(None, (weights, groups))]))]
    if copies := parameters.pop("copies", 0):
        table = pd.concat([table] * copies, ignore_index=True)
        table["noise"] += table.index * 7919 % 100_003 / 100_003
    if parameters.pop("rare", False):  # levels of which the survey's sample misses a third
        table["town"] = table["town"].mask(table.index % 997 == 1, table.index.astype(str))
    if parameters.pop("jitter", False):
        table[target] += table.index * 104_729 % 1009 / 1009
    if "strategy" in parameters:
        table = dd.from_pandas(table, npartitions=3)
    if grows_rounds(case):
        parameters["n_estimators"] = n_rounds
    task = "Classifier" if {"two", "many"} & {*names} else "Regressor"
    if parameters.pop("sparse", False):
        table, target = _sparse(table), table[target]
    subtrees = dask.config.set({"dtrees.subtree-rows": 25 * max(copies, 1)})
    with warnings.catch_warnings(action="ignore", category=dtrees.DataWarning), subtrees:
        model = earlier or _kind(family, task)()
        if not earlier:
            model.set_params(
                **{name: one for name, one in RELEASED.items() if hasattr(model, name)}
            )
        if not hasattr(model, "hessian_factor"):  # which version 4 lacks
            parameters.pop("hessian_factor", None)
        more = offset | ({"groups": groups} if groups else {})
        return model.set_params(**parameters).fit(table, target if names else None, weights, **more)


def outputs(model):
    table = rows()[FEATURES][:100]
    table = table if hasattr(model, "feature_names_in_") else _sparse(table)
    methods = "predict_proba", "predict_survival", "score_samples", "predict"
    found = next(getattr(model, name) for name in methods if hasattr(model, name))(table)
    return np.hstack(found) if isinstance(found, list) else found


def digest(model):
    """Of its trees, codes, predictions and figures."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        arrays = _as_before_version_4(safetensors.numpy.load_file(Path(folder, "model")))
    arrays["edges"] = model._model.schema.edges  # all of them, as versions 1 and 2 stored
    parts = [arrays[name] for name in _ARRAYS if name in arrays]
    parts += [outputs(model), model.feature_importances_]
    for name in ("ccp_alpha_", "train_score_", "validation_score_"):
        parts.append(np.asarray(getattr(model, name, ())))
    figures = json.dumps(_lasting(getattr(model, "oob_report_", None)), sort_keys=True).encode()
    return hashlib.sha256(b"".join(part.tobytes() for part in parts) + figures).hexdigest()[:20]


def _as_before_version_4(arrays):
    """With each step of a survival curve in `values`, after the risk of its leaf."""
    if "curves" not in arrays:
        return arrays
    starts, nodes = arrays["starts"], arrays["nodes"].copy()
    if not len(arrays["curves"]):
        return arrays | {"starts": starts[:, :4]}
    old_starts, values = starts[:, :4].copy(), []
    for tree, (start, stop) in enumerate(itertools.pairwise(starts)):
        own_nodes, curves = nodes[start[0] : stop[0]], arrays["curves"][start[4] : stop[4]]
        places = []
        for row, risk in enumerate(arrays["values"][start[1] : stop[1], 0]):
            places.append(len(values) - old_starts[tree, 1])
            values += [risk, *curves[curves[row] : curves[row + 1]].view(float)]
        is_leaf = left_child(own_nodes) == 0
        own_nodes[is_leaf] = np.take(places, own_nodes[is_leaf])
        old_starts[tree + 1, 1] = len(values)
    return arrays | {"starts": old_starts, "nodes": nodes, "values": np.array(values)}


def _lasting(report):
    """Without the figures that version 3 added or defined anew."""
    if not isinstance(report, dict):
        return report
    added = {"positive", "brier", "baseline_log_loss"}
    changed = added | {"baseline", "roc_auc", "average_precision", "thresholds"}
    return {name: _lasting(value) for name, value in report.items() if name not in changed}


def record(folder):
    folder.mkdir()
    fits, models, opened, longer = {}, {}, {}, {}
    cases = MODELS | (LATER if hasattr(dtrees, "MARSRegressor") else {})
    for name, case in FITS.items():
        fits[name] = digest(fit(case))
        if "strategy" not in case:
            assert digest(fit(case, strategy="sharded")) == fits[name], name
    for name, case in cases.items():
        model = fit(case)
        model.save(folder / f"{name}.dtrees")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        models[name] = digest(model)
        opened[name] = digest(dtrees.load(folder / f"{name}.dtrees"))  # without unused edges
        if grows_rounds(case):
            fit(case, N_CHECKPOINTED, checkpoint=str(folder / "checkpoints"))
            longer[name] = digest(fit(case, N_ROUNDS + 1))
    digests = {"fits": fits, "models": models, "opened": opened, "longer": longer}
    text = json.dumps(digests, indent=1)
    (folder / "digests.json").write_text(text + "\n")
    np.savez_compressed(folder / "outputs.npz", **{n: outputs(fit(cases[n])) for n in cases})


if __name__ == "__main__":
    record(Path(sys.argv[1]))
