"""Drift names the column that changed, and keeps no rare value for that."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dtrees
from tests.support import cut_at, ignoring_advice, sparse_table

pytestmark = ignoring_advice


def customers(n_rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": np.where(random.random(n_rows) < 0.1, np.nan, random.lognormal(size=n_rows)),
            "flag": random.random(n_rows) < 0.95,
            "count": random.poisson(1, n_rows),
            "town": random.choice(["Ayr", "Ely", "Rye"], n_rows),
            "grade": pd.Categorical.from_codes(random.integers(3, size=n_rows), [*"abc"], True),
            "zip": random.integers(900, size=n_rows).astype(str),
            "email": [f"{seed}-{number}@example.org" for number in range(n_rows)],
            "day": pd.Timestamp("2024") + pd.to_timedelta(random.integers(99, size=n_rows), "D"),
            "blank": np.nan,
        }
    )
    return table.assign(y=table["count"] + random.normal(size=n_rows))


TRAIN, NEW = customers(4000), customers(1500, 1)
with warnings.catch_warnings(action="ignore"):  # of the ids
    FOREST = dtrees.RandomForestRegressor(5, oob_score=False, random_state=0).fit(TRAIN, "y")
    STUMP = dtrees.DecisionTreeRegressor(max_depth=1, max_bins=255).fit(TRAIN, "y")
CHANGES = {
    "shifted": ("income", NEW["income"] * 2),
    "emptied": ("count", np.nan),
    "emptied text": ("town", None),
    "flipped": ("flag", ~NEW["flag"]),
    "recoded": ("town", NEW["town"].str[0]),
    "one level recoded": ("town", NEW["town"].replace("Ely", "Isle of Ely")),
    "other codes": ("flag", NEW["flag"] * 2 - 1),
    "a code for unknown": ("count", NEW["count"].replace(2, 99)),
    "ordered": ("grade", "a"),
    "later": ("day", NEW["day"] + pd.Timedelta("60D")),
    "filled": ("blank", 1.0),
}


@pytest.mark.parametrize("n_fitted", [150, 4000, 90_000])
@pytest.mark.parametrize("n_new", [200, 5000])
def test_fresh_rows_of_the_same_source_are_stable(n_fitted, n_new):
    model = dtrees.RandomForestRegressor(2, oob_score=False, random_state=0)
    table = dtrees.drift(model.fit(customers(n_fitted), "y"), customers(n_new, 1))
    assert table["psi"].max() < (0.1 if n_fitted > 150 else 0.15)
    assert table.loc["income", "missing_in_fit"] == pytest.approx(0.1, abs=0.05)
    assert table.loc["email", "new_levels"] > 0.85


@pytest.mark.parametrize("model", [FOREST, STUMP], ids=["used", "unused"])
@pytest.mark.parametrize("change", CHANGES)
def test_the_changed_column_comes_first(model, change):
    column, values = CHANGES[change]
    table = dtrees.drift(model, rows := NEW.assign(**{column: values}))
    assert table.columns.tolist() == ["psi", "missing", "missing_in_fit", "new_levels"]
    assert table.index[0] == column
    assert table["psi"].iloc[0] > 0.25 > 0.1 > table["psi"].iloc[1]
    assert table.loc[column, "missing"] == rows[column].isna().mean()
    assert table.loc[column, "missing_in_fit"] == TRAIN[column].isna().mean()
    is_new = ~rows["town"].isin([*TRAIN["town"], None]) & rows["town"].notna()
    assert table.loc["town", "new_levels"] == pytest.approx(is_new.mean())


def test_a_recoded_column_of_many_levels_shows_but_another_spelling_does_not():
    table = dtrees.drift(FOREST, NEW.assign(zip="Z" + NEW["zip"], town=NEW["town"].str.upper()))
    assert table.index[table["psi"] > 0.1].tolist() == ["zip"]
    assert table.loc["zip", "new_levels"] > 0.9


def test_it_is_the_same_on_a_cluster_and_for_a_loaded_model(on_cluster):
    model = dtrees.RandomForestRegressor(5, oob_score=False, random_state=0)
    loaded = pickle.loads(pickle.dumps(model.fit(cut_at(TRAIN, [0, 999]), "y")))
    found = dtrees.drift(loaded, cut_at(NEW, [0, 77]))
    pd.testing.assert_frame_equal(found, dtrees.drift(FOREST, NEW), check_exact=True)


def test_the_model_keeps_a_few_shares_and_no_value_of_an_unused_column():
    profile, stored = STUMP._fitted.profile, pickle.dumps(STUMP)
    assert np.diff(profile.first_bins).max() <= 14
    assert profile.counts[profile.counts > 0].min() >= 10
    assert b"Ely" not in stored
    assert b"@example" not in stored
    assert all(float(f"{edge:.4g}") == edge for edge in profile.marks_of(0))


def test_sparse_rows():
    table, value = sparse_table(3000)
    model = dtrees.RandomForestRegressor(2, oob_score=False).fit(table[:2000], value[:2000])
    assert dtrees.drift(model, table[2000:])["psi"].max() < 0.1
    changed = table[2000:].multiply(np.arange(400) != 3).tocsr()
    assert dtrees.drift(model, changed).index[0] == "x3"


def test_no_rows_or_an_old_model_are_named():
    with pytest.raises(dtrees.InputError, match="no rows"):
        dtrees.drift(FOREST, NEW[:0])
    old = dtrees.load(Path(__file__).parents[1] / "io" / "stored" / "v1-tree.dtrees")
    with pytest.raises(dtrees.InputError, match="Fit it again"):
        dtrees.drift(old, NEW)
