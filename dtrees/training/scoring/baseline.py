"""The constant prediction whose metrics are the baselines of every report."""

from dataclasses import replace

from dtrees.training.encoded import EncodedTable


def with_constant(table: EncodedTable) -> EncodedTable:
    """The table, whose target has learnt the mean or the class shares of these rows."""
    target = table.target.with_constant(table.totals.weights, table.totals.deviations, table.total)
    return replace(table, target=target)
