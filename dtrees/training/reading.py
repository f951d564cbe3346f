"""The stages that read the user's table: measure, survey and encode."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.io.migrations.finished_trees import EARLIER_CODES
from dtrees.kernels import Array
from dtrees.messages import listing
from dtrees.model.fitted import Fit
from dtrees.runtime.adding import Additive, total
from dtrees.runtime.runner import Call, Runner
from dtrees.table.container_types import has_labels
from dtrees.table.encode import blank_block, encode_part
from dtrees.table.leaks import copies_of_target, warn_of_copies
from dtrees.table.pairing import IndexDigest, check_index
from dtrees.table.parts import MOST_DENSE_COLUMNS, SPARSE_FLOATS, Part
from dtrees.table.roles import (
    BadRows,
    no_weight,
    read_groups,
    read_offsets,
    read_times,
    read_weights,
)
from dtrees.table.schema import Schema
from dtrees.table.selection import Selection
from dtrees.table.source import Source, source_changed
from dtrees.table.survey.bin_values import bin_values
from dtrees.table.survey.binning import make_schema
from dtrees.table.survey.even import with_even_edges
from dtrees.table.survey.findings import SurveyPlan, survey_chunk
from dtrees.table.survey.missed import completed, read_values
from dtrees.table.survey.outline import Outline, is_plain_array
from dtrees.table.survey.sparse import sparse_schema, survey_stored
from dtrees.targets.target import Target, TargetKind
from dtrees.targets.totals import Totals
from dtrees.training.encoded import EncodedTable
from dtrees.tree import Block

_Coding = tuple[Schema, Target]


class Request(NamedTuple):
    """A table to train on."""

    source: Source
    selection: Selection
    declared_categories: Array
    target_kind: TargetKind
    max_bins: int
    target_name: str | None
    offset_name: str | None = None  # as in `Model`
    checkpoint: str | None = None
    store: str | None = None
    on_fit: Callable[[Fit], None] | None = None  # such as writing a store's index
    max_levels: int | None = None  # of a category, if not `max_bins`
    wants_bin_values: bool = False
    keeps_values: bool = False  # in the blocks, beside the codes
    may_stay_sparse: bool = False
    n_even_bins: int = 0  # besides `max_bins`, of equal width
    completes_schema: bool = True  # with codes for what the survey's sample missed


@dataclass(frozen=True)
class _Surveyed(Additive):
    survey: Any
    fingerprints: list[int]
    copies: list[set[int]]  # of the target among the features, in each lazy part that can tell


def read_table(request: Request, runner: Runner) -> EncodedTable:
    table, warnings = _read(request, runner)
    for show in warnings:
        show()
    table.target.check(table.totals.deviations)
    return replace(table, read_again=lambda **more: _read(request._replace(**more), runner)[0])


def _read(request: Request, runner: Runner) -> tuple[EncodedTable, list[Callable[[], None]]]:
    """The table, and calls that warn of what the survey found."""
    runner, kind = runner.beside(request.source), request.target_kind
    source, plan = _survey_plan(request, runner)
    with naming_bad_rows(source, partial(kind.survey, sampled=np.empty(0, int)), runner):
        surveyed, schema, advice = _find_schema(request, source, plan, runner)
        survey = surveyed.survey
        target = kind.of(survey.target)
        if n_bins := request.n_even_bins:
            schema = with_even_edges(schema, plan.numeric_columns, survey.extremes, n_bins)
        coding = schema, target
        table = _encode(source, coding, surveyed.fingerprints, runner, request.keeps_values)
    table = replace(table, target_name=request.target_name, target_findings=survey.target)
    if request.wants_bin_values:
        table = replace(table, bin_values=bin_values(schema, survey, plan))
    copies = surveyed.copies if source.is_lazy else copies_of_target(source.whole())
    of_copies = partial(warn_of_copies, copies, request.selection.names)
    return table, [of_copies, *(partial(warn, message) for message in advice)]


def possible_schemas(request: Request, runner: Runner) -> Iterator[Schema]:
    """The schemas that a model of these rows may have, the likeliest first."""
    source, plan = _survey_plan(request, runner := runner.beside(request.source))
    for changes in {}, *EARLIER_CODES:
        yield _find_schema(request._replace(**changes), source, plan, runner)[1]


def _survey_plan(request: Request, runner: Runner) -> tuple[Source, SurveyPlan]:
    """Also the source, now that it is measured."""
    source, outline, n_weighted = _outline(request.source, request.selection.names, runner)
    declared, max_bins = request.declared_categories, request.max_bins
    plan = SurveyPlan.of(outline, n_weighted, declared, request.target_kind.survey, max_bins)
    max_levels = request.max_levels or max_bins
    return source, replace(plan, is_lazy=source.is_lazy, max_levels=max_levels)


def _find_schema(
    request: Request, source: Source, plan: SurveyPlan, runner: Runner
) -> tuple[_Surveyed, Schema, list[str]]:
    """The survey, the schema, and advice for the user."""

    def over_parts(function: Callable[..., Any], *arguments: Any) -> Any:
        return runner.total(source.calls(function, *map(runner.share, arguments)), "Surveying")

    stays_sparse = _stays_sparse(request, source, runner)
    surveyed = over_parts(_survey, plan, stays_sparse)
    survey, selection = surveyed.survey, request.selection
    if stays_sparse:
        schema, advice = sparse_schema(survey, plan, selection, source.n_rows)
        return replace(surveyed, survey=survey.without_values()), schema, advice
    schema, advice = make_schema(survey, plan, selection, source.n_rows, runner.local.map)
    if request.completes_schema:
        schema = completed(schema, survey, plan, partial(read_values, over_parts, plan))
    return surveyed, schema, advice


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


def read_like(table: EncodedTable, source: Source, runner: Runner) -> EncodedTable:
    """Other rows, with the same codes."""
    runner = runner.beside(source)
    source = align(source, runner)
    with naming_bad_rows(source, table.target.encode, runner):
        fingerprints = runner.gather(source.calls(_check_labels, runner.share(table.target)))
        return _encode(source, (table.schema.for_new_rows, table.target), fingerprints, runner)


def align(source: Source, runner: Runner) -> Source:
    """The source with its lengths known, and its columns cut like X."""
    source = source.kept(runner)
    source = _measure(source, [(_count, partition) for partition in source.partitions], runner)[0]
    return align(source.without_missing_targets(), runner) if source.has_rows_to_drop else source


@contextlib.contextmanager
def naming_bad_rows(
    source: Source, read_target: Callable[[Part], Any], runner: Runner
) -> Iterator[None]:
    """Any chunk may fail first. So all are read again, for the first row and the count."""
    try:
        yield
    except InputError as error:
        if not hasattr(error, "bad_rows"):
            raise
        source = source if source.lengths else align(source, runner)
        found = runner.total(source.calls(_find_bad_rows, read_target)) or [error.bad_rows]
        n_rows = sum(one.n_rows for one in found if one.problem == found[0].problem)
        counted = "those that have a target" if source.undropped else "the rows of data"
        raise found[0]._replace(n_rows=n_rows).error(counted) from None


def _find_bad_rows(part: Part, read_target: Callable[[Part], Any]) -> list[BadRows]:
    found = []
    readers = read_weights, read_target, read_groups, read_offsets, read_times
    for chunk, read in itertools.product(part.chunks(part.sparse_rows), readers):
        try:
            read(chunk)
        except InputError as error:
            found += [error.bad_rows] if hasattr(error, "bad_rows") else []
    return sorted(dict.fromkeys(found), key=lambda one: one.first)


def _outline(source: Source, names: list[str], runner: Runner) -> tuple[Source, Outline, int]:
    """As `align`, with the columns' outline and the number of rows that weigh anything."""
    source = align(source, runner) if source.has_rows_to_drop else source.kept(runner)
    if is_plain_array(source.table) and "weights" not in source.columns:
        stated = source.as_stated()
        if stated is not None and stated.n_rows:  # which spares a reading
            return stated, Outline.of(source.table, source.features, names), stated.n_rows
    shared = runner.share((source.features, names))
    calls = [(_count_and_outline, partition, shared) for partition in source.partitions]
    source, outlines, by_column = _measure(source, calls, runner)
    n_weighted = sum(by_column.get("weights", source.lengths))
    if not n_weighted:
        raise no_weight()
    return source, total(outlines), n_weighted


def _measure(
    source: Source, calls: Sequence[Call], runner: Runner
) -> tuple[Source, Sequence[Any], dict[str, Sequence[int]]]:
    """Each call gives the length of a partition of X and a finding. So does each column's."""
    for name, column in source.columns.items():
        calls = [*calls, *column.calls(_count_weighted if name == "weights" else _count)]
    indexed = [source.columns[name].partitions for name in source.index_checks]
    indexed = [source.partitions, *indexed] if indexed else []
    calls = [*calls, *((IndexDigest.of, one) for partitions in indexed for one in partitions)]
    # In one graph, so that X and a column of it share one reading.
    results = iter(runner.gather(calls, "Counting rows" if source.is_lazy else ""))
    lengths, findings = zip(*itertools.islice(results, len(source.partitions)), strict=True)
    column_lengths, by_column = {}, dict[str, Sequence[int]]()
    for name, column in source.columns.items():
        pairs = itertools.islice(results, len(column.partitions))
        column_lengths[name], by_column[name] = zip(*pairs, strict=True)
    digests = [total(itertools.islice(results, len(partitions))) for partitions in indexed]
    for (name, must_equal), own in zip(source.index_checks.items(), digests[1:], strict=True):
        check_index(name, own, digests[0], must_equal)
    source = source.measured(list(lengths), column_lengths)
    if not source.n_rows:
        raise no_rows(source)
    return source, findings, by_column


def no_rows(source: Source) -> InputError:
    if source.undropped:
        return InputError(
            "No row has a target. Check the target, and the table's files and filters."
        )
    n_columns = len(source.features)
    return InputError(
        f"Found 0 sample(s) (shape=(0, {n_columns})) while a minimum of 1 is required: "
        "the table has no rows. Check the files and filters that it comes from."
    )


def _count(values: Any) -> tuple[int, int]:
    return values.shape[0], values.shape[0]


def _count_and_outline(table: Any, columns: tuple[list[int], list[str]]) -> tuple[int, Outline]:
    return table.shape[0], Outline.of(table, *columns)


def _count_weighted(weights: Any) -> tuple[int, int]:
    try:
        return len(weights), int(
            np.count_nonzero(read_weights(Part(0, weights, [], weights=weights)))
        )
    except InputError:  # the survey raises it again, when it can name the row
        return _count(weights)


def _survey(part: Part, plan: SurveyPlan, is_sparse: bool) -> _Surveyed:
    fingerprints = [part.fingerprint()] if plan.is_lazy else []
    survey, n_rows = (survey_stored, part.sparse_rows) if is_sparse else (survey_chunk, None)
    found = total(survey(chunk, plan) for chunk in part.chunks(n_rows))
    return _Surveyed(found, fingerprints, copies_of_target(part) if plan.is_lazy else [])


def _check_labels(part: Part, target: Target) -> int:
    """Returns the part's fingerprint."""
    if unknown := target.encode(part)[1]:
        raise InputError(
            f"The validation rows have the labels {listing(unknown)}, but the classes are "
            f"{listing(target.labels.tolist())}. Drop those rows, or spell the labels alike."
        )
    return part.fingerprint()


def _encode(
    source: Source, coding: _Coding, fingerprints: list[int], runner: Runner, values: bool = False
) -> EncodedTable:
    filled = [index for index, length in enumerate(source.lengths) if length]
    if source.is_lazy:
        calls = source.calls(_encode_checked, runner.share(coding), values)
        blocks = runner.keep([(*calls[index], fingerprints[index]) for index in filled])
        target = runner.share(coding[1])
        calls = [(Totals.of, block, target) for block in blocks]
    elif coding[0].is_sparse:  # whose size is known only afterwards
        blocks = [Block.join(runner.gather(source.calls(encode_part, *coding)))]
        calls = [(Totals.of, blocks[0], coding[1])]
    else:
        blocks = [blank_block(source.whole(), *coding, values)]
        calls = source.calls(_encode_into, coding, blocks[0])
    totals, lengths = runner.total(calls, "Encoding"), [source.lengths[index] for index in filled]
    table = EncodedTable(
        *coding, blocks, lengths, totals, [*source.columns], not source.is_lazy, runner
    )
    return replace(table, has_values=values)


def _encode_into(part: Part, coding: _Coding, whole: Block) -> Totals:
    return Totals.of(encode_part(part, *coding, whole), coding[1])


def _encode_checked(part: Part, coding: _Coding, values: bool, fingerprint: int) -> Block:
    """Also guards a block that is made again after its worker was lost."""
    if part.fingerprint() != fingerprint:
        raise source_changed(part.first_row)
    return encode_part(part, *coding, blank_block(part, *coding, values))
