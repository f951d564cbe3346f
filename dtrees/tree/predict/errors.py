"""The error of one row's prediction, as the out-of-bag kernels count it."""

from typing import Any, NamedTuple

from dtrees.kernels import Array, at, generic, variant
from dtrees.tree.multi_output import MultiOutput
from dtrees.tree.predict.traverse import commonest
from dtrees.tree.split.criteria import MISCLASSIFICATION


class ScoredRows(NamedTuple):
    """The rows that are scored out of bag."""

    codes: Any
    first_row: int
    groups: Array
    chances_to_be_left_out: Array  # of a bag
    targets: Array  # float64; NaN for a row that is not scored
    error: int  # the criterion that measures it
    multi_output: Any = None  # a `MultiOutput` on these rows, or None for a single target


@generic
def error_of(rows: ScoredRows, row: int, sums: Array, place: int, count: float) -> float:
    """A row's error, 0 or 1 for a class and else squared. It predicts `sums[place] / count`."""
    if rows.error == MISCLASSIFICATION:
        return 1.0 * (commonest(sums, place, count) != rows.targets[at(row)])
    error = sums[at(place), 0] / count - rows.targets[at(row)]
    return error * error


@variant(error_of, MultiOutput)
def _mean_error(rows: ScoredRows, row: int, sums: Array, place: int, count: float) -> float:
    firsts, outputs, total = rows.multi_output.first_sums, sums[at(place)], 0.0
    for index, target in enumerate(rows.multi_output.targets[at(row)]):
        first = best = firsts[index] - 1
        stop = firsts[index + 1] - 1 if index + 1 < len(firsts) else len(outputs)
        for output in range(first, stop):
            best = output if outputs[output] / count > outputs[best] / count else best
        error = outputs[first] / count - target
        total += 1.0 * (best - first != target) if rows.multi_output.are_labels else error * error
    return total / len(firsts)
