import dask.array as da
import numpy as np
import pytest
from distributed import get_task_stream

from dtrees import InputError
from tests.support import assert_same_model, forest_for

ROWS = np.random.default_rng(0).random((800, 3))


def lazy(step=np.copy):
    return da.from_array(ROWS, (20, 3), inline_array=True).map_blocks(step, meta=ROWS[:0])


@pytest.mark.slow
@pytest.mark.parametrize("is_shared", [False, True])
def test_private_steps_of_many_partitions_join_our_tasks(on_cluster, is_shared):
    X = lazy() - lazy().max() if is_shared else lazy()
    with get_task_stream(on_cluster) as stream:
        forest = forest_for("two").fit(X, X[:, 0] > X[:, 1])
    assert any("dtrees" not in str(task["key"]) for task in stream.data) == is_shared
    rows = X.compute()
    assert_same_model(forest, forest_for("two").fit(rows, rows[:, 0] > rows[:, 1]))


def test_a_joined_step_that_fails_is_still_the_users(on_cluster):
    def read(rows):
        raise OSError("part 2 is gone")

    with pytest.raises(InputError, match=r"(?s)could not be read.*part 2 is gone"):
        forest_for("two").fit(lazy(read), ROWS[:, 0] > 0.5)
