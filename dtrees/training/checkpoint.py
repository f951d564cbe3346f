"""Finished trees in a folder, from which the same fit resumes.

Each fit has a subfolder named by its data and the parameters that shape its trees, so that many can
share one folder. A file there, `<seed>-<first tree>-<count>.trees`, holds a batch of trees.
"""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from dtrees.errors import InputError, warn
from dtrees.model.io import container
from dtrees.model.io.container import NewerFormatError
from dtrees.model.io.format import pack_batch, unpack_batch
from dtrees.model.io.storage import Location, check_writable, locate, shown
from dtrees.targets.target import Target
from dtrees.tree import BAG_VERSION, KERNEL_VERSION, Layout, Trees

_NAME = re.compile(r"(\d+)-(\d+)-(\d+)\.trees")


def prepare_folder(folder: Location) -> None:
    """Fails before the fit, and not after its first trees."""
    try:
        _make_folder(folder)
        check_writable(_within(folder, "probe"))
    except OSError as error:
        raise InputError(
            f"Cannot write checkpoints to {shown(folder)}: {error.strerror or error}. "
            "Set checkpoint to a folder that this process may write to."
        ) from error


class Checkpoint:
    def __init__(self, folder: Location, identity: dict[str, Any]) -> None:
        text = json.dumps(identity, sort_keys=True, default=lambda numbers: numbers.tolist())
        digest = hashlib.sha256(text.encode()).hexdigest()
        self._folder = _within(folder, digest[:20])
        files, path = _make_folder(self._folder)
        files.invalidate_cache(path)
        found = (_NAME.fullmatch(name.rpartition("/")[2]) for name in files.find(path))
        self._batches = sorted(tuple(map(int, match.groups())) for match in found if match)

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
            except (ValueError, LookupError, FileNotFoundError):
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
        container.write(self._path(seed, first, trees.n_trees), pack_batch(trees))

    def _path(self, seed: int, first: int, count: int) -> str:
        return _within(self._folder, f"{seed}-{first}-{count}.trees")


def _make_folder(folder: Location) -> tuple[Any, str]:
    files, path = locate(folder)
    if not files.async_impl:  # an object store has no folders, and would make a misspelt bucket
        files.makedirs(path, exist_ok=True)
    return files, path


def _within(folder: Location, name: str) -> str:
    return f"{os.fspath(folder).rstrip('/')}/{name}"
