"""What the scheduler knows of OpenASIP's base operations."""

from edgesmith.targets.tta.machine import FunctionUnit, Operation

# The resource that a jump, call or loop holds through its delay slots.
CONTROL = "program counter"

TRANSFERS = {"jump", "call", "hwloop"}
LOADS = {"ldq", "ldh", "ldw", "ldqu", "ldhu", "ld8", "ld16", "ld32", "ldu8", "ldu16"}
STORES = {"stq", "sth", "stw", "st8", "st16", "st32"}
COMPARISONS = {"eq", "ne", "gt", "ge", "lt", "le", "gtu", "geu", "ltu", "leu"}
COMMUTATIVE = {"add", "mul", "mulhi", "mulhiu", "eq", "ne", "min", "max", "minu", "maxu", "and", "ior", "xor"}
PURE = {
    *COMPARISONS, *COMMUTATIVE, "sub", "mac", "shl", "shr", "shru", "neg", "abs", "sxqw", "sxhw", "select",
    "addf", "subf", "mulf", "divf",
}  # fmt: skip


def state_of(unit: FunctionUnit, operation: Operation) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The state that it reads, and that it writes."""
    if operation.name in LOADS:
        return (*operation.reads, f"memory {unit.address_space}"), operation.writes
    if operation.name in STORES:
        return operation.reads, (*operation.writes, f"memory {unit.address_space}")
    if operation.reads or operation.writes or operation.name in PURE | TRANSFERS:
        return operation.reads, operation.writes
    return (), (f"unit {unit.name}",)
