"""The parameters and hooks by which an estimator reads a table."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import column_or_1d

from dtrees.errors import InputError, InputTypeError
from dtrees.estimators.parameters import ALLOWED, Allowed, one_of
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.metrics.report import Metric
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.runtime.current import current_runner
from dtrees.runtime.progress import Progress
from dtrees.runtime.runner import Runner
from dtrees.table import rasters
from dtrees.table.containers import as_table
from dtrees.table.pairing import check_indexes_in_memory
from dtrees.table.selection import Selection
from dtrees.table.source import Source
from dtrees.table.target_columns import as_targets, is_column_name, names_among, names_of_targets
from dtrees.targets.multi_output import MultiOutputOf
from dtrees.targets.target import Target, TargetKind
from dtrees.training.encoded import EncodedTable
from dtrees.training.fit import Trainer
from dtrees.training.request import Request

_OFFSET = Wording("offset", "--offset")


@dataclass(eq=False, repr=False, kw_only=True)
class TakesTables(BaseEstimator):
    """The part of an estimator that `Fitter` and `Fitted` call."""

    max_bins: int = 255
    categorical_features: Any = None
    date_parts: Any = False
    ignore: Any = None
    missing_target: str = "error"
    n_jobs: int | None = None
    verbose: int | None = None

    _targets: ClassVar[Sequence[type[Target]]]  # the first serves unless `criterion` is another's
    _allowed: ClassVar[dict[str, Allowed]] = {}  # adds to `ALLOWED`, and to its bases' own
    _takes_offsets: ClassVar[bool] = False
    _is_multi_output: ClassVar[bool] = False
    _other_columns: ClassVar[tuple[str, ...]] = ()  # further arguments of `fit`, named as in `Part`

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    @property
    def _fitted(self) -> Fit:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fit

    @property
    def _model(self) -> Model:
        return self._fitted.model

    def _runner(self) -> Runner:
        return current_runner(self.n_jobs, Progress(self.verbose))

    # The hooks of a fit, in the order in which `Fitter` calls them

    @classmethod
    def _allowed_values(cls) -> dict[str, Allowed]:
        criteria = [name for target in cls._targets for name in target.criteria]
        allowed = ALLOWED | {"criterion": one_of(*criteria)}
        for base in reversed(cls.__mro__):
            allowed |= vars(base).get("_allowed", {})
        return allowed

    def _check_parameters(self) -> None:
        allowed = self._allowed_values()
        for one in fields(self):
            allowed[one.name].check(one.name, getattr(self, one.name))

    def _split_off_options(self, others: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Of its `_other_columns`, those that are columns, and options for `_target_kind`."""
        return others, {}

    def _target_kind(self, names: Sequence[str] = ()) -> TargetKind:
        """What surveys the target. `names` are those of its columns, if it has several."""
        criterion = getattr(self, "criterion", None)
        kind: Any = next(
            (one for one in self._targets if criterion in one.criteria), self._targets[0]
        )
        if names and not self._is_multi_output:
            raise InputError(
                f"y should be a 1d array or one column's name, and it has {len(names):,} columns. "
                f"A {type(self).__name__} learns one target. For several, use a forest or a "
                "decision tree, or fit one model for each."
            )
        return MultiOutputOf(kind, list(names)) if names else kind

    def _request_overrides(self) -> dict[str, Any]:
        """The fields in which its `Request` differs from the usual one."""
        return {}

    def _without_functions(self) -> dict[str, Any]:
        """What a stored model has in place of the parameters that may be a user's functions."""
        return {}

    def _check_as_job(self) -> None:
        """Raise if its fit needs the client."""

    def _watches_validation_rows(self) -> bool:
        """Whether `X_val` would change its model."""
        return False

    def _set_oob_score(self, is_wanted: bool) -> bool:
        """Turn the out-of-bag score on or off, and return whether a fit will now have one."""
        return False

    def _use_own_store(self, table: EncodedTable) -> None:
        """Move its store, if it has one, to a subfolder for these parameters and this table."""

    def _with_folders(self, request: Request) -> Request:
        """The request with the folders that this estimator's trees go to."""
        return request

    def _trainer(self, request: Request, **extras: Any) -> Trainer:
        """The function that fits the encoded table. This refuses early what cannot work."""
        raise NotImplementedError

    def _adopt(self, fit: Fit) -> Self:
        """Set the fitted attributes, in place of those of an earlier fit."""
        raise NotImplementedError

    # The hooks of `Fitted`

    def _keep(self, fit: Fit) -> None:
        """Replace its fit by one with the same model, wherever that is kept."""
        self._fit = fit

    def _details(self) -> dict[str, Any]:
        """Its family's entries in a summary."""
        return {}

    def _learning_curves(self) -> tuple[str | None, dict[str, Array]]:
        """The name of what the fit monitored, and its values on training and validation rows."""
        return None, {}

    def _metrics(self) -> dict[str, Metric]:
        return self._target_kind().metrics

    def _check_scorable(self) -> None:
        """Raise if it has no score."""

    def _rows(
        self,
        X: Any,
        selection: Selection,
        keep_partitions: bool = False,
        wording: tuple[str, ...] = (),
        **columns: Any,
    ) -> Source:
        """The selected features of X, paired with other columns such as the target."""
        if "target" not in columns:  # else `_columns` has, before it converted them
            check_indexes_in_memory(X, columns)
        wording = wording or (type(self).__name__,)
        X = selection.completed(X if rasters.is_raster(X) else as_table(X, selection.inputs))
        if rasters.is_raster(X):
            header, named = rasters.header_of(X), names_among(columns.values())
            features = header.columns[selection.find_in(header, *wording)]
            X, columns = rasters.with_columns(rasters.only(X, [*features, *named]), columns)
            X = as_table(X)
            selection = replace(selection, names=list(map(str, features)), by_name=True)
        drops_missing_targets = "target" in columns and self.missing_target == "drop"
        positions = selection.find_in(X, *wording)
        return Source.of(X, positions, keep_partitions, drops_missing_targets, **columns)

    def _columns(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, offset: Any
    ) -> dict[str, Any]:
        """The checked columns beside the features, by their roles."""
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None. "
                "Pass one value for each row, or the name of a column of X."
            )
        if offset is not None and not self._takes_offsets:
            raise self._no_offsets()
        if isinstance(offset, str) and offset == name_of(y):
            raise InputError(_OFFSET + " is the target itself. Name the logarithm of an exposure.")
        if isinstance(offset, Real):
            raise InputError(
                f"offset={offset} is one number for all rows, of which a fit learns nothing. "
                "Pass one for each row, or the name of a column as text."
            )
        if type(y) is np.ndarray and y.shape[1:] == (1,):
            y = column_or_1d(y, warn=True)
        columns = {"target": y, "weights": sample_weight, "groups": groups, "offset": offset}
        check_indexes_in_memory(X, columns)
        return columns | {"target": as_targets(y, X)}

    def _no_offsets(self) -> InputError:
        return InputError(
            _OFFSET + " needs a booster of values or of two classes. Leave it out of this "
            f"{type(self).__name__}, which can take an exposure as a feature or a weight."
        )


def check_single_target(X: Any, columns: dict[str, Any]) -> None:
    if names_of_targets(columns["target"]) and not rasters.is_raster(X):
        raise InputError("y should be a 1d array or one column's name, as the fit had one target.")


def offset_of_validation(name: str | None, given: Any) -> Any:
    """The offset of validation rows, given the `name` of that of the training rows."""
    if (name is None and given is not None) or (name == "" and given is None):
        raise InputError("With validation rows, offset and offset_val come together. Pass both.")
    return name if given is None else given


def name_of(y: Any) -> str | None:
    is_series = hasattr(y, "to_frame") or rasters.is_layer(y)  # a Dask array's name is its graph's
    name = y if is_column_name(y) else y.name if is_series else None
    return None if name is None else str(name)


Estimator = TypeVar("Estimator", bound=TakesTables)


class Handle(Generic[Estimator]):
    """The base of `Fitter` and `Fitted`, through which other folders reach an estimator."""

    def __init__(self, estimator: Estimator) -> None:
        self.estimator, self.name = estimator, type(estimator).__name__
        if not isinstance(estimator, TakesTables):
            raise InputTypeError(
                f"Expected a dtrees estimator, got a {self.name}. "
                "Take it out of its pipeline, or read its file with dtrees.load."
            )

    def runner(self) -> Runner:
        return self.estimator._runner()

    def check_scorable(self) -> None:
        self.estimator._check_scorable()
