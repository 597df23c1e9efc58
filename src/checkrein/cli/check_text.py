"""A check's report for people: on a terminal, and as GitHub's annotations."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path

from checkrein.cli.screen import safe
from checkrein.core.findings import CheckReport, Finding, GateResult

MOST_SHOWN = 100
"""Findings of one gate."""
_INDENT = " " * 9

Line = tuple[str, str | None]
"""Text, and its style."""


def counts(result: GateResult, finding: Finding) -> bool:
    """Whether this finding stands in the way."""
    return result.blocking and not finding.informs


def describe_place(result: GateResult) -> str:
    where = result.where
    commit = f", at commit {where['commit'][:12]}" if where["commit"] else ""
    return f"on {where['system']}, {'in' if where['ci'] else 'outside'} CI{commit}"


def details(result: GateResult) -> Iterator[str]:
    for name, samples in result.samples.items():
        yield f"samples of {name}: {', '.join(f'{sample:g}' for sample in samples)}"
    yield from (f"screenshot: {path}" for path in result.screenshots)


def terminal_lines(report: CheckReport) -> Iterator[Line]:
    width = max((len(result.gate) for result in report.gates), default=0)
    for result in report.gates:
        yield from _gate_lines(result, width)
    yield "", None
    verdict, *output = report.reason.split("\n")
    yield verdict, report.status
    yield from ((f"  | {line}", None) for line in output)
    places = dict.fromkeys(describe_place(result) for result in report.gates if not result.cached)
    yield " ".join((f"Run {report.run}", *places)) + ".", "dim"
    yield "", None
    if report.not_covered:
        yield "Not covered by any gate, so a person must look:", "bold"
        yield from ((f"  - {item}", None) for item in report.not_covered)
    else:
        yield "Not covered: nothing is listed. To list what no gate checks, set not_covered under [check].", "dim"


def _gate_lines(result: GateResult, width: int) -> Iterator[Line]:
    status = "waiting" if result.approval and result.status != "passed" else result.status
    marks = [f"cached, ran {describe_place(result)}" if result.cached else f"{result.duration_ms / 1000:.1f}s"]
    marks += ["informs only"] * (not result.blocking)
    parts = (f"{status:<7}", f"{result.gate:<{width}}", result.note, f"({'; '.join(marks)})")
    yield "  ".join(filter(None, parts)), status if result.blocking or status == "passed" else "note"
    # Those that count come first, so that the cut cannot hide why it failed.
    for finding in sorted(result.findings, key=lambda finding: finding.informs)[:MOST_SHOWN]:
        # Each line starts with a mark of ours, so that none can pass for a result or for a command to CI.
        first, *rest = str(finding).expandtabs(4).split("\n")
        yield f"{_INDENT}- {first}{' (informs only)' * finding.informs}", None
        yield from ((f"{_INDENT}  | {line}".rstrip(), None) for line in rest)
    if (more := len(result.findings) - MOST_SHOWN) > 0:
        yield f"{_INDENT}and {more:,} more, which --json lists", "dim"
    yield from ((_INDENT + detail, "dim") for detail in details(result))


def annotations(report: CheckReport, path_of: Callable[[str], str]) -> Iterator[str]:
    for result in report.gates:
        for finding in result.findings[:MOST_SHOWN]:
            level = "error" if counts(result, finding) else "warning"
            place = {"file": path_of(finding.file), "line": finding.line} if finding.file else {}
            yield annotation(level, finding.message, **place, title=f"{result.gate} {result.status}")
        if result.status == "skipped":
            yield annotation("warning", result.note, title=f"{result.gate} skipped")
    if report.not_covered:
        yield annotation("notice", "\n".join(report.not_covered), title="Not covered by any gate")


def in_github_actions() -> bool:
    return os.environ.get("GITHUB_ACTIONS", "").lower() == "true"


def annotation(level: str, message: str, **properties: object) -> str:
    given = {name: _escape(str(value)) for name, value in properties.items() if value}
    listed = ",".join(f"{name}={value.replace(':', '%3A').replace(',', '%2C')}" for name, value in given.items())
    return f"::{level} {listed}::{_escape(message)}"


def _escape(text: str) -> str:
    return safe(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))


def in_repository(root: Path, file: str) -> str:
    """Code hosts want paths from the top of the repository, and the project may lie below it."""
    top = next((folder for folder in (root, *root.parents) if os.path.exists(folder / ".git")), root)
    return os.path.relpath(root / file, top)
