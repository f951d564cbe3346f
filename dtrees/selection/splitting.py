"""What `cv`, `gap` and `window` ask for, as the folds of a table."""

import contextlib
import math
import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import check_cv

from dtrees.errors import InputError
from dtrees.estimators.parameters import is_listing, whole
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.runtime.runner import Runner
from dtrees.table.columns import NUMBER_TEXT, Kind, as_series, kind_of
from dtrees.table.partitions import has_value
from dtrees.table.source import Source
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.fold_assignment import Scheme
from dtrees.training.scoring.folds import Folds

_MOST_FOLDS = 1000

# pandas drops a decimal comma, and takes m for minutes, where months may be meant.
_AMBIGUOUS_SPAN = re.compile(r"\d(,\d| ?m\b)")


@dataclass(frozen=True)
class Splitting:
    way: Any  # a `Scheme`, or a splitter of scikit-learn
    gap: Any = None
    window: Any = None

    @staticmethod
    def of(cv: Any, order: Any, gap: Any, window: Any) -> "Splitting":
        """`cv` may also be a `Scheme`. It refuses early what no table could make right."""
        if order is None and (gap is not None or window is not None):
            raise InputError(
                Wording("gap and window", "--gap and --window")
                + " are spans of time. Name its column with "
                + Wording("order.", "--order.")
            )
        if isinstance(cv, Scheme):
            return Splitting(cv, gap, window)
        is_splitter = hasattr(cv, "get_n_splits") or is_listing(cv) or hasattr(cv, "__next__")
        if not is_splitter:
            whole(2, _MOST_FOLDS).check("cv", cv)
            return Splitting(Scheme.cross_validation(int(cv)), gap, window)
        if order is not None:
            raise InputError("A splitter and order both choose the folds. Give cv a number.")
        return Splitting(check_cv(cv))

    def folds(self, table: EncodedTable, source: Source, seed: int) -> Folds:
        if not isinstance(scheme := self.way, Scheme):
            return Folds.of_splits(table, _splits(self.way, table, source))
        if self.gap is not None or self.window is not None:
            clock = Clock.of(source, table.runner)
            window = math.inf if self.window is None else clock.span("window", self.window)
            gap = 0.0 if self.gap is None else clock.span("gap", self.gap)
            scheme = scheme._replace(gap=gap, window=window)
        return Folds.of(table, scheme, seed)


def _splits(splitter: Any, table: EncodedTable, source: Source) -> list[tuple[Array, Array]]:
    """A splitter counts the user's rows, with any that were dropped for their missing target."""
    if source.is_lazy:
        raise InputError(
            "A splitter needs the rows in memory. For Dask input, give cv a number, with groups "
            "or order."
        )
    rows, [block] = (source.undropped or source).whole(), table.blocks
    is_kept = has_value(rows.target, None) if source.undropped else np.ones(len(rows), bool)
    targets = np.zeros((len(rows), *block.targets.shape[1:]), block.targets.dtype)
    targets[is_kept] = block.targets
    splits: list[tuple[Array, Array]] = []
    for split in splitter.split(rows.table, targets, *[rows.groups] * (rows.groups is not None)):
        positions = [np.arange(len(rows))[np.asarray(side)] for side in split if len(side)]
        counts = [np.bincount(side, minlength=len(rows)) for side in positions]
        if len(counts) != 2 or np.add(*counts).max() > 1 or len(splits) == _MOST_FOLDS:
            raise InputError(
                f"cv must give at most {_MOST_FOLDS:,} splits, each with rows to learn and other "
                "rows to score, and no row twice. Use another splitter."
            )
        splits.append((counts[0][is_kept] > 0, counts[1][is_kept] > 0))
    if not splits:
        raise InputError("cv gives no split. Give it a number of folds, or another splitter.")
    return splits


@dataclass(frozen=True)
class Clock:
    """The kind of time in the column `order`. Blocks hold it as plain numbers, or as seconds."""

    kind: Kind
    zone: Any = None
    is_whole: bool = False

    @staticmethod
    def of(source: Source, runner: Runner) -> "Clock":
        clocks = (runner.gather([call])[0] for call in source.columns["order"].calls(_clock_of))
        return next(clock for clock in clocks if clock.kind != Kind.EMPTY)

    @property
    def has_numbers(self) -> bool:
        return self.kind.fits(Kind.NUMBER)

    def span(self, name: str, given: Any) -> float:
        span = math.nan
        is_number = isinstance(given, Real) and not isinstance(given, np.timedelta64)
        is_number = is_number or bool(NUMBER_TEXT.fullmatch(str(given)))
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if is_number and (self.has_numbers or not float(given)):
                span = float(given)
            elif not (is_number or self.has_numbers or _AMBIGUOUS_SPAN.search(str(given))):
                span = pd.Timedelta(given).total_seconds()
        if not (span > 0 or (span == 0 and name == "gap")):
            wanted = "a number above 0" if self.has_numbers else "days or hours, as in 7D or 12h"
            raise InputError(
                Wording(f"{name}={given!r}", f"--{name} {given}")
                + f" is no span of the column that orders the rows, which has {self.kind.plural}. "
                + f"Give {wanted}."
            )
        return span

    def times(self, numbers: Array) -> Any:
        if self.has_numbers:
            return numbers.astype(np.int64) if self.is_whole else numbers
        spans = np.round(numbers * 1e6).astype("timedelta64[us]")
        if self.kind not in (Kind.DATE, Kind.ZONED_DATE):
            return spans
        dates = pd.DatetimeIndex(spans + np.datetime64(0, "us"))
        return dates.tz_localize("UTC").tz_convert(self.zone) if self.zone else dates


def _clock_of(values: Any) -> Clock:
    column = as_series(values)
    if (kind := kind_of(column, "order")) == Kind.ZONED_DATE:
        return Clock(kind, column.dropna().iloc[0].tzinfo)
    return Clock(kind, is_whole=column.dtype.kind in "iu")
