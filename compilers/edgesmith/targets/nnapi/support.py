"""What the rules say of a node at an API level, and of all operators as a table."""

from edgesmith.ir import Node
from edgesmith.partition.refusal import Refusal
from edgesmith.report.graph import operator_name
from edgesmith.targets.nnapi.operators import FAMILIES
from edgesmith.targets.nnapi.rules import NEVER, Family, Rule


def family_of(node: Node) -> Family | None:
    return next((family for family in FAMILIES if family.matches(node)), None)


def _broken(family: Family, node: Node, level: int) -> list[Rule]:
    """Up to the first that nothing lifts, since later rules may rely on it."""
    broken = []
    for rule in family.rules:
        if level < rule.until and not rule.holds(node):
            broken.append(rule)
            if rule.until == NEVER and not rule.requantising:
                break
    return broken


def needs_requantising(node: Node, level: int) -> bool:
    family = family_of(node)
    return family is not None and any(rule.requantising for rule in _broken(family, node, level))


def refusal(node: Node, level: int, allow_requantize: bool) -> Refusal | None:
    family, title = family_of(node), operator_name(node)
    if family is None:
        return Refusal("operator", f"This target takes {title} at no API level.")
    if node.uses_double:
        return Refusal(
            "constraint", "NNAPI has no float64. --float32 computes it in float32, which is less exact."
        )
    if not all(x.size for x in node.inputs):
        return Refusal("constraint", "NNAPI takes no empty tensors.")
    if all(x.is_constant for x in node.inputs):
        return Refusal("constraint", "Its inputs are all constant, and an NNAPI model needs one that is not.")
    broken = [rule for rule in _broken(family, node, level) if not (rule.requantising and allow_requantize)]
    if not broken and family.since <= level:
        return None
    # The rule that outlasts the others is the one that the user has to know of.
    last = max(broken, key=lambda rule: (rule.until, not rule.requantising), default=None)
    if last is None or family.since > last.until:
        return Refusal(
            "level", f"This target takes {title} from API {family.since} on.", f"api{family.since}"
        )
    when, preset = ("", None) if last.until == NEVER else (f" before API {last.until}", f"api{last.until}")
    reason = f"For {title}{when}, this target takes only {last.wording}."
    if all(rule.requantising for rule in broken):
        return Refusal("arithmetic", f"{reason} --allow-requantize rounds them again, at some loss.", preset)
    return Refusal("level" if preset else "constraint", reason, preset)


def support_table() -> str:
    def cell(rule: Rule) -> str:
        when = "" if rule.until == NEVER else f"**before {rule.until}:** "
        return when + rule.wording + " (or `--allow-requantize`)" * rule.requantising

    rows = [
        f"| {family.title} | {family.since} | {family.operations} | {'; '.join(map(cell, family.rules))} |"
        for family in FAMILIES
    ]
    return "\n".join(
        ["| Operator | From API | Becomes | This target takes only |", "| --- | --- | --- | --- |", *rows]
    )
