"""A model goes to a real MLflow store, and a real server answers as `predict` does."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import sysconfig
import urllib.error
import urllib.request
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_array_equal

import dtrees
from tests.support import booster_for, forest_for, ignoring_advice, labelled_table, wait_until

pytestmark = [pytest.mark.slow, ignoring_advice]
DAYS = pd.Series(pd.date_range("2024-03-25", periods=600, freq="37min")).mask(
    np.arange(600) % 9 == 1
)
TABLE = labelled_table().assign(
    day=DAYS, zoned=DAYS.dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo")
)
X = TABLE.drop(columns="y")


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri := f"sqlite:///{tmp_path}/runs.db")
    mlflow.set_tracking_uri(uri)


@contextlib.contextmanager
def serving(uri):
    """A function that posts JSON to `mlflow models serve`."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = f"-m mlflow models serve -m {uri} -h 127.0.0.1 -p {port} --env-manager local"
    paths = {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    server = subprocess.Popen([sys.executable, *command.split()], env=os.environ | paths)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def post(**body):
        address, kind = f"http://127.0.0.1:{port}/invocations", {"Content-Type": "application/json"}
        with opener.open(urllib.request.Request(address, json.dumps(body).encode(), kind)) as reply:
            return json.load(reply)["predictions"]

    def is_up():
        assert server.poll() is None
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_until(is_up, 120)
        yield post
    finally:
        for process in psutil.Process(server.pid).children(recursive=True):
            process.kill()
        server.kill()
        server.wait()


def test_a_logged_model_is_served(store):
    model = forest_for("two", date_parts=True).fit(TABLE, "y").calibrate(TABLE, "y")
    with mlflow.start_run() as run:
        logged = dtrees.mlflow.log_model(model, input_example=X[:2], registered_model_name="late")
        dtrees.mlflow.log_model(forest_for("two", 5).fit(TABLE, "y"), "second")
    found = mlflow.get_run(run.info.run_id).data
    assert found.params["n_estimators"] == "30"
    history = mlflow.MlflowClient().get_metric_history(run.info.run_id, "oob_roc_auc")
    assert history[0].value == model.oob_report_["roc_auc"]
    assert_array_equal(dtrees.mlflow.load_model("models:/late/1").predict(X), model.predict(X))
    assert_array_equal(mlflow.pyfunc.load_model(logged.model_uri).predict(X), model.predict(X))

    records = json.loads(X.to_json(orient="records", date_format="iso", double_precision=15))
    nulls = dict.fromkeys(X)
    with serving(logged.model_uri) as post:
        assert post(dataframe_records=records) == model.predict(X).tolist()
        for rows in records, records[:1], [nulls], [records[0] | {"town": "new"}, nulls]:
            found = post(dataframe_records=rows, params={"method": "predict_proba"})
            assert found == model.predict_proba(rows).tolist()
        assert post(inputs=records[:3]) == model.predict(X[:3]).tolist()
        misspelt = {name.replace("size", "Size"): value for name, value in records[0].items()}
        with pytest.raises(urllib.error.HTTPError) as refusal:
            post(dataframe_records=[misspelt])
        assert "size" in refusal.value.read().decode()
        with pytest.raises(urllib.error.HTTPError) as refusal:
            post(dataframe_records=records[:1], params={"method": "predict_probs"})
        assert "Did you mean" in refusal.value.read().decode()


def test_a_folder_has_our_file_and_no_pickle(tmp_path):
    rows = labelled_table("many")
    model = booster_for("poisson").fit(rows[:300], "y", offset=np.zeros(300))
    dtrees.mlflow.save_model(model.calibrate(rows[300:], "y", offset=0), folder := tmp_path / "m")
    names = {"MLmodel", "model.dtrees", "requirements.txt", "conda.yaml", "python_env.yaml"}
    assert {path.name for path in folder.iterdir()} == names
    assert f"dask-dtrees=={dtrees.__version__}" in Path(folder, "requirements.txt").read_text()
    served, params = (
        mlflow.pyfunc.load_model(folder),
        {"method": "predict_interval", "coverage": 0.5},
    )
    assert served.metadata.signature.inputs.input_names() == [*model.feature_names_in_, "offset"]
    found = served.predict(rows.assign(offset=1.0), params)
    assert_array_equal(found, model.predict_interval(rows, 0.5, offset=1.0))
    with pytest.raises(mlflow.MlflowException, match="no method 'save'"):
        served.predict(rows.assign(offset=1.0), {"method": "save"})
    with pytest.raises(dtrees.InputError, match="Name a new folder"):
        dtrees.mlflow.save_model(model, folder)


def test_a_model_of_an_array(tmp_path):
    rows = np.random.default_rng(0).random((50, 3))
    dtrees.mlflow.save_model(model := dtrees.IsolationForest(5).fit(rows), tmp_path)
    assert_array_equal(mlflow.pyfunc.load_model(tmp_path).predict(rows), model.predict(rows))


def test_numbered_columns_and_durations(tmp_path):
    spans = pd.to_timedelta([None, *np.arange(-9, 10) * 7e6], "ms")
    rows = pd.DataFrame({0: np.arange(20) % 2, 1: spans, 2: ["a", "b", "c", "d"] * 5})
    model = dtrees.DecisionTreeRegressor().fit(rows, y := np.arange(20.0))
    dtrees.mlflow.save_model(model, tmp_path, input_example=rows)
    served = mlflow.pyfunc.load_model(tmp_path)
    assert_array_equal(served.predict(rows.rename(columns=str)), y)
    with pytest.raises(mlflow.MlflowException, match="missing inputs"):
        served.predict(rows)
    assert_array_equal(served.predict(served.metadata.load_input_example(tmp_path)), y)
    records = json.loads(rows[[2, 0, 1]].to_json(orient="records", date_format="iso"))
    with serving(tmp_path) as post:
        for form in "dataframe_records", "inputs", "instances":
            assert post(**{form: records}) == y.tolist()
        with pytest.raises(urllib.error.HTTPError) as refusal:
            post(dataframe_records=[{"0": 1, "2": "a"}])
        assert "'1'" in refusal.value.read().decode()


def test_requirements_and_long_ids(tmp_path):
    ids = pd.DataFrame({"id": 2**60 + np.arange(4)})
    model = dtrees.DecisionTreeRegressor(categorical_features="id").fit(ids, np.arange(4.0))
    with pytest.raises(dtrees.InputError, match="must be a list"):
        dtrees.mlflow.save_model(model, tmp_path, pip_requirements="own.whl")
    dtrees.mlflow.save_model(model, tmp_path, pip_requirements=["a"], extra_pip_requirements=["b"])
    assert (tmp_path / "requirements.txt").read_text() == "a\nb\n"
    served = mlflow.pyfunc.load_model(tmp_path)
    assert served.predict(ids).tolist() == [0, 1, 2, 3]
    with pytest.raises(mlflow.MlflowException, match="rounded the long ids"):
        served.predict(ids.astype(float))
