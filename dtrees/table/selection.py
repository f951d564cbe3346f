"""Which columns of a table are the features."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from dtrees.errors import InputError, warn
from dtrees.messages import listing, suggestion
from dtrees.table import rasters
from dtrees.table.container_types import Raster, Table, has_labels, has_names, is_named_sparse
from dtrees.table.date_parts import Dates, dates_among, part_names, with_parts
from dtrees.tree.nodes import MAX_COLUMNS

ColumnChoice: TypeAlias = Any  # a name or position, a list of those, a boolean mask, or None
_IF_IGNORED = "For the parts of an ignored date, name it in date_parts."


@dataclass(frozen=True)
class Selection:
    names: list[str]  # the labels as text, or x0, x1, ... for an array
    positions: list[int]  # in the table of the fit, without a target or weights that it held
    n_columns: int  # the width of that table
    by_name: bool  # whether that table had column labels
    dates: Dates = field(default_factory=dict)  # the date columns whose parts are among the names

    @property
    def inputs(self) -> list[str]:
        """The columns that a new table must have."""
        parts = part_names(self.dates)
        return list(dict.fromkeys(parts[name][0] if name in parts else name for name in self.names))

    def completed(self, table: Table | Raster) -> Table | Raster:
        """The table with the date parts added."""
        if not self.dates:
            return table
        header = rasters.header_of(table) if rasters.is_raster(table) else table
        positions = positions_of(list(self.dates), header, "date_parts needs")
        return with_parts(table, [header.columns[at] for at in positions], self.dates)

    def find_in(
        self, table: Table, expecting: str = "the model", purpose: str = "The model needs"
    ) -> list[int]:
        """The positions of the features in another table. The two texts go into errors."""
        if self.by_name and has_names(table):
            return positions_of(self.names, table, purpose)
        width = table.shape[1]
        if width == self.n_columns:
            return self.positions
        if width == len(self.names) and self.by_name:
            return list(range(width))
        raise InputError(
            f"X has {width} features, but {expecting} is expecting {self.n_columns} features as "
            "input. Pass the columns of the fit, in the same order."
        )


def labels_of(table: Table) -> list[str]:
    if is_named_sparse(table):
        return table.column_names
    if has_labels(table):
        return [str(label) for label in table.columns]
    return [f"x{position}" for position in range(table.shape[1])]


def positions_of(
    names: Sequence[Hashable], table: Table, purpose: str, hint: str = ""
) -> list[int]:
    """The positions of the columns with these names.

    The error for a missing one starts with `purpose`, and ends with `hint` unless it is a typo.
    """
    labels = labels_of(table)
    places = {label: position for position, label in enumerate(labels)}
    wanted = [str(name) for name in names]
    if missing := [name for name in wanted if name not in places]:
        others = f" (nor {listing(missing[1:])})" if missing[1:] else ""
        spare = sorted(places.keys() - set(wanted), key=places.__getitem__)
        advice = suggestion(missing[0], spare, hint) or f"Add it. {hint}".strip()
        raise InputError(
            f"{purpose} the column {missing[0]!r}, which the table does not have{others}. {advice}"
        )
    if len(places) < len(labels):
        counts = Counter(labels)
        if repeated := [name for name in wanted if counts[name] > 1]:
            raise InputError(f"Several columns are named {repeated[0]!r}. Rename or drop one.")
    return [places[name] for name in wanted]


def select(
    table: Table,
    taken: Iterable[Hashable],
    ignore: ColumnChoice,
    date_parts: ColumnChoice | bool = False,
) -> Selection:
    """Select all columns except the ignored ones and those `taken` for a target or weights."""
    labels = labels_of(table)
    taken_labels = {str(name) for name in taken}
    columns = [position for position, label in enumerate(labels) if label not in taken_labels]
    ignore, ignored_parts = _split_off_date_parts(ignore, [] if date_parts is False else labels)
    ignored = _resolve(ignore, table, "ignore", labels_first=True)
    positions = [index for index, position in enumerate(columns) if position not in ignored]
    names = [labels[columns[index]] for index in positions]
    dates = _dates_in(table, date_parts, [columns[index] for index in positions])
    positions_of(ignored_parts, pd.DataFrame(columns=[*part_names(dates)]), "ignore names")
    parts = [name for name in part_names(dates) if name not in ignored_parts]
    if not names + parts:
        n_rows = table.shape[0] if isinstance(table.shape[0], int) else "n"
        raise InputError(
            f"Found 0 feature(s) (shape=({n_rows}, 0)) while a minimum of 1 is "
            "required. Pass a table with a column besides the target and the ignored ones."
        )
    if len(names) > MAX_COLUMNS:
        raise InputError(f"{len(names):,} columns exceed the limit of {MAX_COLUMNS:,}. Drop some.")
    positions_of(names, table, "The fit needs")
    dates = {name: zone for name, zone in dates.items() if part_names([name]).keys() & parts}
    return Selection(names + parts, positions, len(columns), has_names(table), dates)


def _split_off_date_parts(
    chosen: ColumnChoice, labels: list[str]
) -> tuple[ColumnChoice, list[Any]]:
    """Separate the names of date parts of `labels`, such as "day.hour", from the other choices."""
    if chosen is None or not labels or _is_mask(chosen):
        return chosen, []
    items = [chosen] if np.isscalar(chosen) else list(chosen)
    possible = part_names(labels)
    parts = [item for item in items if item in possible and item not in labels]
    return [item for item in items if item not in parts], parts


def _dates_in(table: Table, chosen: ColumnChoice, features: list[int]) -> Dates:
    if (is_flag := isinstance(chosen, bool | np.bool_)) and not chosen:
        return {}
    if not has_labels(table):
        raise InputError("date_parts needs named columns. Pass a DataFrame for X.")
    labels = labels_of(table)
    wanted = features if is_flag else sorted(_resolve(chosen, table, "date_parts"))
    positions_of([labels[position] for position in wanted], table, "date_parts names")
    dates = dates_among({labels[position]: table[table.columns[position]] for position in wanted})
    advice = "Convert text with pandas.to_datetime."
    if is_flag and not dates:
        warn(f"date_parts=True has no effect, as no feature holds dates. {advice} {_IF_IGNORED}")
    if not is_flag and (others := [labels[at] for at in wanted if labels[at] not in dates]):
        raise InputError(f"date_parts names {listing(others)}, which holds no dates. {advice}")
    if taken := [name for name in part_names(dates) if name in labels]:
        raise InputError(f"date_parts would add {taken[0]!r}, which X already has. Rename that.")
    return dates


def ignored_in(table: Table, ignore: ColumnChoice, columns: Iterable[Any]) -> list[Hashable]:
    """The labels that `ignore` stands for, except those that one of `columns` names."""
    named = {str(one) for one in columns if isinstance(one, str | int)}
    ignore = _split_off_date_parts(ignore, labels_of(table))[0]
    ignored = table.columns[sorted(_resolve(ignore, table, "ignore", labels_first=True))]
    return [label for label in ignored if str(label) not in named]


def declared_categories(table: Table, selection: Selection, chosen: ColumnChoice) -> np.ndarray:
    """For each feature, whether `categorical_features` names it."""
    if isinstance(chosen, str) and chosen == "from_dtype":
        chosen = None
    if _is_mask(chosen) and len(chosen) == len(selection.names):
        return np.array(chosen, bool)
    labels = labels_of(table)
    chosen, parts = _split_off_date_parts(chosen, list(selection.dates))
    names = {*parts, *(labels[at] for at in _resolve(chosen, table, "categorical_features"))}
    return np.array([name in names for name in selection.names], bool)


def _is_mask(chosen: ColumnChoice) -> bool:
    return np.ndim(chosen) == 1 and np.asarray(chosen).dtype == bool


def _resolve(
    chosen: ColumnChoice, table: Table, parameter: str, labels_first: bool = False
) -> set[int]:
    """The positions that a name, names, positions or a mask stand for."""
    if chosen is None:
        return set()
    width = table.shape[1]
    if _is_mask(chosen):
        if len(chosen) != width:
            raise InputError(
                f"{parameter} is a mask of {len(chosen)} values, but X has {width} columns. "
                "Give one value for each column, or the columns' names."
            )
        return set(np.flatnonzero(chosen).tolist())
    names, positions = [], set()
    for item in [chosen] if np.isscalar(chosen) else list(chosen):
        is_label = labels_first and has_labels(table) and item in table.columns
        if is_label or not isinstance(item, int | np.integer):
            names.append(item)
        elif -width <= item < width:
            positions.add(int(item) % width)
        else:
            raise InputError(f"{parameter} has the position {item}, but X has {width} columns.")
    return positions | set(positions_of(names, table, f"{parameter} names"))
