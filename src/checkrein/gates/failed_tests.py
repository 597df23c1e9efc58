"""Finds each failed test in what a runner printed: its name, its error, and where in the project it happened."""

import re
from collections.abc import Iterator
from itertools import pairwise
from textwrap import dedent
from typing import NamedTuple

from checkrein.core.findings import Finding
from checkrein.gates.output import OutputReader


class _Layout(NamedTuple):
    """The line that opens a runner's report of one failure, and the first line that no longer belongs to it."""

    opens: re.Pattern[str]
    closes: re.Pattern[str]
    after: re.Pattern[str] | None = None
    """A line that must have come earlier, where the opening line alone would be a guess."""


def _layout(*patterns: str) -> _Layout:
    opens, closes, *after = map(re.compile, patterns)
    return _Layout(opens, closes, *after)


_RUNNERS = {
    "pytest": _layout(
        r"_+ (?!_ )(?P<name>.+?) _+$", r"={3,} |!{3,} |-{3,} (generated|coverage)", r"=+ (FAILURES|ERRORS) ="
    ),
    "unittest": _layout(r"(?:FAIL|ERROR): (?P<name>\w+ \(.+)$", r"={70}$|Ran \d+ test", r"={70}$"),
    "jest": _layout(r" {2}● (?!Console$)(?P<name>.+)$", r"\S| {2}● "),
    "vitest": _layout(r"(?: FAIL  |⎯+ (?=Unhandled Rejection|Uncaught Exception))(?P<name>[^⎯]+)", r"⎯{3}", "⎯{3}"),
    "tap": _layout(r" *not ok \d+ (?:- )?(?!.*# (?i:todo))(?P<name>.+)$", r" *(\.\.\.$|ok \d|#|1\.\.\d)"),
    "node": _layout(r"✖ (?P<name>.+?)(?: \([\d.]+ms\))?$", r"\S", "✖ failing tests:"),
    "mocha": _layout(r" {2}\d+\) (?P<name>.+)$", r"npm ", r" +\d+ failing$"),
}
_CRASH_OPENS, _CRASH_CLOSES = re.compile(r"(?:node:|file://|/)\S+:\d+$"), re.compile(r"Node\.js v\d")
_ERRORS = (
    re.compile(r"E {3,}(\S.*)"),
    re.compile(r"\s*(?:cause: )?((?:[\w.]*(?:Error|Exception)|KeyboardInterrupt|SystemExit)(?: \[\w+\])?(?::.*)?)$"),
    re.compile(r"\s*error: (?!\|-)(.+)"),
    re.compile(r"\S+:\d+: (\w+)$"),
)
_BOOKKEEPING = re.compile(r"\s*(-{3,}$|duration_ms:|failureType:|generatedMessage:|(_ )+_?$)")
_FOREIGN_FRAME = re.compile(r"(?=.*:\d+\)?(?: \{)?$).*(?:\bnode:\w|node_modules/)|.*\(<anonymous>\)")
_COUNTS = re.compile(
    r"=* ?(\d+ (?:passed|failed|skipped|errors?)\b[\w, ]*?) in [\d.]+s.*|(Ran \d+ tests?) in .*"
    r"|\s*Tests:? +(\d+ .*)|[#\u2139] (pass +\d+)| +(\d+ passing).*"
)
_NO_REASON = "test failed"
"""All that Node's runner says of a test file that crashed."""


def failed_tests(output: str, reader: OutputReader) -> list[Finding]:
    lines = reader.lines(output)
    found = [
        finding_for(name, "\n".join(report), reader)
        for layout in _RUNNERS.values()
        for name, report in _reports(lines, layout)
        if not any("'subtestsFailed'" in line for line in report)
    ]
    return with_crashes(list(dict.fromkeys(found)), output, reader)


def _reports(lines: list[str], layout: _Layout) -> Iterator[tuple[str, list[str]]]:
    name, report, ready = None, list[str](), layout.after is None
    for line in lines:
        opened = layout.opens.match(line) if ready else None
        ready = ready or bool(layout.after and layout.after.match(line))
        if name is not None and (opened or layout.closes.match(line)):
            yield name, report
            name = None
        if opened:
            name, report = opened["name"].strip(), []
        elif name is not None:
            report.append(line)
    if name is not None:
        yield name, report


def with_crashes(found: list[Finding], output: str, reader: OutputReader) -> list[Finding]:
    """Node prints an uncaught error by itself, and its runner then says only that the file failed."""
    crashes, report = [], None
    for line in (line.removeprefix("# ") for line in reader.lines(output)):
        if _CRASH_OPENS.match(line):
            report = [line]
        elif report is not None and _CRASH_CLOSES.match(line):
            crashes.append(finding_for("uncaught error", "\n".join(report), reader))
            report = None
        elif report is not None:
            report.append(line)
    explained = [one for one in found if not one.message.partition("\n")[0].strip("'").endswith(_NO_REASON)]
    return [*crashes, *explained] if crashes else found


def finding_for(name: str, trace: str, reader: OutputReader, said: str = "", file: str | None = None) -> Finding:
    """The error comes first, so that no cut can lose it. `said` and `file` are what a report states outright."""
    lines = [line for line in reader.lines(trace) if not (_BOOKKEEPING.match(line) or _FOREIGN_FRAME.match(line))]
    detail = reader.excerpt(dedent("\n".join(lines)))
    headline = said or _error(lines) or next((line.strip() for line in lines if line.strip()), "failed")
    # A stack has the line that failed, where `location` has only the line on which the test starts.
    frames = "\n".join(sorted(lines, key=lambda line: line.lstrip().startswith("location:")))
    file, line = next((place for place in reader.places(frames) if file in (None, place[0])), (file, None))
    return Finding(f"{name}: {headline}" + f"\n{detail}" * (detail.strip() not in headline), file, line, check="test")


def _error(lines: list[str]) -> str | None:
    """The first line of the last exception, which is the one that ended the test."""
    marked, raised, stated, kinds = ([m[1] if (m := form.match(line)) else None for line in lines] for form in _ERRORS)
    named = [line for line in marked if line and _ERRORS[1].match(line)]
    told = [after.strip() for line, after in pairwise(lines) if line.strip() == "error: |-"]
    return next(filter(None, (*named[-1:], *marked, *told, *stated, *reversed(raised), *kinds)), None)


def counts(output: str, reader: OutputReader) -> str:
    """The runner's own count of the tests, if it printed one."""
    stated = (_COUNTS.fullmatch(line) for line in reversed(reader.lines(output[-5000:])))
    return next((" ".join(str(match[match.lastindex or 0]).split()) for match in stated if match), "")
