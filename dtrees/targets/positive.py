"""Which of two classes is the positive one, which metrics, thresholds and curves describe."""

from collections import Counter
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from dtrees.errors import InputError, warn
from dtrees.kernels import Array, ExactSums
from dtrees.messages import Wording, listing
from dtrees.runtime.adding import Additive

_POSITIVE = Wording("positive", "--positive")


@dataclass(frozen=True)
class LabelCounts(Additive):
    """For each label, the number of rows whose weight is above 0, and their exact weight."""

    rows: Counter[Any] = field(default_factory=Counter)
    weights: Counter[Any] = field(default_factory=Counter)

    @staticmethod
    def of(labels: Array, indices: Array, weights: Array) -> "LabelCounts":
        """It counts nothing if there are more than two labels. `weights` may be empty."""
        if len(labels) > 2:
            return LabelCounts()
        rows, sums = Counter[Any](), Counter[Any]()
        for index, label in enumerate(labels.tolist()):
            own = weights[indices == index] if len(weights) else indices == index
            rows[label] += int(np.count_nonzero(own))
            weight: Any = ExactSums.of(own).fractions()[0] if len(weights) else rows[label]
            sums[label] += weight
        return LabelCounts(rows, sums)

    def least_share(self, label: Any) -> Fraction:
        """The lesser of its shares of the rows and of the weight, as either may be balanced."""
        return min(Fraction(one[label]) / (one.total() or 1) for one in (self.rows, self.weights))


def default_positive(labels: Array, counts: LabelCounts) -> int | None:
    """The larger of two numbers or booleans, and else the rarer label, or in a tie the second."""
    if len(labels) != 2:
        return None
    first, second = map(counts.least_share, labels.tolist())
    return 0 if labels.dtype.kind in "OU" and first < second else 1


def chosen_positive(labels: Array, chosen: Any) -> int | None:
    """The index of the user's choice. Text may stand for a number or boolean, as in a command."""
    known = labels.tolist()
    if len(known) < 2:  # as in a fold that lacks the rare class
        return None
    if len(known) > 2:
        raise InputError(
            _POSITIVE + f" needs two classes, and the target has {len(known):,}. Leave it out, or "
            "join the other classes into one."
        )
    if labels.dtype.kind in "OU":
        label: Any = str(chosen)
    elif isinstance(chosen, str):
        as_boolean = {"true": True, "false": False}.get(chosen.lower())
        label = pd.to_numeric(chosen, errors="coerce") if as_boolean is None else as_boolean
    else:
        label = chosen
    if known == [0, 1] and isinstance(chosen, str) and pd.isna(label):
        warn(
            _POSITIVE + f" is {chosen!r}, but the classes are 0 and 1, as when a wrapper of "
            "scikit-learn numbers them. This model's own metrics describe 1."
        )
        return 1
    if label not in known:
        raise InputError(
            _POSITIVE + f" is {chosen!r}, but the classes are {listing(known)}. Name one of those."
        )
    return known.index(label)
