"""A checkpoint: tree files that the client writes, while it holds the trees itself too.

Once a fit runs, no failure of the folder ends it.
"""

import math
import time
from collections.abc import Iterator

from dtrees.errors import InputError, warn
from dtrees.io.storage import Location, StoreError, make_folder, names_in, shown, within
from dtrees.io.tree_files import PieceError, TreeFiles, seed_in, spans_by_prefix
from dtrees.io.writing import check_writable
from dtrees.redaction import quoted, safe_cause
from dtrees.targets.target import Target
from dtrees.tree import BAG_VERSION, KERNEL_VERSION, Layout, Trees

_REST = 10  # after a write has failed, none is tried for this many times as long as it took


def prepare_folder(
    folder: Location, parameter: str = "checkpoint", contents: str = "checkpoints"
) -> None:
    """Make the folder and test it, so that a fit fails at once and not after its first trees."""
    try:
        make_folder(folder)
        check_writable(within(folder, "probe"))
    except OSError as error:
        raise InputError(
            f"Cannot write {contents} to {shown(folder)}: {error.strerror or error}. "
            f"Set {parameter} to a folder that this process may write to."
        ) from safe_cause(error)


class Checkpoint:
    """A fit's seed and its saved trees. Without a folder, it reads and writes nothing."""

    def __init__(
        self, folder: str | None, layout: Layout, leaf_target: Target, seed: int, adopts_seed: bool
    ) -> None:
        """With `adopts_seed`, the seed with the most trees in the folder replaces `seed`."""
        self._folder, self._warned = folder or "", set[str]()
        try:
            found = spans_by_prefix(names_in(folder)) if folder else {}
        except Exception as error:  # each kind of file system has errors of its own
            found = {}
            self._warn_of_reading(error)
        counts = {seed_in(prefix): sum(n for _, n in spans) for prefix, spans in found.items()}
        self.seed = max(sorted(counts), key=counts.__getitem__) if adopts_seed and counts else seed
        self.spans = found.get(str(self.seed), [])  # that were there at the start
        self._files = TreeFiles(self._folder, str(self.seed), layout, leaf_target)
        self._holds_trees = bool(found)
        self._unwritten: list[tuple[int, Trees]] = []
        self._written_at = self._next_write_at = -math.inf

    def read(self, n_trees: int) -> Iterator[tuple[int, Trees]]:
        """Each sound piece with the index of its first tree. A damaged one is grown again."""
        has_warned = False
        for first, count in self.spans:
            if first >= n_trees:
                return
            try:
                trees, metadata = self._files.read_piece(first, count)
            except PieceError:
                continue
            except (OSError, StoreError) as error:
                self._warn_of_reading(error)
                continue
            if metadata["bag_version"] != BAG_VERSION:
                continue  # its bags could not be drawn again for the out-of-bag score
            if metadata["kernel_version"] != KERNEL_VERSION and not has_warned:
                has_warned = True
                warn(
                    f"Another release of dtrees grew trees in {shown(self._folder)}. The model "
                    "keeps them, so it may differ from a new fit. For a new fit, empty that folder."
                )
            yield first, trees

    def add(self, first: int, trees: Trees, patience: float = 0.0) -> None:
        """Write these trees. Consecutive ones may wait `patience` seconds, to share a file."""
        if self._folder:
            self._unwritten.append((first, trees))
        if time.monotonic() >= self._written_at + patience:
            self.flush()

    def flush(self) -> None:
        waiting, self._unwritten = self._unwritten, []
        if not waiting or (start := time.monotonic()) < self._next_write_at:
            return
        try:
            if make_folder(self._folder) and self._holds_trees:
                self._warn(
                    "was deleted during the fit, which goes on",
                    "It is made again, but lacks the earlier trees.",
                )
            self._files.write(waiting[0][0], Trees.join([trees for _, trees in waiting]))
            self._holds_trees, self._written_at = True, time.monotonic()
        except Exception as error:
            now = time.monotonic()
            self._next_write_at = now + _REST * (now - start)  # a silent store fails slowly
            self._warn(
                "cannot be written",
                "The fit goes on, but another could not resume from all its trees. "
                f"Check that the folder is there and has room. {_cause(error)}",
            )

    def _warn_of_reading(self, error: Exception) -> None:
        self._warn("cannot be read", f"The fit grows those trees again. {_cause(error)}")

    def _warn(self, fault: str, details: str) -> None:
        if fault not in self._warned:
            self._warned.add(fault)
            warn(f"The checkpoint in {shown(self._folder)} {fault}. {details}")


def _cause(error: Exception) -> str:
    return f"Cause: {quoted(getattr(error, 'strerror', None) or error)}"
