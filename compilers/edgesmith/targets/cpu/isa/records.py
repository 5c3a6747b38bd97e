"""The records that describe an instruction set. Kernels read these, and never test an instruction set's name.

Routines are named without their prefix: "dot16" of the vector ISA "avx2" is `avx2_dot16` in its header.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edgesmith.codegen.vector.dialect import Dialect
from edgesmith.ir import DType
from edgesmith.ir.tensor import FLOAT, INT8, INT16
from edgesmith.targets.cpu.isa.assembly import Assembly
from edgesmith.targets.cpu.isa.thumb.timing import Timings

# The types of activations that the tuned kernels take.
KERNEL_TYPES = (FLOAT, INT8, INT16)
# Every instruction set has vectors of no more lanes than this, for layers with few channels.
NARROWEST = 4


@dataclass(frozen=True)
class DotProduct:
    """How the gemm kernel multiplies: each lane adds `depth` products of activations and weights to its sum."""

    routine: str  # (sums, activations, weights) -> sums
    microkernel: Path  # one register tile; tile.j2 gives its interface
    activations: DType  # the type in which the routine reads them
    depth: int
    instructions: int  # that the routine takes
    load: str  # loads `depth` weights into each lane
    broadcast: str  # gives all lanes the same activations: from a value if `depth` is 1, else from a pointer
    load_instructions: int = 0  # arithmetic, to widen a vector of weights
    convert: str = ""  # loads a vector of `activations` from the input, if that has another type
    offset: int = 0  # what `convert` adds to each
    # Weights with a zero point need one of these two. Without either, they take the next dot product.
    subtract: str = ""  # takes the zero points from a loaded vector of weights
    sums_activations: bool = False  # the microkernel subtracts zero point * sum(activations) at the end
    note: str = ""  # for the kernel's label
    paired: bool = False  # it multiplies two pixels at once, and a vector of weights fills two registers
    stored: DType = INT8  # the type of integer weights

    @property
    def weights(self) -> DType:
        return FLOAT if self.activations == FLOAT else self.stored

    @property
    def takes_zero_points(self) -> bool:
        return bool(self.subtract) or self.sums_activations or self.activations == FLOAT


@dataclass(frozen=True)
class LaneProduct:
    """How the depthwise kernel multiplies: each lane is a channel, and holds `rows` rows of its window."""

    routine: str  # (sums, activations, weights) -> sums
    loads: tuple[str, ...]  # those that load the activations of one row, of two, and so on
    subtract: str = ""  # takes the input's zero point from them
    # Bytes cannot hold that difference. A product of bytes names the routine for (v & keep) ^ bits instead,
    # which pads them with the zero point and adds `offset`.
    flip: str = ""
    offset: int = 0

    @property
    def rows(self) -> int:
        return len(self.loads)


@dataclass(frozen=True)
class CodeProduct:
    """How packed weights meet quantised activations. Each lane is a channel, and holds one word of its codes."""

    routine: str  # (sums, activations, operand) -> sums. All lanes get the same 4 bytes of activations
    unpack: tuple[
        str, ...
    ]  # each makes an operand of a word: the n-th of k takes its codes n, n + k and so on
    rows: int  # the most in a tile
    instructions: float  # that the routine takes
    activations: DType = INT8
    # The type of sums that hold 8 operands' products at most. `_zero` starts them, and `_total` gives int32 lanes.
    partial: str = ""
    signed: bool = False  # it takes bytes less 128
    by_lane: str = ""  # the same product, of a whole vector of activations and the number of a lane of it
    pairs: bool = False  # SMMLA takes two rows and two operands at once, where there are two rows
    note: str = ""  # for the kernel's label


@dataclass(frozen=True)
class CodeProducts:
    """For the dense kernel on panels. The header also has `widen_halves`, `nearest` and `splat_bytes`."""

    header: Path
    by_bits: Mapping[int, CodeProduct]
    width: int  # the vectors of channels in a tile of several rows
    float_rows: int  # the most in a tile of float activations
    # A quicker product of unsigned activations and signed bytes, whose partial sums hold only small weights.
    bounded: CodeProduct | None = None


@dataclass(frozen=True)
class TileLimits:
    registers: int  # vectors that a tile can keep without spilling
    reserved: int  # of those, how many a gemm tile leaves for activations and products
    pixels: int  # the most in a gemm tile
    width: int  # the most vectors of channels in a gemm tile
    wrapped_pixels: int  # the most in a tile that spans two image rows, with a pointer each; 0 for none
    matmul_width: int  # the most vectors of columns in a tile of a matrix product
    unrolls: tuple[int, ...]  # output vectors that a channel-wise kernel computes at once, by tuning variant


@dataclass(frozen=True, eq=False)
class VectorIsa:
    """Vectors of one width. A type or a product that it lacks goes to the instruction set's next one."""

    name: str  # the prefix of its routines
    header: Path
    dialect: Dialect  # prints the loop IR: the kernels' epilogues, and every layer that has no kernel
    lanes: int  # of 32 bits
    alignment: int  # bytes, of the arena and of constants
    dot_products: Mapping[DType, Sequence[DotProduct]]  # by the input's type, best first
    lane_products: Mapping[DType, LaneProduct]
    tiles: TileLimits
    # Estimates, in cycles.
    cycles: float  # of one arithmetic instruction
    load_cycles: float
    latency: float  # from one multiply-add to the next on the same sum
    in_order: bool  # loads do not overlap arithmetic, as on small cores
    prefetches: bool = False  # kernels prefetch weights that do not fit the cache
    winograd_types: tuple[DType, ...] = ()  # for int8, es_portable.h lists the routines that this needs
    code_products: CodeProducts | None = None
    slack: int = 0  # bytes that its code may read past a tensor
    assembly: Mapping[DType, Assembly] = field(default_factory=dict)  # it then takes those convolutions

    def __post_init__(self) -> None:
        for dtype, dots in self.dot_products.items():
            for dot in dots:
                if (dot.activations != dtype or dot.offset) and not dot.convert:
                    raise ValueError(
                        f"{self.name}_{dot.routine} cannot read {dtype} as it is. Name the routine that converts it."
                    )

    def dot_product(self, dtype: DType, has_zero_points: bool) -> DotProduct | None:
        """The best for this type of input, and for weights with or without zero points."""
        found = self.dot_products.get(dtype, ())
        return next((dot for dot in found if dot.takes_zero_points or not has_zero_points), None)


@dataclass(frozen=True)
class Microcontroller:
    # Its cycles for each cycle of the cost model, which describes a large out-of-order core.
    integer_slowdown: float
    float_slowdown: float
    # The oldest processor with its calling convention. Zig builds a runtime library for each one it is given.
    runtime_cpu: str
    has_fpu: bool = True
    has_double: bool = False  # its FPU computes float64 too


@dataclass(frozen=True)
class Board:
    """A machine of QEMU's system mode."""

    machine: str  # for QEMU's -M
    cpu: str  # its core, as QEMU names it
    vectors: int  # the address of the vector table at reset
    memory: int  # the address of its largest memory, which holds the whole program
    memory_bytes: int = 16 * 2**20


@dataclass(frozen=True)
class InstructionSet:
    """One preset of the cpu target: its vectors, how it is built, and what can emulate it."""

    summary: str
    vectors: tuple[VectorIsa, ...]  # widest first, and usually ending with the portable ones
    architecture: str = ""  # as Zig names it; empty for this machine's
    system: str = ""  # as Zig names it; empty for this machine's
    cpu: str = "baseline"  # for Zig's -mcpu
    zig_flags: tuple[str, ...] = ()  # further flags, for Edgesmith's own builds only
    user_flags: str = ""  # for GCC and Clang
    user_link_flags: tuple[str, ...] = ()  # for the test programs, where GCC has no libraries for those
    user_compiler: str = ""  # the usual cross compiler
    macros: tuple[str, ...] = ()  # that a compiler defines for a processor that has all of it
    emulator: str = ""  # the QEMU program; empty if Edgesmith does not emulate it
    emulated_cpu: str = ""  # for QEMU's -cpu
    board: Board | None = None  # on which programs boot; without one, they are processes of QEMU's user mode
    timings: Timings | None = None  # by which a run's time is estimated; without them, by the cost model
    microcontroller: Microcontroller | None = None
    cache_bytes: int = 512 * 1024
    clock_mhz: float = 2000

    def __post_init__(self) -> None:
        narrow = [vectors for vectors in self.vectors if vectors.lanes <= NARROWEST]
        for dtype in KERNEL_TYPES:
            has_dot = any(vectors.dot_product(dtype, has_zero_points=True) for vectors in narrow)
            if not has_dot or not any(dtype in vectors.lane_products for vectors in narrow):
                raise ValueError(
                    f'The instruction set "{self.summary}" cannot multiply every {dtype} layer in vectors of '
                    f"{NARROWEST} lanes. Add the products that it lacks, or end its vectors with PORTABLE."
                )

    @property
    def dialects(self) -> list[Dialect]:
        """For loops, widest first. A scalar one is used only where there is no other."""
        dialects = list(dict.fromkeys(vectors.dialect for vectors in self.vectors))
        return [dialect for dialect in dialects if dialect.lanes > 1] or dialects[:1]

    @property
    def alignment(self) -> int:
        return max(vectors.alignment for vectors in self.vectors)
