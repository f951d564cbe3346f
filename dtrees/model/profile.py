"""How the training rows were spread over a few bins of each feature, against which drift shows.

It holds no level's name, and no bin that stands for only a few rows.
"""

import hashlib
from typing import NamedTuple

import numpy as np

from dtrees.kernels import Array
from dtrees.model.contents import ArrayKeys, Contents, require
from dtrees.table.levels import plain_spelling
from dtrees.table.schema import Schema

_KEYS = ArrayKeys(
    starts=("profile_starts", np.uint32, 1),
    marks=("profile_marks", np.float64, 1),
    counts=("profile_counts", np.uint16, 1),
    unseen=("profile_unseen", np.float64, 1),
)


class Profile(NamedTuple):
    """A feature's bins are: missing, one for each of its marks, and one for all other values."""

    starts: Array  # where each feature's marks start, and then their number
    marks: (
        Array  # of a number, the upper edges of its bins; of a category, its common levels' hashes
    )
    counts: Array  # of a sample of the rows, by feature and bin
    unseen: Array  # for each category, the share of fresh values that would be new levels

    @property
    def first_bins(self) -> Array:
        """Where each feature starts in `counts`, and then their number."""
        return self.starts + 2 * np.arange(len(self.starts))

    def marks_of(self, column: int) -> Array:
        return self.marks[self.starts[column] : self.starts[column + 1]]

    def pack(self) -> Contents:
        return Contents({}, _KEYS.pack(self))

    @staticmethod
    def unpack(stored: Contents, schema: Schema) -> "Profile | None":
        if "profile_starts" not in stored.arrays:
            return None
        profile = Profile(**_KEYS.unpack(stored))
        sizes = np.diff(profile.starts.astype(np.int64))
        require(len(sizes) == len(schema.names) and 0 <= sizes.min() <= sizes.max() < 250)
        require(profile.starts[0] == 0 and profile.starts[-1] == len(profile.marks))
        require(profile.first_bins[-1] == len(profile.counts))
        require(len(profile.unseen) == len(schema.levels))
        return profile


def mark_of(level: str) -> float:
    digest = hashlib.sha256(plain_spelling(level).encode(errors="replace")).digest()
    return float(int.from_bytes(digest[:4]))
