"""The tables on which boosters' held-out losses are compared. Each has columns of levels."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from benchmarks.workloads import Table, adult, california, data_file, flights


class Case(NamedTuple):
    read: Callable[[], Table]
    n_training_rows: int  # the first
    n_scored_rows: int  # the last
    has_classes: bool = True


def shuffled(read: Callable[[], Table]) -> Table:
    X, y = read()
    order = np.random.default_rng(0).permutation(len(X))
    return X.iloc[order], y.iloc[order]


def airline() -> Table:
    table = pd.read_csv(data_file("airline-100k.csv.gz"))
    return table, table.pop("dep_delayed_15min") == "Y"


def adult_with_noise() -> Table:
    """With three columns of 20 to 500 levels that mean nothing."""
    (X, y), random = adult(), np.random.default_rng(0)
    noise = {f"noise{n}": random.integers(n, size=len(X)).astype(str) for n in (20, 100, 500)}
    return X.assign(**noise), y


def districts() -> Table:
    """California's houses, with a cell of a grid as a level in place of their position."""
    X, y = shuffled(california)
    cells = [(X.pop(name) * 2).round().astype(str) for name in ("latitude", "longitude")]
    return X.assign(district=cells[0] + cells[1]), y


def delays() -> Table:
    """The minutes of the flights' delays, whose tail is long."""
    table = pd.read_parquet(data_file("flights-3m.parquet")).sample(200_000, random_state=0)
    table["hour"] = table.pop("date").dt.hour
    return table, table.pop("delay")


def forest_cover() -> Table:
    """Covertype, with its indicators of soil and area as two columns of levels."""
    table = pd.read_parquet(data_file("covertype.parquet")).sample(80_000, random_state=0)
    for name in ("Soil_Type", "Wilderness_Area"):
        indicators = table.filter(like=name)
        table = table.drop(columns=indicators.columns).assign(**{name: indicators.idxmax(axis=1)})
    return table, table.pop("Cover_Type")


def generated(n_rows: int, effects: dict[int, float], n_classes: int, seed: int) -> Table:
    """Three numbers, and for each count of levels a column whose effects have that spread.

    Some levels are far commoner than others. One "class" means a regression.
    """
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(n_rows, 3)), columns=["a", "b", "c"])
    scores = np.outer(np.sin(2 * X["a"]) + X["b"] * (X["c"] > 0), np.linspace(1, -1, n_classes))
    for n_levels, spread in effects.items():
        shares = 1 / np.arange(5, n_levels + 5)
        levels = random.choice(n_levels, n_rows, p=shares / shares.sum())
        X[f"of{n_levels}"] = random.permutation(n_levels)[levels].astype(str)
        scores += random.normal(0, spread, (n_levels, n_classes))[levels]
    if n_classes == 1:
        return X, pd.Series(scores[:, 0] + random.normal(size=n_rows))
    return X, pd.Series((scores + random.gumbel(size=scores.shape)).argmax(axis=1))


def _generated(n_rows: int, effects: dict[int, float], n_classes: int) -> Case:
    read = functools.partial(generated, n_rows + 30_000, effects, n_classes, seed=n_rows)
    return Case(read, n_rows, 30_000, has_classes=n_classes > 1)


# The method and its default were chosen on these.
FOR_CHOOSING = {
    "airline-10k": Case(airline, 10_000, 30_000),
    "airline-70k": Case(airline, 70_000, 30_000),
    "adult-noise": Case(adult_with_noise, 20_000, 12_000),
    "districts": Case(districts, 12_000, 8_000, has_classes=False),
    "cover": Case(forest_cover, 30_000, 50_000),
    "small": _generated(1_000, {5: 0.5, 30: 0.5, 100: 0}, 1),
    "strong-levels": _generated(50_000, {10: 0.7, 60: 0.7, 200: 0.7, 240: 0}, 2),
}
FOR_THE_VERDICT = {
    "flights": Case(functools.partial(shuffled, flights), 2_700_000, 300_000),
    "delays": Case(delays, 100_000, 100_000, has_classes=False),
    "four-classes": _generated(5_000, {8: 0.6, 50: 0.6, 150: 0.3, 400: 0}, 4),
}
CASES = FOR_CHOOSING | FOR_THE_VERDICT
