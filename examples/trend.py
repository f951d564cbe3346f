"""Sales that keep growing: MARS follows the trend past the last day, and a forest cannot."""

import warnings

import numpy as np
import pandas as pd

import dtrees


def make_sales():
    """Four years of two shops. Growth doubles after the first year."""
    random, days = np.random.default_rng(0), np.arange(4 * 365)
    shop = random.choice(["harbour", "station"], len(days))
    trend = 100 + 0.1 * days + 0.1 * np.maximum(days - 365, 0)
    sales = trend + 30 * (shop == "station") + random.normal(scale=5, size=len(days))
    dates = pd.date_range("2021-01-01", periods=len(days))
    return pd.DataFrame({"day": dates, "shop": shop, "sales": sales})


if __name__ == "__main__":
    table = make_sales()
    past, future = table[table["day"] < "2024"], table[table["day"] >= "2024"]
    mars = dtrees.MARSRegressor().fit(past, "sales")
    with warnings.catch_warnings(action="ignore", category=dtrees.DataWarning):  # of just this flaw
        forest = dtrees.RandomForestRegressor(random_state=0).fit(past, "sales")

    # The slopes of dates are per second.
    print(mars.terms_.to_string(index=False, float_format="{:.4g}".format), end="\n\n")
    forecasts = future.assign(mars=mars.predict(future), forest=forest.predict(future))
    by_quarter = forecasts.groupby(future["day"].dt.to_period("Q"))[["sales", "mars", "forest"]]
    print(by_quarter.mean().round())
