"""Tables without gaps on which the classic trees are compared with J48 and ctree."""

import functools
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import datasets

_ADULT = "age work weight school years marriage job role race sex gain loss hours country y"
DATA = Path(__file__).parents[3] / "shared" / "data"
CLASSES = ["iris", "wine", "breast_cancer", "digits", "adult", "levels", "mixed"]
VALUES = ["diabetes", "california", "steps"]


def adult(name="adult.data"):
    options = {"skipinitialspace": True, "na_values": "?", "comment": "|"}
    table = pd.read_csv(DATA / name, names=_ADULT.split(), **options)
    return table.assign(y=table["y"].str.rstrip("."))


def california():
    table = pd.read_csv(DATA / "california-housing.csv")
    return table.rename(columns={"median_house_value": "y"})


def made_up(n_rows, seed=0):
    """Three numbers and four categories, and a noisy value that depends on most of them."""
    random = np.random.default_rng(seed)
    numbers, levels = (
        random.normal(size=(3, n_rows)).round(4),
        random.integers(840, size=(4, n_rows)),
    )
    levels %= np.array([[2], [3], [5], [8]])
    value = numbers[0] + (numbers[1] > 0) * levels[0] + levels[2] % 3 - (levels[3] % 4 == 1)
    columns = {f"x{at}": column for at, column in enumerate(numbers)}
    columns |= {f"c{at}": np.array(list("abcdefgh"))[column] for at, column in enumerate(levels)}
    return pd.DataFrame(columns).assign(y=value + random.normal(scale=0.5, size=n_rows))


@functools.cache
def table_named(name):
    if name == "adult":
        return adult().dropna()[:4000].drop(columns="country").reset_index(drop=True)
    if name == "california":
        return california().dropna()[::7].reset_index(drop=True)
    if name in ("levels", "mixed", "steps"):
        table = made_up(3000)
        if name == "levels":
            table = table.assign(x0=np.where(table["x0"] > 0, "up", "down")).drop(
                columns=["x1", "x2"]
            )
        return (
            table if name == "steps" else table.assign(y=table["y"].round().map("k{:.0f}".format))
        )
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    table = pd.DataFrame(X.round(8)).add_prefix("x")
    return table.assign(y=y if name in VALUES else [f"k{label}" for label in y])


def fingerprint(leaves):
    """Of the way in which rows are parted, whatever the parts are called."""
    return zlib.crc32(pd.factorize(np.asarray(leaves))[0].astype("<i8").tobytes())
