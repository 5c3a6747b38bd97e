"""Seeded graphs for testing targets against the reference interpreter."""

import numpy as np

import edgesmith
from edgesmith.ir import Builder, Port, Quant, Requant, Rounding, Window, ops
from edgesmith.ir.interpreter import interpret
from edgesmith.ir.seeded import seeded_array
from tests.support.oracles import assert_matches


class Layers(Builder):
    """Adds layers with random weights, scaled so that int8 results use their range without saturating."""

    def __init__(self, seed, dtype):
        super().__init__()
        self.random = np.random.default_rng(seed)
        self.dtype = np.dtype(dtype)
        self.quantised = self.dtype.kind == "i"
        self.is_wide = self.dtype == np.int16
        self.least, self.greatest = (-32768, 32767) if self.is_wide else (-128, 127)

    def pick(self, *choices):
        return choices[self.random.integers(len(choices))]

    def some_quant(self):
        scale = self.random.uniform(0.02, 0.1)
        zero_point = self.pick(-128, 0, int(self.random.integers(-60, 60)))
        return Quant.of(scale, 0 if self.is_wide else zero_point)

    def feed(self, *shape):
        name = f"in{len(self.inputs)}"
        if self.quantised:
            return self.input(name, shape, self.dtype, self.some_quant())
        return self.input(name, shape, np.float32)

    def window(self, shape, most=3):
        """Any window that fits an image of this shape, with padding narrower than itself."""
        while True:
            size = self.random.integers(1, most + 1, 2)
            dilations = [self.pick(1, 1, 1, 2) for _ in size]
            extents = (size - 1) * dilations + 1
            before, after = self.random.integers(0, extents, (2, 2)) * self.pick(0, 1, 1)
            if all(shape[1:3] + before + after >= extents):
                return Window.of(size, [self.pick(1, 1, 2, 3) for _ in size], dilations, before, after)

    def conv(self, x, channels, window, groups=1, **options):
        shape = (channels, *window.size, x.shape[-1] // groups)
        return self._weighted(lambda requant: ops.Conv(window, groups, requant), x, shape, **options)

    def dense(self, x, channels, **options):
        return self._weighted(ops.Dense, x, (channels, x.shape[-1]), **options)

    def sum(self, a, b):
        if not self.quantised:
            return self.binary("add", a, b)
        quant = Quant.of(a.q.scale + b.q.scale, 0 if self.is_wide else self.random.integers(-128, 0))
        op = ops.QuantAdd.of(
            a, b, quant, self.pick(self.least, quant.zero_point), self.greatest, self.pick(False, False, True)
        )
        return self.add(op, a, b, quant=quant)

    def _weighted(self, make, x, shape, rounding=None, weight_zero_point=0):
        random, channels, depth = self.random, shape[0], np.prod(shape[1:])
        if not self.quantised:
            weights = self.constant(random.normal(size=shape) / np.sqrt(depth))
            y = self.add(make(None), x, weights, self.constant(random.normal(size=channels)))
            return self.pick(lambda: y, lambda: self.clamp(y, 0), lambda: self.clamp(y, -0.5, 1))()
        quant = self.some_quant()
        count = self.pick(1, channels, channels)
        factors = random.uniform(0.2, 1.2, count) / (100 * np.sqrt(depth))
        if self.pick(True, False, False):  # powers of two make ties; the extremes test the shifts
            factors = random.choice([2.0**-7, 2.0**-9, 2.0**-11, 2.0**-31, 0.0, 0.25, 0.5, 1.5], count)
        low, high = self.pick(self.least, quant.zero_point), self.greatest - self.pick(0, 0, 27)
        requant = Requant.of(factors, rounding or self.pick(*Rounding), quant.zero_point, low, high)
        weight_quant = Quant.of(factors * quant.scale / x.q.scale + 1e-12, weight_zero_point, 0)
        weights = self.constant(random.integers(-128, 128, shape), np.int8, quant=weight_quant)
        bias = self.constant(random.integers(-5000, 5000, channels), np.int32)
        return self.add(make(requant), x, weights, bias, quant=quant)

    def model(self, *outputs):
        ports = [Port.of(f"out{at}", tensor) for at, tensor in enumerate(outputs)]
        return edgesmith.Model("test", "ir", self.finish(ports))


def random_inputs(model, seed=0):
    random = np.random.default_rng(seed)
    return {
        port.name: random.normal(size=port.source.shape).astype(port.source.dtype)
        if port.source.dtype.kind == "f"
        else seeded_array(port.source, random)
        for port in model.graph.inputs
    }


def check(model, inputs=None, target="cpu", tolerance=1e-5, **options):
    """Compile and run the model, compare with the interpreter, and return the bundle."""
    inputs = random_inputs(model) if inputs is None else inputs
    bundle = edgesmith.compile(model, target=target, **options)
    assert_matches(bundle.run(inputs), interpret(model.graph, inputs), tolerance)
    return bundle
