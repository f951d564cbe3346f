"""The scores of a fitted causal forest on a table, which is centred anew."""

import math
from typing import Any, cast

from dtrees.errors import InputError, warn
from dtrees.families.causal.centring import centre
from dtrees.families.causal.overlap import Bounds
from dtrees.families.causal.scores import Rows, Scored, reports_of
from dtrees.families.causal.target import Effect
from dtrees.kernels import Array
from dtrees.messages import Wording
from dtrees.metrics.report import Report
from dtrees.model.base import Model
from dtrees.model.fitted import Fit
from dtrees.model.prediction import Output, compute
from dtrees.runtime.runner import Runner
from dtrees.table.parts import Part
from dtrees.table.source import Source
from dtrees.training.encoded import EncodedTable
from dtrees.training.scoring.oob_prediction import oob_outputs
from dtrees.training.scoring.slices import Slices
from dtrees.tree import Block

_MOST_DEVIATIONS = 4  # of a Qini coefficient above that out of bag


def evaluate_effects(
    fit: Fit, source: Source, table: EncodedTable, slices: Slices | None, runner: Runner
) -> dict[int, Report]:
    """`table` is the aligned source, encoded anew. The fit's own rows are scored out of bag."""
    model = fit.model
    origin, totals, effect = model.origin, table.totals, cast(Effect, table.target)
    is_own = (table.n_rows, totals.checksum) == (origin.n_rows, origin.checksum)
    if not is_own and totals.content and totals.content == origin.content:
        raise InputError(
            "These are the training rows with another order, or other weights, groups or "
            "propensities, so their bags are unknown. Pass the arguments that fit took."
        )
    if fit.attributes.get("had_groups") and "groups" not in table.roles:
        raise InputError(
            "The fit had groups, and without them these standard errors would be too small. Give "
            "these rows' " + Wording("groups", "--groups") + " too."
        )
    centred, runner = centre(table, runner, "auto"), table.runner
    bounds, shared = Bounds.of(centred, effect), runner.share(model)
    if source.is_lazy:
        calls = source.calls(_effects_and_slices, shared, is_own, slices, 1)
        found = runner.keep(
            [call for call, n_rows in zip(calls, source.lengths, strict=True) if n_rows]
        )
    else:
        found = [_effects_and_slices(source.whole(), model, is_own, slices, runner.n_threads)]
    pairs = zip(centred.table.blocks, found, strict=True)
    pieces = runner.keep([(_scored_anew, *pair, bounds) for pair in pairs])
    n_slices = 1 if slices is None else len(slices.values) + 1
    reports = reports_of(Rows(pieces, table.n_rows, n_slices, bounds, is_own, runner))
    if slices is None and fit.report and _is_far_above(reports[0], fit.report):
        warn(
            "The Qini coefficient is far above that out of bag. If the fit had some of these rows, "
            "it is false: evaluate rows that the fit did not have, or all of its own."
        )
    return reports


def _is_far_above(report: Report, own: Report) -> bool:
    if report["qini"] is None or own["qini"] is None:
        return False
    error = math.hypot(report["qini_standard_error"], own["qini_standard_error"])
    return bool(report["qini"] - own["qini"] > _MOST_DEVIATIONS * error)


def _effects_and_slices(
    part: Part, model: Model, is_own: bool, slices: Slices | None, n_threads: int
) -> tuple[Array, Array | None]:
    output = Output(oob_outputs) if is_own else Output.of_codes(Model.outputs)
    places = None if slices is None else slices.places_in(part)
    return compute(model, part, output, n_threads)[:, 0], places


def _scored_anew(block: Block, found: tuple[Array, Any], bounds: Bounds) -> list[Scored]:
    return [Scored.of(block, found[0], bounds, found[1])]
