import numpy as np

from dtrees.runtime.buffers import Buffers


def test_memory_is_lent_again_only_once_its_last_view_is_gone():
    def address(array):
        return array.__array_interface__["data"][0]

    buffers, dtype = Buffers(), np.dtype(float)
    view = buffers.empty((100, 2), dtype)[:5].ravel()
    first, other = address(view), buffers.empty((100, 2), dtype)
    assert address(other) != first
    del view
    assert address(buffers.empty((150,), dtype)) == first
