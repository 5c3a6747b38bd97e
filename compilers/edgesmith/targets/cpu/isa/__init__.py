"""The instruction sets of the cpu target: how each is built, which kernels it gets, and what can emulate it."""

from dataclasses import dataclass, replace
from typing import Literal

Level = Literal[
    "portable",
    "x86-64",
    "x86-64-v2",
    "x86-64-v3",
    "x86-64-v3-vnni",
    "x86-64-v4",
    "x86-64-v4-vnni",
    "aarch64",
    "aarch64-dotprod",
    "android",
    "android-dotprod",
    "cortex-m4",
    "cortex-m7",
    "cortex-m55",
    "rv32imc",
]


@dataclass(frozen=True)
class Arithmetic:
    """A scalar core's integer or float unit, as the portable kernels and their cost model must see it."""

    registers: int  # for a tile's sums and weights, in fours
    slowdown: float  # its cycles for one of the cost model, which describes a large out-of-order core


@dataclass(frozen=True)
class Microcontroller:
    integers: Arithmetic
    floats: Arithmetic
    # The oldest processor with its calling convention. Zig builds a runtime library for each that it meets.
    runtime_cpu: str
    has_fpu: bool = True

    def unit(self, is_float: bool) -> Arithmetic:
        return self.floats if is_float else self.integers


@dataclass(frozen=True)
class InstructionSet:
    summary: str
    architecture: str = ""  # as Zig names it; none for whatever this machine is
    cpu: str = "baseline"  # for Zig's -mcpu
    user_flags: str = ""  # the same for GCC and Clang
    macros: tuple[str, ...] = ()  # that a compiler defines for a processor that has all of it
    vectors: tuple[str, ...] = ("portable",)  # the vector ISAs that kernels may use, widest first
    vnni: bool = False
    dotprod: bool = False
    system: str = ""  # as Zig names it, where that is never this machine's
    user_compiler: str = ""  # the usual cross compiler
    emulated_cpu: str = ""  # for QEMU's -cpu; none if Edgesmith does not emulate it
    microcontroller: Microcontroller | None = None
    cache_bytes: int = 512 * 1024
    clock_mhz: float = 2000


def _x86(
    summary: str, level: str, macros: tuple[str, ...], vectors: tuple[str, ...] = (), vnni: str = ""
) -> InstructionSet:
    return InstructionSet(
        summary,
        "x86_64",
        cpu=level.replace("-", "_") + (vnni and f"+{vnni}"),
        user_flags=f"-march={level}" + (vnni and f" -m{vnni}"),
        macros=(*macros, vnni.upper()) if vnni else macros,
        vectors=(*vectors, "portable"),
        vnni=bool(vnni),
    )


def _cortex_m(name: str, cpu: str, flags: str, clock_mhz: float) -> InstructionSet:
    """QEMU 7.2 cannot start an M-profile core in user mode; its `max` has the same Thumb-2 instructions."""
    return InstructionSet(
        f"Arm {name.title()} with its FPU; plain C11",
        "thumb",
        cpu=cpu,
        user_flags=f"{flags} -mthumb -mfloat-abi=hard",
        system="freestanding-eabihf",
        user_compiler="arm-none-eabi-gcc",
        emulated_cpu="max",
        microcontroller=Microcontroller(Arithmetic(2, 2), Arithmetic(6, 3), _CORTEX_M4),
        cache_bytes=0,
        clock_mhz=clock_mhz,
    )


_V2 = ("x86_64", "SSE4_2", "POPCNT")
_V3 = (*_V2, "AVX2", "FMA", "BMI2")
_V4 = (*_V3, "AVX512F", "AVX512BW", "AVX512CD", "AVX512DQ", "AVX512VL")
_CORTEX_M4, _RV32IMC = "cortex_m4+vfp4d16sp", "generic_rv32+m+c"

_NEON = InstructionSet(
    "64-bit Arm with NEON",
    "aarch64",
    cpu="generic",
    user_flags="-march=armv8-a",
    macros=("aarch64", "ARM_NEON"),
    vectors=("neon", "portable"),
    user_compiler="aarch64-linux-gnu-gcc",
    emulated_cpu="cortex-a53",
)
_DOTPROD = replace(
    _NEON,
    summary="64-bit Arm with NEON and dot product",
    cpu="generic+v8_2a+dotprod",
    user_flags="-march=armv8.2-a+dotprod",
    macros=(*_NEON.macros, "ARM_FEATURE_DOTPROD"),
    dotprod=True,
    emulated_cpu="cortex-a76",
)


def _android(isa: InstructionSet) -> InstructionSet:
    compiler = "aarch64-linux-android24-clang"
    return replace(isa, summary=f"Android on {isa.summary}", system="linux-android", user_compiler=compiler)


# For each architecture, from the least capable to the most.
INSTRUCTION_SETS: dict[Level, InstructionSet] = {
    "portable": InstructionSet("Plain C11 for any little-endian processor"),
    "x86-64": _x86("Any x86-64; plain C11", "x86-64", ("x86_64",)),
    "x86-64-v2": _x86("x86-64 with SSE4.2; plain C11", "x86-64-v2", _V2),
    "x86-64-v3": _x86("x86-64 with AVX2", "x86-64-v3", _V3, ("avx2",)),
    "x86-64-v3-vnni": _x86("x86-64 with AVX2 and AVX-VNNI", "x86-64-v3", _V3, ("avx2",), "avxvnni"),
    "x86-64-v4": _x86("x86-64 with AVX-512", "x86-64-v4", _V4, ("avx512", "avx2")),
    "x86-64-v4-vnni": _x86(
        "x86-64 with AVX-512 and VNNI", "x86-64-v4", _V4, ("avx512", "avx2"), "avx512vnni"
    ),
    "aarch64": _NEON,
    "aarch64-dotprod": _DOTPROD,
    "android": _android(_NEON),
    "android-dotprod": _android(_DOTPROD),
    "cortex-m4": _cortex_m("cortex-m4", _CORTEX_M4, "-mcpu=cortex-m4 -mfpu=fpv4-sp-d16", 120),
    "cortex-m7": _cortex_m("cortex-m7", "cortex_m7+fp_armv8d16sp", "-mcpu=cortex-m7 -mfpu=fpv5-sp-d16", 400),
    # It keeps to Armv8-M, without Helium or loop instructions, so that the emulator can run it.
    "cortex-m55": _cortex_m(
        "cortex-m55", "cortex_m33+fp_armv8d16sp", "-march=armv8-m.main+dsp -mfpu=fpv5-sp-d16", 400
    ),
    "rv32imc": InstructionSet(
        "32-bit RISC-V without an FPU; plain C11",
        "riscv32",
        cpu=_RV32IMC,
        user_flags="-march=rv32imc -mabi=ilp32",
        system="freestanding",
        user_compiler="riscv64-unknown-elf-gcc",
        emulated_cpu="lowrisc-ibex",
        microcontroller=Microcontroller(Arithmetic(4, 3), Arithmetic(3, 90), _RV32IMC, has_fpu=False),
        cache_bytes=0,
        clock_mhz=160,
    ),
}
