"""Printing the report of `check --prove`."""

from checkrein.cli.context import CommandContext, exit_of
from checkrein.cli.report import show_not_covered, show_quoting

_STYLES = {"proved": "passed", "failed": "failed", "unproven": "note"}


async def show_proofs(session: CommandContext, gates: list[str]) -> int:
    screen = session.screen
    report = await session.harness.prove(*gates, actor=session.actor)
    if screen.as_json:
        for proof in report.gates:
            screen.json(proof.to_json() | {"run": report.run, "not_covered": report.not_covered})
        return exit_of(report.status)
    for proof in report.gates:
        show_quoting(screen, f"{proof.status:<10}{proof.gate}: {proof.reason}", _STYLES[proof.status])
        for trial in proof.defects:
            word, style = ("refused", None) if trial.refused else ("missed", "failed")
            show_quoting(screen, f"  {word:<8}{trial.defect}: {trial.reason}", style)
    screen.line()
    screen.line(report.reason, report.status)
    show_not_covered(screen, report.not_covered)
    return exit_of(report.status)
