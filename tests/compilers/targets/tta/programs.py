"""Seeded random programs, and their plain sequential meaning."""

import operator
import random

import numpy as np

from edgesmith.targets.tta.assembly import assemble, write_assembly
from edgesmith.targets.tta.encoding import fitted_encoding, machine_encoding
from edgesmith.targets.tta.scheduler import Code, Variable, schedule
from edgesmith.targets.tta.scheduler.code import Apply, Assign, Loop, ProcedureCall, Region, Repeat, When
from edgesmith.targets.tta.simulator import Simulator
from tests.compilers.targets.tta.machines import PLUGINS, random_machine

WEIGHTS, OUTPUT = 2**17, 2**17 + 2**16
FORMULAS = {
    "add": operator.add, "sub": operator.sub, "mul": operator.mul, "xor": operator.xor, "and": operator.and_,
    "ior": operator.or_, "eq": operator.eq, "gtu": operator.gt,
    "shl": lambda a, b: a << b if b < 32 else 0, "shru": operator.rshift,
}  # fmt: skip


class Writer:
    def __init__(self, chance, names=tuple(FORMULAS), mixes=True):
        self.chance, self.code, self.names, self.mixes = chance, Code(), names, mixes
        self.variables = [self.code.variable(self.constant()) for _ in range(chance.randint(1, 4))]
        self.procedures = []
        for name in ("first", "second")[: chance.choice([0, 0, 1, 2])]:
            with self.code.procedure(name):
                self.block(1)
            self.procedures.append(name)
        self.block(2)
        for at, variable in enumerate(self.variables):
            self.code.do("st32", 128 + 4 * at, variable)

    def constant(self):
        return self.chance.choice([0, 1, 3, -1, 17, -100, 1000, self.chance.getrandbits(32), 2, 5, 7])

    def block(self, depth, outer=()):
        chance, code, recent = self.chance, self.code, list(outer[-1:])

        def operand():
            return chance.choice([*recent[-3:], *recent[-1:], chance.choice(self.variables), self.constant()])

        for _ in range(chance.randint(1, 9)):
            kind = chance.choice(
                ["op"] * 4 + ["update", "update", "load", "store", "mix", "assign"] + ["nest"] * 2 * depth
            )
            if kind in ("op", "update"):
                into = chance.choice(self.variables) if kind == "update" else None
                recent.append(
                    code.op(chance.choice([*self.names, "add", "xor"]), operand(), operand(), into=into)
                )
            elif kind == "load":
                recent.append(code.op("ld32", code.op("and", operand(), 28)))
            elif kind == "store":
                code.do("st32", code.op("and", operand(), 60), operand())
            elif kind == "mix" and self.mixes:
                results = (Variable(), Variable())
                code.do("mix", operand(), results=results)
                recent += results
            elif kind == "assign":
                code.assign(chance.choice(self.variables), operand())
            elif kind == "nest":
                self.nest(depth - 1, operand(), recent)
        code.op("add", self.variables[0], operand(), into=self.variables[0])

    def nest(self, depth, value, recent):
        chance, code = self.chance, self.code
        kind = chance.choice(["loop", "loop", "counted", "when", "repeat", "region", "call"])
        if kind == "call":
            for name in self.procedures[-1:]:
                code.call(name)
        elif kind == "repeat":
            left = code.variable(chance.randint(1, 3))
            with code.repeat() as again:
                self.block(depth, recent)
                code.op("gtu", code.op("sub", left, 1, into=left), 0, into=again)
        else:
            least = chance.choice([1, 2, 8])
            opened = {
                "loop": lambda: code.loop(chance.choice([0, 1, 2, 3, 9, 20])),
                "counted": lambda: code.loop(code.op("add", code.op("and", value, 3), least), at_least=least),
                "when": lambda: code.when(code.variable(value)),
                "region": lambda: code.region(chance.choice("ab")),
            }
            with opened[kind]():
                self.block(chance.randint(0, depth), recent)


def evaluate(code, memory):
    """One statement after another, on a list of words."""
    values, mixed = {}, 0

    def value(operand):
        return values[operand] if isinstance(operand, Variable) else operand % 2**32

    def apply(name, operands):
        nonlocal mixed
        if name == "mix":
            mixed = (mixed * 31 + operands[0]) % 2**32
            return [mixed, ~mixed]
        if name == "st32":
            memory[operands[0] // 4] = operands[1]
            return []
        return [memory[operands[0] // 4] if name == "ld32" else FORMULAS[name](*operands)]

    def run(statements):
        for statement in statements:
            match statement:
                case Apply(name, operands, results):
                    found = apply(name, [value(operand) for operand in operands])
                    values.update({result: each % 2**32 for result, each in zip(results, found, strict=True)})
                case Assign(target, source):
                    values[target] = value(source)
                case Loop(count, _, _, body):
                    for _ in range(value(count)):
                        run(body)
                case When(condition, body):
                    run(body if values[condition] & 1 else [])
                case Repeat(condition, body):
                    run(body)
                    while values[condition] & 1:
                        run(body)
                case Region(_, body):
                    run(body)
                case ProcedureCall(procedure):
                    run(code.procedures[procedure])

    run(code.main)
    return memory


def check(machine, code, chance, space="data"):
    """Through the text form and an encoding, so that all the tools are held to the same answer."""
    scheduled = schedule(machine, code)
    program = assemble(machine, write_assembly(machine, scheduled))
    encoding = (
        fitted_encoding(machine, program, chance.random() < 0.5)
        if chance.random() < 0.5
        else machine_encoding(machine)
    )
    simulator = Simulator(machine, program, encoding, PLUGINS)
    memory = [chance.getrandbits(32) for _ in range(64)]
    simulator.write(space, 0, np.array(memory, "<u4").tobytes())
    simulator.run(10**7)
    assert np.frombuffer(simulator.read(space, 0, 256), "<u4").tolist() == evaluate(code, memory)
    return scheduled


def check_seed(seed):
    chance = random.Random(seed)
    return check(random_machine(chance), Writer(chance).code, chance)


def convolution(lanes, depth, pixels, unrolled):
    """For the vector machine: each pixel is a sum of `depth` products."""
    code = Code()

    def multiply():
        code.do("vmac", code.op("next", lanes, unit="image"), code.op("next", lanes, unit="weights"))

    code.do("seek", OUTPUT, unit="store")
    with code.loop(pixels):
        code.do("seek", WEIGHTS, unit="weights")
        with code.loop(1 if unrolled else depth):
            for _ in range(depth if unrolled else 1):
                multiply()
        code.do("put", code.op("drain", 4))
    return code
