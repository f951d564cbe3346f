"""A report for each value of a column."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.runtime.adding import Each
from dtrees.runtime.runner import Runner
from dtrees.table.columns import as_series, missing_in
from dtrees.table.parts import Part, chunk_rows
from dtrees.table.source import Source
from dtrees.targets.target import Target
from dtrees.training.measuring import align
from dtrees.training.scoring.passes import Passes, Reading
from dtrees.tree import Block

_MOST_VALUES = 1000
_ROWS_FOR_A_VALUE = 2**9  # in a chunk, as each value's sums have a fixed cost


@dataclass(frozen=True)
class _Values:
    known: pd.Series

    def __post_init__(self) -> None:
        if len(self.known) > _MOST_VALUES:
            raise InputError(
                Wording("by", "--by") + f" has over {_MOST_VALUES:,} distinct values, the limit. "
                "Group them first, such as dates by their month."
            )

    def __add__(self, other: "_Values") -> "_Values":
        filled = [one.known for one in (self, other) if len(one.known)] or [self.known]
        return _Values(pd.concat(filled).drop_duplicates())

    def in_order(self) -> pd.Index:
        """Its type follows from the values, as Dask may hold them in another."""
        try:
            return pd.Index(self.known.sort_values().tolist())
        except TypeError:  # text beside numbers
            return pd.Index(sorted(self.known.tolist(), key=str))


@dataclass(frozen=True)
class Slices(Reading):
    """A block's `folds` are the places of its rows' values of `by`. A missing one comes last."""

    values: pd.Index

    @staticmethod
    def of(rows: Source, runner: Runner) -> "Slices":
        return Slices(runner.beside(rows).total(rows.columns["by"].calls(_distinct)).in_order())

    def chunk_rows(self, part: Part, model: Model) -> int | None:
        usual = super().chunk_rows(part, model) or chunk_rows(len(part.features))
        return max(usual, _ROWS_FOR_A_VALUE * len(self.values))

    def fields(self, chunk: Part, model: Model) -> dict[str, Array]:
        return super().fields(chunk, model) | {"folds": self.places_in(chunk)}

    def places_in(self, part: Part) -> Array:
        indices, distinct = pd.factorize(as_series(part.by))
        places = self.values.astype(object).get_indexer(pd.Index(distinct).astype(object))
        return (np.append(places, -1) % (len(self.values) + 1)).astype(np.uint16)[indices]

    def table(self, reports: dict[int, Report], model: Model, name: str | None) -> pd.DataFrame:
        """The single metrics of these reports, which are by the places of their values."""
        places, values = sorted(reports), self.values
        names = [metric for metric in model.metrics if metric in reports[places[0]]]
        index = values.insert(len(values), np.nan) if len(values) in reports else values
        table = pd.DataFrame([reports[at] for at in places], index.take(places).rename(name))
        return table[[*names, "rows_scored", "rows_unscored"]].astype(dict.fromkeys(names, float))


@dataclass(frozen=True)
class _BySlice:
    sums: dict[int, Each]

    def __add__(self, other: "_BySlice") -> "_BySlice":
        both = {at: self.sums[at] + other.sums[at] for at in self.sums.keys() & other.sums.keys()}
        return _BySlice(self.sums | other.sums | both)

    def reports(self) -> dict[int, Report]:
        return {at: _report(*sums.items) for at, sums in self.sums.items()}


def evaluate_by(model: Model, rows: Source, name: str | None, runner: Runner) -> pd.DataFrame:
    """The single metrics for each value of the column `by`, in the order of the values."""
    rows = rows if rows.is_aligned else align(rows, runner.beside(rows))
    reading = Slices.of(rows, runner)
    if not rows.is_lazy:
        rows = replace(rows, call_rows=reading.chunk_rows(rows.whole(), model))
    passes = Passes(model, rows, runner, reading=reading)
    unit, reports, targets = passes.weigh()[0], dict[int, Report](), dict[int, Target]()
    while not reports or targets:
        found = passes.total(functools.partial(_scores, unit, targets), _BySlice.reports)
        finer = {at: targets.get(at, model.target).for_another_pass(found[at]) for at in found}
        reports |= {at: reports.get(at, {}) | own for at, own in found.items()}
        targets = {at: target for at, target in finer.items() if target}
    return reading.table(reports, model, name)


def _distinct(values: Any) -> _Values:
    distinct = as_series(values).drop_duplicates()
    return _Values(distinct[~missing_in(distinct)].reset_index(drop=True))


def _scores(unit: float, targets: dict[int, Target], model: Model, block: Block) -> _BySlice:
    """The sums of all slices, or in a later pass of those that have a finer target."""
    outputs, whole = model.outputs(block.codes), np.ceil(block.all_weights() * unit)
    order = np.argsort(block.folds, kind="stable")
    places, starts = np.unique(block.folds[order], return_index=True)
    sums = {}
    for place, rows in zip(places.tolist(), np.split(order, starts[1:]), strict=False):
        if targets and place not in targets:
            continue
        own, weights = block.take(rows, 0), whole[rows] if len(block.weights) else None
        scores = targets.get(place, model).scores(outputs[rows], own.targets, weights)
        scores = model.with_coverage(scores, outputs[rows], own, weights)
        sums[place] = Each([scores, np.count_nonzero(whole[rows]), len(rows)])
    return _BySlice(sums)


def _report(scores: Any, n_scored: int, n_rows: int) -> Report:
    return scores.metrics() | {"rows_scored": n_scored, "rows_unscored": n_rows - n_scored}
