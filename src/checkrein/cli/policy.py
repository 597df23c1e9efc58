"""`policy test`, `replay`, `prove` and `diff`: try the rules with no model."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from checkrein.cli.context import GO, NO, UNFINISHED, CommandContext, GitHub, without

if TYPE_CHECKING:
    from checkrein.proofs.results import Claim, PolicyProof


@without("who", "tenant")
async def test(
    session: CommandContext,
    files: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE]...", help="By default policy-cases.yaml in the project."),
    ] = None,
) -> int:
    """Check that example cases get the rulings that you expect. Also list the rules that no case fires."""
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
    """Show which past rulings the current rules would change."""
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


@without("who", "tenant")
async def prove(session: CommandContext, github: GitHub = None) -> int:
    """Prove your invariants for every valid input. Also list the rules that do nothing."""
    report = await session.harness.policy_prove()
    return _show(
        session,
        report,
        github,
        report.claims,
        "Every invariant holds." if report.claims else "There are no invariants.",
    )


@without("who", "tenant")
async def diff(
    session: CommandContext,
    old: Annotated[str, typer.Argument(metavar="OLD", help="The earlier configuration: a file or a git revision.")],
    github: GitHub = None,
) -> int:
    """Prove that a change only tightens the policy. Otherwise, show an input that is now treated less strictly."""
    report = await session.harness.policy_diff(old)
    doubtful = [claim for claim in report.claims if claim.status != "proved"]
    return _show(session, report, github, doubtful, f"No ruling is less strict than it was under {old}.")


def _show(
    session: CommandContext, report: "PolicyProof", github: bool | None, claims: "list[Claim]", proved: str
) -> int:
    from checkrein.cli.check_text import annotation, in_github_actions, in_repository

    screen, code = session.screen, {"proved": GO, "refuted": NO, "unknown": UNFINISHED}[report.status]
    if screen.as_json:
        screen.json(report)
        return code
    config = session.harness.config
    file = config.file and in_repository(config.root, str(config.file))
    for claim in claims:
        screen.line(f"{claim.status:<8} {claim.name}", "bold")
        # JSON is YAML too, so the case can be pasted into a file of cases.
        details = [text for text in (claim.reason, claim.case and json.dumps(claim.case, ensure_ascii=False)) if text]
        for text in details:
            # GitHub obeys its older form of command anywhere in a line.
            screen.line(f"  {text}".replace("##[", "##\\u005b"))
        if claim.status != "proved" and (in_github_actions() if github is None else github):
            screen.raw(annotation("error", "\n".join(details), file=file, title=claim.name) + "\n")
    for title, rules in (("Can never fire", report.never_fire), ("Never changes a ruling", report.never_matter)):
        if rules:
            screen.line(f"{title}: {', '.join(rules)}", "note")
    if report.status == "proved":
        screen.line(proved)
    if any(claim.status == "proved" for claim in report.claims):
        screen.line("A proof assumes:")
        for assumption in report.assumptions:
            screen.line(f"  {assumption}")
    return code
