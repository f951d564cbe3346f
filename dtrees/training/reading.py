"""Read the user's table into blocks of codes: measure it, survey it, and encode it."""

from dataclasses import replace
from functools import partial

import numpy as np

from dtrees.errors import InputError, warn
from dtrees.messages import listing
from dtrees.runtime.runner import Runner
from dtrees.table.encode import blank_block, encode_part
from dtrees.table.leaks import copies_of_target, warn_of_copies
from dtrees.table.parts import Part
from dtrees.table.schema import Schema
from dtrees.table.source import Source, source_changed
from dtrees.table.survey.bin_values import bin_values
from dtrees.table.survey.even import with_even_edges
from dtrees.targets.target import Target
from dtrees.targets.totals import Totals
from dtrees.training.bad_rows import naming_bad_rows
from dtrees.training.encoded import EncodedTable
from dtrees.training.measuring import align
from dtrees.training.request import Request
from dtrees.training.surveying import find_schema, plan_survey
from dtrees.tree import Block

_Coding = tuple[Schema, Target]
_Extras = tuple[str, ...]


def read_table(request: Request, runner: Runner, is_quiet: bool = False) -> EncodedTable:
    runner, kind = runner.beside(request.source), request.target_kind
    source, plan = plan_survey(request, runner)
    with naming_bad_rows(source, partial(kind.survey, sampled=np.empty(0, int)), runner):
        schema, findings, advice = find_schema(request, source, plan, runner)
        survey = findings.survey
        if n_bins := request.n_even_bins:
            schema = with_even_edges(schema, plan.numeric_columns, survey.extremes, n_bins)
        coding = schema, kind.of(survey.target)
        table = _encode(source, coding, findings.fingerprints, runner, request.extras)
    if not is_quiet:
        copies = findings.copies if source.is_lazy else copies_of_target(source.whole())
        warn_of_copies(copies, request.selection.names)
        for message in advice:
            warn(message)
        table.target.check(table.totals.deviations)
    numeric = [] if schema.is_sparse else plan.numeric_columns.tolist()
    return replace(
        table,
        extremes=dict(zip(numeric, survey.extremes, strict=False)),
        target_name=request.target_name,
        target_findings=survey.target,
        bin_values=bin_values(schema, survey, plan) if request.wants_bin_values else np.empty(0),
        read_again=lambda **changes: read_table(request._replace(**changes), runner, is_quiet=True),
    )


def read_like(table: EncodedTable, source: Source, runner: Runner) -> EncodedTable:
    """Encode other rows, such as those for validation, with a table's codes."""
    runner = runner.beside(source)
    source = align(source, runner)
    with naming_bad_rows(source, table.target.encode, runner):
        fingerprints = runner.gather(source.calls(_check_labels, runner.share(table.target)))
        coding = table.schema.for_new_rows, table.target
        return _encode(source, coding, fingerprints, runner, table.extras)


def _check_labels(part: Part, target: Target) -> int:
    """Refuse labels that the target lacks, and return the part's fingerprint."""
    if unknown := target.encode(part)[1]:
        raise InputError(
            f"The validation rows have the labels {listing(unknown)}, but the classes are "
            f"{listing(target.labels.tolist())}. Drop those rows, or spell the labels alike."
        )
    return part.fingerprint()


def _encode(
    source: Source, coding: _Coding, fingerprints: list[int], runner: Runner, extras: _Extras
) -> EncodedTable:
    filled = [index for index, length in enumerate(source.lengths) if length]
    if source.is_lazy:
        calls = source.calls(_encode_checked, runner.share(coding), extras)
        blocks = runner.keep([(*calls[index], fingerprints[index]) for index in filled])
        target = runner.share(coding[1])
        calls = [(Totals.of, block, target) for block in blocks]
    elif coding[0].is_sparse:  # whose size is known only afterwards
        blocks = [Block.join(runner.gather(source.calls(encode_part, *coding)))]
        calls = [(Totals.of, blocks[0], coding[1])]
    else:
        blocks = [blank_block(source.whole(), *coding, extras)]
        calls = source.calls(_encode_into, coding, blocks[0])
    totals, lengths = runner.total(calls, "Encoding"), [source.lengths[index] for index in filled]
    roles, in_memory = list(source.columns), not source.is_lazy
    return EncodedTable(*coding, blocks, lengths, totals, roles, in_memory, runner, extras)


def _encode_into(part: Part, coding: _Coding, whole: Block) -> Totals:
    return Totals.of(encode_part(part, *coding, whole), coding[1])


def _encode_checked(part: Part, coding: _Coding, extras: _Extras, fingerprint: int) -> Block:
    """Encode a part, unless it has changed since the survey, as it may once a worker is lost."""
    if part.fingerprint() != fingerprint:
        raise source_changed(part.first_row)
    return encode_part(part, *coding, blank_block(part, *coding, extras))
