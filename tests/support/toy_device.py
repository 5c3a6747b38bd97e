"""A small accelerator for testing hybrid bundles. Its programs are plain C loops, so it is exact."""

import itertools
from dataclasses import dataclass

from edgesmith.codegen.kernel import LoopKernel
from edgesmith.codegen.text import c_type
from edgesmith.kernels.rules import Refusal
from edgesmith.schedule.layer import Layer
from edgesmith.targets.base import Hardware
from edgesmith.targets.hybrid.accelerator import Accelerator, DeviceFiles, DeviceProgram, DeviceStep
from edgesmith.targets.hybrid.target import HybridTarget, RunnerInputs

FAILURE = 42
SOURCE = """
#include <stdlib.h>
#include <string.h>
#include "es_scalar.h"
#include "es_math.h"
#include "{name}_device.h"
#define RUNS (*(int32_t *){NAME}_DEVICE_CONTEXT(arena))
#define AT(offset) ((void *)((char *)arena + offset))
static int fails(int partition) {{ return getenv("TOY_FAILS") && strchr(getenv("TOY_FAILS"), '0' + partition); }}
int {name}_device_open(void *arena) {{ return RUNS || fails('o' - '0') ? {FAILURE} : 0; }}
void {name}_device_close(void *arena) {{ (void)arena; }}
void {name}_device_trace(void *arena, void (*write)(const void *, size_t)) {{ write(&RUNS, 4); }}
int {name}_device_run(void *arena, int partition) {{
    if (fails(partition)) return {FAILURE};
    RUNS++;
    {partitions}
    return 0;
}}
"""


class ToyHardware(Hardware):
    lacks: tuple[str, ...] = ()  # names of operators or nodes
    launch_us: float = 1
    bytes_per_us: float = 1e4
    macs_per_us: float = 1e6
    falls_back: bool = True


@dataclass(frozen=True, kw_only=True, eq=False)
class ToyProgram(DeviceProgram):
    codes: list


class Toy(Accelerator[ToyProgram]):
    about = "a toy"
    has_trace = True

    def __init__(self, hardware, name):
        self.hardware, self.name = hardware, name
        self.launch_us, self.falls_back = hardware.launch_us, hardware.falls_back

    def refusal(self, node):
        if {node.op.title, node.name}.isdisjoint(self.hardware.lacks):
            return None
        return Refusal("level", f"the toy lacks {node.op.title}", level="large")

    def node_us(self, node):
        return node.macs / self.hardware.macs_per_us

    def transfer_us(self, tensor):
        return tensor.nbytes / self.hardware.bytes_per_us

    def program(self, part):
        layers = [Layer((node,)) for node in part.nodes]
        codes = [LoopKernel(layer).code(layer.rows, split=False) for layer in layers]
        return ToyProgram(
            codes=codes,
            constants=[constant for code in codes for constant in code.constants],
            scratch_bytes=_starts(part)[-1],
            steps=[DeviceStep((node,), "toy loops") for node in part.nodes],
        )

    def context_bytes(self, programs):
        return 4

    def files(self, layout):
        partitions = "\n".join(line for placed in layout.partitions for line in self._lines(placed))
        source = SOURCE.format(name=self.name, NAME=self.name.upper(), FAILURE=FAILURE, partitions=partitions)
        return DeviceFiles({"toy.c": source.encode()}, ["toy.c"])

    def _lines(self, placed):
        part, constants = placed.part, iter(placed.constants)
        places = {n.output: placed.scratch + at for n, at in zip(part.nodes, _starts(part), strict=False)}
        places |= zip((*part.inputs, *part.outputs), (*placed.inputs, *placed.outputs), strict=True)
        yield f"if (partition == {part.number}) {{"
        yield f"memset(AT({placed.scratch}), 0x55, {placed.program.scratch_bytes});"
        for node, code in zip(part.nodes, placed.program.codes, strict=True):
            layer = Layer((node,))
            yield f"{{ enum {{ first = 0, stop = {layer.rows} }};"
            yield f"{c_type(node.output.dtype)} *y = AT({places[node.output]});"
            for at, x in enumerate(layer.operands):
                start = places[x.tensor] + x.byte_range(0, layer.rows)[0]
                yield f"const {c_type(x.tensor.dtype)} *x{at} = AT({start});"
            for at, data in enumerate(code.constants):
                yield f"const {c_type(data.dtype)} *c{at} = (const void *)({self.name}_weights + {next(constants)});"
            yield f"{code.body}\n}}"
        yield "}"


def _starts(part):
    return [0, *itertools.accumulate(-(-node.output.nbytes // 8) * 8 for node in part.nodes)]


class ToyTarget(HybridTarget[ToyHardware]):
    name = "toy"
    summary = "For tests"
    default_hardware = "large"
    hardware_type = ToyHardware
    times_host = True

    def presets(self):
        return {"large": ToyHardware(name="large")}

    def runner(self):
        return True, "Natively."

    def accelerator(self, hardware, request):
        return Toy(hardware, request.name)

    def runner_inputs(self, build, hardware):
        return RunnerInputs(arguments=["-O0", "toy.c"])

    def timing(self, report, hardware, run):
        counters = {
            "launches": int.from_bytes(run.trace, "little"),
            "timed": len(run.step_ms) - run.step_ms.count(None),
        }
        return super().timing(report, hardware, run).model_copy(update={"counters": counters})
