"""The control port's registers. The Verilog, the C driver and the test bench all take them from here."""

from enum import IntEnum, IntFlag
from typing import Self

REGIONS = 3


class Register(IntEnum):
    """Each has 32 bits. Its address is four times its number."""

    meaning: str

    def __new__(cls, number: int, meaning: str) -> Self:
        register = int.__new__(cls, number)
        register._value_, register.meaning = number, meaning
        return register

    CONTROL = 0, "write: the CONTROL flags"
    STATUS = 1, "read: the STATUS flags"
    INTERRUPT_ENABLE = 2, "while bit 0 is set, irq follows DONE"
    SIGNATURE = 3, "read: a checksum of the machine and its encoding"
    CYCLES = 4, "read: from the first instruction to the halt"
    STALLS = 5, "read: those of the cycles in which the core waited"
    PROGRESS = 6, "read: the step of the network that is running"
    INSTRUCTION_BITS = 7, "read: an instruction's width"
    INSTRUCTION_PART = 8, "write: shifts 32 bits into the next instruction, from below"
    INSTRUCTION_ADDRESS = 9, "write: stores that instruction at this address"
    PROGRAM_LENGTH = 10, "in instructions; the core halts at this address"
    PROGRAM_CAPACITY = 11, "read: the instructions that its memory holds"
    PROGRAM_TAG = 12, "the driver's note of which program is loaded; 0 after a reset"
    REGION_BASE = 16, "region 0's address on the AXI master; region n has this and the next, 8n bytes on"
    REGION_BYTES = 17, "its size; only region 0 may be written"


class Control(IntFlag):
    START = 1
    STOP = 2
    ACKNOWLEDGE = 4


class Status(IntFlag):
    BUSY = 1
    DONE = 2
    BUS_ERROR = 4
    OUTSIDE_REGION = 8
    UNBUILT_OPERATION = 16
    STOPPED = 32


ADDRESS_BITS = (Register.REGION_BASE + 2 * REGIONS - 1).bit_length() + 2
