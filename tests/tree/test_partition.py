import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtrees.tree.bag import SAMPLE
from dtrees.tree.grow.partition import partition
from dtrees.tree.nodes import split_node


@numba.njit(_nrt=False)
def run_partition(samples, codes, lane, split, sides):
    return partition(samples, codes, lane, split, None, sides)


@pytest.mark.parametrize("code_type", [np.uint8, np.uint16])
@given(
    seed=st.integers(0, 2**32),
    n_rows=st.sampled_from([1, 2, 7, 8, 9, 63, 64, 65, 128, 500]),
    lane=st.integers(0, 7),
    cut=st.integers(0, 9),
    missing_right=st.booleans(),
)
def test_each_sample_ends_whole_on_its_side(code_type, seed, n_rows, lane, cut, missing_right):
    unit = np.iinfo(code_type).max // 9
    codes = unit * np.random.default_rng(seed).integers(10, size=(n_rows + 16, 8), dtype=code_type)
    own = codes[:n_rows, lane]
    right = np.where(own == 0, missing_right, own > cut * unit)
    before = np.array([(row, row + 1, -row) for row in range(n_rows)], SAMPLE)
    samples, sides = before.copy(), np.full(n_rows // 64 + 1, -1)
    split = split_node(0, cut * unit, int(missing_right))
    n_left = run_partition(samples, codes.ravel(), lane, split, sides)
    assert sorted(samples[:n_left].tolist()) == before[~right].tolist()
    assert sorted(samples[n_left:].tolist()) == before[right].tolist()
