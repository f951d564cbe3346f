"""An MLflow flavour, which stores dtrees' own file and no pickle. It needs the extra `mlflow`."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import dtrees
from dtrees.errors import InputError
from dtrees.estimators.fitted import Fitted
from dtrees.estimators.glossary import documented
from dtrees.extras import import_extra
from dtrees.messages import suggestion
from dtrees.metrics.coverage import USUAL_COVERAGE
from dtrees.model.exports.portable import offset_column
from dtrees.model.exports.raw_features import with_long_ids

__all__ = ["load_model", "log_model", "save_model"]
FLAVOR_NAME, _FILE = "dtrees", "model.dtrees"
_METHODS = "predict", "predict_proba", "predict_interval", "decision_function", "score_samples"


@documented
def save_model(
    model: Any,
    path: Any,
    *,
    signature: Any = None,
    input_example: Any = None,
    pip_requirements: Any = None,
    extra_pip_requirements: Any = None,
    metadata: Any = None,
    mlflow_model: Any = None,
) -> None:
    """Write an MLflow model to a new folder, with `pyfunc`, a signature and its requirements.

    $parameters

    $example_with_classes
    >>> dtrees.mlflow.save_model(dtrees.DecisionTreeClassifier().fit(X, y), "tree")
    >>> dtrees.mlflow.load_model("tree").predict([[3]]).tolist()
    ['high']
    """
    mlflow, fitted, folder = _mlflow(), Fitted(model), Path(path)
    signature = signature or _signature_of(fitted)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{os.fspath(path)} exists, and is left as it is. Name a new folder.")
    requirements = _requirements(pip_requirements, extra_pip_requirements)
    described = mlflow_model or mlflow.models.Model()
    described.signature, described.metadata = signature, metadata
    described.add_flavor(FLAVOR_NAME, data=_FILE, dtrees_version=dtrees.__version__)
    with tempfile.TemporaryDirectory() as draft:  # so that a failure leaves no half of a model
        if input_example is not None:
            mlflow.models.utils._save_example(described, _for_json(input_example), draft)
        model.save(Path(draft, _FILE))
        files = _write_environment(Path(draft), requirements)
        mlflow.pyfunc.add_to_model(described, loader_module=__name__, data=_FILE, **files)
        described.save(os.path.join(draft, "MLmodel"))
        folder.mkdir(parents=True, exist_ok=True)
        for file in Path(draft).iterdir():
            shutil.move(file, folder)


@documented
def log_model(model: Any, name: str = "model", **options: Any) -> Any:
    """Log a model to the current run, with its parameters and the single metrics of its report.

    $parameters

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its `model_uri` is for `load_model` and `mlflow models serve`.

    Examples
    --------
    >>> import dtrees, mlflow
    >>> mlflow.set_tracking_uri("sqlite:///runs.db")
    >>> model = dtrees.DecisionTreeClassifier().fit([[0], [1]], ["low", "high"])
    >>> with mlflow.start_run():
    ...     logged = dtrees.mlflow.log_model(model)
    >>> dtrees.mlflow.load_model(logged.model_uri).predict([[1]]).tolist()
    ['high']
    """
    mlflow, fitted = _mlflow(), Fitted(model)
    parameters = {key: str(one)[:500] for key, one in fitted.fit.parameters.items()}
    report = fitted.fit.report or {}
    metrics = {
        f"oob_{key}": report[key] for key in fitted.model.metrics if report.get(key) is not None
    }
    run = mlflow.active_run() or mlflow.start_run()
    # A run refuses another value of a parameter, so a second model's stay with that model alone.
    if not parameters.keys() & mlflow.get_run(run.info.run_id).data.params.keys():
        mlflow.log_params(parameters)
    options["params"] = parameters | options.get("params", {})
    logged = mlflow.models.Model.log(None, sys.modules[__name__], name=name, model=model, **options)
    mlflow.log_metrics(metrics, model_id=logged.model_id)
    return logged


@documented
def load_model(model_uri: str) -> Any:
    """Read the estimator of an MLflow model. No code in it is run.

    $parameters

    Returns
    -------
    estimator
        Fitted, with the saved parameters.

    $example_with_classes
    >>> dtrees.mlflow.save_model(dtrees.DecisionTreeClassifier().fit(X, y), "saved")
    >>> type(dtrees.mlflow.load_model("saved")).__name__
    'DecisionTreeClassifier'
    """
    folder = Path(_mlflow().artifacts.download_artifacts(os.fspath(model_uri)))
    if not (folder / _FILE).is_file():
        raise InputError(f"{model_uri} is no model of dtrees. Load it with its own flavour.")
    return dtrees.load(folder / _FILE)


class _Served:
    def __init__(self, estimator: Any) -> None:
        model = Fitted(estimator).model
        self._estimator = estimator
        self._long_ids = with_long_ids(model) if model.schema.selection.by_name else ()

    def get_raw_model(self) -> Any:
        return self._estimator

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> Any:
        try:
            return self._result(rows, params or {})
        except InputError as error:  # as the server hides the message of any other kind
            raise _mlflow().MlflowException.invalid_parameter_value(str(error)) from error

    def _result(self, rows: Any, params: dict[str, Any]) -> Any:
        estimator = self._estimator
        for name in self._long_ids:
            if rows[name].dtype.kind == "f" and rows[name].notna().any():
                raise InputError(
                    f"MLflow has rounded the long ids in {name!r}, as it does beside a null. "
                    "Send such rows apart, or fit on the ids as text."
                )
        model, method = Fitted(estimator).model, params.get("method", "predict")
        if method not in (methods := [name for name in _METHODS if hasattr(estimator, name)]):
            raise InputError(f"This model has no method {method!r}. {suggestion(method, methods)}")
        options = (
            {"coverage": params.get("coverage", USUAL_COVERAGE)}
            if method == "predict_interval"
            else {}
        )
        if model.offset_name == "" and model.schema.selection.by_name:
            options["offset"] = offset_column(model)
        result = getattr(estimator, method)(rows, **options)
        return np.hstack(result) if isinstance(result, list) else result


def _load_pyfunc(path: str) -> _Served:
    return _Served(dtrees.load(path))


def _for_json(example: Any) -> Any:
    """Labels become text, as in the signature. So do durations, which MLflow cannot write."""
    if not isinstance(example, pd.DataFrame):
        return example
    return example.rename(columns=str).apply(
        lambda x: x.map(pd.Timedelta.isoformat, na_action="ignore") if x.dtype.kind == "m" else x
    )


def _signature_of(fitted: Fitted) -> Any:
    types, model = import_extra("mlflow.types.schema", "mlflow"), fitted.model
    selection, offset = model.schema.selection, offset_column(model)
    if selection.by_name:
        names = dict.fromkeys([*selection.inputs, *filter(None, [offset])])
        # MLflow's own types refuse whole numbers, categoricals and time zones. And it hides a
        # misspelt column, which would pass for a missing one unless each is required.
        inputs = [types.ColSpec(types.AnyType(), name) for name in names]
    else:
        inputs = [types.TensorSpec(np.dtype(float), (-1, selection.n_columns))]
    has_intervals = hasattr(fitted.estimator, "predict_interval")
    parameters = [types.ParamSpec("method", "string", "predict")]
    parameters += [types.ParamSpec("coverage", "double", USUAL_COVERAGE)] if has_intervals else []
    example = model.target.decide(np.zeros((1, model.target.n_outputs)))
    dtype = np.dtype(str) if example.dtype.kind in "OU" else example.dtype
    outputs = types.Schema([types.TensorSpec(dtype, (-1, *example.shape[1:]))])
    return _mlflow().models.ModelSignature(
        types.Schema(inputs), outputs, types.ParamSchema(parameters)
    )


def _requirements(given: Any, extra: Any) -> list[str]:
    if any(isinstance(one, str | os.PathLike) for one in (given, extra)):
        raise InputError("Requirements must be a list. Give one, as in ['dask-dtrees', 'mlflow'].")
    own = [f"mlflow=={_mlflow().__version__}", f"dask-dtrees=={dtrees.__version__}"]
    return [*(own if given is None else given), *(extra or ())]


def _write_environment(folder: Path, listed: list[str]) -> dict[str, str]:
    """The files from which MLflow builds an environment, by their keys in the flavour."""
    python = ".".join(map(str, sys.version_info[:3]))
    contents = {  # JSON is YAML too
        "requirements.txt": "\n".join(listed),
        "python_env.yaml": json.dumps(
            {"python": python, "build_dependencies": ["pip"], "dependencies": listed}
        ),
        "conda.yaml": json.dumps(
            {
                "channels": ["conda-forge"],
                "dependencies": [f"python={python}", "pip", {"pip": listed}],
            }
        ),
    }
    for name, text in contents.items():
        (folder / name).write_text(text + "\n", "utf-8")
    return {"conda_env": "conda.yaml", "python_env": "python_env.yaml"}


def _mlflow() -> Any:
    return import_extra("mlflow", "mlflow")
