"""`policy test` and `policy replay`: try the rules with no model."""

from typing import Annotated

import typer

from checkrein.cli.context import GO, NO, CommandContext, without


@without("who", "tenant")
async def test(
    session: CommandContext,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="By default policy-cases.yaml in the project."),
    ] = None,
) -> int:
    """Run example cases, and name the rules that none of them fires."""
    screen, report = session.screen, await session.harness.policy_test(*files or ())
    if screen.as_json:
        screen.json(report)
        return GO if report.ok else NO
    rows = [
        (
            "passed" if case.passed else "failed",
            case.case,
            _ruling(case.ruling, case.rules),
            "" if case.passed else _ruling(case.expected, case.expected_rules),
        )
        for case in report.cases
    ]
    screen.table(("", "case", "ruling", "" if report.ok else "expected"), rows, "")
    screen.line(f"{sum(case.passed for case in report.cases)} of {len(report.cases)} cases passed.")
    if report.never_fired:
        screen.line(f"No case fires: {', '.join(report.never_fired)}", "note")
    return GO if report.ok else NO


def _ruling(rung: str, rules: list[str] | None) -> str:
    return rung if rules is None else f"{rung} ({', '.join(rules) or 'no rule'})"


def _asking(rung: str, approvers: list[str]) -> str:
    return f"{rung} by {', '.join(approvers)}" if approvers else rung


async def replay(session: CommandContext) -> None:
    """Show what today's rules would change over recorded history."""
    screen, report = session.screen, await session.harness.policy_replay(actor=session.actor)
    if screen.as_json:
        return screen.json(report)
    for title, changes in (("Would now be held", report.stricter), ("Would now get through", report.looser)):
        screen.line(f"{title}: {len(changes):,}", "bold")
        rows = [
            (
                c.run,
                c.tool,
                _asking(c.was, c.approvers_dropped),
                _asking(c.now, c.approvers_added),
                ", ".join(c.rules_added),
                ", ".join(c.rules_dropped),
            )
            for c in changes
        ]
        screen.table(("run", "what", "was", "now", "now fires", "no longer fires"), rows, "")
    return screen.line(
        f"Judged: {report.judged:,}. Unchanged: {report.unchanged:,}. "
        f"Not judged, as their content, their flow or what their rules read is missing: {report.not_judged:,}."
    )
