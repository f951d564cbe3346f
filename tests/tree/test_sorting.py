import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dtrees.tree.bag import SAMPLE
from dtrees.tree.grow.sorting import sort_by_slot


@given(st.lists(st.integers(0, 5)))
def test_samples_are_sorted_as_a_plain_twin_sorts_them(slots):
    samples = np.array([(row, row + 1, row / 2) for row in range(len(slots))], SAMPLE)
    in_order, bounds = sort_by_slot(samples, np.array(slots, np.uint32), 5)
    assert (bounds[0], bounds[-1]) == (0, len(in_order))
    for node in range(5):
        expected = samples[np.equal(slots, node + 1)]
        assert np.array_equal(in_order[bounds[node] : bounds[node + 1]], expected)
