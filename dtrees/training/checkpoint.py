"""Finished trees in a folder, from which the same fit resumes.

Each fit has a subfolder named by its data and the parameters that shape its trees, so that many can
share one folder. The prefix of the tree files there is the seed.

Once a fit runs, no failure of the folder ends it.
"""

import contextlib
import math
import re
import time
from collections.abc import Iterator

from dtrees.errors import InputError, warn
from dtrees.io import container
from dtrees.io.container import NewerFormatError
from dtrees.io.storage import Location, StoreError, make_folder, names_in, shown, within
from dtrees.io.tree_files import TreeFiles, seed_in, spans_by_prefix
from dtrees.io.writing import check_writable
from dtrees.redaction import quoted, safe_cause
from dtrees.targets.target import Target
from dtrees.training.identity import Identity, digest_of
from dtrees.tree import BAG_VERSION, KERNEL_VERSION, Layout, Trees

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


class Checkpoint:
    def __init__(self, folder: Location, identity: Identity, has_new_codes: bool) -> None:
        """`has_new_codes`: whether format version 1 would have encoded the rows otherwise."""
        self._folder = within(folder, digest_of(identity) + "-2" * has_new_codes)
        self._warned: set[str] = set()
        self._next_write_at = -math.inf
        self._spans = spans_by_prefix(self._list())
        self._holds_trees = bool(self._spans)

    def stored_seeds(self) -> list[int]:
        """The one with most trees, if there is any."""
        counts = {seed_in(one): sum(n for _, n in spans) for one, spans in self._spans.items()}
        return sorted(counts, key=lambda seed: (-counts[seed], seed))[:1]

    def predates(self, version: int, seed: int) -> bool:
        """Whether an earlier format version wrote any of the trees of this seed."""
        with contextlib.suppress(Exception):  # of which reading them warns
            return TreeFiles(self._folder, str(seed)).predate(version)
        return False

    def read(
        self, wanted_seed: int, layout: Layout, leaves: Target, n_trees: int
    ) -> Iterator[tuple[int, Trees]]:
        """Each sound batch with the index of its first tree. A torn one is left to be grown."""
        files = TreeFiles(self._folder, str(wanted_seed))
        for first, count in self._spans.get(files.prefix, ()):
            if first >= n_trees:
                continue
            try:
                trees, bag_version, kernel_version = files.read_file((first, count), layout, leaves)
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
            TreeFiles(self._folder, str(seed)).write(first, trees)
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


def holds_version_1(folder: Location) -> bool:
    """Whether any fit's subfolder has trees of that format version."""
    with contextlib.suppress(Exception):  # of which the fit's own checkpoint warns
        fits = (name for name in names_in(folder) if re.fullmatch("[0-9a-f]{20}", name))
        return any(_has_version_1(within(folder, name)) for name in fits)
    return False


def _has_version_1(folder: str) -> bool:
    with contextlib.suppress(Exception):  # as another user's may be closed
        batches = (name for name in names_in(folder) if name.endswith(".trees"))
        return any(container.version_of(within(folder, name)) == 1 for name in batches)
    return False


def _cause(error: Exception) -> str:
    return f"Cause: {quoted(getattr(error, 'strerror', None) or error)}"
