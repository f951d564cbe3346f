import numpy as np
import pytest

from dtrees import InputError
from dtrees.kernels.exact import ExactSums
from dtrees.kernels.portable_math import logarithms
from dtrees.metrics.class_counts import THRESHOLDS, count_classes


def crosstab(rows, columns, shape):
    counts = np.zeros(shape, np.int64)
    np.add.at(counts, (rows.astype(int), columns.astype(int)), 1)
    return counts


@pytest.mark.parametrize("n_classes", [1, 2, 3, 40])
def test_the_counts_equal_a_plain_twins(n_classes):
    random = np.random.default_rng(n_classes)
    on_a_threshold = np.arange(101) / 100  # with ties, certainty, and a rounding past 1
    last = np.r_[on_a_threshold, np.nextafter(on_a_threshold, 0), np.nextafter(on_a_threshold, 2)]
    outputs = random.dirichlet(np.ones(n_classes), 1000)
    outputs[: len(last)] = np.maximum(1 - last, 0)[:, None] / max(n_classes - 1, 1)
    outputs[: len(last), -1] = last
    targets = random.integers(0, n_classes + 1, len(outputs))  # some unknown to the model

    confusion, by_threshold, sums = count_classes(outputs, targets, n_classes - 1)

    assert np.array_equal(confusion, crosstab(targets, outputs.argmax(axis=1), confusion.shape))
    reached = (outputs[:, -1:] >= THRESHOLDS).sum(axis=1)
    assert np.array_equal(by_threshold, crosstab(targets == n_classes - 1, reached, (2, 100)))
    of_truth = np.c_[outputs, np.zeros(len(outputs))][np.arange(len(outputs)), targets]
    losses = -logarithms(np.maximum(of_truth, np.finfo(float).eps))
    assert ExactSums(sums).fractions()[0] == ExactSums.of(losses).fractions()[0]
    errors = np.c_[outputs, np.zeros(len(outputs))] - np.eye(n_classes + 1)[targets]
    assert ExactSums(sums).floats()[1] == pytest.approx(np.square(errors).sum(), rel=1e-12)


@pytest.mark.parametrize("probability", [np.nan, -0.5])
def test_what_is_no_probability_is_refused(probability):
    with pytest.raises(InputError, match="below 0 or NaN"):
        count_classes(np.array([[0.5, 0.5], [1.0, probability]]), np.zeros(2), 1)


def test_no_rows_count_nothing():
    assert not any(counts.any() for counts in count_classes(np.empty((0, 3)), np.empty(0), 0))
