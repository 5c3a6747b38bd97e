"""What a transport-triggered machine consists of."""

from edgesmith.targets.tta.machine.adf_reader import parse_adf, read_adf
from edgesmith.targets.tta.machine.adf_writer import write_adf
from edgesmith.targets.tta.machine.model import (
    ALWAYS,
    NEVER,
    AddressSpace,
    Bridge,
    Bus,
    ControlUnit,
    FunctionUnit,
    Guard,
    Hold,
    ImmediateUnit,
    Machine,
    MachineError,
    Operation,
    Port,
    Register,
    RegisterFile,
    Result,
    Socket,
    Template,
    UnitPort,
)
from edgesmith.targets.tta.machine.validation import validate

__all__ = [
    "ALWAYS", "NEVER", "AddressSpace", "Bridge", "Bus", "ControlUnit", "FunctionUnit", "Guard", "Hold",
    "ImmediateUnit", "Machine", "MachineError", "Operation", "Port", "Register", "RegisterFile", "Result",
    "Socket", "Template", "UnitPort", "parse_adf", "read_adf", "validate", "write_adf",
]  # fmt: skip
