"""RISC-V microcontrollers. They use the portable header and microkernel."""

from edgesmith.targets.cpu.isa.portable import scalar_vectors
from edgesmith.targets.cpu.isa.records import InstructionSet, Microcontroller

_RV32IMC = "generic_rv32+m+c"

PRESETS = {
    "rv32imc": InstructionSet(
        "32-bit RISC-V without an FPU; plain C11",
        scalar_vectors(integer_registers=4, float_registers=3),
        "riscv32",
        system="freestanding",
        cpu=_RV32IMC,
        user_flags="-march=rv32imc -mabi=ilp32",
        user_compiler="riscv64-unknown-elf-gcc",
        emulator="qemu-riscv32",
        emulated_cpu="lowrisc-ibex",
        microcontroller=Microcontroller(
            integer_slowdown=3, float_slowdown=90, runtime_cpu=_RV32IMC, has_fpu=False
        ),
        cache_bytes=0,
        clock_mhz=160,
    )
}
