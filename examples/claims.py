"""The frequency of made-up motor claims: an exposure, a monotonic age curve and the deviance."""

import numpy as np
import pandas as pd

import dtrees


def make_policies(n_rows=60_000):
    """Risk falls with the driver's age, and differs by region."""
    random = np.random.default_rng(0)
    age, region = random.integers(18, 85, n_rows), random.integers(40, size=n_rows)
    years = random.uniform(0.05, 1, n_rows)
    rate = (0.08 + 0.3 * np.exp((18 - age) / 9)) * random.lognormal(0, 0.3, 40)[region]
    columns = {"age": age, "region": [f"R{number}" for number in region], "cover": np.log(years)}
    return pd.DataFrame(columns | {"claims": random.poisson(rate * years)})


if __name__ == "__main__":
    policies = make_policies()
    model = dtrees.GradientBoostingRegressor(
        loss="poisson", max_depth=2, monotonic_cst={"age": -1}, random_state=0
    )
    folds = dtrees.cross_validate(model, policies, "claims", offset="cover")
    flat = dtrees.GradientBoostingRegressor(1, loss="poisson", learning_rate=1e-9, random_state=0)
    flat_folds = dtrees.cross_validate(flat, policies, "claims", offset="cover")
    print(f"Mean deviance: {folds['loss'].mean():.4f}; of one rate {flat_folds['loss'].mean():.4f}")

    model.fit(policies, "claims", offset="cover")
    print(f"Claims: {policies['claims'].sum()}, and expected {model.predict(policies).sum():.0f}")
    # An offset of 0 is the logarithm of one year.
    curve = dtrees.partial_dependence(model, policies, "age", n_points=8, offset=0)
    print(curve.set_axis(["claims a year"], axis=1).round(3))
    assert curve["prediction"].is_monotonic_decreasing
