"""What the results of several gates mean together."""

from collections.abc import Iterator, Sequence
from typing import Any

from checkrein.core.findings import Finding, GateResult
from checkrein.core.status import Stop
from checkrein.core.terminal_text import start_and_end

MOST_TOLD = 20


def only_waiting(results: Sequence[GateResult]) -> bool:
    """Whether sign-offs are all that is missing."""
    blocking = [result for result in results if result.blocks]
    return any(r.approval for r in blocking) and all(r.approval or r.status == "skipped" for r in blocking)


def sign_offs(results: Sequence[GateResult]) -> Stop | None:
    waits_for = [result.approval for result in results if result.approval]
    return Stop("waiting", "The work waits for a sign-off.", waits_for=waits_for) if only_waiting(results) else None


def format_failures(results: Sequence[GateResult]) -> str:
    """For whoever has to mend them. Empty if no gate blocks."""
    lines = []
    for result in (result for result in results if result.blocks):
        counted = [finding for finding in result.findings if not finding.informs]
        lines.append(f"{result.gate} {result.status}:")
        lines += [f"- {text}" for text in _told(counted[:MOST_TOLD])] or [f"- {result.note}"]
        lines += [f"- and {len(counted) - MOST_TOLD} more"] if len(counted) > MOST_TOLD else []
    return "\n".join(lines)


def _told(findings: Sequence[Finding]) -> Iterator[str]:
    """Of tests that failed on the same line, as the cases of one test do, only the first comes with its trace."""
    places = set()
    for finding in findings:
        again = finding.check == "test" and finding.line and (finding.file, finding.line) in places
        places.add((finding.file, finding.line))
        yield start_and_end(str(finding).partition("\n")[0] if again else str(finding), 2000)


def passed(results: Sequence[GateResult], what: str, output: Any = None) -> Stop:
    """The end of a run that no gate blocks. It is verified only if one of them could have."""
    if blocking := [result.gate for result in results if result.blocking]:
        return Stop("done", f"Verified by {', '.join(blocking)}.", output, cause="verified")
    return Stop("done", f"The {what} is unchecked: here its gates only inform.", output, cause="unchecked")
