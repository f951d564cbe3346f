"""Warn if a model leans on a date, as trees cannot extrapolate in time."""

import numpy as np

from dtrees.errors import warn
from dtrees.messages import listing
from dtrees.model.base import Model
from dtrees.table.columns import Kind

_TOP_IMPORTANCES = 3


def warn_of_dates(model: Model) -> None:
    schema, importances = model.schema, model.importances()
    top = np.argsort(-importances, kind="stable")[:_TOP_IMPORTANCES]
    top = top[importances[top] >= importances.mean() / 2]
    is_date = np.isin(schema.kinds[top], (Kind.DATE, Kind.ZONED_DATE)) & (importances[top] > 0)
    if is_date.any() and model.metrics and not model.extrapolates:
        warn(
            f"The date in {listing(schema.names[column] for column in top[is_date])} is among the "
            "most important columns. Trees cannot extrapolate, and an out-of-bag score does not "
            "measure forecasting. To forecast, name it in date_parts and in ignore, so that "
            "its hour and weekday take its place, and test on a later period."
        )
