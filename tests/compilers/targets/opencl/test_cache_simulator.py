from collections import OrderedDict

import numpy as np
import pytest

import edgesmith
from edgesmith.targets.opencl.cache.lru import Cache
from tests.support.layers import Layers
from tests.support.opencl_pairs import TINY


@pytest.mark.parametrize(("sets", "ways"), [(1, 4), (7, 1), (300, 3)])
def test_misses_are_those_of_a_queue_for_each_set(sets, ways):
    lines = np.random.default_rng(sets).integers(0, 2 * sets * ways, 3000)
    queues, expected = [OrderedDict() for _ in range(sets)], []
    for line in lines:
        queue = queues[line % sets]
        expected.append(queue.pop(line, True))
        queue[line] = False
        if len(queue) > ways:
            queue.popitem(last=False)
    cache = Cache(sets * ways * 64, 64, ways)
    missed = [cache.access(part, np.zeros(len(part), bool)) for part in np.split(lines, [1, 1700])]
    assert np.concatenate(missed).tolist() == expected


@pytest.mark.parametrize(("streamed", "misses"), [(False, 3), (True, 0)])
def test_a_streamed_scan_leaves_the_rest_in_the_cache(streamed, misses):
    cache, kept = Cache(4 * 64, 64, 4), np.arange(3)
    cache.access(kept, np.zeros(3, bool))
    assert cache.access(np.arange(10, 30), np.full(20, streamed)).all()
    assert cache.access(kept, np.zeros(3, bool)).sum() == misses


def test_a_lone_element_wise_layer_misses_once_for_each_line():
    b = Layers(0, "float32")
    model = b.model(b.unary("abs", b.feed(1, 4096)))
    cache = edgesmith.compile(model, "opencl", hardware=TINY, simulate_cache=True).report.opencl.cache
    assert cache.accesses == cache.misses == cache.baseline_misses == 2 * 4096 * 4 // 64
