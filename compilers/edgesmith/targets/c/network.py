"""Turns a plan into the parts of the network's C file: kernel functions, and the calls of each step."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edgesmith.codegen.kernel import HEADERS, Code, Kernel
from edgesmith.codegen.lower.layer_loops import output_name
from edgesmith.codegen.text import c_type
from edgesmith.ir import ops
from edgesmith.memory.plan import KernelCall, Move, Plan, Step
from edgesmith.report.graph import operator_name
from edgesmith.report.models import ConstantInfo
from edgesmith.runtime.weights import Weights
from edgesmith.schedule.block import Block, MachineModel
from edgesmith.schedule.layer import Layer
from edgesmith.targets.c.extents import RangedCall, RunTimeExtents
from edgesmith.targets.c.region_source import Locate, RegionSource
from edgesmith.targets.c.regions import RegionKernel
from edgesmith.targets.c.sharing import merged, pattern_of
from edgesmith.targets.reporting import constant_infos

# This bounds the code that inlining adds, and the C compiler's time.
_MOST_INLINED_STEPS = 128


@dataclass(frozen=True)
class Prefetch:
    """A header that defines `es_prefetch_span(address, bytes)`, and how much a step may ask for."""

    header: Path
    least_bytes: int
    most_bytes: int


@dataclass(frozen=True)
class Function:
    name: str
    about: str
    parameters: list[str]
    whole_rows: int | None  # if it is only called whole, and so has no `first` and `stop` parameters
    body: str
    can_fail: bool
    shape: Hashable  # equal for the convolutions and dense layers that may share it; None for other layers

    @property
    def names(self) -> list[str]:
        """Of its parameters."""
        return [parameter.split()[-1].lstrip("*") for parameter in self.parameters]


@dataclass(frozen=True)
class Invocation:
    """A call whose addresses are C expressions."""

    function: Function
    arguments: list[str]
    constants: list[tuple[int, int]]  # the offset and size of each, in the weights
    ranged: RangedCall | None = None  # defines the variables among the arguments


@dataclass(frozen=True)
class StepSource:
    """An invocation for each core; or a table of [invocation, first, stop, addresses...] and moves."""

    about: str
    invocations: list[Invocation]
    table: list[list[int]]
    expression: str = ""  # in place of both: C that does the step and gives its status
    spans: Sequence[tuple[int, int]] = ()  # the offset and size of each constant that the expression reads
    block: int = 0  # with a table, the number of its function
    region: int | None = None  # in place of all that, the number of an If's or a While's function
    inner: Sequence["StepSource"] = ()  # the steps of its regions

    def with_inner(self) -> Iterator["StepSource"]:
        yield self
        for step in self.inner:
            yield from step.with_inner()

    @property
    def sharing(self) -> str:
        """In C: whether a core other than the first has work, at a run's true sizes."""
        others = [] if self.table else [call.ranged for call in self.invocations[1:]]
        tests = [f"{each.first} < {each.stop}" if each and each.has_rows else "1" for each in others]
        return " || ".join(dict.fromkeys(tests)) or "0"

    @property
    def table_type(self) -> str:
        return "uint16_t" if max(map(max, self.table)) < 2**16 else "uint32_t"


class Network:
    def __init__(
        self, plan: Plan[Kernel], machine: MachineModel, prefetch: Prefetch | None = None, tcm_bytes: int = 0
    ) -> None:
        self.machine, self.tcm_bytes = machine, tcm_bytes
        self.tcm_used = 0
        self.weights = Weights(machine)
        self.headers: dict[Path, None] = dict.fromkeys(HEADERS)
        self.functions: dict[tuple[object, ...], Function] = {}
        self.helpers: dict[str, None] = {}  # the definitions of functions that kernels call
        self.blocks: list[StepSource] = []
        self.regions: list[RegionSource[StepSource]] = []  # each after those inside it
        self.routines: dict[str, list[StepSource]] = {}  # further functions of an arena, by name
        self.inlined: dict[int, Function] = {}  # by step: what a whole run holds a copy of
        self.extents = RunTimeExtents(plan) if plan.graph.ranges else None
        self.steps = [self.step_source(step) for step in plan.steps]
        self.prefetches = _prefetches(plan, self.steps, prefetch) if prefetch else {}
        if prefetch and self.prefetches:
            self.headers[prefetch.header] = None

    def share_functions(self) -> None:
        """Gives the layers of one shape one function, where they differ only in their quantisation."""
        alike: dict[object, list[tuple[object, ...]]] = {}
        for key, function in self.functions.items():
            if function.shape:
                signature = tuple(function.parameters), function.whole_rows, pattern_of(function.body)
                alike.setdefault((function.shape, signature), []).append(key)
        shared: dict[str, tuple[Function, tuple[int, int]]] = {}
        for keys in alike.values():
            if len(keys) > 1 and (found := merged([self.functions[key].body for key in keys])):
                functions, (body, arrays) = [self.functions.pop(key) for key in keys], found
                parameters = [*functions[0].parameters, "const int32_t *restrict numbers"]
                one = self.functions[keys[0]] = replace(functions[0], parameters=parameters, body=body)
                for function, numbers in zip(functions, arrays, strict=True):
                    shared[function.name] = one, (self.weights.add(numbers), numbers.nbytes)
        for step in (each for outer in self.steps for each in outer.with_inner()):
            for at, call in enumerate(step.invocations):
                if call.function.name in shared:
                    one, span = shared[call.function.name]
                    arguments = [*call.arguments, f"ES_WEIGHTS({span[0]})"]
                    step.invocations[at] = Invocation(one, arguments, [*call.constants, span], call.ranged)

    def inline_functions(self, plan: Plan[Kernel], most_cycles: int) -> None:
        """Gives a run of few steps its own copy of each short kernel, in which addresses and alignments are known."""
        if len(self.steps) > _MOST_INLINED_STEPS:
            return
        for at, (step, source) in enumerate(zip(plan.steps, self.steps, strict=True)):
            # A kernel with scratch is tiled to fill the registers, and would spill.
            is_plain = source.invocations and not source.table and not step.block.scratch(self.machine)
            if is_plain and step.block.cycles(self.machine) <= most_cycles:
                self.inlined[at] = source.invocations[0].function

    def constants(self) -> list[ConstantInfo]:
        def spans(step: StepSource) -> list[tuple[int, int]]:
            return [*step.spans, *(span for call in step.invocations for span in call.constants)]

        return constant_infos(
            [span for each in step.with_inner() for span in spans(each)] for step in self.steps
        )

    def step_source(self, step: Step[Kernel], locate: Locate = str) -> StepSource:
        block = step.block
        calls = {action.kernel: action for action in step.actions if isinstance(action, KernelCall)}
        about = ", ".join(layer.head.name for layer in block.layers)
        if isinstance(block.kernels[0], RegionKernel):
            (call,) = calls.values()
            region = RegionSource(call, self.weights, self.step_source)
            self.regions.append(region)
            inner = [each for body in region.bodies for each in body.steps]
            return StepSource(about, [], [], spans=region.spans, region=len(self.regions) - 1, inner=inner)
        if block.stream is None:
            return StepSource(
                about, [self._direct(block, a, locate) for a in step.actions if isinstance(a, KernelCall)], []
            )
        invocations = []
        for call in calls.values():
            places = [f"row[{3 + at}]" for at in range(1 + len(call.operands))]
            invocations.append(self._invocation(block, call, places, ["row[1]", "row[2]"]))
        numbers = {kernel: at for at, kernel in enumerate(calls)}
        table = [
            [len(calls), action.target, action.source, action.size]
            if isinstance(action, Move)
            else [numbers[action.kernel], action.first, action.stop, action.output, *action.operands]
            for action in step.actions
        ]
        width = max(map(len, table))
        table = [row + [0] * (width - len(row)) for row in table]
        self.blocks.append(StepSource(about, invocations, table, block=len(self.blocks)))
        return self.blocks[-1]

    def _direct(self, block: Block[Kernel], call: KernelCall[Kernel], locate: Locate) -> Invocation:
        places = [*map(str, call.outputs), *map(locate, call.operands)]
        bounds = [str(call.first), str(call.stop)] if block.splits(call.kernel) else []
        return self._invocation(block, call, places, bounds)

    def _invocation(
        self, block: Block[Kernel], call: KernelCall[Kernel], places: list[str], bounds: list[str]
    ) -> Invocation:
        ranged = self.extents.call(block, call) if self.extents else None
        axes = list(ranged.stops) if ranged else []
        if ranged and ranged.has_rows:
            places, bounds = ranged.places or places, ["first", "stop"]
        kernel, split = call.kernel, bool(bounds)
        code = kernel.code_within(call.rows, split, axes) if axes else kernel.code(call.rows, split)
        function = self._function(call, code, split, axes)
        arguments = [f"ES_ARENA({place})" for place in places]
        constants = [(self.weights.add(constant), constant.nbytes) for constant in code.constants]
        arguments += [f"ES_WEIGHTS({offset})" for offset, _ in constants]
        if call.scratch_bytes:
            arguments.append(self._tiles(block, call) if code.vector_scratch else f"ES_ARENA({call.scratch})")
        share = [str(call.core % block.parts), str(block.parts)] * call.kernel.divides
        return Invocation(
            function, arguments + share + bounds + [f"stop{axis}" for axis in axes], constants, ranged
        )

    def _tiles(self, block: Block[Kernel], call: KernelCall[Kernel]) -> str:
        """No scratch outlives its call, so every step's starts at the tightly coupled memory's first byte."""
        each = block.scratch(self.machine)
        needed = each * block.cores + self.machine.slack
        if needed > self.tcm_bytes:
            return f"ES_ARENA({call.scratch})"
        self.tcm_used = max(self.tcm_used, needed)
        return f"ES_TILES({call.core * each}, {call.scratch})"

    def _function(self, call: KernelCall[Kernel], code: Code, split: bool, axes: Sequence[int]) -> Function:
        """Layers that differ only in their weights share one function."""
        kernel, layer = call.kernel, call.kernel.layer
        aliased = [kernel.overwrites(at) for at in range(len(layer.operands))]
        parameters = [
            f"{c_type(y.dtype)} *{'' if any(aliased) else 'restrict '}{output_name(at)}"
            for at, y in enumerate(layer.outputs)
        ]
        for at, operand in enumerate(layer.operands):
            parameters.append(
                f"const {c_type(operand.tensor.dtype)} *{'' if aliased[at] else 'restrict '}x{at}"
            )
        parameters += [
            f"const {c_type(data.dtype)} *restrict c{at}" for at, data in enumerate(code.constants)
        ]
        parameters += ["void *restrict scratch"] * bool(call.scratch_bytes)
        parameters += ["int32_t part", "int32_t parts"] * kernel.divides
        parameters += ["int32_t first", "int32_t stop"] * split
        parameters += [f"int32_t stop{axis}" for axis in axes]
        self.headers.update(dict.fromkeys(code.headers))
        self.helpers.update(dict.fromkeys(code.routines))
        whole_rows = None if split else layer.rows
        about = (
            f"{' + '.join(map(operator_name, layer.nodes))} to {list(layer.outputs[0].shape)}: {kernel.label}"
        )
        fresh = Function(
            f"es_kernel{len(self.functions)}",
            about,
            parameters,
            whole_rows,
            code.body,
            code.can_fail,
            _shape(layer),
        )
        return self.functions.setdefault((*parameters, whole_rows, code.body), fresh)


def _shape(layer: Layer) -> Hashable:
    op = layer.head.op
    if not isinstance(op, ops.Conv | ops.Dense):
        return None
    tensors = tuple((x.shape, x.dtype) for node in layer.nodes for x in (*node.inputs, node.output))
    return tensors, op.window if isinstance(op, ops.Conv) else None


def _prefetches(
    plan: Plan[Kernel], steps: list[StepSource], prefetch: Prefetch
) -> dict[int, list[tuple[int, int]]]:
    """For each step, the constants to prefetch. One without products, such as a gather, may read few of its own."""
    found: dict[int, list[tuple[int, int]]] = {}
    for at, (step, source) in enumerate(zip(plan.steps, steps, strict=True)):
        left = prefetch.most_bytes * any(layer.head.macs for layer in step.block.layers)
        for offset, size in dict.fromkeys(span for call in source.invocations for span in call.constants):
            if min(size, left) >= prefetch.least_bytes:
                found.setdefault(at, []).append((offset, min(size, left)))
                left -= size
    return found
