"""An isolation forest. Its leaves hold the logarithm of an anomaly score."""

from dataclasses import dataclass, replace
from typing import Any, Self

from dtrees.families.forest.model import Averaged
from dtrees.families.isolation.target import Anomalies
from dtrees.kernels import Array
from dtrees.kernels.portable_math import exponentials
from dtrees.model.contents import Contents
from dtrees.model.origin import Origin
from dtrees.table.schema import Schema


@dataclass(frozen=True, eq=False)
class IsolationModel(Averaged):
    target: Anomalies
    n_samples: int = 0  # the rows that each tree drew

    kind, link = "isolation", "log"

    def through_link(self, raw: Array) -> Array:
        return exponentials(raw)

    def scores_below(self, codes: Array, level: float) -> Array:
        """How far each row's anomaly score lies below this level."""
        return level - self.outputs(codes)[:, 0]

    def pack(self) -> Contents:
        metadata = {"threshold": self.target.cutoff, "n_samples": self.n_samples}
        return super().pack() | Contents(metadata, {})

    @classmethod
    def unpack(cls, stored: Contents, schema: Schema, origin: Origin) -> Self:
        n_samples = int(stored.metadata["n_samples"])
        return replace(super().unpack(stored, schema, origin), n_samples=n_samples)

    @staticmethod
    def unpack_target(metadata: dict[str, Any]) -> Anomalies:
        return Anomalies(float(metadata["threshold"]))
