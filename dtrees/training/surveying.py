"""The second stage of reading a table: survey its values, and choose a schema from them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from dtrees.io.migrations.finished_trees import EARLIER_CODES
from dtrees.runtime.adding import Additive, total
from dtrees.runtime.runner import Runner
from dtrees.table.container_types import has_labels
from dtrees.table.leaks import copies_of_target
from dtrees.table.parts import MOST_DENSE_COLUMNS, SPARSE_FLOATS, Part
from dtrees.table.schema import Schema
from dtrees.table.source import Source
from dtrees.table.survey.binning import make_schema
from dtrees.table.survey.findings import SurveyPlan, survey_chunk
from dtrees.table.survey.missed import completed, read_values
from dtrees.table.survey.sparse import sparse_schema, survey_stored
from dtrees.training.measuring import align_and_outline
from dtrees.training.request import Request


@dataclass(frozen=True)
class Findings(Additive):
    survey: Any  # a `Survey` or a `SparseSurvey`
    fingerprints: list[int]  # of each lazy partition, to notice if it changes
    copies: list[set[int]]  # the features that equal the target, in each lazy partition


def plan_survey(request: Request, runner: Runner) -> tuple[Source, SurveyPlan]:
    """The measured source, and what to look for in it."""
    source, outline, n_weighted = align_and_outline(request.source, request.selection.names, runner)
    declared, max_bins = request.declared_categories, request.max_bins
    plan = SurveyPlan.of(outline, n_weighted, declared, request.target_kind.survey, max_bins)
    max_levels = request.max_levels or max_bins
    return source, replace(plan, is_lazy=source.is_lazy, max_levels=max_levels)


def find_schema(
    request: Request, source: Source, plan: SurveyPlan, runner: Runner
) -> tuple[Schema, Findings, list[str]]:
    """The schema, the findings behind it, and advice for the user."""

    def over_parts(function: Callable[..., Any], *arguments: Any) -> Any:
        return runner.total(source.calls(function, *map(runner.share, arguments)), "Surveying")

    stays_sparse = _stays_sparse(request, source, runner)
    findings = over_parts(_survey, plan, stays_sparse)
    survey, selection = findings.survey, request.selection
    if stays_sparse:
        schema, advice = sparse_schema(survey, plan, selection, source.n_rows)
        return schema, replace(findings, survey=survey.without_values()), advice
    schema, advice = make_schema(survey, plan, selection, source.n_rows, runner.local.map)
    if request.completes_schema:
        schema = completed(schema, survey, plan, partial(read_values, over_parts, plan))
    return schema, findings, advice


def possible_schemas(request: Request, runner: Runner) -> Iterator[Schema]:
    """The schemas that a model of these rows may have, the likeliest first."""
    runner = runner.beside(request.source)
    source, plan = plan_survey(request, runner)
    for changes in {}, *EARLIER_CODES:
        yield find_schema(request._replace(**changes), source, plan, runner)[0]


def _stays_sparse(request: Request, source: Source, runner: Runner) -> bool:
    """A Dask array need not know the type of its chunks, so the first one tells."""
    is_wide = len(source.features) > MOST_DENSE_COLUMNS
    if not (is_wide and request.may_stay_sparse) or request.declared_categories.any():
        return False
    if has_labels(source.table) and SPARSE_FLOATS not in set(source.table.dtypes):
        return False
    return runner.gather(source.calls(_is_sparse)[:1])[0]


def _is_sparse(part: Part) -> bool:
    return part.stays_sparse


def _survey(part: Part, plan: SurveyPlan, stays_sparse: bool) -> Findings:
    fingerprints = [part.fingerprint()] if plan.is_lazy else []
    survey, n_rows = (survey_stored, part.sparse_rows) if stays_sparse else (survey_chunk, None)
    found = total(survey(chunk, plan) for chunk in part.chunks(n_rows))
    return Findings(found, fingerprints, copies_of_target(part) if plan.is_lazy else [])
