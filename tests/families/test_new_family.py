"""A family that predicts the mean target takes only the steps in architecture.md."""

import functools
import pickle
import sys
from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest

import dtrees
from dtrees.estimators.parameters import number
from dtrees.estimators.supervised import Regressor
from dtrees.io.targets import pack_target, unpack_target
from dtrees.model import thinning
from dtrees.model.base import Model
from dtrees.model.contents import Contents
from dtrees.model.fitted import Fit
from dtrees.tree import Sampling

X = np.random.default_rng(0).random((60, 2))
Y = X.sum(axis=1)


@dataclass(frozen=True, eq=False)
class Constant(Model):
    schema: object
    target: object
    origin: object
    value: np.ndarray

    kind, steps_per_row = "constant", 1

    def inputs(self, part):
        return self.schema.encode_new_rows(part)

    def raw_scores(self, inputs):
        return np.full((len(inputs), 1), self.value)

    def importances(self):
        return np.zeros(len(self.schema.names))

    def thinned_schema(self):
        return thinning.for_cells(self.schema, np.empty(0, np.int64))

    def pack(self):
        return Contents(pack_target(self.target), {"value": self.value})

    @classmethod
    def unpack(cls, stored, schema, origin):
        return cls(schema, unpack_target(stored.metadata), origin, stored.array("value", float))

    def exported_scores(self, writer, features):
        return [writer.select([(features(0) > 0, self.value[0])], self.value[0])]


def fit_constant(table, runner, factor):
    origin = table.origin(0, Sampling(False, 1.0, 1.0, np.empty(0)))
    value = factor * table.target.constant
    return Fit(Constant(table.schema, table.target, origin, value), "replicated")


class ConstantRegressor(Regressor):
    __module__ = "dtrees.estimators.constant"
    factor: float = 1.0

    _model_type = Constant
    _allowed = {"factor": number("a number above 0", lambda value: value > 0)}  # noqa: RUF012

    def _trainer(self, request, **extras):
        return functools.partial(fit_constant, factor=self.factor)


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(dtrees, "ConstantRegressor", ConstantRegressor, raising=False)
    monkeypatch.setattr(dtrees, "__all__", [*dtrees.__all__, "ConstantRegressor"])
    monkeypatch.setitem(sys.modules, ConstantRegressor.__module__, sys.modules[__name__])
    return ConstantRegressor(verbose=0).fit(X, Y)


def test_it_predicts_alike_when_saved_pickled_and_exported(model, tmp_path):
    model.save(tmp_path / "model")
    for one in model, dtrees.load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_allclose(one.predict(X), Y.mean())
    session = onnxruntime.InferenceSession(dtrees.to_onnx(model).SerializeToString())
    np.testing.assert_allclose(session.run(None, {"X": X})[0], Y.mean())


def test_it_is_scored_tuned_and_reported(model, tmp_path):
    assert dtrees.evaluate(model, X, Y)["rmse"] == pytest.approx(Y.std())
    assert dtrees.tune(model, X, Y, {"factor": [3.0, 1.0]}, cv=3).best_params_ == {"factor": 1.0}
    dtrees.report(model, tmp_path / "page.html", X, Y)
    assert "ConstantRegressor" in (tmp_path / "page.html").read_text("utf-8")
    with pytest.raises(dtrees.InputError, match="needs trees"):
        dtrees.shap_values(model, X)
