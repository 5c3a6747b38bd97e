"""Lowers structured code to blocks. An innermost loop stays inside its block, to overlap with the code around it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from graphlib import CycleError, TopologicalSorter
from itertools import count

from edgesmith.targets.tta.assembly import ProgramError
from edgesmith.targets.tta.machine import MachineError
from edgesmith.targets.tta.scheduler.code import (
    WORD,
    Apply,
    Assign,
    Code,
    Loop,
    Operand,
    ProcedureCall,
    Region,
    Repeat,
    Statement,
    Symbol,
    Variable,
    When,
)
from edgesmith.targets.tta.scheduler.resource_graph import Place, ResourceGraph

MAIN, END = "", "end"
# Limited, since the registers of its loops' variables are not available for a block's temporaries.
LOOPS_PER_BLOCK = 3


@dataclass(eq=False)
class ControlTransfer(Apply):
    """A jump, call or hardware loop: the last thing in its block."""

    condition: Variable | None = None
    inverted: bool = False


@dataclass(eq=False)
class ModuloLoop:
    """A loop to be modulo scheduled. Without a hardware loop it has a counter, and its body ends in a jump."""

    loop: Loop
    label: str
    body: list[Apply | Assign]
    counter: Variable | None = None
    kept: list[Variable] = field(default_factory=list)  # what each iteration must leave in its register


Step = Apply | Assign | ModuloLoop


@dataclass(eq=False)
class BasicBlock:
    label: str
    procedure: str
    region: int | None
    steps: list[Step] = field(default_factory=list)
    successors: list[str] = field(default_factory=list)
    calls: str | None = None
    never_empty: bool = False
    live_out: list[Variable] = field(default_factory=list)


@dataclass
class LoweringOptions:
    """Optimisations that the driver turns off when a schedule does not fit."""

    address_bits: int
    unpipelined: set[Loop] = field(default_factory=set)
    avoided: set[Place] = field(default_factory=set)  # register files that are too poorly connected
    frugal: bool = False  # to spare registers, loops get no hoisted constants and overlap with nothing


def walk(statements: list[Statement]) -> Iterator[Statement]:
    for statement in statements:
        yield statement
        if isinstance(statement, Loop | When | Repeat | Region):
            yield from walk(statement.body)


def _inlined(statements: list[Statement]) -> Iterator[Statement]:
    """Replaces a loop that runs once by its body, and drops one that never runs."""
    for statement in statements:
        if isinstance(statement, Loop) and isinstance(statement.count, int) and statement.count <= 1:
            yield from _inlined(statement.body if statement.count == 1 else [])
        else:
            yield statement


def callees_first(code: Code) -> list[str]:
    """The procedures that can be reached, ending with the main one."""
    calls: dict[str, list[str]] = {}
    waiting = [MAIN]
    while waiting:
        if (name := waiting.pop()) in calls:
            continue
        if name != MAIN and name not in code.procedures:
            raise ProgramError(f"The procedure {name} is called, but not defined.")
        body = code.main if name == MAIN else code.procedures[name]
        calls[name] = [
            statement.procedure for statement in walk(body) if isinstance(statement, ProcedureCall)
        ]
        waiting += calls[name]
    try:
        return list(TopologicalSorter(calls).static_order())
    except CycleError as error:
        raise ProgramError(f"Procedures cannot be recursive: {' calls '.join(error.args[1])}.") from None


class Lowering:
    def __init__(self, resources: ResourceGraph, code: Code, choices: LoweringOptions) -> None:
        self.resources, self.choices = resources, choices
        self.blocks: list[BasicBlock] = []
        self.regions = ["program"]
        self.procedures = callees_first(code)
        self.entries = {name: f"procedure{at}" for at, name in enumerate(self.procedures)}
        self.return_address = Variable(WORD)  # lives in the control unit's port
        self._links = {name: Variable(WORD) for name in self.procedures}
        self._labels = (f"L{number}" for number in count())
        self._has_call = bool(resources.bindings.get("call") and resources.machine.control.return_address)
        bodies = [code.main, *code.procedures.values()]
        marked = any(isinstance(statement, Region) for body in bodies for statement in walk(body))
        for name in reversed(self.procedures):
            self._procedure, self._region = name, 0 if marked and name == MAIN else None
            self._lower_procedure(name, code.main if name == MAIN else code.procedures[name])

    def _lower_procedure(self, name: str, body: list[Statement]) -> None:
        self._open(self.entries[name], falls_in=False)
        link = self._links[name]
        if name != MAIN and self._has_call:
            if any(isinstance(statement, ProcedureCall) for statement in walk(body)):
                self._add(Assign(link, self.return_address))
            else:
                link = self.return_address
        self._lower(body)
        if len(self.procedures) > 1:
            self._add(ControlTransfer("jump", (self._address(END) if name == MAIN else link,), ()))

    def _add(self, *steps: Step) -> None:
        self.blocks[-1].steps += steps

    def _open(self, label: str | None = None, falls_in: bool = True) -> BasicBlock:
        block = BasicBlock(label or next(self._labels), self._procedure, self._region)
        if falls_in:
            self.blocks[-1].successors.append(block.label)
        self.blocks.append(block)
        return block

    def _address(self, label: str, since: str | None = None) -> Symbol:
        return Symbol(label, self.choices.address_bits, since)

    def _lower(self, statements: list[Statement]) -> None:
        for statement in _inlined(statements):
            match statement:
                case Apply() | Assign():
                    self._add(statement)
                case Loop():
                    self._loop(statement)
                case When(condition, body):
                    end = next(self._labels)
                    self._branch(condition, True, end)
                    self._lower(body)
                    self._open(end)
                case Repeat(condition, body):
                    start = self._open().label
                    self._lower(body)
                    self._branch(condition, False, start)
                case Region(name, body):
                    self._in_region(name, body)
                case ProcedureCall(procedure):
                    self._call(procedure)

    def _in_region(self, name: str, body: list[Statement]) -> None:
        if name not in self.regions:
            self.regions.append(name)
        outer, self._region = self._region, self.regions.index(name)
        self._open()
        self._lower(body)
        self._region = outer
        self._open()

    def _call(self, procedure: str) -> None:
        back = next(self._labels)
        if not self._has_call:
            self._add(Assign(self._links[procedure], self._address(back)))
        self._add(
            ControlTransfer(
                "call" if self._has_call else "jump", (self._address(self.entries[procedure]),), ()
            )
        )
        self.blocks[-1].calls = procedure
        self._open(back)

    def _can_guard(self, inverted: bool) -> bool:
        return any(option.guard.inverted == inverted for option in self.resources.guards)

    def _jump_if(self, condition: Variable, inverted: bool, target: str) -> list[Apply]:
        """Where guards watch only result ports, the condition goes through such a unit."""
        steps = []
        watched = [option.cell for option in self.resources.guards if option.guard.inverted == inverted]
        if not any(cell.place.is_file for cell in watched):
            ways = [
                (name, binding.unit)
                for name in ("add", "ior", "xor", "sub")
                for binding in self.resources.bindings.get(name, ())
                if binding.outputs and binding.outputs[0][0] in watched
            ]
            for name, unit in ways[:1]:
                steps.append(Apply(name, (condition, 0), (Variable(1),), unit))
                condition = steps[0].results[0]
        return [
            *steps,
            ControlTransfer("jump", (self._address(target),), (), condition=condition, inverted=inverted),
        ]

    def _branch(self, condition: Variable, inverted: bool, target: str) -> None:
        if self._can_guard(inverted):
            self._add(*self._jump_if(condition, inverted, target))
            self.blocks[-1].successors.append(target)
            self._open()
        elif self._can_guard(not inverted):
            past = next(self._labels)
            self._branch(condition, not inverted, past)
            self._add(ControlTransfer("jump", (self._address(target),), ()))
            self.blocks[-1].successors.append(target)
            self._open(past, falls_in=False)
        else:
            raise MachineError(
                f"The program branches, but no bus to a jump of {self.resources.machine.control.name} has a guard. "
                "Give one of them a guard on a register."
            )

    def _count_down(self, counter: Variable) -> tuple[list[Apply], Variable, bool]:
        """The steps of a software loop counter, the variable that says to continue, and whether it is inverted."""
        tests = [
            (name, name == "eq") for name in ("ne", "gtu", "gt", "eq") if self.resources.bindings.get(name)
        ]
        if not tests:
            raise MachineError(
                "A loop needs the operation hwloop, or one of eq, ne, gtu and gt. The machine has none."
            )
        name, inverted = max(tests, key=lambda test: self._can_guard(test[1]))
        condition = Variable()
        return (
            [Apply(name, (counter, 1), (condition,)), decrement(self.resources, counter, 1, counter)],
            condition,
            inverted,
        )

    def _hardware_depth(self, statements: list[Statement]) -> int:
        """The deepest nesting of hardware loops in these statements. A call may use the machine's whole depth."""
        depth = 0
        for statement in _inlined(statements):
            if isinstance(statement, ProcedureCall):
                return self.resources.machine.control.loop_depth
            if not isinstance(statement, Apply | Assign):
                depth = max(depth, self._hardware_depth(statement.body) + isinstance(statement, Loop))
        return depth

    def _in_hardware(self, loop: Loop) -> bool:
        found = [each for each in self.resources.bindings.get("hwloop", ()) if len(each.inputs) == 2]
        if not found or self._hardware_depth(loop.body) >= self.resources.machine.control.loop_depth:
            return False
        bits = loop.count.bit_length() if isinstance(loop.count, int) else loop.count.bits or WORD
        return bits <= found[0].inputs[0].place.width

    def _loop(self, loop: Loop) -> None:
        if not loop.body or self._pipeline(loop):
            return
        start = next(self._labels)
        if self._in_hardware(loop):
            end = next(self._labels)
            self._add(ControlTransfer("hwloop", (loop.count, self._address(end, since=start)), ()))
            self._open(start).never_empty = True
            self._lower(loop.body)
            self.blocks[-1].successors.append(start)
            self._open(end)
            return
        counter = Variable(WORD)
        self._add(Assign(counter, loop.count))
        self._open(start)
        self._lower(loop.body)
        steps, condition, inverted = self._count_down(counter)
        self._add(*steps)
        self._branch(condition, inverted, start)

    def _pipeline(self, loop: Loop) -> bool:
        statements = list(_inlined(loop.body))
        body = [statement for statement in statements if isinstance(statement, Apply | Assign)]
        if not body or len(body) < len(statements) or loop in self.choices.unpipelined:
            return False
        kernel = ModuloLoop(loop, next(self._labels), body)
        if not self._in_hardware(loop):
            kernel.counter = Variable(WORD)
            steps, condition, inverted = self._count_down(kernel.counter)
            if not self._can_guard(inverted):
                return False
            kernel.body += [*steps, *self._jump_if(condition, inverted, kernel.label)]
        if self.choices.frugal:
            self._open().steps.append(kernel)
            self._open()
            return True
        if sum(isinstance(step, ModuloLoop) for step in self.blocks[-1].steps) == LOOPS_PER_BLOCK:
            self._open()
        self._hoist_constants(kernel)
        self._add(kernel)
        return True

    def _hoist_constants(self, kernel: ModuloLoop) -> None:
        """Moves constants that do not fit a short immediate out of the loop."""
        made: dict[Operand, Variable] = {}

        def cheap(operand: Operand) -> Operand:
            if isinstance(operand, Variable) or self.resources.is_short(operand):
                return operand
            return made.setdefault(operand, Variable())

        for at, step in enumerate(kernel.body):
            if isinstance(step, Apply):
                kernel.body[at] = replace(step, operands=tuple(map(cheap, step.operands)))
        self._add(*(Assign(variable, constant) for constant, variable in made.items()))


def decrement(resources: ResourceGraph, value: Operand, amount: int, result: Variable) -> Apply:
    if resources.bindings.get("sub"):
        return Apply("sub", (value, amount), (result,))
    return Apply("add", (value, -amount), (result,))
