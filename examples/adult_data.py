"""The Adult census data, read from its published files. `data/README.md` has the credit."""

from pathlib import Path

import pandas as pd

COLUMNS = [
    *("age", "workclass", "fnlwgt", "education", "education-num", "marital-status", "occupation"),
    *("relationship", "race", "sex", "capital-gain", "capital-loss", "hours-per-week"),
    *("native-country", "income"),
]


def read_adult(name: str) -> pd.DataFrame:
    """`name` is "data" or "test"."""
    path = Path(__file__).parent / "data" / f"adult.{name}.gz"
    table = pd.read_csv(path, names=COLUMNS, skipinitialspace=True, na_values="?", comment="|")
    return table.assign(income=table["income"].str.removesuffix("."))
