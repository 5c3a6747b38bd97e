"""Any layer, from its loop IR: parallel loops become work-items, and long reductions are shared by a team."""

import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from edgesmith.codegen.emit import Hint
from edgesmith.codegen.expr import Apply, Expr, Load, Variable, apply, number, select
from edgesmith.codegen.loops import Assign, Declare, Fail, For, If, Statement, all_statements, trips
from edgesmith.codegen.lower import lower
from edgesmith.codegen.lower.layer_loops import LayerLoops
from edgesmith.codegen.text import c_type
from edgesmith.codegen.vector.vectorise import IDENTITIES, Vectoriser
from edgesmith.ir import Array, Tensor, ops
from edgesmith.ir.extents import size as sz
from edgesmith.ir.extents.demand import Box, Extent
from edgesmith.ir.tensor import INT32
from edgesmith.schedule.layer import Layer
from edgesmith.targets.opencl.context import Context
from edgesmith.targets.opencl.dialect import OpenClDialect, OpenClEmitter
from edgesmith.targets.opencl.kernel import STATUS, Constant, Kernel, MemoryAccess, Views
from edgesmith.targets.opencl.kernels.chain import is_tiny
from edgesmith.targets.opencl.kernels.footprint import footprint
from edgesmith.targets.opencl.ranges.spans import covering, flat_span, has_elements, only_if
from edgesmith.targets.opencl.views import View, cl_type

GPU_ITEMS = 128
# On a CPU, an innermost loop of such a length stays in its work-item, where it is vectorised.
_CPU_INNER_TRIPS = range(4, 4097)
_TEAM_HEADS = (ops.Reduce, ops.AveragePool, ops.Softmax, ops.QuantSoftmax, ops.Normalise, ops.QuantNormalise)
_LEAST_TEAM_TERMS = 32
# Loops of theirs that stand side by side are independent, and worth jobs of their own.
_INDEPENDENT_HEADS = {"cpu": (ops.Concat,), "gpu": (ops.Concat, ops.Rotary)}
_NO_INNER_LOOP = "Each work-item computes one element, so vectors are left to the device's compiler."
_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def loop_kernels(layer: Layer, context: Context) -> list[Kernel]:
    box = context.box(layer.outputs[0])
    loops = lower(layer, split=False, whole_operands=True, limits=limited_axes(layer, box))
    return kernels_of_loops(loops, box, context, isinstance(layer.head.op, _TEAM_HEADS))


def limited_axes(layer: Layer, box: Box) -> list[int]:
    """Those along which a run needs only a part of its output, which is `box`."""
    if len(layer.outputs) > 1 or layer.head.op.updates_state:
        return []
    return [axis for axis, size in enumerate(layer.output.shape) if box[axis] != (0, size)]


def kernels_of_loops(loops: LayerLoops, box: Box, context: Context, only_folds: bool) -> list[Kernel]:
    """With `only_folds`, its sequential loops do nothing but fold into accumulators, and it may read garbage."""
    layer, hardware = loops.layer, context.hardware
    extents = {f"stop{axis}": box[axis] for axis in sorted(loops.limited)}
    mapper = _JobMapper(isinstance(layer.head.op, _INDEPENDENT_HEADS[hardware.kind]), hardware.kind == "cpu")
    kernels: list[Kernel] = []
    phases = _phases(loops)
    counts = [mapper.count(phase) for phase in phases]
    scratch = _arena_scratch(loops, phases, counts)
    for phase, count in zip(phases, counts, strict=True):
        job = Variable(INT32, (0, count - 1), "job")
        body = mapper.statements(phase, job)
        if hardware.kind == "cpu":
            items = min(max(count // (8 * hardware.compute_units), 1), 1024)
        else:
            items = min(GPU_ITEMS, hardware.max_work_items, count)
        kernel: LoopKernel
        if only_folds and (team := _team(layer, body, count, context)) > 1:
            kernel = ReductionKernel(loops, body, count, team)
        else:
            body = replace(mapper, checks_ends=True).statements(phase, job) if extents else body
            kernel = LoopKernel(loops, body, count, items)
        if extents:
            kernel.follow(extents, list(mapper.axes(phase)), may_start_late=len(phases) == 1)
        kernel.outputs |= scratch
        if context.has_vectors:
            kernel.vectorise(hardware.vector_width)
        elif hardware.kind == "cpu":
            kernel.hint = "scalar"
        kernels.append(kernel)
    kernels[0].macs = sum(node.macs for node in layer.nodes)
    return kernels


def _arena_scratch(loops: LayerLoops, phases: list[list[Statement]], counts: list[int]) -> dict[str, Tensor]:
    """The working arrays that are not private, by the names of their views."""
    jobs: dict[str, int] = {}  # of the largest phase that writes each array
    for count, phase in sorted(zip(counts, phases, strict=True), key=lambda pair: pair[0]):
        targets = (each.target for each in all_statements(phase) if isinstance(each, Assign))
        jobs |= {target.array: count for target in targets if isinstance(target, Load)}
    return {
        each.memory.name: Tensor(
            f"scratch of {loops.layer.outputs[-1].name}",
            (jobs.get(each.memory.name, 1) if each.scope == "job" else 1, *each.memory.shape),
            each.memory.dtype,
        )
        for each in loops.scratch
        if each.scope != "private"
    }


class LoopKernel(Kernel):
    """A job is one iteration of all the parallel loops."""

    family = "loops"
    hint: Hint = None

    def __init__(self, loops: LayerLoops, statements: list[Statement], count: int, jobs: int) -> None:
        super().__init__(loops.layer)
        self.statements, self.count, self.jobs = statements, count, jobs
        self.items, self.groups = jobs, -(-count // jobs)
        self.can_fail, op = loops.can_fail, loops.layer.head.op
        # Their results are no larger than activations, as a mask, a count or a sum may be.
        self.takes_half = isinstance(op, ops.Normalise | ops.AveragePool) or getattr(op, "kind", "") == "mean"
        self.outputs = {y.name: tensor for y, tensor in zip(loops.outputs, loops.layer.outputs, strict=True)}
        self.inputs = {f"x{at}": operand.tensor for at, operand in enumerate(loops.layer.operands)}
        self.constants = {f"c{at}": Constant.of(data) for at, data in enumerate(loops.constants)}
        known = {name: x.value for name, x in self.inputs.items() if x.is_constant}
        known |= dict(zip(self.constants, loops.constants, strict=True))
        self._tables = {name: x for name, x in known.items() if x.dtype.kind in "iu" and x.size}
        self._lanes, self._printed = 1, statements
        self._private = [each.memory for each in loops.scratch if each.scope == "private"]
        self._per_job = {
            each.memory.name: each.memory.shape[0] for each in loops.scratch if each.scope == "job"
        }

    def follow(
        self, extents: Mapping[str, Extent], axes: list[tuple[str, int]], may_start_late: bool
    ) -> None:
        """`extents` go by the variables at which loops end. `axes` are those of its jobs: each one's end and size."""
        box = [extents.get(end, Extent(0, size)) for end, size in axes]
        first, stop = flat_span(box, [size for _, size in axes])
        others = [extent for end, extent in extents.items() if end not in dict(axes)]
        self.live = covering(only_if(has_elements(others), Extent(first * may_start_late, stop)), self.jobs)
        self.sizes = {f"n_{end}": sz.maximum(extent.stop, 1) for end, extent in extents.items()}

    def _ends(self, views: Views) -> str:
        return "".join(f"const int {name[2:]} = {views[name].load('0')};\n" for name in self.sizes)

    def vectorise(self, lanes: int) -> None:
        """The scalar `statements` remain, since they read and write the same elements."""
        dtypes = {name: x.dtype for name, x in (self.outputs | self.inputs | self.constants).items()}
        views = {name: View(name, dtype, 1) for name, dtype in (dtypes | {STATUS: INT32}).items()}
        dialect = OpenClDialect(self._with_work(views), lanes)
        vectoriser = Vectoriser(dialect, in_place=True)
        body = vectoriser.statements(self.statements)
        if vectoriser.vectorised:
            self.family, self._lanes, self._printed = "vectors", lanes, body
        else:
            self.reason = vectoriser.reason or _NO_INNER_LOOP

    def _with_work(self, views: Views) -> Views:
        """With the working arrays that each job has of its own."""
        own = {work.name: View(work.name, work.dtype, 1, "private") for work in self._private}
        for name, size in self._per_job.items():
            own[name] = replace(views[name], pointer=f"({views[name].pointer} + job * {size})", alignment=1)
        return {**views, **own}

    def body(self, views: Views) -> str:
        views = self._with_work(views)
        emitter = OpenClDialect(views, self._lanes) if self._lanes > 1 else OpenClEmitter(views)
        text = emitter.text(self._printed, self.hint)
        for work in self._private:
            text = f"{cl_type(work.dtype)} {work.name}[{work.shape[0]}];\n{text}"
        if self.count % self.jobs:
            text = f"if (job < {self.count}) {{\n{text}\n}}"
        return f"{self._ends(views)}const int job = group * {self.jobs} + item;\n{text}"

    def accesses(self, group: int) -> list[MemoryAccess]:
        return self.job_accesses(np.arange(group * self.jobs, min((group + 1) * self.jobs, self.count)))

    def job_accesses(self, jobs: Array) -> list[MemoryAccess]:
        return [
            MemoryAccess.of(access.name, access.writes, jobs * size, size)
            if (size := self._per_job.get(access.name))
            else access
            for access in footprint(self, self.statements, {"job": jobs}, self._tables)
        ]


class ReductionKernel(LoopKernel):
    """Each of a job's loops is strided over `team` work-items, which then reduce their accumulators."""

    family = "reduce"
    has_barrier = True

    def __init__(self, loops: LayerLoops, statements: list[Statement], count: int, team: int) -> None:
        # A group holds whole jobs only, since all its items must reach each barrier.
        jobs = max(n for n in range(1, GPU_ITEMS // team + 1) if count % n == 0)
        super().__init__(loops, statements, count, jobs)
        self.team, self.items, self.schedule = team, jobs * team, {"team": team}
        self.local_bytes = 8 * self.items
        head = loops.layer.head
        # Neighbouring items read neighbouring elements: a team's along the last axis, and otherwise a group's.
        across = isinstance(head.op, ops.AveragePool) or (
            isinstance(head.op, ops.Reduce) and head.inputs[0].rank - 1 not in head.op.axes
        )
        self._member_step, self._job_step = (jobs, 1) if across else (1, team)

    def body(self, views: Views) -> str:
        emitter = OpenClEmitter(views)
        lines = [
            f"#ifdef ES_FEWER_ITEMS\nES_ITEMS({self.jobs}) {{\n{super().body(views)}\n}}\n#else",
            f"{self._ends(views)}const int member = item / {self._member_step} % {self.team};",
            f"const int job = group * {self.jobs} + item / {self._job_step} % {self.jobs};",
        ]
        member = Variable(INT32, (0, self.team - 1), "member")
        for statement in self.statements:
            if isinstance(statement, For):
                folds = [] if statement.parallel else _folds(statement)
                starts = [start for fold in folds for start in _counted_once(fold, member)]
                lines.append(emitter.text([*starts, self._strided_loop(statement, member)]))
                lines += [line for fold in folds for line in self._workgroup_reduce(fold, emitter)]
            elif isinstance(statement, Assign) and isinstance(statement.target, Load):
                lines.append(emitter.text([If(apply("eq", member, 0), [statement])]))
            else:
                lines.append(emitter.text([statement]))
        return "\n".join([*lines, "#endif"])

    def _strided_loop(self, loop: For, member: Expr) -> For:
        """Equal loops get equal strides, so a work-item reads back only what it wrote itself."""
        turns = -(-trips(loop) // self.team)
        turn = Variable(INT32, (0, turns - 1), f"{loop.variable.name}_turn")
        place = Declare(loop.variable, turn * self.team + member + loop.start, mutable=False)
        return For(turn, number(0), number(turns), False, [place, If(loop.variable < loop.stop, loop.body)])

    def _workgroup_reduce(self, fold: Assign, emitter: OpenClEmitter) -> list[str]:
        assert isinstance(fold.value, Apply)
        total, kind = emitter.bare(fold.target), c_type(fold.target.dtype)
        joined = apply(fold.value.function, fold.target, Variable(fold.target.dtype, None, "other"))
        return [
            f"{{\nlocal {kind} *const pool = (local {kind} *)shared + item - member * {self._member_step};",
            f"pool[member * {self._member_step}] = {total};\n{_BARRIER}\n{total} = pool[0];",
            f"for (int at = 1; at < {self.team}; at++) {{\nconst {kind} other = pool[at * {self._member_step}];",
            f"{total} = {emitter.bare(joined)};\n}}\n{_BARRIER}\n}}",
        ]


def _folds(loop: For) -> list[Assign]:
    """The statements by which a sequential loop updates its accumulators."""
    inner = {s.variable.name for s in all_statements(loop.body) if isinstance(s, Declare)}
    return [
        s
        for s in all_statements(loop.body)
        if isinstance(s, Assign) and isinstance(s.target, Variable) and s.target.name not in inner
    ]


def _counted_once(fold: Assign, member: Expr) -> list[Statement]:
    """Only the team's first member keeps the value that a sum or a product starts from."""
    if not (isinstance(fold.value, Apply) and fold.value.function in IDENTITIES):
        return []
    return [Assign(fold.target, select(apply("eq", member, 0), fold.target, IDENTITIES[fold.value.function]))]


@dataclass(frozen=True)
class _JobMapper:
    """Numbers the iterations of the outer parallel loops as jobs."""

    independent: bool  # statements that stand side by side do not depend on each other
    keeps_innermost: bool
    checks_ends: bool = False  # a job that is past a run-time end does nothing

    def count(self, body: list[Statement]) -> int:
        work = [statement for statement in body if not _is_repeatable(statement)]
        return sum(map(self._count, work)) if len(work) == 1 or (work and self.independent) else 1

    def statements(self, body: list[Statement], job: Expr) -> list[Statement]:
        """What that one job does."""
        count = self.count(body)
        if count == 1:
            return body
        result: list[Statement] = []
        start = 0
        for statement in body:
            if _is_repeatable(statement):
                result.append(statement)
                continue
            own = self._count(statement)
            place = replace(job - start, bounds=(0, own - 1)) if own > 1 else number(0)
            inner = [statement]
            if isinstance(statement, For) and own > 1:
                each = self.count(statement.body)
                counter = Declare(statement.variable, place / each + statement.start, mutable=False)
                inner = self.statements(statement.body, apply("rem", place, each))
                is_checked = self.checks_ends and _end_of(statement)
                inner = [
                    counter,
                    *([If(statement.variable < statement.stop, inner)] if is_checked else inner),
                ]
            result += inner if own == count else [If((job >= start) & (job < start + own), inner)]
            start += own
        return result

    def axes(self, body: list[Statement]) -> Iterator[tuple[str, int]]:
        """Along which jobs are numbered: the variable at which each ends, if one does, and its greatest size."""
        work = [statement for statement in body if not _is_repeatable(statement)]
        if len(work) == 1 and isinstance(work[0], For) and self._count(work[0]) > 1:
            yield _end_of(work[0]), trips(work[0])
            yield from self.axes(work[0].body)
        else:
            yield "", self.count(body)

    def _count(self, statement: Statement) -> int:
        if not isinstance(statement, For) or not statement.parallel:
            return 1
        is_innermost = not any(isinstance(inner, For) and inner.parallel for inner in statement.body)
        if self.keeps_innermost and is_innermost and trips(statement) in _CPU_INNER_TRIPS:
            return 1
        return max(trips(statement) * self.count(statement.body), 1)


def _end_of(loop: For) -> str:
    """The variable at which `each_output` has ended it, if it has."""
    return loop.stop.name if isinstance(loop.stop, Variable) and loop.stop.name.startswith("stop") else ""


def _is_repeatable(statement: Statement) -> bool:
    """Every job may do it: it names a value, or checks an index."""
    if isinstance(statement, If):
        return all(isinstance(inner, Fail) for inner in statement.body)
    return isinstance(statement, Declare) and not statement.mutable


def _phases(loops: LayerLoops) -> list[list[Statement]]:
    """These write their output in several nests, of which a later may overwrite an earlier: a kernel each."""
    if not isinstance(loops.layer.head.op, ops.Scatter | ops.Custom):
        ends = itertools.pairwise([0, *loops.phase_starts, len(loops.body)])
        return [loops.body[start:stop] for start, stop in ends]
    runs = itertools.groupby(loops.body, lambda s: id(s) if isinstance(s, For) and s.parallel else 0)
    return [list(run) for _, run in runs] or [[]]


def _team(layer: Layer, body: list[Statement], count: int, context: Context) -> int:
    """How many work-items share a job."""
    hardware, loops = context.hardware, [statement for statement in body if isinstance(statement, For)]
    if not (context.options.optimize and hardware.kind == "gpu"):
        return 1
    terms = layer.head.inputs[0].size // count
    if not loops or terms < _LEAST_TEAM_TERMS or count >= 1024 * hardware.compute_units:
        return 1
    if terms <= GPU_ITEMS and is_tiny(0, [layer.head.inputs[0]]):
        return 1  # it may then join a chain
    # Pooling takes a step for each member, so a team of the root of the terms is the quickest.
    team = min(trips(loops[0]), 2 ** math.ceil(math.log2(terms) / 2), GPU_ITEMS)
    return team if hardware.max_work_items >= GPU_ITEMS else 1
