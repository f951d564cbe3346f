"""What a fit asks to have read."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from dtrees.kernels import Array
from dtrees.model.fitted import Fit
from dtrees.table.selection import Selection
from dtrees.table.source import Source
from dtrees.targets.target import TargetKind


class Request(NamedTuple):
    """A table to train on, how to encode it, and where the fit's trees go."""

    source: Source
    selection: Selection
    declared_categories: Array
    target_kind: TargetKind
    max_bins: int
    target_name: str | None
    offset_name: str | None = None  # as in `Model`
    other_names: Mapping[str, str] = {}  # of further columns, such as the treatment, by role
    checkpoint: str | None = None
    store: str | None = None
    on_fit: Callable[[Fit], None] | None = None  # such as writing a store's index
    max_levels: int | None = None  # of a category, if not `max_bins`
    wants_bin_values: bool = False
    extras: tuple[str, ...] = ()  # of the blocks: "values" or "level_numbers"
    may_stay_sparse: bool = False
    n_even_bins: int = 0  # besides `max_bins`, of equal width
    completes_schema: bool = True  # with codes for what the survey's sample missed
