"""Applies the support rules to a node at an API level."""

from dataclasses import replace

from edgesmith.ir import Node
from edgesmith.kernels.findings import first_misfit
from edgesmith.kernels.rules import FOREVER, Refusal, Rule, SupportRow, SupportTable, first_refusal, rule
from edgesmith.report.graph import operator_name
from edgesmith.targets.nnapi.operators import FAMILIES
from edgesmith.targets.nnapi.rules import Family


@rule(advice="--float32 computes it in float32, which is less exact.")
def no_float64(node: Node) -> str | None:
    """no float64."""
    return f"{node.op.title} in float64" if node.uses_double else None


@rule()
def not_empty(node: Node) -> str | None:
    """no empty tensors."""
    return first_misfit(node.inputs, lambda x: x.size)


@rule()
def computed_input(node: Node) -> str | None:
    """at least one input that is not constant."""
    return "constant inputs" if all(x.is_constant for x in node.inputs) else None


SUPPORT = SupportTable(
    "nnapi",
    (no_float64, not_empty, computed_input),
    [
        SupportRow(
            family.pattern.name,
            family.pattern.heads,
            family.rules,
            {"From API": str(family.since), "Becomes": family.operations},
        )
        for family in FAMILIES
    ],
    fallback="host",
)


def family_of(node: Node) -> Family | None:
    return next((family for family in FAMILIES if family.pattern.matches(node)), None)


def _broken(family: Family, node: Node, level: int) -> list[Rule[Node]]:
    """Stops at a rule that neither a later level nor a flag lifts, since the rules after it may assume it."""
    broken = []
    for each in family.rules:
        if level < each.until and not each.holds(node):
            broken.append(each)
            if each.until == FOREVER and not each.waiver:
                break
    return broken


def needs_requantising(node: Node, level: int) -> bool:
    family = family_of(node)
    return family is not None and any(each.waiver for each in _broken(family, node, level))


def refusal(node: Node, level: int, allow_requantize: bool) -> Refusal | None:
    family, title = family_of(node), operator_name(node)
    if family is None:
        return Refusal("operator", f"this target takes {title} at no API level")
    if common := first_refusal(SUPPORT.common_rules, node, "this target"):
        return common
    broken = [each for each in _broken(family, node, level) if not (each.waiver and allow_requantize)]
    if not broken and family.since <= level:
        return None
    # Report the rule that applies up to the highest level, so that the advised preset lifts them all.
    last = max(broken, key=lambda each: (each.until, not each.waiver), default=None)
    if last is None or family.since > last.until:
        requirement = f"this target takes {title} from API {family.since} on"
        return Refusal("level", requirement, f"API {level}", level=f"api{family.since}")
    when, preset = ("", None) if last.until == FOREVER else (f" before API {last.until}", f"api{last.until}")
    found = last.refusal(node, f"for {title}{when}, this target")
    assert found
    if all(each.waiver for each in broken):
        return replace(found, kind="arithmetic", level=preset)
    return replace(found, kind="level" if preset else "constraint", advice="", level=preset)
