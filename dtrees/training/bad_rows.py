"""Report invalid rows by the first one and their count, whichever chunk failed first."""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from dtrees.errors import InputError
from dtrees.runtime.runner import Runner
from dtrees.table.parts import Part
from dtrees.table.roles import (
    BadRows,
    read_groups,
    read_offsets,
    read_times,
    read_weights,
)
from dtrees.table.source import Source
from dtrees.training.measuring import align


@contextlib.contextmanager
def naming_bad_rows(
    source: Source, read_target: Callable[[Part], Any], runner: Runner
) -> Iterator[None]:
    """On an error about bad rows, read all chunks again for the first such row and the count."""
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
