from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dtrees.kernels.exact import ExactSums
from dtrees.kernels.hashing import checksum, row_uniforms
from dtrees.kernels.portable_math import logarithms
from dtrees.tree.bag import Sampling, chances_to_be_left_out, draw_bag
from dtrees.tree.block import Block
from tests.twins import splitmix


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)), st.integers(0, 20))
def test_sums_are_exact(values, cut):
    total = ExactSums.of(np.array(values[:cut])) + ExactSums.of(np.array(values[cut:]))
    assert total.fractions() == [sum(map(Fraction, values))]


def test_logarithms_are_accurate():
    values = np.geomspace(1e-300, 1e300, 1001)
    np.testing.assert_allclose(logarithms(values), np.log(values), rtol=1e-14, atol=1e-15)


def test_uniforms_are_splitmix():
    assert row_uniforms(7, 5, 3).tolist() == [(splitmix(7, row) >> 11) / 2**53 for row in (5, 6, 7)]


def test_checksums_ignore_the_cutting_but_not_the_order():
    rows = np.arange(60, dtype=np.uint8).reshape(6, 10)
    assert checksum(1, 0, rows) == checksum(1, 0, rows[:2]) ^ checksum(1, 2, rows[2:])
    assert checksum(1, 0, rows) != checksum(1, 0, rows[::-1])


@pytest.mark.parametrize("weight", [0.1, 1.0, 50.0])
def test_a_bag_weighs_what_its_rows_do_and_leaves_some_out(weight):
    n_rows = 200_000
    block = Block(np.empty((n_rows, 1), np.uint8), np.zeros(n_rows), np.full(n_rows, weight), 0)
    sampling = Sampling(True, 1.0, 1024.0, np.empty(0))
    samples = draw_bag(block, sampling, key=3)
    chance = np.exp(-min(weight, 2))
    assert samples["weight"].sum() / 1024 / n_rows == pytest.approx(weight, rel=0.02)
    assert 1 - len(samples) / n_rows == pytest.approx(chance, abs=0.005)
    assert chances_to_be_left_out(block, sampling)[0] == pytest.approx(chance, rel=1e-14)
