"""A survival forest, whose curve for a row is the mean of its leaves' Kaplan-Meier curves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from dtrees.families.forest.model import Averaged
from dtrees.families.survival.target import Survival, Timeline
from dtrees.io.targets import with_shared_keys
from dtrees.kernels import Array
from dtrees.metrics.concordance import N_TIME_BINS
from dtrees.model.contents import Contents, Keys, require

_RUN_CELLS = 2**22
_TIMELINE = Keys(
    knots="knots",
    cumulative_hazards="cumulative_hazards",
    times="times",
    middles="middles",
    edges="edges",
)


@dataclass(frozen=True, eq=False)
class SurvivalForest(Averaged):
    target: Survival

    kind = "survival"

    @property
    def times(self) -> Array:
        return self.target.timeline.times

    def survival_at(self, codes: Array, times: Array) -> Array:
        hazards, chances = self.target.hazards, np.empty((len(codes), len(times)))
        step = 1 + _RUN_CELLS // (hazards.n_times + len(times))
        for start in range(0, len(codes), step):
            fallen = hazards.fallen(self.predictors(), codes[start : start + step], times)
            chances[start : start + step] = np.maximum(1 - fallen / self.divisor, 0)
        return chances

    def pack(self) -> Contents:
        line = {key: one.tolist() for key, one in _TIMELINE.pack(self.target.timeline).items()}
        return super().pack() | Contents({"timeline": line}, {})

    @staticmethod
    def unpack_target(metadata: dict[str, Any]) -> Survival:
        lists = _TIMELINE.unpack(metadata["timeline"])
        line = Timeline(**{field: np.array(one, float) for field, one in lists.items()})
        require(len(line.knots) == len(line.cumulative_hazards) and len(line.edges) < N_TIME_BINS)
        require(len(line.times) == len(line.middles) > 0 and len(metadata["target_columns"]) == 2)
        return with_shared_keys(Survival(line, metadata["target_columns"]), metadata)
