"""The packer, against its layouts evaluated on plain integers."""

import numpy as np
import pytest

from edgesmith.kernels.packing import overlapped, pack, pack_panels, padded

LAYOUTS = [
    lambda channel, at: (at, channel),
    lambda channel, at: (channel // 8, at // 4, channel % 8, at % 4),
    lambda channel, at: (channel // 1, at // 1, channel % 1, at % 1),
    lambda channel, at: (channel // 16, at // 2, channel % 4, channel % 16 // 4, at % 2),
    lambda channel, at: (channel // 4 % 3, at, channel // 12, channel % 4),
]


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(1, 1), (7, 3), (48, 8), (49, 9)])
def test_each_element_goes_where_the_layout_says_and_the_rest_is_zero(layout, shape):
    values = np.arange(1, np.prod(shape) + 1).reshape(shape)
    packed = pack(values, layout)
    assert np.array_equal(packed[layout(*np.indices(shape))], values)
    assert np.count_nonzero(packed) == values.size


def test_whole_blocks_are_not_copied():
    values = np.ones((16, 8), np.int8)
    assert np.shares_memory(pack(values, LAYOUTS[1]), values)


@pytest.mark.parametrize(
    "layout",
    [
        lambda channel, at: (channel,),
        lambda channel, at: (channel // 8, at),
        lambda channel, at: (channel % 8, at),
        lambda channel, at: (channel // 8, at, channel % 4),
        lambda channel, at: (channel, at, channel % 4),
        lambda channel, at: (channel // 8, at, channel % 8 // 3, channel % 3),
    ],
)
def test_a_layout_that_loses_or_repeats_elements_is_refused(layout):
    with pytest.raises(ValueError, match="the layout"):
        pack(np.ones((16, 4)), layout)


def test_the_last_panel_is_only_as_wide_as_it_needs_to_be():
    panels = pack_panels(np.arange(10).reshape(5, 2), 3, lambda channel, at: (at, channel))
    assert np.concatenate(panels, axis=None).tolist() == [0, 2, 4, 1, 3, 5, 6, 8, 7, 9]


def test_padding_can_differ_by_channel():
    assert padded(np.array([[1], [2]]), 1, 3, [[7], [8]]).tolist() == [[1, 7, 7], [2, 8, 8]]


def test_a_last_vector_moves_back_to_fit():
    assert overlapped(np.arange(6), 4).tolist() == [0, 1, 2, 3, 2, 3, 4, 5]
    assert overlapped(np.arange(8), 4).tolist() == list(range(8))
