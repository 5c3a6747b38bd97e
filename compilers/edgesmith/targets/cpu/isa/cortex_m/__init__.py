"""Arm Cortex-M cores with an FPU. They use the portable header and microkernel."""

from edgesmith.targets.cpu.isa.portable import scalar_vectors
from edgesmith.targets.cpu.isa.records import InstructionSet, Microcontroller

_CORTEX_M4 = "cortex_m4+vfp4d16sp"


def _preset(name: str, cpu: str, flags: str, clock_mhz: float) -> InstructionSet:
    """QEMU 7.2 cannot start an M-profile core in user mode; its `max` has the same Thumb-2 instructions."""
    return InstructionSet(
        f"Arm {name} with its FPU; plain C11",
        scalar_vectors(integer_registers=2, float_registers=6),
        "thumb",
        system="freestanding-eabihf",
        cpu=cpu,
        user_flags=f"{flags} -mthumb -mfloat-abi=hard",
        user_compiler="arm-none-eabi-gcc",
        emulator="qemu-arm",
        emulated_cpu="max",
        microcontroller=Microcontroller(integer_slowdown=2, float_slowdown=3, runtime_cpu=_CORTEX_M4),
        cache_bytes=0,
        clock_mhz=clock_mhz,
    )


PRESETS = {
    "cortex-m4": _preset("Cortex-M4", _CORTEX_M4, "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16", 120),
    "cortex-m7": _preset("Cortex-M7", "cortex_m7+fp_armv8d16sp", "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16", 400),
    # It keeps to Armv8-M, without Helium or loop instructions, so that the emulator can run it.
    "cortex-m55": _preset(
        "Cortex-M55", "cortex_m33+fp_armv8d16sp", "-march=armv8-m.main+dsp -mfpu=fpv5-sp-d16", 400
    ),
}
