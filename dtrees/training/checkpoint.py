"""Finished trees in a folder, from which the same fit resumes.

Each fit has a subfolder named by its data and the parameters that shape its trees, so that many can
share one folder. A file there, `<seed>-<first tree>-<count>.trees`, holds a batch of trees.

Once a fit runs, no failure of the folder ends it.
"""

import contextlib
import hashlib
import json
import math
import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from dtrees.errors import InputError, warn
from dtrees.model.io import container
from dtrees.model.io.container import NewerFormatError
from dtrees.model.io.format import pack_batch, unpack_batch
from dtrees.model.io.storage import (
    OF_A_STORE,
    Location,
    StoreError,
    check_writable,
    make_folder,
    names_in,
    shown,
    within,
)
from dtrees.redaction import quoted, safe_cause
from dtrees.targets.target import Target
from dtrees.tree import BAG_VERSION, KERNEL_VERSION, Layout, Trees

_NAME = re.compile(r"(\d+)-(\d+)-(\d+)\.trees")
_REST = 10  # after a write has failed, none is tried for so many times as long as it took


def prepare_folder(
    folder: Location, parameter: str = "checkpoint", contents: str = "checkpoints"
) -> None:
    """Fails before the fit, and not after its first trees."""
    try:
        make_folder(folder)
        check_writable(within(folder, "probe"))
    except OSError as error:
        raise InputError(
            f"Cannot write {contents} to {shown(folder)}: {error.strerror or error}. "
            f"Set {parameter} to a folder that this process may write to."
        ) from safe_cause(error)


def digest_of(identity: dict[str, Any]) -> str:
    text = json.dumps(identity, sort_keys=True, default=lambda numbers: numbers.tolist())
    return hashlib.sha256(text.encode()).hexdigest()[:20]


class Checkpoint:
    def __init__(self, folder: Location, identity: dict[str, Any], has_new_codes: bool) -> None:
        """`has_new_codes`: whether format version 1 would have encoded the rows otherwise."""
        self._folder = within(folder, digest_of(identity) + "-2" * has_new_codes)
        self._warned: set[str] = set()
        self._next_write_at = -math.inf
        found = (_NAME.fullmatch(name) for name in self._list())
        self._batches = sorted(tuple(map(int, match.groups())) for match in found if match)
        self._holds_trees = bool(self._batches)

    def stored_seeds(self) -> list[int]:
        """The one with most trees, if there is any."""
        counts: Counter[int] = Counter()
        for seed, _, count in self._batches:
            counts[seed] += count
        return [seed for seed, _ in counts.most_common(1)]

    def read(
        self, wanted_seed: int, layout: Layout, leaves: Target, n_trees: int
    ) -> Iterator[tuple[int, Trees]]:
        """Each sound batch with the index of its first tree. A torn one is left to be grown."""
        for seed, first, count in self._batches:
            if seed != wanted_seed or first >= n_trees:
                continue
            try:
                contents = container.read(self._path(seed, first, count))
                trees, bag_version, kernel_version = unpack_batch(contents, layout, leaves)
            except NewerFormatError:
                raise
            except (OSError, StoreError) as error:
                self._warn_of_reading(error)
                continue
            except (ValueError, LookupError):
                continue
            if bag_version != BAG_VERSION:
                continue  # its bags could not be drawn again for the out-of-bag score
            if kernel_version != KERNEL_VERSION:
                warn(
                    f"Another release of dtrees grew trees in {shown(self._folder)}. The model "
                    "keeps them, so it differs from a new fit. For a new fit, empty that folder."
                )
            yield first, trees

    def write(self, seed: int, first: int, trees: Trees) -> None:
        if (start := time.monotonic()) < self._next_write_at:
            return
        try:
            if make_folder(self._folder) and self._holds_trees:
                self._warn(
                    "was deleted during the fit, which goes on",
                    "It is made again, but lacks the earlier trees.",
                )
            container.write(self._path(seed, first, trees.n_trees), pack_batch(trees), OF_A_STORE)
            self._holds_trees = True
        except Exception as error:  # each kind of file system has errors of its own
            now = time.monotonic()
            self._next_write_at = now + _REST * (now - start)  # a silent store fails slowly
            self._warn(
                "cannot be written",
                "The fit goes on, but another could not resume from all its trees. "
                f"Check that the folder is there and has room. {_cause(error)}",
            )

    def _list(self) -> list[str]:
        try:
            return list(names_in(self._folder))
        except Exception as error:
            self._warn_of_reading(error)
        return []

    def _warn_of_reading(self, error: Exception) -> None:
        self._warn("cannot be read", f"The fit grows those trees again. {_cause(error)}")

    def _warn(self, fault: str, details: str) -> None:
        if fault not in self._warned:
            self._warned.add(fault)
            warn(f"The checkpoint in {shown(self._folder)} {fault}. {details}")

    def _path(self, seed: int, first: int, count: int) -> str:
        return within(self._folder, f"{seed}-{first}-{count}.trees")


def holds_version_1(folder: Location) -> bool:
    """Whether any fit's subfolder has trees of that format version."""
    with contextlib.suppress(Exception):  # of which the fit's own checkpoint warns
        fits = (name for name in names_in(folder) if re.fullmatch("[0-9a-f]{20}", name))
        return any(_has_version_1(within(folder, name)) for name in fits)
    return False


def _has_version_1(folder: str) -> bool:
    with contextlib.suppress(Exception):  # as another user's may be closed
        batches = filter(_NAME.fullmatch, names_in(folder))
        return any(container.version_of(within(folder, name)) == 1 for name in batches)
    return False


def _cause(error: Exception) -> str:
    return f"Cause: {quoted(getattr(error, 'strerror', None) or error)}"
