"""An outside agent's session in a terminal: its account, its standing approvals, and the undo of its files."""

import sys
from collections import Counter
from typing import TYPE_CHECKING

from checkrein.cli.screen import Screen, one_line

if TYPE_CHECKING:
    from checkrein.audit.record_types import SessionAccount
    from checkrein.flows.guard.standing import StandingApproval

_WIDEST = 100


def show_account(screen: Screen, run: str, account: "SessionAccount") -> None:
    calls, files = account["calls"], account["files"]
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in Counter(call["outcome"] for call in calls).items())
    screen.line(f"Calls of {account['host']} in {account['folder']}{counts and f': {counts}'}", "bold")
    rows = [(c["number"], c["at"][11:19], c["outcome"], c["tool"], one_line(c["what"], _WIDEST)) for c in calls]
    screen.table(("call", "time (UTC)", "outcome", "tool", ""), rows, "It made none.")
    if stopped := [call for call in calls if call["reason"]]:
        screen.line()
        screen.line("Prompts and blocks", "bold")
    for call in stopped:
        rules = f" ({', '.join(call['rules'])})" if call["rules"] else ""
        screen.line(f"  Call {call['number']} was {call['outcome']}{rules}. {call['reason']}")
        if call["approval"] and call["outcome"] == "prompted":
            screen.line(f"    To stop being asked: {screen.command('approve ' + call['approval'] + ' --always')}")
    screen.line()
    screen.line("Files changed", "bold")
    if account["no_snapshot"]:
        screen.line(f"  A snapshot could not be taken: {account['no_snapshot']}.", "problem")
    for path, how in (files or {}).items():
        screen.line(f"  {how:<8} {path}")
    if not files:
        screen.line(
            "  Not known, since there are no snapshots." if files is None else "  None, up to the last snapshot."
        )
    else:
        screen.line(f"  To go back: {screen.command(f'undo {run}')}, with --to CALL to keep the calls before that one")
    if account["gates"]:
        screen.line()
        screen.line("Gates, as they last ran", "bold")
    for gate, status in account["gates"].items():
        screen.line(f"  {status:<8} {gate}")


def show_standing(screen: Screen, found: list["StandingApproval"]) -> None:
    for one in found:
        if screen.as_json:
            screen.json(one)
            continue
        rows = {
            "call": one.args,
            "by": one.requester,
            "in": one.folder,
            "rules": ", ".join(one.rules),
            "approved by": ", ".join(one.approved_by),
            "expires": one.expires,
            "withdraw": screen.command(f"reject {one.id}"),
        }
        screen.card(f"{one.tool}, approval {one.id}", rows.items())
    if not found and not screen.as_json:
        screen.line("There are no standing approvals.")


def show_undo(screen: Screen, steps: dict[str, str], edited: list[str]) -> None:
    for path, step in steps.items():
        screen.line(f"{step:<10} {path}" + " (edited since)" * (path in edited), "problem" if path in edited else None)


def agrees(question: str) -> bool:
    """With no terminal there is nobody to ask, and the command itself is the answer."""
    from checkrein.cli.interactive import read_answer

    try:
        return not sys.stdin.isatty() or read_answer(f"{question} [y/N] ").lower() in ("y", "yes")
    except EOFError:
        return False
