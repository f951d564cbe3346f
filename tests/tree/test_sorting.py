import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dtrees.tree import Layout
from dtrees.tree.bag import SAMPLE
from dtrees.tree.grow.sorting import Sorted, place_rows


@given(st.lists(st.integers(0, 5), max_size=60))
def test_rows_come_by_node_with_their_ranks(slots):
    slots, layout = np.array(slots, np.uint32), Layout.of([99, 3], np.array([False, True]))
    samples, rows = np.zeros(len(slots), SAMPLE), np.arange(len(slots))
    samples["row"], codes = rows, np.column_stack([rows, rows % 3]).astype(np.uint8)
    result = Sorted.allocate([slots[:9], slots[9:]], 5, codes)
    for run in (slice(9), slice(9, None)):
        place_rows(
            codes, samples[run], slots[run], layout, np.array([0, 0, 2, 1], np.uint16), result
        )
    for node, (own_codes, own_samples) in enumerate(result.by_node(), 1):
        assert own_samples["row"].tolist() == rows[slots == node].tolist()
        assert own_codes.tolist() == [[row, -row % 3] for row in rows[slots == node].tolist()]
