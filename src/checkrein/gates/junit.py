"""Reads the JUnit XML that test runners write."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from checkrein.core.findings import Finding, GateBroken
from checkrein.gates.failed_tests import finding_for
from checkrein.gates.output import OutputReader

MOST_BYTES = 256 * 2**20
_FAULTS = ("failure", "error")
_GENERIC = re.compile("collection failure|failed on (setup|teardown)")
"""Messages of pytest's that leave the error to the trace."""
_NOT_RUN = ("notrun", "disabled", "skipped")


@dataclass
class TestCounts:
    """The passed, skipped and failed tests in a set of JUnit reports."""

    passed: int = 0
    skipped: int = 0
    failures: list[Finding] = field(default_factory=list)

    def __str__(self) -> str:
        return f"{self.passed} passed, {len(self.failures)} failed" + f", {self.skipped} skipped" * bool(self.skipped)


def read_reports(names: list[str], reader: OutputReader) -> TestCounts:
    tally = TestCounts()
    for name in names:
        report, before = _parse(reader.root / name, name), len(tally.failures)
        for element in report.iter():
            # A suite has a fault of its own when it could not be set up.
            if element.tag in ("testcase", "testsuite") and (faults := [e for e in element if e.tag in _FAULTS]):
                tally.failures.append(_finding(element, faults, reader))
            elif element.tag == "testcase":
                skipped = element.find("skipped") is not None or element.get("status") in _NOT_RUN
                tally.skipped += skipped
                tally.passed += not skipped
        if len(tally.failures) == before and _counts_faults(report):
            tally.failures.append(Finding("it counts failures or errors, but names none", name, check="test"))
    return tally


def _parse(path: Path, name: str) -> Element:
    try:
        if path.stat().st_size > MOST_BYTES:
            raise GateBroken(f"{name} is over {MOST_BYTES // 2**20} MB; keep the tests' output out of it")
        report = ElementTree.parse(path).getroot()
    except (OSError, ElementTree.ParseError, LookupError, ValueError) as error:
        raise GateBroken(f"{name} cannot be read as JUnit XML: {error}") from None
    for element in report.iter():
        element.tag = element.tag.rpartition("}")[2]
    if report.tag not in ("testsuites", "testsuite"):
        raise GateBroken(f"{name} is not JUnit XML: it starts with <{report.tag}>, not <testsuites> or <testsuite>")
    return report


def _counts_faults(report: Element) -> bool:
    suites = (report, *report.iter("testsuite"))
    return any(suite.get(count, "").strip("0 ") for suite in suites for count in ("failures", "errors"))


def _finding(case: Element, faults: list[Element], reader: OutputReader) -> Finding:
    name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
    trace = reader.clean("\n".join("".join(fault.itertext()) for fault in faults))
    said = reader.clean(faults[0].get("message") or "").strip()
    file, line = reader.project_file(case.get("file", "")), case.get("line", "")
    headline = "" if trace.strip() and _GENERIC.match(said) else reader.tail(said.partition("\n")[0])
    found = finding_for(name, trace.strip("\n") or said or faults[0].tag, reader, headline, file)
    return replace(found, line=int(line[:9]) or None) if file and not found.line and line.isdecimal() else found
