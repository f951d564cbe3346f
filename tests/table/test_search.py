import numpy as np
import pytest

from dtrees.table.numbers import Grid
from dtrees.table.search import encode_numbers

LAYOUTS = [np.asarray, np.asfortranarray, lambda table: table[::-1].copy()[::-1]]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64, ">f8"])
def test_codes_are_those_of_a_plain_search(layout, dtype):
    counts = [0, 1, 15, 16, 17, 31, 32, 254, 255, 256, 300, 5000, 0, 20]
    random = np.random.default_rng(0)
    edges = [np.sort(random.choice(6000, count, replace=False) - 3000.0) for count in counts]
    values = np.append(np.arange(-3001, 3001, 0.5), [np.inf, -np.inf, np.nan])
    table = layout(np.tile(values[:, None], len(counts)).astype(dtype))
    codes, starts = np.zeros(table.shape, np.uint16), np.cumsum([0, *counts])
    encode_numbers(Grid.of(table), np.arange(len(counts)), np.concatenate(edges), starts, codes)
    for column, own in enumerate(edges):
        expected = np.where(np.isnan(values), 0, 1 + np.searchsorted(own, values))
        np.testing.assert_array_equal(codes[:, column], expected)
