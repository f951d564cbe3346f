"""Format version 3 read a wide frame of sparse columns as a dense one. Its trees are still found.

To record them: PYTHONPATH=<checkout>:. python -P tests/io/test_released_sparse.py
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dtrees

FOLDER = Path(__file__).parent / "stored" / "v3-sparse"
CELLS = np.arange(60 * 300).reshape(60, 300) * 7919 % 101
X = pd.DataFrame(np.where(CELLS < 5, CELLS, 0.0)).add_prefix("x").astype(pd.SparseDtype(float, 0.0))


def fit(n_trees, **folder):
    forest = dtrees.RandomForestRegressor(n_trees, max_depth=3, oob_score=False, random_state=0)
    return forest.set_params(verbose=0, **folder).fit(X, CELLS[:, 0])


@pytest.mark.filterwarnings("ignore:Another release")
@pytest.mark.parametrize("kind", ["checkpoint", "store"])
def test_finished_trees_are_kept(kind, tmp_path):
    folder = shutil.copytree(FOLDER / kind, tmp_path / kind)
    before, expected = {*folder.rglob("*.trees")}, fit(3)
    assert expected._model.schema.is_sparse
    for _ in range(2):
        np.testing.assert_array_equal(fit(3, **{kind: folder}).predict(X), expected.predict(X))
        [added] = {*folder.rglob("*.trees")} - before
        assert added.name.endswith("-2-1.trees")


if __name__ == "__main__":
    for kind in "checkpoint", "store":
        fit(2, **{kind: FOLDER / kind})
