"""The dependence graph of a block or of a loop's body. Its nodes are in program order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from edgesmith.targets.tta.machine import MachineError
from edgesmith.targets.tta.scheduler import operations
from edgesmith.targets.tta.scheduler.basic_blocks import ControlTransfer, ModuloLoop, Step, decrement
from edgesmith.targets.tta.scheduler.code import WORD, Apply, Assign, Constant, Operand, Symbol, Variable
from edgesmith.targets.tta.scheduler.pattern import Pattern
from edgesmith.targets.tta.scheduler.register_allocation import Allocation, defined_by, exposed, result_bits
from edgesmith.targets.tta.scheduler.reservation_table import Datum
from edgesmith.targets.tta.scheduler.resource_graph import Binding, Cell, ResourceGraph, bits_of


class Edge(NamedTuple):
    """The later node starts at least `latency` after the earlier one of `distance` iterations before."""

    earlier: "Node"
    later: "Node"
    latency: int
    distance: int = 0
    kind: str = "order"  # or "data", or "home": a register's reader before its next writer


@dataclass(eq=False, kw_only=True)
class Node:
    inputs: list[Datum]
    outputs: list[Datum] = field(default_factory=list)
    before: list[Edge] = field(default_factory=list)
    after: list[Edge] = field(default_factory=list)


@dataclass(eq=False, kw_only=True)
class Start(Node):
    """An operation. If it is guarded, its last input is the condition."""

    apply: Apply
    bindings: list[Binding]
    guarded: bool = False


@dataclass(eq=False, kw_only=True)
class Keep(Node):
    """Writes a variable's home, the register that is allocated to it."""

    home: Cell


@dataclass(eq=False, kw_only=True)
class Copy(Node):
    """Copies a value out of a home register that is about to be overwritten."""


@dataclass(eq=False, kw_only=True)
class Run(Node):
    """A pipelined loop. Its inputs are those of its pins and then, for a hardware loop, the count and length."""

    kernel: ModuloLoop
    pattern: Pattern
    read: dict[Cell, Datum]
    written: dict[Cell, Datum]


class Access(NamedTuple):
    node: Node
    first: int
    settled: int
    writes: bool


class DependenceGraph:
    def __init__(
        self,
        resources: ResourceGraph,
        allocation: Allocation,
        steps: Sequence[Step],
        kept: Sequence[Variable],
        patterns: Mapping[ModuloLoop, Pattern] | None = None,
    ) -> None:
        """Without patterns, the steps are the body of a loop."""
        self.resources, self._allocation, self.is_loop = resources, allocation, patterns is None
        self.nodes: list[Node] = []
        self.entering: dict[Cell, Datum] = {}  # what the homes hold at the start
        self.producers: dict[Datum, tuple[Node, int]] = {}  # with the least latency
        self.consumers: dict[Datum, list[Node]] = defaultdict(list)
        self.accesses: dict[str, list[Access]] = defaultdict(list)
        self._written = {variable for step in steps for variable in defined_by(step)}
        self._written_homes = {allocation.homes.get(variable) for variable in self._written}
        self._values: dict[Variable, Datum] = {}
        self._constants: dict[Constant, Datum] = {}
        self._at_home: dict[Cell, Datum] = {}
        self._born_at_home: dict[Datum, Variable] = {}
        self._home_writer: dict[Cell, tuple[Node, int]] = {}  # and when its write can be read
        self._home_readers: dict[Cell, list[tuple[Node, int]]] = defaultdict(list)  # and when they last read

        transfer = steps[-1] if steps and isinstance(steps[-1], ControlTransfer) else None
        for step in _needed(resources, steps, kept):
            if isinstance(step, ModuloLoop):
                self._run(step, (patterns or {})[step])
            elif isinstance(step, Assign):
                self._assign(step)
            elif step is not transfer:
                self._apply(step)
        last = self._apply(transfer) if transfer else None
        for variable in kept:
            self._keep(variable)
        self.transfer = None if self.is_loop else last  # in a loop, the jump is a node like any other
        if self.transfer:
            self.nodes.remove(self.transfer)
            self.nodes.append(self.transfer)
            self._after_return_address(self.transfer)
        for accesses in self.accesses.values():
            self._order(accesses)

    def _edge(self, earlier: Node, later: Node, latency: int, distance: int = 0, kind: str = "order") -> None:
        if earlier is not later or distance:
            edge = Edge(earlier, later, latency, distance, kind)
            earlier.after.append(edge)
            later.before.append(edge)

    def _add(self, node: Node, needed_at: Sequence[int] = ()) -> None:
        self.nodes.append(node)
        for datum, offset in zip(node.inputs, needed_at or [0] * len(node.inputs), strict=True):
            self.consumers[datum].append(node)
            if datum in self.producers:
                producer, latency = self.producers[datum]
                self._edge(producer, node, latency - offset, kind="data")
            if datum in self._born_at_home:
                self._home_readers[self._allocation.homes[self._born_at_home[datum]]].append((node, offset))

    def _datum(self, operand: Operand, ports: Sequence[Cell] = ()) -> Datum:
        if not isinstance(operand, Variable):
            return self._constant(operand, ports)
        if operand not in self._values:
            invariant = operand if self.is_loop and operand not in self._written else None
            datum = Datum(self._allocation.widths[operand], invariant=invariant)
            home = self._allocation.homes[operand]
            self._values[operand] = self.entering[home] = self._at_home[home] = datum
            self._born_at_home[datum] = operand
        return self._values[operand]

    def _constant(self, constant: Constant, ports: Sequence[Cell]) -> Datum:
        if isinstance(constant, int):
            constant = (constant + 2 ** (WORD - 1)) % 2**WORD - 2 ** (WORD - 1)
        if self.resources.reaches(constant, [port.place for port in ports]):
            return self._constants.setdefault(constant, Datum(bits_of(constant), constant))
        return self._compose(constant)

    def _compose(self, constant: Constant) -> Datum:
        """Builds a constant that no immediate holds, from pieces that do."""
        bits, has = self.resources.short_bits, self.resources.bindings.get
        if bits < 2 or not has("shl") or not (has("ior") or has("add")):
            what = (
                f"The constant {constant}"
                if isinstance(constant, int)
                else f"A code address of {constant.bits} bits"
            )
            raise MachineError(
                f"{what} fits no immediate. It needs a short or long immediate of {bits_of(constant)} bits, "
                "or short immediates and the operations shl and ior."
            )
        result = Variable()
        high: Constant
        low: Constant
        if isinstance(constant, Symbol):
            high = replace(constant, shift=constant.shift + bits, bits=constant.bits - bits)
            low = replace(constant, bits=bits)
        elif -(2 ** (WORD // 2)) < constant < 0 and has("sub"):
            self._apply(Apply("sub", (0, -constant), (result,)))
            return self._values[result]
        else:
            zeros = (constant & -constant).bit_length() - 1
            bits = zeros if bits < zeros < 2**bits else bits
            high, low = constant % 2**WORD >> bits, constant % 2**bits
        self._apply(Apply("shl", (high, bits), (result,)))
        if low:
            self._apply(Apply("ior" if has("ior") else "add", (result, low), (result,)))
        return self._values[result]

    def _apply(self, apply: Apply) -> Start:
        bindings = self.resources.candidates(apply)
        inputs = [
            self._datum(each, [b.inputs[at] for b in bindings]) for at, each in enumerate(apply.operands)
        ]
        node = Start(inputs=inputs, apply=apply, bindings=bindings)
        if isinstance(apply, ControlTransfer) and apply.condition:
            node.inputs.append(self._datum(apply.condition))
            node.guarded = True
        self._add(node)
        for at, variable in enumerate(apply.results):
            datum = self._values[variable] = Datum(
                min(result_bits(self.resources, apply, at), variable.bits or 2**30)
            )
            node.outputs.append(datum)
            self.producers[datum] = (node, min(binding.outputs[at][1] for binding in bindings))
        written = (*bindings[0].writes, *apply.writes)
        settles = max(binding.settles for binding in bindings)
        for state in dict.fromkeys((*bindings[0].reads, *apply.reads, *written)):
            self.accesses[state].append(Access(node, 0, settles if state in written else 1, state in written))
        return node

    def _assign(self, assign: Assign) -> None:
        datum = self._datum(assign.source)
        owner = self._born_at_home.get(datum)
        if (
            owner
            and self._allocation.homes[owner] in self._written_homes
            and assign.source is not assign.target
        ):
            copy = Copy(inputs=[datum], outputs=[Datum(datum.bits)])
            self._add(copy)
            datum = copy.outputs[0]
            self.producers[datum] = (copy, 1)
        self._values[assign.target] = datum

    def _write_home(self, node: Node, home: Cell, first: int, last: int) -> None:
        for reader, offset in self._home_readers.pop(home, ()):
            self._edge(reader, node, offset - first, kind="home")
            if self.is_loop:
                self._edge(node, reader, 1, distance=1)
        if home in self._home_writer:
            writer, readable = self._home_writer[home]
            self._edge(writer, node, readable - first)
        self._home_writer[home] = (node, last + 1)

    def _keep(self, variable: Variable) -> None:
        home = self._allocation.homes[variable]
        if variable in self._values and self._values[variable] is not self._at_home.get(home):
            node = Keep(inputs=[self._values[variable]], home=home)
            self._add(node)
            self._write_home(node, home, 0, 0)
            self._at_home[home] = self._values[variable]

    def _run(self, kernel: ModuloLoop, pattern: Pattern) -> None:
        homes, count = self._allocation.homes, kernel.loop.count
        passes = kernel.counter or Variable()
        if isinstance(count, int) or not pattern.uncounted:
            self._values[passes] = self._datum(count - pattern.uncounted if isinstance(count, int) else count)
        else:
            self._apply(decrement(self.resources, count, pattern.uncounted, passes))
        inputs = [self._datum(operand, [port]) for port, operand, _ in pattern.pins]
        needed_at = [first for _, _, (first, _) in pattern.pins]
        if not kernel.counter:
            inputs += [self._values[passes], self._datum(pattern.interval)]
            needed_at += [pattern.kernel.start - self.resources.machine.control.delay_slots - 1] * 2
        # The loop may not write a variable that it keeps, so that must already be in its home register.
        wanted = [v for v in exposed(kernel.body) if homes[v] in pattern.home_reads or v in kernel.kept]
        read = {homes[variable]: self._datum(variable) for variable in wanted}
        for variable in wanted:
            self._keep(variable)
        node = Run(inputs=inputs, kernel=kernel, pattern=pattern, read=read, written={})
        self._add(node, needed_at)
        for home, (first, last) in pattern.home_reads.items():
            if home in self._home_writer:
                writer, readable = self._home_writer[home]
                self._edge(writer, node, readable - first)
            self._home_readers[home].append((node, last))
        for variable in kernel.kept:
            home = homes[variable]
            if home in pattern.home_writes:
                self._write_home(node, home, *pattern.home_writes[home])
                datum = Datum(self._allocation.widths[variable])
                node.written[home] = self._values[variable] = self._at_home[home] = datum
                self._born_at_home[datum] = variable
                self.producers[datum] = (node, pattern.home_writes[home][1] + 1)
        for state, access in pattern.state.items():
            self.accesses[state].append(Access(node, *access))
        for earlier in [each for each in self.nodes[:-1] if isinstance(each, Run)][-1:]:
            apart = earlier.pattern.kernel.stop - pattern.first, earlier.pattern.length - pattern.kernel.start
            self._edge(earlier, node, max(apart))

    def _after_return_address(self, transfer: Node) -> None:
        """A call overwrites the return address, so it must follow all reads of that."""
        for home, readers in self._home_readers.items():
            for reader, offset in readers if not home.place.is_file else ():
                self._edge(reader, transfer, offset)

    def _order(self, accesses: list[Access]) -> None:
        """Orders accesses to state. In a loop they are visited twice, the second time as the next iteration's."""
        writer: tuple[Access, int] | None = None
        readers: list[tuple[Access, int]] = []
        for turn in range(1 + self.is_loop):
            for access in accesses:
                for earlier, its_turn in [*filter(None, [writer]), *(readers if access.writes else ())]:
                    if its_turn == 0:
                        self._edge(earlier.node, access.node, earlier.settled - access.first, distance=turn)
                if access.writes:
                    writer, readers = (access, turn), []
                else:
                    readers.append((access, turn))


def _needed(resources: ResourceGraph, steps: Sequence[Step], kept: Sequence[Variable]) -> list[Step]:
    """Dead code elimination: drops arithmetic whose results nothing reads."""
    live, needed = set(kept), []
    for step in reversed(steps):
        pure = isinstance(step, Assign) or (
            isinstance(step, Apply)
            and step.name in operations.PURE
            and not step.writes
            and not resources.candidates(step)[0].writes
        )
        if not pure or live.intersection(defined_by(step)):
            needed.append(step)
            live.difference_update(defined_by(step))
            live.update(exposed([step]))
    return needed[::-1]
