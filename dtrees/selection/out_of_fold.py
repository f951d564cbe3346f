"""Each row's result from the fold that held it out."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.estimators.fitted import results_like
from dtrees.estimators.fitter import Fitter
from dtrees.estimators.glossary import documented
from dtrees.estimators.parameters import one_of
from dtrees.kernels import Array
from dtrees.model.base import Model, as_decisions
from dtrees.model.prediction import Output
from dtrees.model.shaping import listed_by_target, predict_source
from dtrees.selection.splitting import Splitting
from dtrees.selection.validation import SharedTable, seeded
from dtrees.table.encode import block_checksum
from dtrees.table.parts import Part
from dtrees.table.rasters import is_raster
from dtrees.table.roles import read_offsets
from dtrees.training.scoring.fold_assignment import Rule
from dtrees.training.scoring.folds import Folds
from dtrees.training.scoring.training_rows import checked_block

_METHODS = one_of("predict", "predict_proba", "decision_function")


@documented
def cross_val_predict(
    estimator: Any,
    X: Any,
    y: Any,
    cv: Any = 5,
    *,
    method: str = "predict",
    sample_weight: Any = None,
    groups: Any = None,
    order: Any = None,
    offset: Any = None,
    gap: Any = None,
    window: Any = None,
    keep: Any = None,
) -> Any:
    """Predict each row with the model of the fold that held it out.

    The folds are those of `cross_validate`. They are fitted at once, and a lazy result holds their
    models.

    $parameters

    Returns
    -------
    ndarray, DataFrame or Dask collection
        As from the method, with NaN for a row that no fold scores, such as one of the first period.

    $example_with_classes
    >>> dtrees.cross_val_predict(dtrees.DecisionTreeClassifier(), X, y)[:3].tolist()
    ['low', 'low', 'high']
    """
    _METHODS.check("method", method)
    splitting, model = Splitting.of(cv, order, gap, window), seeded(estimator)
    if not hasattr(model, method):
        raise InputError(f"A {type(model).__name__} has no {method}. Use method='predict'.")
    columns = y, sample_weight, groups, offset, order
    with Fitter(model).runner() as runner:
        rows = SharedTable.read(model, (X, *columns), runner, keep_partitions=True)
        selection, source = rows.request.selection, rows.request.source
        shaped_like = functools.partial(results_like, X, columns, selection, source, keep=keep)
        if not is_raster(X):
            Output.of_codes(Model.outputs).keeping(
                keep, source.table
            )  # refuses a wrong name before the fits
        folds = rows.folds(splitting, model.random_state)
        if folds.counts[:, :, 1, 0].sum() > rows.table.n_rows - folds.count_unscored():
            raise InputError("The splits of cv score some rows twice. Use one such as KFold.")
        held_out = OutOfFold(rows, folds, [fitted for fitted, _ in rows.fits(model, folds)])
        result = shaped_like(held_out.output(method), held_out.predict)
    return listed_by_target(result, rows.table.target) if method == "predict_proba" else result


@dataclass(frozen=True)
class OutOfFold:
    rows: SharedTable  # which kept its partitions
    folds: Folds
    models: list[Model]

    @property
    def model(self) -> Model:
        """One without trees that reads the rows, and knows all classes."""
        return self.models[0].without_bulk().replaced(target=self.rows.table.target)

    def output(self, method: str) -> Output:
        target = self.model.target
        places = [_places_of_outputs(model, self.model) for model in self.models]
        outputs = functools.partial(_by_fold, Model.outputs, self.models, places, target.n_outputs)
        if method == "predict_proba":
            axis = None if target.names else ("class", target.labels)
            return Output(outputs, target.columns, name="probability", axis=axis)
        if method == "predict":
            may_be_missing = bool(self.folds.count_unscored() or self.rows.request.source.undropped)
            decide = functools.partial(_decided, outputs, may_be_missing)
            return Output(decide, target.prediction_columns)
        if any(len(own) < target.n_outputs for own in places):
            raise InputError("A fold lacks a class, and so its raw score. Use predict_proba.")
        labels = target.labels.tolist() if len(target.labels) > 2 else []
        places = [np.arange(len(labels) or 1)] * len(places)
        raw = functools.partial(_by_fold, _raw_scores, self.models, places, len(labels) or 1)
        columns = [f"decision_{label}" for label in labels] or None
        return Output(functools.partial(_as_decisions, raw), columns, name="decision")

    def prepare(self) -> Callable[[Part, Model], Part]:
        """A function that gives a whole part its rows' folds."""
        table = self.rows.table
        checksums = table.runner.gather([(block_checksum, block) for block in table.blocks])
        known = zip(self.folds.rules, checksums, strict=True)
        firsts = itertools.accumulate([0, *table.lengths])
        return functools.partial(_with_folds, dict(zip(firsts, known, strict=False)))

    def predict(self, output: Output) -> Any:
        threads = self.rows.runner.local.n_threads
        return predict_source(self.model, self.rows.request.source, output, threads, self.prepare())


def _places_of_outputs(model: Model, whole: Model) -> Array:
    """A fold lacks the classes that only later periods have."""
    if model.target.n_outputs == whole.target.n_outputs:
        return np.arange(whole.target.n_outputs)
    return whole.target.labels.searchsorted(model.target.labels)


def _with_folds(known: dict[int, tuple[Rule, int]], part: Part, model: Model) -> Part:
    rule, checksum = known[part.first_row]
    return replace(part, folds=rule(checked_block(part, model, checksum)))


def _by_fold(
    compute: Callable[[Model, Array], Array],
    models: list[Model],
    places: list[Array],
    width: int,
    _: Model,
    part: Part,
) -> Array:
    results = np.full((len(part), width), np.nan)
    for fold, model in enumerate(models if len(part) else ()):
        if len(rows := np.flatnonzero(part.folds == fold)):
            own, results[rows] = part.take(rows), 0
            model = model.with_offsets(read_offsets(own))
            results[rows[:, None], places[fold]] = compute(model, model.quick_inputs(own))
    return results


def _raw_scores(model: Model, inputs: Array) -> Array:
    return model.raw_scores(inputs)


def _decided(
    outputs: Callable[..., Array], may_be_missing: bool, model: Model, part: Part
) -> Array:
    return model.target.decide(outputs(model, part), may_be_missing)


def _as_decisions(raw: Callable[..., Array], model: Model, part: Part) -> Array:
    return as_decisions(raw(model, part))
