"""A child of `fork` has none of its parent's threads."""

import contextlib
import multiprocessing

import numpy as np
import pytest

from tests.support import assert_same_model, cut_at, forest_for, labelled_table

TABLE = labelled_table()

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="no fork"),
    pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning"),
]


def fit_and_predict():
    forest = forest_for("two", n_jobs=2).fit(TABLE, "y")
    lazy = forest.predict(cut_at(TABLE, [200])).compute(scheduler="threads")
    np.testing.assert_array_equal(lazy, forest.predict(TABLE))
    return forest


@pytest.mark.parametrize("has_client", [False, True])
def test_a_child_fits_and_predicts_after_its_parent(request, has_client):
    expected = [fit_and_predict(), fit_and_predict()][0]
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same_model(fit_and_predict(), expected)
    )
    with (
        request.getfixturevalue("cluster").as_current() if has_client else contextlib.nullcontext()
    ):
        child.start()
    try:
        child.join(60)
        assert child.exitcode == 0
    finally:
        child.kill()
