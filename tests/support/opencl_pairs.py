"""Graphs with every pair of kernels that the OpenCL scheduler can join, and a check of their access streams."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import numpy as np

from edgesmith.ir import Quant, Requant, Rounding, Window, ops
from edgesmith.targets.opencl import reporting, target
from edgesmith.targets.opencl.cache.replay import byte_runs
from edgesmith.targets.opencl.dependent.pairs import Pair
from edgesmith.targets.opencl.dependent.patterns import expand_ranges
from tests.support.layers import Layers, check
from tests.support.opencl_models import oclgrind

SAME = Window.of((3, 3), None, None, (1, 1), (1, 1))
POINT = Window.of((1, 1))
# A GPU so small that small graphs overflow its cache.
TINY = {
    "base": "mobile",
    "compute_units": 1,
    "cache_bytes": 8192,
    "cache_line_bytes": 64,
    "cache_ways": 4,
    "max_work_items": 32,
}


def pairs(seed, dtype):
    """Sizes that no tile divides."""
    b = Layers(seed, dtype)
    x, wide = b.feed(2, 7, 6, b.pick(3, 4)), b.feed(1, 6, 5, 8 if b.quantised else 32)
    depth = wide.shape[-1]  # enough, in floats, for Winograd's method

    def depthwise(x):
        return b.conv(x, x.shape[-1], b.window(x.shape), groups=x.shape[-1])

    def pool(x):
        return b.add(ops.MaxPool(b.window(x.shape)), x)

    expanded, last = b.conv(x, b.pick(20, 22), POINT), b.conv(x, 10, POINT)
    summed = ops.Reduce("sum", (1, 2), Requant.of([0.01], Rounding.TWICE, 0, -128, 127))
    return b.model(
        depthwise(expanded),
        pool(b.conv(x, 12, SAME)),
        b.add(ops.AveragePool(b.window(x.shape)), b.conv(x, x.shape[-1], SAME, groups=x.shape[-1])),
        b.add(summed, last, quant=Quant.of(1.0)) if b.quantised else b.reduce("mean", last, (1, 2)),
        pool(b.sum(b.conv(b.conv(wide, depth, SAME, groups=depth), depth, SAME), wide)),
    )


def overflowing():
    """A chain too large for TINY's cache, then a residual block whose shortcut comes last, as exporters write it."""
    b = Layers(0, "float32")
    x = b.feed(1, 32, 16, 8)
    first = b.transpose(x, (0, 1, 3, 2))
    wide = b.sum(b.conv(b.conv(first, 16, POINT), 16, POINT), first)
    main = b.conv(b.conv(wide, 8, Window.of((2, 2), (2, 2))), 8, POINT)
    y = b.sum(main, b.conv(wide, 8, Window.of((1, 1), (2, 2))))
    return b.model(b.dense(b.reshape(y, (1, -1)), 8))


@contextmanager
def random_fusions(seed):
    """Every pair that can be fused is, in a way drawn by lot, and no tiny layers are chained first."""
    random, usual = np.random.default_rng(seed), Pair.ways.func

    def ways(pair):
        found = usual(pair)
        return [(-random.random(), found[random.integers(len(found))][1])] if found else []

    unchained = mock.patch.object(target, "chained", lambda kernels, context: kernels)
    with mock.patch.object(Pair, "ways", property(ways)), unchained:
        yield


def build_access_log(folder):
    plugin = Path(folder) / "access_log.so"
    source = Path(__file__).with_name("access_log.cpp")
    subprocess.run(
        ["g++", "-std=c++17", "-fno-rtti", "-shared", "-fPIC", source, "-loclgrind", "-o", plugin], check=True
    )
    return plugin


def check_under_oclgrind(model, plugin, **options):
    """Right answers, no bad access or race, and each work-group touches the very bytes that the simulator replays."""
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder) / "accesses"
        settings = {"OCLGRIND_PLUGINS": str(plugin), "ACCESS_LOG": str(log)}
        spy = mock.patch.object(reporting, "build_info", wraps=reporting.build_info)
        with oclgrind(), mock.patch.dict(os.environ, settings), spy as build_info:
            bundle = check(model, target="opencl", **options)
        seen = np.fromfile(log, np.int64).reshape(-1, 6)
    sources = build_info.call_args.args[0]
    arena = seen[seen[:, 5] == 1][0, 2]
    for at, launch in enumerate(sources.launches):
        own = seen[seen[:, 0] == at]
        for place, group in enumerate(launch.groups):
            _, _, buffers, starts, sizes, writes = own[own[:, 1] == place].T
            replayed = list(byte_runs(launch, group, sources.plan, sources.weights.offsets))
            for of_weights, writing in ((False, False), (False, True), (True, False)):
                rows = ((buffers != arena) == of_weights) & (writes == writing)
                real = np.unique(expand_ranges(starts[rows], (starts + sizes)[rows]))
                runs = [
                    expand_ranges(x.starts, x.stops)
                    for x in replayed
                    if (x.of_weights, x.writes) == (of_weights, writing)
                ]
                simulated = np.unique(np.concatenate([np.zeros(0, int), *runs]))
                assert np.array_equal(real, simulated), (
                    f"{launch.kernel.family} {launch.kernel.schedule}, group {group}, {of_weights=}, {writing=}: "
                    f"{len(real)} bytes against {len(simulated)} simulated"
                )
    return bundle
