"""What the reader of every format offers, and the checks that they share."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from dtrees.errors import InputError
from dtrees.io.files.finding import File
from dtrees.runtime.runner import Runner
from dtrees.table.columns import Kind
from dtrees.table.container_types import Table

_MOST_IN_A_GROUP = 64  # as each may wait for a distant store
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Needs:
    """Which columns to read."""

    kinds: Mapping[str, Kind | None] = field(default_factory=dict)  # None: as the values suggest
    kept: Sequence[str] = ()  # copied to the output, so they stay as written
    others_may_differ: bool = False  # whether files may differ in the columns that are not read
    must_be_a_frame: bool = False  # or else a wide libsvm file gives a `NamedSparse`

    def among(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.kinds or name in self.kept]

    @property
    def shared(self) -> set[str] | None:
        """The columns that every file must have, or None for all."""
        return {*self.kinds, *self.kept} if self.others_may_differ else None


class Reader(ABC):
    """Some files of one format."""

    names: list[str]
    features: list[str]  # the columns that a fit takes without being told
    layout = ""  # the separator of delimited text, or else the format's name
    declared_levels: Collection[str] = ()

    def expect(self, wanted: Sequence[str]) -> None:  # noqa: B027
        """Add these to `names`, where the format has columns that they can stand for."""

    def row_with(self, names: Sequence[str]) -> int | None:
        """The row near the top that has all these names, in a format with a row of names."""
        return None

    def units(self, names: Iterable[str]) -> dict[str, str]:
        """The currency or percent sign of each column of numbers that was read, or ""."""
        return dict.fromkeys(names, "")

    @abstractmethod
    def read(self, needs: Needs, runner: Runner) -> Table: ...


def check_same_columns(
    names_by_file: dict[File, list[str]], among: Collection[str] | None = None
) -> None:
    """Refuse files whose columns differ. With `among`, only those columns must match."""
    (first, names), *others = names_by_file.items()
    for file, other_names in others:
        unshared = set(names) ^ set(other_names)
        if differing := sorted(unshared if among is None else unshared.intersection(among)):
            has, lacks = (first, file) if differing[0] in names else (file, first)
            raise InputError(
                f"{has} has the column {differing[0]!r}, but {lacks} does not. "
                "Give all files the same columns, in any order, or leave one out."
            )


def refuse_nested(files_by_name: dict[str, File]) -> None:
    """Refuses columns of lists or objects. It names them all, so that one more run will do."""
    if files_by_name:
        names, file = list(files_by_name), next(iter(files_by_name.values()))
        subject = f"Column{'s' * (len(names) > 1)} {', '.join(map(repr, names))} of {file}"
        flags = " ".join(f"--ignore {shlex.quote(name)}" for name in names)
        raise InputError(
            f"{subject} hold{'s' * (len(names) == 1)} lists or objects. Give each value a column "
            f"of its own, or fit with {flags}"
        )


def in_groups(items: Sequence[_Item], sizes: Sequence[int], limit: int) -> list[list[_Item]]:
    """Neighbours together, as many as stay within the limit. A larger item is alone."""
    groups: list[list[_Item]] = []
    room = -1
    for item, size in zip(items, sizes, strict=True):
        if size > room or len(groups[-1]) == _MOST_IN_A_GROUP:
            groups.append([])
            room = limit
        groups[-1].append(item)
        room -= size
    return groups
