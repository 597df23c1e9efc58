"""`report`: what the rules and the gates have done."""

from typing import TYPE_CHECKING

from checkrein.cli.context import CommandContext
from checkrein.cli.screen import Screen

if TYPE_CHECKING:
    from checkrein.audit.report import Report

_PROOFS = {
    "proved": "a proof has shown that it can",
    "failed": "its latest proof failed",
    "unproven": "it has no defects to prove it with",
    None: "no proof has been run",
}


async def report(session: CommandContext) -> None:
    """Show what each rule and gate has blocked. Also show how often the model was overridden, and what never fires."""
    screen = session.screen
    found = await session.harness.report(actor=session.actor)
    if screen.as_json:
        return screen.json(found)
    _show_rules(screen, found)
    rows = [
        (g.gate + " (removed)" * (not g.configured), g.checked, g.blocked, g.informed, g.broken, g.proof or "-")
        for g in found.gates
    ]
    screen.table(("gate", "checked", "blocked", "informed", "broken", "proof"), rows, "There are no gates.")
    blocks = [
        f"{g.gate}, {g.last_blocked[:10]}, run {g.last_run}: {g.last_finding or 'its findings were pruned'}"
        for g in found.gates
        if g.last_blocked
    ]
    _section(screen, "Last blocked", blocks)
    faults = [
        f"{f.runs} runs: {', '.join(filter(None, (f.gate, f.check, f.file)))}: {f.message}" for f in found.recurring
    ]
    pruned = [f"(refusals left out because their findings were pruned: {found.pruned})"] * bool(found.pruned)
    _section(screen, "Faults that recur", faults + pruned)
    idle = [f"{g.gate}: {_PROOFS[g.proof]}" for g in found.gates if g.gate in found.never_refused]
    _section(screen, "Never refused anything", idle)
    return show_not_covered(screen, found.not_covered)


def _show_rules(screen: Screen, found: "Report") -> None:
    if not found.rules and not found.overrides:
        return
    counts = ("fired", "blocked", "sent_back", "held", "approved", "edited", "rejected")
    rows = [(r.rule + " (removed)" * (not r.configured), *(getattr(r, one) for one in counts)) for r in found.rules]
    screen.table(("rule", *(one.replace("_", " ") for one in counts)), rows, "There are no rules.")
    overrides = [f"{o.flow}: {o.overridden:,} of {o.recommended:,} recommendations" for o in found.overrides]
    _section(screen, "The model was overridden", overrides)
    _section(screen, "People always approve", found.always_approved)
    _section(screen, "Never fired", found.never_fired)
    screen.line()


def show_not_covered(screen: Screen, not_covered: list[str]) -> None:
    _section(screen, "Not covered by any gate, so a person must look", not_covered)
    if not not_covered:
        screen.line()
        screen.line(
            "Not covered: nothing is listed. To list what no gate checks, set not_covered under [check].", "dim"
        )


def show_quoting(screen: Screen, text: str, style: str | None = None) -> None:
    """For text that quotes a finding, of which no line may pass for a result or for a command to CI."""
    first, *rest = text.replace("##[", "##\\[").expandtabs(4).split("\n")
    screen.line(first, style)
    for line in rest:
        screen.line(f"          | {line}".rstrip(), "dim")


def _section(screen: Screen, title: str, lines: list[str]) -> None:
    if lines:
        screen.line()
        screen.line(f"{title}:", "bold")
        for line in lines:
            show_quoting(screen, f"  - {line}")
