"""Estimates, from a plan, the memory accesses that stall on silicon. `timing.py` prices them."""

from edgesmith.codegen.kernel import Kernel, LoopKernel
from edgesmith.memory.plan import Plan
from edgesmith.schedule.block import Block, MachineModel
from edgesmith.targets.c.regions import RegionKernel
from edgesmith.targets.dsp.hardware import L1_LINE, L2_LINE, LEAST_PREFETCH_BYTES, DspHardware
from edgesmith.targets.dsp.kernels.base import Accesses, HvxKernel
from edgesmith.targets.dsp.report import DspReport, Stalls


def section(plan: Plan[Kernel], hardware: DspHardware, machine: MachineModel, prefetches: bool) -> DspReport:
    """With `prefetches`, each step fetches its weights into L2 before it reads them."""
    return DspReport(stalls=[of_block(step.block, hardware, machine, prefetches) for step in plan.steps])


def of_block(block: Block[Kernel], hardware: DspHardware, machine: MachineModel, prefetches: bool) -> Stalls:
    if isinstance(block.kernels[0], RegionKernel):
        return _region_stalls(block.kernels[0], hardware, machine)
    fits_tcm = block.scratch(machine) * block.cores + machine.slack <= hardware.tcm_bytes
    made = {layer.output for layer in block.layers} if block.stream else set()
    scalar = cold = unaligned = cached = 0.0
    for kernel in block.kernels:
        tuned = kernel if isinstance(kernel, HvxKernel) else None
        weights = sum(x.nbytes for x in kernel.layer.head.inputs if x.is_constant and kernel.layer.head.macs)
        sizes = [x.tensor.nbytes for x in kernel.layer.operands]
        accesses = tuned.accesses(block.rows(kernel)) if tuned else Accesses()
        scalar += sum(sizes) + weights if isinstance(kernel, LoopKernel) else accesses.scalar_bytes
        unaligned += accesses.unaligned
        cached += 0 if tuned and tuned.vector_scratch and fits_tcm else accesses.scratch
        if not prefetches or weights < LEAST_PREFETCH_BYTES:
            cold += weights
        elif not tuned:
            cold += max(weights - hardware.resident_bytes, 0)
        if not (tuned and tuned.prefetches):
            read = (x.tensor.nbytes for x in kernel.layer.operands if x.tensor not in made)
            cold += sum(size for size in read if hardware.is_cold(size))
    return Stalls(
        l1_misses=round(scalar / L1_LINE),
        l2_misses=round(cold / L2_LINE),
        unaligned=round(unaligned),
        cached_tiles=round(cached),
    )


def _region_stalls(kernel: RegionKernel, hardware: DspHardware, machine: MachineModel) -> Stalls:
    """Of the costlier branch, or of all steps. No step prefetches, but later ones may find the weights in L2."""
    plan, runs = max(kernel.plans, key=lambda each: each.cycles), kernel.op.most_runs
    steps = [of_block(step.block, hardware, machine, prefetches=False) for step in plan.steps]
    cold = sum(each.l2_misses for each in steps)
    return Stalls(
        l1_misses=runs * sum(each.l1_misses for each in steps),
        l2_misses=cold * (runs if cold * L2_LINE > hardware.resident_bytes else 1),
        unaligned=runs * sum(each.unaligned for each in steps),
        cached_tiles=runs * sum(each.cached_tiles for each in steps),
    )
