"""The fit of MARS, stage by stage."""

import math
from dataclasses import dataclass

import numpy as np

from dtrees.errors import InputError
from dtrees.families.mars.backward import Pruned, importances, prune
from dtrees.families.mars.bin_sums import BinSums
from dtrees.families.mars.forward import MOST_PARENTS, add_terms
from dtrees.families.mars.logistic import fit_logistic
from dtrees.families.mars.model import Spline
from dtrees.families.mars.rows import Bins, Responses
from dtrees.families.mars.terms import Terms
from dtrees.kernels import Array
from dtrees.model.fitted import Fit
from dtrees.runtime.memory import free_memory
from dtrees.runtime.runner import Runner
from dtrees.training.encoded import EncodedTable
from dtrees.training.sizing import choose_strategy, in_blocks_for_sharding
from dtrees.training.weights import with_scaled_weights
from dtrees.tree import Sampling

_FEWEST_BLOCK_ROWS = 2**14  # below which a block's sums outweigh its rows


@dataclass(frozen=True, kw_only=True)
class MarsSettings:
    seed: int
    strategy: str
    max_degree: int
    max_terms: int | None
    penalty: float | None

    def most_terms(self, n_predictors: int) -> int:
        return int(self.max_terms or min(200, max(20, 2 * n_predictors)) + 1)

    @property
    def knot_cost(self) -> float:
        return float(2 + (self.max_degree > 1) if self.penalty is None else self.penalty)


def fit_mars(table: EncodedTable, runner: Runner, settings: MarsSettings) -> Fit:
    strategy, table = _arrange(settings.strategy, with_scaled_weights(table), runner)
    bins, responses = Bins.of(table), Responses.of(table)
    _check_memory(table.target.n_outputs, table, settings)
    limits = settings.most_terms(bins.n_predictors), settings.max_degree, settings.knot_cost
    basis = add_terms(BinSums(table, bins, responses), *limits, runner.progress)
    pruned = prune(basis, responses.weight, settings.knot_cost)
    coefficients = _coefficients(pruned, table, responses, runner)

    origin = table.origin(settings.seed, Sampling(False, 1.0, 1.0, np.empty(0)))
    terms, shares = Terms.of(pruned.terms), importances(pruned, len(table.schema.names))
    model = Spline(table.schema, table.target, origin, terms, coefficients, shares)
    gcv = pruned.gcv * responses.spread * responses.spread
    return Fit(model, strategy, attributes={"gcv_": gcv if math.isfinite(gcv) else None})


def _arrange(wanted: str, table: EncodedTable, runner: Runner) -> tuple[str, EncodedTable]:
    """The strategy, and the table laid out for it.

    A pass reads each row once, so a cluster gains nothing from having all rows in one place.
    """
    wanted = "sharded" if wanted == "auto" and runner is not runner.local else wanted
    if (strategy := choose_strategy(wanted, table, runner, state_per_row=0)) == "replicated":
        table = table if runner is runner.local else table.joined(table.n_rows)
    elif table.was_in_memory:
        table = in_blocks_for_sharding(table, runner)
    else:  # cutting up long blocks would hold their values twice
        table = table.joined(min(_FEWEST_BLOCK_ROWS, table.n_rows // (2 * runner.n_threads)))
    return strategy, table.on(runner)


def _check_memory(n_classes: int, table: EncodedTable, settings: MarsSettings) -> None:
    """Raise before the first pass if the sums by bin would not fit in memory."""
    n_codes = table.schema.layout.n_codes
    n_parents = 1 if settings.max_degree == 1 else MOST_PARENTS
    if 32 * n_classes * n_parents * len(n_codes) * int(n_codes.max()) > free_memory():
        raise InputError(
            f"MARS has no room for the sums of {n_classes:,} outputs by {len(n_codes):,} columns. "
            "Lower max_bins or max_degree, join the rare classes, or use a forest."
        )


def _coefficients(
    pruned: Pruned, table: EncodedTable, responses: Responses, runner: Runner
) -> Array:
    """The coefficients [raw score, term], in the units of the user's columns."""
    if len(responses.classes):
        terms, n_classes = Terms.of(pruned.terms), table.target.n_outputs
        odds = fit_logistic(table, terms, pruned.scales, responses.weight, runner.progress)
        scaled = np.vstack([np.zeros(terms.n_terms), odds])
        scaled = scaled - scaled.cumsum(axis=0)[-1] / n_classes if n_classes > 2 else scaled[-1:]
    else:
        scaled = pruned.coefficients * responses.spread
        scaled[0, 0] += responses.centre
    with np.errstate(over="ignore", invalid="ignore"):
        coefficients = scaled * pruned.scales
    if not np.isfinite(coefficients).all():
        raise InputError(
            "A coefficient is too large for a float, as some columns vary by very little beside "
            "the target. Multiply them by a constant."
        )
    return coefficients
