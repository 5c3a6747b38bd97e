"""Runs ONNX's node cases on cpu, dsp and opencl, and writes the count and the operator table into the manual.

python -m benchmarks.onnx_conformance [--only PATTERN] [--jobs N]
"""

import argparse
import re
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import onnx

from benchmarks.timing import publish
from edgesmith.formats.onnx.operators import OPERATORS
from edgesmith.formats.onnx.schemas import has_body
from tests.support.onnx_cases import imported, judge_together, node_cases

TARGETS = ("cpu", "dsp", "opencl")
BATCH = 40


def title(domain, kind):
    return f"{domain}.{kind}" if domain else kind


def operators_by_case(cases):
    """A case that is expanded into a function's body counts for that function."""
    first = {case.name: case.model.graph.node[0] for case in cases}
    tested = {name: first.get(name.partition("_expanded")[0], node) for name, node in first.items()}
    return {name: title(node.domain, node.op_type) for name, node in tested.items()}


def summary(cases, by_target):
    passed = [
        case for case, outcome in zip(cases, by_target["cpu"], strict=True) if outcome.verdict == "passed"
    ]
    idle = sum(not imported(case.model, case.data_sets[0][0])[0].nodes for case in passed)
    lines = [
        f"The {len(cases):,} node cases of onnx {onnx.__version__}, run as generated code and judged by their own "
        "tolerances (counted):",
        "",
        "| Target | Pass | Refused with a reason | Wrong |",
        "| --- | --: | --: | --: |",
    ]
    for target, outcomes in by_target.items():
        counts = Counter(outcome.verdict for outcome in outcomes)
        lines.append(f"| {target} | {counts['passed']:,} | {counts['refused']} | {counts['wrong']} |")
    copies = f"In {idle} of the passes the code only copies: the result is an input, is empty, or follows "
    copies += "from shapes alone."
    return "\n".join([*lines, "", copies])


def table(cases, outcomes):
    operators, verdicts = operators_by_case(cases), defaultdict(list)
    for outcome in outcomes:
        verdicts[operators[outcome.name]].append(outcome.verdict == "passed")
    schemas = {title(schema.domain, schema.name): schema for schema in onnx.defs.get_all_schemas()}
    limits = {name: entry.limits for name, entry in OPERATORS.items()}
    for name, schema in schemas.items():
        if name not in limits and has_body(schema) and any(verdicts[name]):
            limits[name] = "Through ONNX's function body"
    lines = ["| Operator | Cases passed | Limits and notes |", "| --- | --: | --- |"]
    for name in sorted(limits, key=lambda name: ("." in name, name.lower())):
        count = f"{sum(verdicts[name])} of {len(verdicts[name])}" if verdicts[name] else ""
        lines.append(f"| {name} | {count} | {limits[name]} |")
    return "\n".join([*lines, "", f"Not supported: {', '.join(sorted(schemas.keys() - limits.keys()))}."])


def outcomes_on(target, cases, pool):
    batches = [cases[start : start + BATCH] for start in range(0, len(cases), BATCH)]
    outcomes = [x for batch in pool.map(partial(judge_together, target=target), batches) for x in batch]
    for outcome in outcomes:
        if outcome.verdict == "wrong":
            print(target, outcome.name, outcome.detail, flush=True)
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", help="run the cases whose names match, and leave the docs alone")
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    cases = [case for case in node_cases() if re.search(arguments.only or "", case.name)]
    with ProcessPoolExecutor(arguments.jobs) as pool:
        by_target = {target: outcomes_on(target, cases, pool) for target in TARGETS}
    text = summary(cases, by_target)
    print(text)
    if not arguments.only:
        publish("reference/onnx.md", "operators", f"{text}\n\n{table(cases, by_target['cpu'])}")
    return int(any(outcome.verdict == "wrong" for outcomes in by_target.values() for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
