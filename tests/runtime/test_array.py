import numpy as np
import pytest

from gpukit.runtime.array import DeviceArray, part


@pytest.mark.parametrize("shape", [(7,), (7, 3), (7, 0)])
@pytest.mark.parametrize(("first", "stop"), [(0, 0), (0, 4), (2, 7)])
def test_part_is_where_numpys_slice_is_and_keeps_the_whole_alive(shape, first, stop):
    host = np.empty(shape, np.float32)
    whole = DeviceArray(4096, shape, host.dtype, host.strides, None)
    view = part(whole, first, stop)
    assert (view.pointer, view.shape, view.owner) == (4096 + host[:first].nbytes, host[first:stop].shape, whole)
