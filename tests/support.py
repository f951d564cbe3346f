"""Tables, clusters and comparisons that many tests share."""

import contextlib
import itertools
import json
import logging
import os
import re
import shutil
import time
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from distributed import Client, LocalCluster
from hypothesis import strategies as st

import dtrees
from dtrees import RandomForestClassifier, RandomForestRegressor
from dtrees.io import format

HAS_OLD_DASK = dask.__version__.startswith("2025.")
ignoring_advice = pytest.mark.filterwarnings("ignore::dtrees.errors.DataWarning")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@contextlib.contextmanager
def start_cluster(n_workers, **options):
    # A worker in this process would count all of its memory, and pause as the tests fill it.
    memory = "2GiB" if options.get("processes", True) else None
    defaults = {"threads_per_worker": 1, "silence_logs": logging.CRITICAL, "memory_limit": memory}
    local = LocalCluster(
        n_workers=n_workers, host="127.0.0.1", dashboard_address="127.0.0.1:0", **defaults | options
    )
    with local, Client(local, set_as_default=False) as client:
        yield client


def shortcuts_for_small_tables():
    """A forest of a few hundred rows then has sampled nodes, exact ones and compact subtrees."""
    sizes = {"COMPACT_ROWS": 20, "FEWEST_SAMPLED_ROWS": 10, "FEWEST_TELLING_ROWS": 0}
    return mock.patch.multiple("dtrees.families.forest.shortcuts", **sizes)


def program(name):
    """Its path. Without it, a test skips, or in CI fails."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on the PATH")
    return path


def code_in(page, language="python"):
    """The code of a page of the manual."""
    text = (Path(__file__).parents[1] / page).read_text("utf-8")
    return "\n".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def tasks_on(client):
    return client.run_on_scheduler(lambda dask_scheduler: list(dask_scheduler.tasks))


def workers_that_ran(name, stream):
    return {task["worker"] for task in stream.data if name in str(task["key"])}


def mixed_table(n_rows=600, seed=0):
    """Every kind of column, with gaps, and three targets: `two`, `many` and `value`."""
    random = np.random.default_rng(seed)
    size, town = random.normal(size=n_rows), random.integers(12, size=n_rows)
    table = pd.DataFrame(
        {
            "size": np.where(random.random(n_rows) < 0.1, np.nan, size),
            "count": random.poisson(3, n_rows),
            "town": pd.Series([f"town {number}" for number in town]).mask(town == 0),
            "grade": pd.Categorical.from_codes(
                random.integers(-1, 3, n_rows), ["low", "mid", "high"], ordered=True
            ),
            "member": random.random(n_rows) < 0.3,
            "noise": random.random(n_rows),
        }
    )
    value = size + town % 3 + table["count"] / 3 + random.normal(scale=0.3, size=n_rows)
    targets = {"two": np.where(value > 2, "yes", "no"), "many": np.clip(value, 0, 4).astype(int)}
    return table, pd.DataFrame({**targets, "value": value})


def labelled_table(target="two", n_rows=600, seed=0):
    table, targets = mixed_table(n_rows, seed)
    return table.assign(y=targets[target])


def table_of_ids(n_rows, seed=0):
    """Users, who are more than there are codes, and shops and items whose pairs matter."""
    truth, random = np.random.default_rng(99), np.random.default_rng(seed)
    ids = {"user": 900, "shop": 20, "item": 20}
    user, shop, item = (random.integers(count, size=n_rows) for count in ids.values())
    size, pairs = random.normal(size=n_rows), truth.normal(size=(20, 20))
    value = size + truth.normal(size=900)[user] + pairs[shop, item] + 0.1 * (shop - item) / 2
    value += random.normal(scale=0.3, size=n_rows)
    table = pd.DataFrame({"size": size})
    for name, numbers in zip(ids, (user, shop, item), strict=True):
        table[name] = [f"{name} {number}" for number in numbers]
    table["shop"] = table["shop"].mask(random.random(n_rows) < 0.03)
    return table.assign(value=value, two=value > 0, many=np.clip(value + 1, 0, 2).astype(int))


def survival_table(n_rows=600, seed=0):
    """With a `time` to an `event`, which comes sooner for a higher value."""
    table, targets = mixed_table(n_rows, seed)
    random = np.random.default_rng(seed)
    times, ends = random.exponential(100 / np.exp(targets["value"])), random.exponential(40, n_rows)
    return table.assign(event=times < ends, time=np.minimum(times, ends).round(1))


def sparse_table(n_rows=500, n_columns=400, seed=0):
    """Common and rare columns, with negative values, gaps and stored zeros; and a target."""
    random = np.random.default_rng(seed)
    is_stored = random.random((n_rows, n_columns)) < 2 / (2 + np.arange(n_columns))
    table = scipy.sparse.csr_matrix(is_stored * random.normal(1, size=is_stored.shape))
    value = table[:, :40] @ random.normal(size=40) + random.normal(scale=0.2, size=n_rows)
    table.data[::97], table.data[1::89] = np.nan, 0
    return table, value


def forest_for(target, n_estimators=30, **parameters):
    family = RandomForestRegressor if target == "value" else RandomForestClassifier
    return family(n_estimators, **{"random_state": 0} | parameters)


LOSSES = {  # with a target for each
    "two": "two",
    "many": "many",
    "poisson": "many",
    **dict.fromkeys(["squared_error", "absolute_error", "quantile", "huber"], "value"),
    "tweedie": "many",
}


def booster_for(name, n_estimators=10, **parameters):
    if name in ("two", "many"):
        return dtrees.GradientBoostingClassifier(n_estimators, random_state=0, **parameters)
    parameters |= {"loss": name, "quantile": 0.8 if name == "quantile" else None, "random_state": 0}
    return dtrees.GradientBoostingRegressor(n_estimators, **parameters)


def cut_at(table, cuts):
    """A Dask DataFrame whose partitions end at these rows. Some may be empty."""
    bounds = [0, *sorted(cuts), len(table)]
    return from_pieces([table.iloc[start:stop] for start, stop in itertools.pairwise(bounds)])


def from_pieces(pieces):
    return dd.from_map(pd.DataFrame.copy, pieces, meta=pieces[0][:0], enforce_metadata=False)


def assert_same_model(first, second):
    """In all that is stored, but for how and from what table each was fitted."""
    one, other = (format.pack(model._fitted) for model in (first, second))
    schemas = first._model.schema, second._model.schema
    if all(schema.kept_edges is None for schema in schemas):  # a file lacks the unused edges
        np.testing.assert_array_equal(schemas[0].edges, schemas[1].edges, strict=True)
        assert all(one.equals(schemas[1].levels[at]) for at, one in schemas[0].levels.items())
    assert one.arrays.keys() == other.arrays.keys()
    for name, array in one.arrays.items():
        np.testing.assert_array_equal(array, other.arrays[name], name, strict=True)
    for key in (
        "classes",
        "centre",
        "votes_hard",
        "loss",
        "loss_parameter",
        "offset",
        "attributes",
        "targets",
        "timeline",
    ):
        assert one.metadata.get(key) == other.metadata.get(key), key
    assert one.metadata["schema"]["levels"] == other.metadata["schema"]["levels"]
    np.testing.assert_array_equal(first.feature_importances_, second.feature_importances_)
    assert getattr(first, "oob_report_", None) == getattr(second, "oob_report_", None)


class Problem(NamedTuple):
    table: pd.DataFrame
    target: str
    weights: str | None
    parameters: dict
    cuts: list

    def fit(self, table, **more):
        forest = forest_for(self.target, 5, **self.parameters | more)
        return forest.fit(table, "y", self.weights)


@st.composite
def problems(draw):
    """A table, a forest's parameters and a partitioning."""
    target = draw(st.sampled_from(["two", "many", "value"]))
    n_rows, seed = draw(st.integers(40, 900)), draw(st.integers(0, 2**32))
    table, weights = labelled_table(target, n_rows, seed), draw(st.sampled_from([None, "weight"]))
    if weights:
        table[weights] = np.random.default_rng(seed).choice([0, 0.1, 1, 7.3], n_rows)
    choices = {
        "max_features": st.sampled_from([1, 3, None]),
        "max_bins": st.sampled_from([4, 32, 255, 1000]),
        "max_depth": st.sampled_from([2, 7]),
        "max_leaf_nodes": st.sampled_from([3, 25]),
        "min_samples_leaf": st.sampled_from([2, 9]),
        "min_samples_split": st.just(15),
        "min_weight_fraction_leaf": st.just(0.03),
        "min_impurity_decrease": st.just(0.002),
        "max_samples": st.sampled_from([0.5, 30]),
    }
    if target != "value":
        choices["criterion"] = st.sampled_from(["entropy", "misclassification"])
        choices["class_weight"] = st.sampled_from(["balanced", "balanced_subsample"])
    parameters = draw(st.fixed_dictionaries({"random_state": st.just(seed)}, optional=choices))
    return Problem(
        table, target, weights, parameters, draw(st.lists(st.integers(0, n_rows), max_size=6))
    )


def _server():
    """The manual's own encoder, and a prediction through it from ONNX on a matrix."""
    exec(code_in("docs/export.md"), names := {})

    def predict(exported, table):
        import onnxruntime

        session = onnxruntime.InferenceSession(exported)
        description = json.loads(session.get_modelmeta().custom_metadata_map["dtrees"])
        return session.run(None, {"X": names["encode"](table, description["features"])})[0]

    return {"encode": names["encode"], "predict": predict}


SERVER = _server()
