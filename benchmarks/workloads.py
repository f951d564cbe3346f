"""The tables that the benchmarks train on."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_friedman1

from examples.adult_data import read_adult

DATA = Path(os.environ.get("DTREES_DATA", Path(__file__).parents[2] / "shared" / "data"))
Table = tuple[pd.DataFrame, pd.Series]


@dataclass(frozen=True)
class Workload:
    read: Callable[[], Table]
    n_trees: int
    has_classes: bool
    is_tall: bool = True
    keeps_categories: bool = False  # for every library
    is_as_it_comes: bool = False  # with all defaults, scored out of bag, and raw for dtrees
    min_samples_leaf: int = 1
    is_ranked: bool = False  # by the ROC AUC, where accuracy would hide a loss

    def held_out(self, n_rows: int) -> np.ndarray:
        """Every sixth row. A wide table learns from those, so that its score rests on many."""
        return (np.arange(n_rows) % 6 == 5) == self.is_tall


def data_file(name: str) -> Path:
    if not (DATA / name).exists():
        raise SystemExit(f"{DATA} lacks {name}. Set DTREES_DATA: see docs/performance.md.")
    return DATA / name


def adult() -> Table:
    table = read_adult("data")
    return table, table.pop("income")


def covertype() -> Table:
    table = pd.read_parquet(data_file("covertype.parquet"))
    return table, table.pop("Cover_Type")


def flights() -> Table:
    table = pd.read_parquet(data_file("flights-3m.parquet"))
    table["hour"] = table["date"].dt.hour
    return table, table.pop("delay") > 15


def california() -> Table:
    table = pd.read_csv(data_file("california-housing.csv"))
    return table, table.pop("median_house_value")


def generated_classes(n_rows: int, n_columns: int, n_informative: int, n_classes: int = 2) -> Table:
    X, y = make_classification(
        n_rows, n_columns, n_informative=n_informative, n_classes=n_classes, random_state=0
    )
    return pd.DataFrame(X), pd.Series(y)


def generated_categories(n_rows: int) -> Table:
    """Twelve columns of 4 to 250 levels. Each level shifts the log odds by its own amount."""
    random = np.random.default_rng(0)
    table, log_odds = pd.DataFrame(), random.logistic(size=n_rows)
    for column, n_levels in enumerate(np.geomspace(4, 250, 12).astype(int)):
        levels = random.integers(n_levels, size=n_rows)
        table[f"c{column}"] = pd.Categorical(levels)
        log_odds += random.normal(size=n_levels)[levels]
    return table, pd.Series(log_odds > np.median(log_odds))


def generated_values(n_rows: int, n_columns: int) -> Table:
    X, y = make_friedman1(n_rows, n_columns, noise=1.0, random_state=0)
    return pd.DataFrame(X), pd.Series(y)


def wide() -> Table:
    """As in gene expression: of very many columns, one in a hundred shifts with the class."""
    random = np.random.default_rng(0)
    X, y = random.normal(size=(3000, 20_000)), random.integers(2, size=3000)
    X[:, ::100] += 0.7 * y[:, None]
    return pd.DataFrame(X), pd.Series(y)


def weak_effects(n_rows: int, base: float, strength: float) -> Table:
    """Eight of ten columns shift the log odds from `base`, each by about `strength` or less."""
    random = np.random.default_rng(0)
    X = random.standard_normal((n_rows, 10), np.float32)
    signal = (
        X[:, :4] @ [1, 0.5, 0.25, 0.125] + X[:, 4] * X[:, 5] + np.sin(3 * X[:, 6]) + (X[:, 7] > 1)
    )
    return pd.DataFrame(X), pd.Series(base + strength * signal + random.logistic(size=n_rows) > 0)


_GUARD = {"has_classes": True, "min_samples_leaf": 500, "is_ranked": True}
WORKLOADS = {
    "adult": Workload(adult, 100, has_classes=True),
    "covertype": Workload(covertype, 24, has_classes=True),
    "flights": Workload(flights, 10, has_classes=True),
    "california": Workload(california, 200, has_classes=False),
    "two-classes": Workload(lambda: generated_classes(600_000, 28, 14), 24, has_classes=True),
    "regression": Workload(lambda: generated_values(300_000, 20), 24, has_classes=False),
    "wide": Workload(wide, 200, has_classes=True, is_tall=False),
    "26-classes": Workload(lambda: generated_classes(300_000, 16, 12, 26), 12, has_classes=True),
    "categories": Workload(lambda: generated_categories(360_000), 24, has_classes=True),
    "100-columns": Workload(lambda: generated_classes(300_000, 100, 30), 12, has_classes=True),
    "as-categories": Workload(
        lambda: generated_categories(360_000), 24, has_classes=True, keeps_categories=True
    ),
    "5000-rows": Workload(lambda: generated_classes(6_000, 28, 14), 100, has_classes=True),
    "ten-million": Workload(lambda: generated_classes(12_000_000, 10, 6), 4, has_classes=True),
    "as-it-comes": Workload(adult, 100, has_classes=True, is_as_it_comes=True),
    "weak-effects": Workload(lambda: weak_effects(24_000_000, 0, 0.1), 8, **_GUARD),
    "rare-class": Workload(lambda: weak_effects(12_000_000, -7.4, 0.5), 12, **_GUARD),
}


def as_floats(table: pd.DataFrame) -> np.ndarray:
    """What every library can take: levels numbered in sorted order, and medians in the gaps."""
    floats = np.empty(table.shape, np.float32)
    for position, (_, column) in enumerate(table.items()):
        if column.dtype.kind == "M":
            column = (column - column.min()).dt.total_seconds()
        elif column.dtype.kind not in "fiub":
            column = pd.Series(pd.factorize(column, sort=True)[0])
        floats[:, position] = column.fillna(column.median())
    return floats
