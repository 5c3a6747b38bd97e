"""What a transport-triggered machine consists of."""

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

__all__ = [
    "ALWAYS", "NEVER", "AddressSpace", "Bridge", "Bus", "ControlUnit", "FunctionUnit", "Guard", "Hold",
    "ImmediateUnit", "Machine", "MachineError", "Operation", "Port", "Register", "RegisterFile", "Result",
    "Socket", "Template", "UnitPort",
]  # fmt: skip
