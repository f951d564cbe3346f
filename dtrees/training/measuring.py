"""The first stage of reading a table: count the rows of each partition, and pair the columns."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from dtrees.errors import InputError
from dtrees.runtime.adding import total
from dtrees.runtime.runner import Call, Runner
from dtrees.table.pairing import IndexDigest, check_index
from dtrees.table.parts import Part
from dtrees.table.roles import (
    no_weight,
    read_weights,
)
from dtrees.table.source import Source
from dtrees.table.survey.outline import Outline, is_plain_array


def align(source: Source, runner: Runner) -> Source:
    """The source with its lengths known, and its columns cut like X."""
    source = source.kept(runner)
    source = _measure(source, [(_count, partition) for partition in source.partitions], runner)[0]
    return align(source.without_missing_targets(), runner) if source.has_rows_to_drop else source


def align_and_outline(
    source: Source, names: list[str], runner: Runner
) -> tuple[Source, Outline, int]:
    """The aligned source, its columns' outline, and the number of rows with a nonzero weight."""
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
    """Run `calls`, which each give the length of a partition of X and a finding.

    Returns the measured source, those findings, and each other column's counts by partition.
    """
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
        checked = read_weights(Part(0, weights, [], weights=weights))
    except InputError:  # the survey raises it again, when it can name the row
        return _count(weights)
    return len(weights), int(np.count_nonzero(checked))
