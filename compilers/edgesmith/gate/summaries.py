"""A verdict as JUnit XML and as Markdown, for a CI service to show. Users' names stay text in both."""

import itertools
import re
import xml.etree.ElementTree as xml

from edgesmith.gate.verdict import Verdict

# Patterns that recognise an earlier summary, which may be replaced, unlike a user's own file.
JUNIT_FORM = (
    rb"<\?xml version='1.0' encoding='utf-8'\?>\n<testsuites name=.*\n"
    rb'(?:  <testsuite name=".*" tests="\d+" failures="\d+" errors="0" skipped="0">\n'
    rb'(?:    <testcase classname=".*" name="[a-z ]+">\n(?:      <failure .*\n)?      <system-out>.*\n'
    rb"    </testcase>\n)++  </testsuite>\n)++</testsuites>\n"
)
MARKDOWN_FORM = (
    rb"### .* (?:meets|misses) .*limits?(?:, with \d+ warnings?)?\n\n"
    rb"\| Build \| Check \| Result \| Figure \|\n(?:\|.*\|\n)++"
    rb"(?:\n(?:- (?:The baseline|Seeded|Moved|Left|Warning)\b.*\n)++)?"
)


def junit(verdict: Verdict) -> bytes:
    """A suite for each build, and a case for each limit."""
    root = xml.Element("testsuites", name=_line(verdict.model))
    for build, group in itertools.groupby(verdict.findings, lambda finding: finding.build):
        findings = list(group)
        failures = sum(not finding.passed for finding in findings)
        counts = {"tests": str(len(findings)), "failures": str(failures), "errors": "0", "skipped": "0"}
        suite = xml.SubElement(root, "testsuite", {"name": _line(build), **counts})
        for finding in findings:
            case = xml.SubElement(suite, "testcase", classname=_line(build), name=finding.check)
            if not finding.passed:
                xml.SubElement(case, "failure", message=_line(finding.message))
            warnings = (f"Warning: {each}" for each in verdict.warnings if each.startswith(f"[{build}] "))
            xml.SubElement(case, "system-out").text = _line(" ".join([finding.message, *warnings]))
    xml.indent(root)
    return bytes(xml.tostring(root, "utf-8", xml_declaration=True)) + b"\n"


def markdown(verdict: Verdict) -> str:
    rows = [
        f"| {_inert(finding.build)} | {finding.check} | {'passed' if finding.passed else '**missed**'} "
        f"| {_inert(finding.message)} |"
        for finding in verdict.findings
    ]
    header = ["| Build | Check | Result | Figure |", "| --- | --- | --- | --- |"]
    notes = [f"- {_inert(note)}" for note in remarks(verdict)]
    lines = [f"### {_inert(headline(verdict))}", "", *header, *rows, *([""] if notes else []), *notes, ""]
    return "\n".join(lines)


def remarks(verdict: Verdict) -> list[str]:
    baseline = [f"The baseline: {verdict.baseline}."] if verdict.baseline else []
    return [*baseline, *verdict.notes, *(f"Warning: {warning}" for warning in verdict.warnings)]


def headline(verdict: Verdict) -> str:
    missed, count = sum(not finding.passed for finding in verdict.findings), len(verdict.findings)
    warned = len(verdict.warnings)
    more = f", with {warned} warning{'s' * (warned > 1)}" if warned else ""
    if missed:
        return f"{verdict.model} misses {missed} of its {count} limits{more}"
    return f"{verdict.model} meets {'its limit' if count == 1 else f'all {count} limits'}{more}"


def _line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _inert(text: str) -> str:
    """Escapes text for Markdown with numeric character references."""
    return re.sub(r"[\\`*_\[\]<>|&~$@#!:]", lambda found: f"&#{ord(found[0])};", _line(text))
